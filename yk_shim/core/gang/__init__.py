"""Gangs: when a set of placeholders may take room, and which placeholder a member takes over."""

"""The commands. Each imports what it runs only when called, so that start-up stays quick."""

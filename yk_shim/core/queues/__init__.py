"""The queue tree, and how applications find their place and their turn in it."""

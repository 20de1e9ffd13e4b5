"""Why the webhook cannot start."""


class StartError(Exception):
    """One line for the operator: what is wrong and what to do."""

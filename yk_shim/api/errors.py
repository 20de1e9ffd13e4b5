"""The one way to refuse a request."""


class RequestError(Exception):
    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def not_found(kind: str) -> RequestError:
    """Clients match these texts."""
    return RequestError(404, f"{kind} not found")

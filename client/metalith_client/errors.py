"""What can go wrong between a client and a server. Bad values raise `InputError` before anything is sent."""

from metalith_core.errors import InputError, MetalithError


class TooLargeError(InputError, MemoryError):
    """A whole result would not fit in memory."""


class ServerError(MetalithError):
    """A server refused or failed a request."""


class ServerUnavailableError(ServerError, ConnectionError):
    """No server answered, after the allowed retries."""


class DeadlineError(ServerError, TimeoutError):
    """The call ran out of time."""


class AuthenticationError(ServerError):
    """The token or the certificate was not accepted."""


class ModelNotFoundError(ServerError):
    """No server has this model, or this version of it."""

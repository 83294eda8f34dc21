"""What a call raises."""

import grpc


class MusterError(Exception):
    """The server refused a call, or it could not be made. The message says why."""

    def __init__(self, message: str, code: grpc.StatusCode = grpc.StatusCode.UNKNOWN) -> None:
        super().__init__(message)
        self.code = code


class AbortedError(MusterError):
    """The attempt is over, or a task awaited at a barrier has exited."""


class WaitTimeoutError(MusterError, TimeoutError):
    """The time-out passed. The message names what is missing."""


class UnavailableError(MusterError, ConnectionError):
    """The server stayed out of reach for longer than the client's patience."""


def translate(error: grpc.RpcError, address: str) -> MusterError:
    """Returns what to raise for a failed call to the server at `address`."""
    code, message = error.code(), error.details() or ""
    if code == grpc.StatusCode.UNAVAILABLE:
        cause = message.rpartition(": ")[2]
        advice = "check that it is running and that the ticket is its own"
        return UnavailableError(f"cannot reach the server at {address} ({cause}); {advice}", code)
    kinds = {
        grpc.StatusCode.ABORTED: AbortedError,
        grpc.StatusCode.DEADLINE_EXCEEDED: WaitTimeoutError,
    }
    return kinds.get(code, MusterError)(message, code)

"""Calls to the server that a ticket names."""

import base64
import contextlib
import math
import os
import random
import time
from collections.abc import Iterator
from typing import Any

import grpc

from muster.errors import MusterError, translate
from muster.v1.service_pb2_grpc import MusterStub

TicketPath = str | os.PathLike[str]

_CHANNEL_OPTIONS = [
    ("grpc.ssl_target_name_override", "muster"),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", 256 << 20),
    ("grpc.use_local_subchannel_pool", 1),
    ("grpc.enable_retries", 0),
    ("grpc.initial_reconnect_backoff_ms", 100),
    ("grpc.max_reconnect_backoff_ms", 1000),
    ("grpc.dns_min_time_between_resolutions_ms", 1000),
    ("grpc.keepalive_time_ms", 20_000),
    ("grpc.keepalive_timeout_ms", 60_000),
    ("grpc.http2.max_pings_without_data", 0),
]
# The most seconds between two tries of a call.
_LONGEST_PAUSE = 1.0
# A request of this many bytes announces its size, so that it can wait for room on the server.
_LARGE_REQUEST = 64 << 10
_HEALTH_CHECK = "/grpc.health.v1.Health/Check"


def pauses() -> Iterator[float]:
    """Yields the seconds between tries. They are random, so that clients do not retry together."""
    pause = 0.01
    while True:
        yield random.SystemRandom().uniform(pause / 2, pause)
        pause = min(2 * pause, _LONGEST_PAUSE)


def _read_ticket(path: TicketPath | None) -> tuple[str, str, bytes]:
    """Returns the server's address, the secret, and the certificate, which is empty without TLS."""
    path = path or os.environ.get("MUSTER_TICKET")
    if not path:
        raise MusterError("no ticket: run this as a task, or set MUSTER_TICKET to a ticket's path")
    try:
        with open(path, encoding="utf-8-sig") as file:
            version, address, secret, certificate = file.read(1 << 16).split()
        pem = b"" if certificate == "-" else base64.b64decode(certificate, validate=True)
    except OSError as error:
        raise MusterError(f"cannot read the ticket {path}: {error.strerror}") from None
    except ValueError:
        raise MusterError(f"{path} is not a ticket; 'muster ticket' makes one") from None
    if version != "muster1":
        raise MusterError(f"{path} is not a ticket of format muster1, the one this client reads")
    return address, secret, pem


class Connection:
    """One channel, which connects on first use and again when needed. Thread-safe."""

    def __init__(self, ticket: TicketPath | None = None) -> None:
        self.address, secret, certificate = _read_ticket(ticket)
        if certificate:
            credentials = grpc.ssl_channel_credentials(certificate)
            self._channel = grpc.secure_channel(self.address, credentials, _CHANNEL_OPTIONS)
        else:
            self._channel = grpc.insecure_channel(self.address, _CHANNEL_OPTIONS)
        self._stub: Any = MusterStub(self._channel)  # type: ignore[no-untyped-call]
        self._metadata = (("authorization", f"Bearer {secret}"),)

    def close(self) -> None:
        self._channel.close()

    def open(self, method: str, request: Any) -> Any:
        """Starts a call once, as the generated stub does. It raises grpc.RpcError."""
        metadata = list(self._metadata)
        if hasattr(request, "ByteSize") and (size := request.ByteSize()) >= _LARGE_REQUEST:
            metadata.append(("muster-request-bytes", str(size)))
        return getattr(self._stub, method)(request, metadata=metadata)

    def await_connection(self, error: grpc.RpcError, timeout: float) -> bool:
        """If a call failed for want of a connection, waits up to `timeout` seconds for one.

        Returns whether it waited. A sleep would not do: older versions of gRPC work on a
        connection only while a call waits for it, and else take one step every five seconds.
        """
        if not _never_connected(error):
            return False
        # The caller's next try reports whatever is still wrong.
        with contextlib.suppress(grpc.RpcError):
            self._channel.unary_unary(_HEALTH_CHECK)(b"", timeout=timeout, wait_for_ready=True)
        return True

    def call(self, method: str, request: Any, patience: float) -> Any:
        """Makes a unary call, and repeats it for `patience` seconds without a connection.

        The request's `timeout_s` counts from the first try, and is changed for each further one.
        """
        timeout = getattr(request, "timeout_s", 0)
        deadline = time.monotonic() + timeout if timeout > 0 else math.inf
        give_up, delays = time.monotonic() + patience, pauses()
        while True:
            start = time.monotonic()
            try:
                return self.open(method, request)
            except grpc.RpcError as error:
                now = time.monotonic()
                # Time spent blocked at a live server uses up no patience.
                if now - start > _LONGEST_PAUSE and not _never_connected(error):
                    give_up, delays = min(now + patience, deadline), pauses()
                if error.code() != grpc.StatusCode.UNAVAILABLE or now >= give_up:
                    raise translate(error, self.address) from None
                pause = min(next(delays), give_up - now)
                if not self.await_connection(error, pause):
                    time.sleep(pause)
            if timeout > 0:
                # The protocol reads 0 as no limit.
                request.timeout_s = max(deadline - time.monotonic(), 1e-6)


def _never_connected(error: grpc.RpcError) -> bool:
    """gRPC gives a failed connection or name look-up the same code as a call that was cut off."""
    message = (error.details() or "").lower()
    return "failed to connect" in message or "resol" in message

"""An agent with one slot on a Control stream. proto/muster/v1/agent.proto gives the rules."""

import threading
import time
from collections.abc import Callable, Iterator

import grpc

from muster.connection import Connection, pauses
from muster.errors import MusterError, translate
from muster.v1 import agent_pb2, job_pb2

# A stream that ends with one of these was cut off, and is opened again. Any other is a refusal.
_RETRYABLE = {
    grpc.StatusCode.UNAVAILABLE,
    grpc.StatusCode.CANCELLED,
    grpc.StatusCode.UNKNOWN,
    grpc.StatusCode.INTERNAL,
    grpc.StatusCode.DEADLINE_EXCEEDED,
    grpc.StatusCode.RESOURCE_EXHAUSTED,
}


def _now() -> float:
    """Returns seconds on a clock that runs while this host is suspended, as the server's does."""
    return time.clock_gettime(time.CLOCK_BOOTTIME)


class ControlStream:
    """Keeps the stream up from a thread of its own, and holds the server's latest orders.

    The public attributes are replaced whole, so they can be read at any time without a call.
    """

    def __init__(self, connection: Connection, register: agent_pb2.RegisterRequest) -> None:
        self.registered: agent_pb2.RegisterResponse | None = None
        self.wanted: agent_pb2.Wanted | None = None
        self.verdict: job_pb2.Verdict | None = None
        # Why the server will not have this agent.
        self.refusal: MusterError | None = None
        # Who is missing, or why the server cannot be reached.
        self.waiting_for = "the server has not answered"

        self._connection = connection
        self._register = register
        self._changed = threading.Condition()
        self._report = agent_pb2.AgentReport()
        self._unsent = False
        # How many streams have ended, and so the number of the current one.
        self._streams = 0
        self._closed = False
        # When each report was sent that has not been acknowledged, by serial.
        self._sent_at: dict[int, float] = {}
        self._renewed_at = _now()
        threading.Thread(target=self._keep_connected, name="muster-control", daemon=True).start()

    @property
    def over(self) -> bool:
        return self._closed or self.verdict is not None or self.refusal is not None

    @property
    def window_passed(self) -> bool:
        """The server has been silent for so long that it may give this agent's task to another."""
        if self.registered is None:
            return False
        return _now() - self._renewed_at > self.registered.window_s

    def report(self, attempt: int, state: job_pb2.TaskState) -> None:
        with self._changed:
            self._report.attempt = attempt
            del self._report.slots[:]
            self._report.slots.add(slot=0, state=state)
            self._send()

    def wait_for(self, condition: Callable[[], object], timeout: float) -> bool:
        """Returns False if the time passes with `condition` still false and the stream not over."""
        with self._changed:
            return bool(self._changed.wait_for(lambda: self.over or condition(), timeout))

    def announce_leaving(self, signal: int) -> None:
        with self._changed:
            self._report.leaving_signal = signal
            self._send()

    def close(self, timeout: float) -> None:
        """Ends the stream once the server has the last report, or after `timeout` seconds."""
        with self._changed:
            if self.registered is not None:
                self.wait_for(lambda: not self._unsent and not self._sent_at, timeout)
            self._closed = True
            self._changed.notify_all()

    def _send(self) -> None:
        self._unsent = True
        self._changed.notify_all()

    def _keep_connected(self) -> None:
        delays = pauses()
        while not self.over:
            try:
                for order in self._connection.open("Control", self._reports(self._streams)):
                    self._apply_order(order)
                    delays = pauses()
            except grpc.RpcError as error:
                failure = translate(error, self._connection.address)
                self.waiting_for = str(failure)
                if error.code() not in _RETRYABLE:
                    self.refusal = failure
                elif not self.over:
                    self._connection.await_connection(error, next(delays))
            with self._changed:
                self._streams += 1
                self._changed.notify_all()
            # This sleeps, but no longer than until close().
            self.wait_for(lambda: False, next(delays))

    def _reports(self, stream: int) -> Iterator[agent_pb2.AgentReport]:
        register: agent_pb2.RegisterRequest | None = self._register
        while True:
            with self._changed:
                if register is None:
                    beat = self.registered.heartbeat_s if self.registered else 1
                    self.wait_for(lambda: self._unsent or stream != self._streams, beat)
                if self.over or stream != self._streams:
                    return
                self._unsent = False
                self._report.serial += 1
                self._sent_at[self._report.serial] = _now()
                report = agent_pb2.AgentReport(register=register)
                report.MergeFrom(self._report)
            yield report
            register = None

    def _apply_order(self, order: agent_pb2.AgentOrder) -> None:
        with self._changed:
            if order.HasField("registered"):
                self.registered = order.registered
                self._register.job = order.registered.job_id
                # With a shape, a server that no longer has the job would make a new one.
                self._register.ClearField("shape")
                if order.registered.HasField("verdict"):
                    self.verdict = order.registered.verdict
            if order.acknowledged in self._sent_at:
                self._renewed_at = self._sent_at[order.acknowledged]
                self._sent_at = {n: at for n, at in self._sent_at.items() if n > order.acknowledged}
                self.waiting_for = order.waiting_for or "the job has no place for this host"
            if order.HasField("wanted"):
                self.wanted = order.wanted
            if order.HasField("verdict"):
                self.verdict = order.verdict
            self._changed.notify_all()

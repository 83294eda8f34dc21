"""A handle on one job. proto/muster/v1/service.proto gives each call's rules and limits."""

import copy
import os
import secrets
import socket
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import grpc

from muster.connection import Connection, TicketPath
from muster.errors import MusterError, translate
from muster.v1 import agent_pb2, control_pb2, job_pb2, keys_pb2, usage_pb2, watch_pb2

# Text is sent as UTF-8.
Data = str | bytes

_Change = keys_pb2.Change


def _bytes(data: Data) -> bytes:
    return data.encode(errors="surrogateescape") if isinstance(data, str) else data


def _text(key: bytes) -> str:
    return key.decode(errors="surrogateescape")


class Client:
    """Inside a task, Client() stands for that task in its attempt. Thread-safe.

    Outside, give the path of a ticket and a job's name or id; with no job it means the latest. A
    name is resolved once, at the first call. Calls wait `patience` seconds for a server that is
    out of reach: in a task as long as its agent does, otherwise 10. Time-outs are in seconds.
    """

    def __init__(
        self,
        ticket: TicketPath | None = None,
        job: str | None = None,
        *,
        patience: float | None = None,
    ) -> None:
        self.connection = Connection(ticket)
        own_server = ticket is None or os.fspath(ticket) == os.environ.get("MUSTER_TICKET")
        own = os.environ if own_server and job in (None, os.environ.get("MUSTER_JOB")) else {}
        self.job: str = job or own.get("MUSTER_JOB", "")
        self.attempt: int | None = None
        self.task: job_pb2.TaskId | None = None
        if "MUSTER_ATTEMPT" in own:
            self.attempt = int(own["MUSTER_ATTEMPT"])
            self.task = job_pb2.TaskId(role=own["MUSTER_ROLE"], index=int(own["MUSTER_TASK_INDEX"]))
        self.patience = (
            float(own.get("MUSTER_RECONNECT_WINDOW", 10)) if patience is None else patience
        )
        self._resolved = self.attempt is not None
        self._agent_id = secrets.token_hex(16)

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self.connection.close()

    def as_task(self, job_id: str, attempt: int, task: job_pb2.TaskId | None) -> "Client":
        """Returns a client that stands for that task and attempt, on the same connection."""
        other = copy.copy(self)
        other.job, other.attempt, other.task, other._resolved = job_id, attempt, task, True
        return other

    def spec(self, timeout: float | None = None) -> dict[str, list[str]]:
        """Blocks until all tasks have registered. Returns each role's `host:port`s, by index."""
        request = agent_pb2.GetClusterSpecRequest(whole=True)
        response = self._call("GetClusterSpec", request, timeout)
        return {entry.role: list(entry.addresses) for entry in response.spec.roles}

    def broadcast(self, key: Data, value: Data = b"") -> None:
        self.broadcast_all([(key, value)])

    def broadcast_all(self, values: Mapping[Any, Data] | Iterable[tuple[Data, Data]]) -> None:
        """Sets all the keys at once."""
        pairs = values.items() if isinstance(values, Mapping) else values
        self.apply(_Change(key=_bytes(key), value=_bytes(value)) for key, value in pairs)

    def compare_and_set(self, key: Data, expected: Data | None, value: Data) -> bytes | None:
        """Sets the key if it holds `expected` (None: is absent). Returns what it holds now."""
        op = _Change.SET_IF_ABSENT if expected is None else _Change.COMPARE_AND_SET
        outcome = self._change(key, op, value=_bytes(value), expected=_bytes(expected or b""))
        if outcome.applied:
            return _bytes(value)
        return outcome.current if outcome.HasField("current") else None

    def add(self, key: Data, amount: int = 1) -> int:
        """Adds to the number that the key holds, or to 0. Returns the sum."""
        return self._change(key, _Change.ADD, amount=amount).sum

    def append(self, key: Data, value: Data) -> None:
        self._change(key, _Change.APPEND, value=_bytes(value))

    def delete(self, key: Data) -> bool:
        """Returns whether the key existed."""
        return self._change(key, _Change.DELETE).applied

    def apply(self, changes: Iterable[keys_pb2.Change]) -> keys_pb2.BroadcastResponse:
        """Applies any changes in order, with no other call in between."""
        request = keys_pb2.BroadcastRequest(request_id=secrets.token_hex(16), changes=changes)
        return self._call("Broadcast", request)

    def wait(self, key: Data, timeout: float | None = None) -> bytes:
        """Blocks until the key exists, and returns its value."""
        return self.wait_all([key], timeout)[0]

    def wait_all(self, keys: Iterable[Data], timeout: float | None = None) -> list[bytes]:
        return list(
            self._call("Wait", keys_pb2.WaitRequest(keys=map(_bytes, keys)), timeout).values
        )

    def read(
        self, keys: Iterable[Data] = (), *, prefix: Data | None = None, keys_only: bool = False
    ) -> dict[str, bytes]:
        """Returns those of the keys, and of the keys under `prefix`, that exist now."""
        request = keys_pb2.ReadRequest(keys=map(_bytes, keys), keys_only=keys_only)
        if prefix is not None:
            request.prefix = _bytes(prefix)
        return {_text(entry.key): entry.value for entry in self._call("Read", request).entries}

    def barrier(
        self,
        name: Data,
        timeout: float | None = None,
        among: Iterable[str | job_pb2.TaskRange] = (),
    ) -> None:
        """Blocks until every worker waits here too, or every task of the roles `among`."""
        if self.task is None:
            raise MusterError("only tasks meet at a barrier; run this in one, or call join() first")
        ranges = [job_pb2.TaskRange(role=one) if isinstance(one, str) else one for one in among]
        request = keys_pb2.BarrierRequest(
            request_id=secrets.token_hex(16), name=_bytes(name), task=self.task, participants=ranges
        )
        self._call("Barrier", request, timeout)

    def watch(self, prefix: Data = "") -> Iterator[tuple[str, bytes | None]]:
        """Yields every key under `prefix` with its value, then each change; None is a deletion.

        It ends when the job succeeds, and raises AbortedError if the attempt ends otherwise.
        """
        request = self._for_this_job(keys_pb2.WatchRequest(prefix=_bytes(prefix)))
        while True:
            stream = self.connection.open("Watch", request)
            try:
                for response in stream:
                    request.attempt, request.after_revision = response.attempt, response.revision
                    for entry in response.entries:
                        yield _text(entry.key), None if entry.deleted else entry.value
                return
            except grpc.RpcError as error:
                if error.code() != grpc.StatusCode.UNAVAILABLE:
                    raise translate(error, self.connection.address) from None
            finally:
                stream.cancel()
            self.status(brief=True)  # Waits for the server.

    def status(self, brief: bool = False) -> job_pb2.JobStatus:
        """`brief` leaves out the tasks and hosts."""
        request = control_pb2.GetJobRequest(job=self.job, brief=brief)
        status = self.connection.call("GetJob", request, self.patience)
        self.job, self._resolved = status.id, True
        return status

    def stacks(
        self, tasks: Iterable[job_pb2.TaskRange] = (), native: bool = False, sample: float = 0
    ) -> watch_pb2.Stacks:
        """Reads the tasks' stacks. With `sample`, it first profiles them for so many seconds."""
        request = control_pb2.GetStacksRequest(tasks=tasks, native=native, sample_s=sample)
        return self._call("GetStacks", request)

    def server_stats(self) -> usage_pb2.ServerStats:
        """Returns the server's memory and its calls' latencies. A job's own ticket may not ask."""
        request = usage_pb2.GetServerStatsRequest()
        return self.connection.call("GetServerStats", request, self.patience)

    def stop(self, reason: str = "by a Python client") -> None:
        """Tells the job to stop, and does not wait. `reason` completes "stopped ..."."""
        self._call("StopJob", control_pb2.StopJobRequest(reason=reason))

    def join(self, role: str, port: int, timeout: float | None = None) -> agent_pb2.Placement:
        """Takes a task of `role`, at a port that the caller holds, and waits for the other tasks.

        The job must exist. From then on this client stands for that task, until leave().
        """
        offer = agent_pb2.Offer(
            name=socket.gethostname(), slots=[agent_pb2.Slot(port=port, role=role)]
        )
        self._call("Register", agent_pb2.RegisterRequest(agent_id=self._agent_id, offer=offer))
        request = agent_pb2.GetClusterSpecRequest(agent_id=self._agent_id)
        response = self._call("GetClusterSpec", request, timeout)
        self.attempt = response.attempt
        self.task = next((assignment.task for assignment in response.placement.assignments), None)
        return response.placement

    def leave(self, exit_code: int = 0, message: str = "") -> None:
        """Ends the task that join() took. Any code but 0 fails the attempt."""
        request = agent_pb2.LeaveRequest(
            agent_id=self._agent_id, exit_code=exit_code, message=message
        )
        self._call("Leave", request)

    def _change(self, key: Data, op: Any, **fields: Any) -> keys_pb2.BroadcastResponse.Outcome:
        return self.apply([_Change(key=_bytes(key), op=op, **fields)]).outcomes[0]

    def _for_this_job(self, request: Any) -> Any:
        """Fills in the request's job and attempt. The first use resolves a name to an id."""
        if not self._resolved:
            self.status(brief=True)
        request.job = self.job
        if self.attempt is not None and hasattr(request, "attempt"):
            request.attempt = self.attempt
        return request

    def _call(self, method: str, request: Any, timeout: float | None = None) -> Any:
        patience = self.patience
        if timeout is not None:
            request.timeout_s = max(timeout, 1e-6)  # The protocol reads 0 as no limit.
            patience = min(patience, timeout)
        return self.connection.call(method, self._for_this_job(request), patience)

"""torchrun's rendezvous on a standing Muster server.

Each torchrun is an agent with one task, and each round of rendezvous is an attempt. The server
decides who takes part, and when to start again.
"""

import atexit
import contextlib
import os
import secrets
import signal
import socket
import sys
import time
from datetime import timedelta

import torch.distributed as dist
from torch.distributed.elastic import rendezvous

from muster.client import Client
from muster.control import ControlStream
from muster.errors import AbortedError, MusterError, WaitTimeoutError
from muster.store import Store
from muster.v1 import agent_pb2, job_pb2

# What --rdzv-conf may set, in seconds. The grace is what torchrun gives workers before SIGKILL.
_DEFAULTS = {"join_timeout": 600, "last_call_timeout": 5, "heartbeat_timeout": 15, "grace": 30}
# torchrun counts its own restarts, and ends the job when they are spent.
_UNLIMITED_RESTARTS = 1_000_000
# How many seconds a node that is stopping still waits for the server or for its peers.
_SHUTDOWN_TIMEOUT_S = 5


def _read_settings(parameters: rendezvous.RendezvousParameters) -> dict[str, float]:
    # torchrun adds `timeout` by itself.
    given = {key: value for key, value in parameters.config.items() if key != "timeout"}
    if unknown := sorted(given.keys() - _DEFAULTS.keys()):
        raise ValueError(
            f"--rdzv-conf has no '{unknown[0]}' for muster; use {', '.join(_DEFAULTS)}"
        )
    settings = {}
    for key, value in (_DEFAULTS | given).items():
        try:
            settings[key] = float(value)
        except ValueError:
            raise ValueError(f"--rdzv-conf {key}={value} is not a number of seconds") from None
    return settings


def _hold_port() -> socket.socket:
    """Reserves a port for rank 0. With the options set after bind(), it shares no port in use."""
    dual = socket.has_dualstack_ipv6()
    holder = socket.socket(socket.AF_INET6 if dual else socket.AF_INET)
    if dual:
        holder.setsockopt(socket.IPPROTO_IPV6, socket.IPV6_V6ONLY, 0)
    holder.bind(("", 0))
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEPORT, 1)
    return holder


def _registration(
    parameters: rendezvous.RendezvousParameters, settings: dict[str, float], port: int
) -> agent_pb2.RegisterRequest:
    least, most = parameters.min_nodes, parameters.max_nodes
    offer = agent_pb2.Offer(name=socket.gethostname(), slots=[agent_pb2.Slot(port=port)])
    if parameters.local_addr:
        offer.host = str(socket.getaddrinfo(parameters.local_addr, None)[0][4][0])
    return agent_pb2.RegisterRequest(
        job=parameters.run_id,
        agent_id=secrets.token_hex(16),
        pid=os.getpid(),
        offer=offer,
        window_s=settings["heartbeat_timeout"],
        shape=job_pb2.Shape(
            roles=[job_pb2.Role(name="torchrun", count=most, min_count=least)],
            min_nodes=least,
            max_nodes=most,
        ),
        policy=job_pb2.Policy(
            max_restarts=_UNLIMITED_RESTARTS,
            grace_s=settings["grace"],
            register_timeout_s=settings["join_timeout"],
            heartbeat_timeout_s=settings["heartbeat_timeout"],
            settle_s=settings["last_call_timeout"],
        ),
    )


class _AgentStore(Store):
    """torchrun exits if its exchange of ranks fails, as it would when a node arrives just then.

    The attempt's keys last until its nodes have stopped, so this lets the exchange finish.
    """

    def _await(self, keys: list[str], timeout: timedelta) -> list[bytes]:
        give_up = None
        while True:
            try:
                return super()._await(keys, timeout)
            except dist.DistStoreError as error:
                give_up = give_up or time.monotonic() + _SHUTDOWN_TIMEOUT_S
                if not isinstance(error.__cause__, AbortedError) or time.monotonic() > give_up:
                    raise
            time.sleep(0.05)


class MusterRendezvousHandler(rendezvous.RendezvousHandler):
    """One torchrun's part in the job. torchrun calls it from its main thread."""

    def __init__(self, parameters: rendezvous.RendezvousParameters) -> None:
        settings = _read_settings(parameters)
        self._run_id: str = parameters.run_id
        self._join_timeout = settings["join_timeout"]
        self._client = Client(
            parameters.endpoint or None, self._run_id, patience=self._join_timeout
        )
        self._port = _hold_port()
        register = _registration(parameters, settings, self._port.getsockname()[1])
        self._control = ControlStream(self._client.connection, register)
        # The last attempt in which this node had a task, and whether that is still at work.
        self._attempt = -1
        self._working = False
        self._began = 0.0
        # After a signal torchrun does not call shutdown(), and the job goes on without this node.
        atexit.register(self._leave)

    def get_backend(self) -> str:
        return "muster"

    def get_run_id(self) -> str:
        return self._run_id

    def next_rendezvous(self) -> rendezvous.RendezvousInfo:
        deadline = time.monotonic() + self._join_timeout
        try:
            while True:
                self._end_task(job_pb2.Exit(code=1, detail="a worker failed"))
                if info := self._begin_task(self._await_task(deadline), deadline):
                    return info
        except WaitTimeoutError as error:
            raise rendezvous.RendezvousTimeoutError(str(error)) from None
        except MusterError as error:
            raise rendezvous.RendezvousConnectionError(str(error)) from None

    def num_nodes_waiting(self) -> int:
        """torchrun asks ten times a second, and restarts its workers unless it gets 0."""
        return int(self._working and self._must_stop())

    def is_closed(self) -> bool:
        return self._control.over

    def set_closed(self) -> None:
        self._stop_job("closed the rendezvous")

    def shutdown(self) -> bool:
        # torchrun calls this in a `finally`, so the exception in flight is the only sign of why.
        error = sys.exc_info()[1]
        if error is None and not self._must_stop():
            self._end_task(job_pb2.Exit(code=0))
            self._control.close(_SHUTDOWN_TIMEOUT_S)
        elif error is not None and self._working:
            self._stop_job(f"gave up with {type(error).__name__}")
        self._leave()
        return True

    def _must_stop(self) -> bool:
        wanted = self._control.wanted
        if wanted is None or wanted.attempt != self._attempt or not wanted.placement.assignments:
            return True
        told = wanted.placement.assignments[0].want >= agent_pb2.Assignment.STOP
        return told or self._control.over or self._control.window_passed

    def _await_task(self, deadline: float) -> agent_pb2.Wanted:
        control = self._control

        def offered() -> agent_pb2.Wanted | None:
            wanted = control.wanted
            if wanted is None or wanted.attempt <= self._attempt:
                return None
            assignments = wanted.placement.assignments
            return (
                wanted
                if assignments and assignments[0].want > agent_pb2.Assignment.RESERVE
                else None
            )

        while not control.wait_for(offered, deadline - time.monotonic()):
            if not self._is_spare():
                raise WaitTimeoutError(
                    f"no rendezvous in {self._join_timeout:g}s: {control.waiting_for}"
                )
            deadline = time.monotonic() + self._join_timeout
        if control.verdict is not None and control.verdict.result == job_pb2.Verdict.SUCCEEDED:
            # torchrun crashes on RendezvousGracefulExitError, which is meant for this.
            raise SystemExit(0)
        if control.verdict is not None:
            raise rendezvous.RendezvousClosedError(f"the job has ended: {control.verdict.summary}")
        if control.over:
            raise control.refusal or rendezvous.RendezvousClosedError("this node has left the job")
        return offered() or self._await_task(deadline)

    def _is_spare(self) -> bool:
        wanted = self._control.wanted
        placed = wanted is not None and wanted.placement.world_size > 0
        return placed and not self._control.window_passed

    def _begin_task(
        self, wanted: agent_pb2.Wanted, deadline: float
    ) -> rendezvous.RendezvousInfo | None:
        """Returns None if the attempt ends before all its nodes have come."""
        placement = wanted.placement
        assignment = placement.assignments[0]
        self._attempt, self._working, self._began = wanted.attempt, True, time.monotonic()
        self._control.report(self._attempt, job_pb2.TaskState(phase="RUNNING", pid=os.getpid()))
        assert self._control.registered is not None
        client = self._client.as_task(
            self._control.registered.job_id, self._attempt, assignment.task
        )
        try:
            client.barrier("torchrun", self._join_timeout)
        except AbortedError:
            self._control.wait_for(self._must_stop, deadline - time.monotonic())
            return None
        master = rendezvous.RendezvousStoreInfo(placement.master_host, placement.master_port)
        return rendezvous.RendezvousInfo(
            _AgentStore(client), assignment.rank, placement.world_size, master
        )

    def _end_task(self, how: job_pb2.Exit) -> None:
        if not self._working:
            return
        how.induced = how.induced or self._must_stop()
        took = time.monotonic() - self._began
        state = job_pb2.TaskState(
            phase="ENDED", pid=os.getpid(), exit=how, exited_s=took, ended_s=took
        )
        self._working = False
        self._control.report(self._attempt, state)

    def _stop_job(self, why: str) -> None:
        if self._control.registered is None or self._control.over:
            return
        client = self._client.as_task(self._control.registered.job_id, self._attempt, None)
        client.patience = _SHUTDOWN_TIMEOUT_S
        # Without the server, the others find out by the heartbeat time-out.
        with contextlib.suppress(MusterError):
            client.stop(f"because torchrun on {socket.gethostname()} {why}")

    def _leave(self) -> None:
        self._control.announce_leaving(signal.SIGTERM)
        self._end_task(job_pb2.Exit(code=128 + signal.SIGTERM, induced=True))
        self._control.close(_SHUTDOWN_TIMEOUT_S)

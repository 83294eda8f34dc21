"""imaginary_hosts.py ADDRESS: the agents of the job "large", with 4,096 tasks that do not exist.

The server at ADDRESS must be insecure. At first worker:1234 is idle, and the host gpu400 is still
in its init. The job's first signal makes all tasks wait for worker:2500, and its second makes that
task fail. The agents answer probes, and stop their tasks when the server tells them to.
"""

import asyncio
import itertools
import sys
import time

import grpc

from muster.v1 import agent_pb2, logs_pb2, service_pb2_grpc

HOSTS = 512
SLOTS = 8
IDLE_RANK = 1234
LATE_HOST = 400
GUILTY_RANK = 2500

TRACEBACK = """Traceback (most recent call last):
  File "train.py", line 49, in next_batch
ValueError: bad batch"""
ERROR = {"kind": "OWN", "message": "ValueError: bad batch", "excerpt": TRACEBACK}
FAILED = {"phase": "ENDED", "exit": {"code": 1, "error": ERROR}}
STOPPED = {"phase": "ENDED", "exit": {"code": 143, "signal": 15, "induced": True}}


def state_of(rank, signals, stopped):
    if rank == GUILTY_RANK and signals >= 2:
        return FAILED
    if stopped:
        return STOPPED
    use = {"cpu_percent": 300 + rank % 90, "memory": (20 << 30) + (rank << 20)}
    if signals == 1:
        return {"phase": "RUNNING", **use, "cpu_percent": 0, "no_progress": True}
    if signals == 0 and rank // SLOTS == LATE_HOST:
        return {"phase": "INITIALIZING"}
    return {"phase": "RUNNING", **use, **({"cpu_percent": 2} if rank == IDLE_RANK else {})}


def stack_group(ranks, still_s):
    """Returns the StackGroup of tasks that are alike, and have stood still for that long."""
    guilty = GUILTY_RANK in ranks
    main = {"file": "train.py", "line": 61 if guilty else 65, "function": "main"}
    if guilty:
        frames = [{"file": "train.py", "line": 49, "function": "next_batch"}, main]
        site = {"frame": frames[0], "source": "return queue.get()"}
    else:
        library = "torch/distributed/distributed_c10d.py"
        frames = [{"kind": "INSTALLED", "file": library, "line": 2810, "function": "all_reduce"}]
        frames.append(main)
        site = {"frame": main, "source": "dist.all_reduce(loss)"}
    thread = {"main": True, "state": "SLEEPING", "system_call": "futex", "frames": frames}
    return {
        "members": [{"task": f"worker:{rank}", "pid": 1000 + rank} for rank in ranks],
        "activity": "STUCK" if guilty else "WAITING",
        "in_peer_wait": not guilty,
        "still_s": still_s,
        "least_still_s": still_s,
        "site": site,
        "ranked": True,
        "has_peers": True,
        "process": {"pid": 1000 + ranks[0], "command": "python", "threads": [thread]},
    }


async def run_agent(stub, host, placed):
    ranks = range(host * SLOTS, (host + 1) * SLOTS)
    reports = asyncio.Queue()

    async def with_heartbeats():
        while True:
            try:
                yield agent_pb2.AgentReport(**await asyncio.wait_for(reports.get(), 4))
            except TimeoutError:
                yield agent_pb2.AgentReport()

    registration = {
        "job": "large",
        "agent_id": str(host),
        "shape": {"roles": [{"name": "worker", "count": HOSTS * SLOTS}]},
        "policy": {"heartbeat_timeout_s": 600},
        "offer": {"name": f"gpu{host:03}", "node_rank": host, "slots": [{"port": 1}] * SLOTS},
    }
    reports.put_nowait({"register": registration})
    reported = None
    answered = 0
    async for order in stub.Control(with_heartbeats()):
        wanted = order.wanted
        if not wanted.placement.assignments:
            continue
        placed.set()
        stopped = wanted.placement.assignments[0].want >= agent_pb2.Assignment.STOP
        if (len(wanted.signals), stopped) != reported:
            reported = len(wanted.signals), stopped
            changed_at = time.monotonic()
            states = [state_of(rank, *reported) for rank in ranks]
            reports.put_nowait({"slots": [{"slot": n, "state": s} for n, s in enumerate(states)]})
        for probe in wanted.probes:
            if probe.id <= answered:
                continue
            answered = probe.id
            asked = [ranks[target.slot] for target in probe.targets]
            alike = itertools.groupby(asked, lambda rank: rank == GUILTY_RANK)
            still_s = 8 + time.monotonic() - changed_at
            groups = [stack_group(list(members), still_s) for _, members in alike]
            reports.put_nowait({"probe_answers": [{"id": probe.id, "stacks": {"groups": groups}}]})


async def print_lines(stub, placed):
    await placed.wait()
    chunks = [
        {
            "task": {"role": "worker", "index": rank},
            "data": b"step 1\n" + (b"NCCL WARN slow link\n" if rank == 77 else b"step 2\n"),
            "time": 1,
        }
        for rank in range(HOSTS * SLOTS)
    ]
    request = logs_pb2.UploadLogsRequest(job="large", host="gpu", chunks=chunks)
    async for _ in stub.UploadLogs(iter([request])):
        pass
    print("printed", flush=True)


async def main():
    async with grpc.aio.insecure_channel(sys.argv[1], [("grpc.enable_http_proxy", 0)]) as channel:
        stub = service_pb2_grpc.MusterStub(channel)
        placed = asyncio.Event()
        # Hosts register in any order.
        agents = [run_agent(stub, host, placed) for host in reversed(range(HOSTS))]
        await asyncio.gather(print_lines(stub, placed), *agents)


asyncio.run(main())

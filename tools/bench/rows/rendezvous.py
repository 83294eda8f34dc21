"""Gathering many tasks: simulated agents on a real server, and the core alone."""

import time
from collections import Counter
from functools import partial

from contest import Contest, Sample, at_most, expect, faster, linear, within
from lab import FLEET, Lab, Row, load, parse_figures
from usage import cpu_seconds, peak_memory

SLOTS = 8
# TCPStore would take most of a minute for every client to read every address.
SAMPLED_CLIENTS = 64
# A killed server stays away for this many seconds, in which its agents' tries are refused.
DOWNTIME = 1


def _gather(lab: Lab, tasks: int, slots: int = SLOTS, tls: bool = True, whole: int = 0) -> Sample:
    server = lab.muster.serve(*([] if tls else ["--insecure"]))
    pid = server.process.pid
    before = cpu_seconds(pid)
    _, figures = lab.fleet(server, tasks // slots, slots, whole=whole, hold=0)
    return figures | {
        "server's CPU": cpu_seconds(pid) - before,
        "server's memory": peak_memory(pid),
    }


def _learn(whole: int, lab: Lab) -> Contest:
    tasks = lab.size(4096, 64)
    agents = f"{tasks // SLOTS} agents"
    contest = Contest(
        f"{tasks:,} tasks learn " + ("every address" if whole else "rank 0's address")
    )
    for shape, slots in ((agents, SLOTS), ("one connection a task", 1)):
        for suffix, tls in (("", True), (", no TLS", False)):
            contest.contestants[shape + suffix] = partial(_gather, lab, tasks, slots, tls, whole)
    if whole:
        clients = min(tasks, SAMPLED_CLIENTS)
        peer = f"TCPStore, scaled from {clients} clients"
        command = lab.worker("tcp_store.py", "every_address", tasks, clients)
        contest.targets = [faster(agents, 20, peer)]
    else:
        peer, command = "TCPStore", lab.worker("tcp_store.py", "first_address", tasks, tasks)
        contest.targets = [faster(name, 2, peer) for name in (agents, f"{agents}, no TLS")]
    contest.contestants[peer] = partial(lab.figures, command)
    return contest


def _per_task(tasks: int, sample: Sample) -> Sample:
    each = {"time a task": sample["time"] / tasks, "tasks": tasks}
    return (
        sample | each | ({"memory a task": sample["memory"] / tasks} if "memory" in sample else {})
    )


def _scale(lab: Lab) -> Contest:
    def measure(tasks: int, tls: bool) -> Sample:
        return _per_task(tasks, _gather(lab, tasks, tls=tls))

    sizes = lab.size((512, 4096, 16_384, 65_536), (16, 64, 256))
    contest = Contest("tasks learn rank 0's address, with a connection for every 8")
    for series, tls in (("TLS", True), ("no TLS", False)):
        for tasks in sizes:
            contest.contestants[f"{series}, {tasks:,} tasks"] = partial(measure, tasks, tls)
    usual, largest = (f"TLS, {sizes[i]:,} tasks" for i in (1, -1))
    contest.targets = [
        within(largest, 1.3, usual, "time a task"),
        at_most(largest, "server's memory", 1.5 * 2**30),
    ]
    return contest


def _server_restart(lab: Lab) -> Contest:
    agents = lab.size(8192, 20)

    def measure() -> Sample:
        server = lab.muster.serve()
        fleet, _ = lab.fleet(server, agents)
        killed_at = time.monotonic()
        server.kill()
        time.sleep(DOWNTIME)
        server.up()
        figures = parse_figures(fleet.wait_for(r"^\{.*\}\n", count=2, timeout=120)[0])
        figures |= {
            "time": figures["time"] - killed_at,
            "server's CPU": cpu_seconds(server.process.pid),
        }
        job = server.status(FLEET)
        expect("the job", (job["phase"], job["attempt"]), ("RUNNING", 0))
        expect("the hosts", Counter(host["state"] for host in job["hosts"]), {"ACTIVE": agents})
        return figures

    name = f"{agents:,} agents"
    title = "from `kill -9` of a standing server until all its agents are back"
    return Contest(title, {name: measure}, [at_most(name, "time", 15)], runs=1)


def _core(lab: Lab) -> Contest:
    def measure(tasks: int) -> Sample:
        return _per_task(tasks, lab.figures(load("core", tasks=tasks, slots=SLOTS)))

    sizes = lab.size((4096, 16_384, 65_536, 262_144, 1_048_576), (512, 2048, 8192))
    contestants = {f"core alone, {tasks:,} tasks": partial(measure, tasks) for tasks in sizes}
    *_, usual, _, largest = contestants
    targets = [within(largest, 1.3, usual, figure) for figure in ("time a task", "memory a task")]
    return Contest("a job from registration to verdict, with no network", {**contestants}, targets)


def _backend(lab: Lab) -> Contest:
    server = lab.muster.serve()

    def measure(backend: str, nodes: int) -> Sample:
        port = next(lab.ports)
        endpoint = server.ticket if backend == "muster" else f"127.0.0.1:{port}"
        return lab.figures(lab.worker("elastic.py", backend, endpoint, f"run{port}", nodes))

    contest = Contest("one round of torchrun's rendezvous")
    sizes = lab.size((4, 40), (2, 3))
    for nodes in sizes:
        for backend in ("muster", "c10d"):
            contest.contestants[f"{backend}, {nodes} nodes"] = partial(measure, backend, nodes)
        contest.targets.append(faster(f"muster, {nodes} nodes", 1, f"c10d, {nodes} nodes"))
    contest.targets.append(linear(*(f"muster, {nodes} nodes" for nodes in sizes)))
    return contest


def _process_group(lab: Lab) -> Contest:
    ranks = lab.size(64, 3)

    def measure(store: str) -> Sample:
        worker = lab.worker("process_group.py", store, ranks, next(lab.ports))
        return lab.figures(["muster", "run", "--raw", *worker])

    return Contest(
        f"`init_process_group` of {ranks} Gloo ranks",
        {store: partial(measure, store) for store in ("muster.store.Store", "TCPStore")},
        [faster("muster.store.Store", 1, "TCPStore")],
        budget=15,
    )


ROWS = {
    "every-address": Row("4,096 tasks each learn every address", partial(_learn, 1)),
    "first-address": Row("4,096 tasks learn rank 0's address", partial(_learn, 0)),
    "scale": Row("up to 65,536 tasks on 8,192 connections", _scale),
    "server-restart": Row("the server restarts under 8,192 agents", _server_restart),
    "core": Row("up to 1,048,576 tasks through the core alone", _core),
    "backend": Row("the torchrun backend beside c10d", _backend),
    "process-group": Row("`init_process_group` on Muster's Store and on TCPStore", _process_group),
}

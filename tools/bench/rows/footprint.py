"""What a launcher costs while its tasks run, and what it leaves when it is killed."""

import time
from functools import partial

from contest import Contest, Sample, at_most, linear
from harness import Proc, Process, wait_until
from lab import Lab, Row
from launchers import LAUNCHERS, Job
from usage import cpu_seconds, idle_cpu, peak_memory, proportional_memory, thread_cpu_seconds

SLEEP = ["/bin/sleep", "600"]
# At least one heartbeat of every agent.
WATCH_SECONDS = 5
# This is a twelfth of the default --heartbeat-timeout.
HEARTBEAT_SECONDS = 2.5
# They hold a million tasks, at 8 a host.
WANTED_AGENTS = 131_072


def _start_sleepers(lab: Lab, name: str, job: Job, sleepers: int) -> tuple[Process, list[Proc]]:
    """Returns the launcher, and what ran before it."""
    before = lab.cluster.processes()
    launcher = lab.head.start(*LAUNCHERS[name](lab, job))

    def asleep() -> bool:
        assert launcher.code is None, launcher
        return sum(proc.name == "sleep" for proc in lab.processes_since(before)) == sleepers

    wait_until(asleep, "the tasks to start", 60)
    time.sleep(0.3)
    return launcher, before


def _host_cost(lab: Lab, name: str) -> Sample:
    _start_sleepers(lab, name, Job(SLEEP, 8), 8)
    pids = [p.pid for p in lab.cluster["n1"].processes() if p.name not in ("sleep", "sshd")]
    cpu = idle_cpu(lab.size(WATCH_SECONDS, 0.2), *pids)
    return {"memory": proportional_memory(*pids), "processes": len(pids), "CPU a minute": cpu}


def _host(lab: Lab) -> Contest:
    return Contest(
        "memory (PSS) and idle CPU on an ssh host with 8 tasks",
        {name: partial(_host_cost, lab, name) for name in ("Muster", "Hydra", "torchrun")},
        [at_most("Muster", "memory", 24 * 2**20)],
        runs=1,
    )


def _left_behind(lab: Lab, name: str) -> Sample:
    task = lab.sandbox.write("detaching", "#!/bin/sh\nsetsid sleep 600 &\nexec sleep 600")
    launcher, before = _start_sleepers(lab, name, Job([task], 4), 8)
    launcher.kill()
    deadline = time.monotonic() + 2
    wait_until(lambda: not lab.processes_since(before) or time.monotonic() > deadline)
    return {"processes": len(lab.processes_since(before))}


def _orphans(lab: Lab) -> Contest:
    names = ("Muster", "Hydra", "Open MPI", "pdsh", "torchrun")
    return Contest(
        "processes left 2 s after `kill -9` of the launcher of 4 tasks with detached children",
        {name: partial(_left_behind, lab, name) for name in names},
        [at_most("Muster", "processes", 0)],
        budget=2,
    )


def _idle_server(lab: Lab, agents: int) -> Sample:
    server = lab.muster.serve()
    if agents:
        lab.fleet(server, agents)
    time.sleep(0.3)
    pid = server.process.pid
    return {"CPU a minute": idle_cpu(lab.size(WATCH_SECONDS, 0.2), pid), "memory": peak_memory(pid)}


def _idle(lab: Lab) -> Contest:
    sizes = lab.size((0, 128, 1280), (0, 2, 20))
    contestants = {f"{agents:,} agents": partial(_idle_server, lab, agents) for agents in sizes}
    _, usual, tenfold = contestants
    targets = [linear(usual, tenfold, "CPU a minute")]
    return Contest("an idle standing server's CPU a minute", {**contestants}, targets, runs=1)


def _heartbeat_cost(lab: Lab, agents: int) -> Sample:
    server = lab.muster.serve()
    lab.fleet(server, agents)
    pid = server.process.pid
    time.sleep(lab.size(HEARTBEAT_SECONDS, 0))
    began, loop, whole = time.monotonic(), thread_cpu_seconds(pid, "server-loop"), cpu_seconds(pid)
    time.sleep(lab.size(4 * HEARTBEAT_SECONDS, 0.2))
    heartbeats = agents * (time.monotonic() - began) / HEARTBEAT_SECONDS
    return {
        "loop's CPU": (thread_cpu_seconds(pid, "server-loop") - loop) / heartbeats,
        "server's CPU": (cpu_seconds(pid) - whole) / heartbeats,
    }


def _heartbeats(lab: Lab) -> Contest:
    sizes = lab.size((512, 8192), (2, 20))
    contestants = {f"{agents:,} agents": partial(_heartbeat_cost, lab, agents) for agents in sizes}
    # At this cost, WANTED_AGENTS keep the loop's thread half busy.
    target = at_most(list(contestants)[-1], "loop's CPU", HEARTBEAT_SECONDS / 2 / WANTED_AGENTS)
    title = "what a heartbeat costs the loop's thread of a standing server"
    return Contest(title, {**contestants}, [target], runs=1)


ROWS = {
    "host": Row("memory and idle CPU on a host with 8 tasks", _host, hosts=1, isolated=True),
    "orphans": Row("processes left after kill -9 of the launcher", _orphans),
    "idle": Row("an idle standing server", _idle),
    "heartbeats": Row("the cost of a heartbeat under 8,192 idle agents", _heartbeats),
}

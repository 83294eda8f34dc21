"""Single calls through the CLI, C++ and Python, at a usual size and at ten times that.

A library's figure is the median of many calls on one connection. The CLI's is a whole process.
"""

import json
from collections.abc import Callable
from functools import partial

from contest import Contest, Measure, Sample, expect, faster, within
from harness import Muster, Server
from lab import FLEET, Command, Lab, Row, load

BARRIER_LOOP = """\
    #!/bin/bash -e
    muster barrier round
    start=${EPOCHREALTIME/./}
    for ((i = 0; i < $1; i++)); do muster barrier round; done
    echo "{\\"time\\": $(((${EPOCHREALTIME/./} - start) / $1))e-6}"
    """


def library_commands(lab: Lab, call: str, size: int, count: int) -> dict[str, Command]:
    count = lab.size(count, 2)
    return {
        "C++": load("calls", call=call, size=size, count=count),
        "Python": lab.worker("client_calls.py", call, size, count),
    }


def libraries(
    lab: Lab, server: Server, job: str, call: str, size: int, count: int
) -> dict[str, Measure]:
    env = server.env | {"MUSTER_JOB": job}
    commands = library_commands(lab, call, size, count)
    return {name: partial(lab.figures, command, env) for name, command in commands.items()}


def cli(
    lab: Lab, server: Muster, args: Command, read: Callable[[bytes], object], wanted: object
) -> dict[str, Measure]:
    """`read` turns the command's output into what is `wanted`."""

    def measure() -> Sample:
        seconds = lab.time(["muster", *args], env=server.env).seconds
        expect(f"muster {args[0]}", read(lab.output.read_bytes()), wanted)
        return {"time": seconds}

    return {"CLI": measure}


def add_sizes(
    contest: Contest,
    label: str,
    usual: int,
    ways: Callable[[int], dict[str, Measure]],
    growth: float | None = None,
    times: int = 10,
) -> None:
    """Adds each of `ways(size)` at the usual size, and at so many `times` that.

    `label` has a place for the size. The larger may take `growth` times as long, and by default
    1.3 times as long for each unit of its work.
    """
    sized = {label.format(f"{size:,}"): ways(size) for size in (usual, times * usual)}
    for way in next(iter(sized.values())):
        small, large = (f"{name}, {way}" for name in sized)
        contest.contestants |= {f"{name}, {way}": measures[way] for name, measures in sized.items()}
        contest.targets.append(within(large, growth or 1.3 * times, small))


def _server_with_job(lab: Lab, *flags: str, tasks: int = 8) -> Server:
    server = lab.muster.serve(*flags)
    lab.fleet(server, tasks // 8)
    return server


def _key_read(lab: Lab) -> Contest:
    secure, plain = _server_with_job(lab), _server_with_job(lab, "--insecure")
    count, keys = lab.size((3000, 1024), (20, 16))
    one, many = (
        libraries(lab, secure, FLEET, "wait", 16, count),
        libraries(lab, secure, FLEET, "wait_all", keys, 200),
    )
    batch, peer = f"{keys:,} keys", f"TCPStore multi_get of {keys:,} keys"
    return Contest(
        "reading keys that exist",
        {
            "floor: gRPC echo": partial(lab.figures, load("echo", tls=0, count=count)),
            "floor: gRPC echo with TLS": partial(lab.figures, load("echo", tls=1, count=count)),
            "one key, C++": one["C++"],
            "one key, C++, no TLS": libraries(lab, plain, FLEET, "wait", 16, count)["C++"],
            "one key, Python": one["Python"],
            "TCPStore get": partial(lab.figures, lab.worker("tcp_store.py", "get", 1, count)),
            f"{batch}, C++": many["C++"],
            f"{batch}, Python": many["Python"],
            peer: partial(lab.figures, lab.worker("tcp_store.py", "multi_get", keys, 50)),
        },
        [
            within("one key, C++", 1.2, "floor: gRPC echo"),
            within("one key, C++", 1.2, "floor: gRPC echo with TLS"),
            within("one key, C++, no TLS", 1.2, "floor: gRPC echo"),
            faster(f"{batch}, C++", 2, peer),
            faster(f"{batch}, Python", 2, peer),
        ],
    )


def _keys(lab: Lab) -> Contest:
    server = _server_with_job(lab)

    def broadcast(size: int) -> dict[str, Measure]:
        value = lab.sandbox.write(f"value-{size}", "v" * size)
        command = ["sh", "-c", f"exec muster broadcast sent - <{value}"]

        def measure() -> Sample:
            seconds = lab.time(command, env=server.env).seconds
            expect("the value's size", len(server("wait", "sent").stdout), size)
            return {"time": seconds}

        return {"CLI": measure, **libraries(lab, server, FLEET, "broadcast", size, 20)}

    def wait(size: int) -> dict[str, Measure]:
        server("broadcast", f"k{size}", "-", input="v" * size)
        ways = cli(lab, server, ["wait", f"k{size}"], len, size)
        return ways | libraries(lab, server, FLEET, "wait", size, 50)

    def wait_all(size: int) -> dict[str, Measure]:
        lab.figures(load("calls", call="wait_all", size=size, count=1), server.env)
        args = ["wait", *(f"address/{i}" for i in range(size))]
        ways = cli(lab, server, args, lambda out: out.count(b"\n"), size)
        return ways | libraries(lab, server, FLEET, "wait_all", size, 20)

    contest = Contest("keys on a standing server", runs=3)
    add_sizes(contest, "broadcast {} bytes", lab.size(100_000, 100), broadcast)
    add_sizes(contest, "wait for {} bytes", lab.size(100_000, 100), wait)
    add_sizes(contest, "wait for {} keys", lab.size(1024, 4), wait_all)
    return contest


def _barrier(lab: Lab) -> Contest:
    loop = [lab.sandbox.write("barriers", BARRIER_LOOP), lab.size(10, 1)]

    def ways(tasks: int) -> dict[str, Measure]:
        run = ["muster", "run", "-n", tasks, "--raw", "--task", "worker:0"]
        commands = {"CLI": loop, **library_commands(lab, "barrier", tasks, 30)}
        return {way: partial(lab.figures, [*run, *command]) for way, command in commands.items()}

    contest = Contest("one round of a barrier among real tasks", runs=3)
    add_sizes(contest, "{} tasks", lab.size(8, 1), ways)
    return contest


def _inspect(lab: Lab) -> Contest:
    usual = lab.size(1024, 8)
    servers = {tasks: _server_with_job(lab, tasks=tasks) for tasks in (usual, 10 * usual)}

    def spec(tasks: int) -> dict[str, Measure]:
        server = servers[tasks]
        ways = cli(lab, server, ["spec", "--json"], lambda o: len(json.loads(o)["worker"]), tasks)
        return ways | libraries(lab, server, FLEET, "spec", tasks, 20)

    def status(tasks: int) -> dict[str, Measure]:
        server = servers[tasks]
        full = cli(lab, server, ["status", "--json"], lambda o: len(json.loads(o)["tasks"]), tasks)
        ways = cli(lab, server, ["status"], lambda out: b"running" in out.lower(), True)
        return (
            ways | {"CLI --json": full["CLI"]} | libraries(lab, server, FLEET, "status", tasks, 5)
        )

    contest = Contest("looking at a large running job", runs=3)
    add_sizes(contest, "spec of {} tasks", usual, spec)
    add_sizes(contest, "status of {} tasks", usual, status)
    return contest


ROWS = {
    "key-read": Row("one key beside a gRPC echo, and 1,024 beside multi_get", _key_read),
    "keys": Row("broadcast and wait through the CLI, C++ and Python", _keys),
    "barrier": Row("barriers through the CLI, C++ and Python", _barrier),
    "inspect": Row("spec and status through the CLI, C++ and Python", _inspect),
}

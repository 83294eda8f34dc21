"""The commands that no other row times at two sizes, through each client that has the call."""

from functools import partial

from contest import Contest, Measure, Sample, expect
from harness import Muster
from lab import FLEET, Command, Lab, Row
from rows.calls import add_sizes, cli, library_commands

SLEEPER = ["/usr/bin/python3", "-Sc", "import time; print('asleep', flush=True); time.sleep(3600)"]
FAILS_LAST = ["sh", "-c", "echo started; muster barrier all; exit $((RANK == 0))"]


def _has(text: str, output: bytes) -> bool:
    return text.encode() in output


def _showing(lab: Lab, place: Muster, args: Command, text: str) -> dict[str, Measure]:
    return cli(lab, place, args, partial(_has, text), True)


def _add_task_commands(lab: Lab, contest: Contest) -> None:
    server, usual = lab.muster.serve(), lab.size(16, 1)

    def join(job: str, tasks: int) -> Command:
        return ["muster", "join", "--job", f"{job}{tasks}", "-n", tasks, "--per-host", tasks]

    for tasks in (usual, 10 * usual):
        lab.head.start(*join("live", tasks), *SLEEPER, env=server.env).wait_for("asleep", tasks)
        lab.time([*join("good", tasks), "/bin/true"], env=server.env)
        lab.time([*join("bad", tasks), *FAILS_LAST], env=server.env, codes=[1])
        lab.time(["muster", "run", "--name", f"again{tasks}", "-n", tasks, "echo", "again"])

    def libraries(call: str, job: str, tasks: int) -> dict[str, Measure]:
        env = server.env | {"MUSTER_JOB": f"{job}{tasks}"}
        commands = library_commands(lab, call, tasks, 5)
        return {name: partial(lab.figures, command, env) for name, command in commands.items()}

    def stacks(tasks: int) -> dict[str, Measure]:
        ways = _showing(lab, server, ["stacks", f"live{tasks}"], "<string>:1")
        return ways | libraries("stacks", "live", tasks)

    def wait(tasks: int) -> dict[str, Measure]:
        ways = _showing(lab, server, ["status", "--wait", f"good{tasks}"], "succeeded")
        return ways | {"C++": libraries("await_end", "good", tasks)["C++"]}

    def failure(options: Command, text: str, tasks: int) -> dict[str, Measure]:
        return _showing(lab, server, [*options, f"bad{tasks}"], text)

    def rerun(tasks: int) -> dict[str, Measure]:
        return cli(lab, lab.muster, ["rerun", f"again{tasks}"], lambda o: o.count(b"again"), tasks)

    attempt = partial(failure, ["status", "--attempt", 0], "worker:0")
    report = partial(failure, ["report", "-o", "-"], "</html>")
    add_sizes(contest, "`stacks` of {} tasks", usual, stacks)
    add_sizes(contest, "`status --wait` of {} ended tasks", usual, wait)
    add_sizes(contest, "`status --attempt` of {} ended tasks", usual, attempt)
    add_sizes(contest, "`report` of {} ended tasks", usual, report)
    add_sizes(contest, "`rerun` of {} tasks", usual, rerun)


def _add_fleet_commands(lab: Lab, contest: Contest) -> None:
    usual = lab.size(128, 1)
    servers = {agents: lab.muster.serve() for agents in (usual, 10 * usual)}
    for agents, server in servers.items():
        lab.fleet(server, agents)

    def timeline(agents: int) -> dict[str, Measure]:
        return _showing(lab, servers[agents], ["status", "--timeline", FLEET], FLEET)

    def revoke(agents: int) -> dict[str, Measure]:
        server, file = servers[agents], lab.sandbox.cwd / "visitor.ticket"

        def measure() -> Sample:
            server("ticket", "-o", file)
            seconds = lab.time(["muster", "ticket", "--revoke", file], env=server.env).seconds
            refusal = server("jobs", "--ticket", file, code=125).err
            expect("the ticket is refused", "revoked" in refusal, True)
            return {"time": seconds}

        return {"CLI": measure}

    add_sizes(contest, "`status --timeline` of {} hosts", usual, timeline)
    add_sizes(contest, "`ticket --revoke` among {} hosts", usual, revoke)


def _add_host_commands(lab: Lab, contest: Contest) -> None:
    def on_hosts(command: str, rest: Command, count: int) -> dict[str, Measure]:
        # A quick lab has fewer hosts.
        hosts = lab.hosts[:count]
        return _showing(lab, lab.muster, [command, "-H", ",".join(hosts), *rest], hosts[-1])

    add_sizes(contest, "`exec` on {} hosts", 2, partial(on_hosts, "exec", ["/bin/hostname"]))
    add_sizes(contest, "`hosts` of {} hosts", 2, partial(on_hosts, "hosts", ["--json"]))


def _commands(lab: Lab) -> Contest:
    contest = Contest("more commands, at a usual size and at ten times that", runs=3)
    for add in (_add_task_commands, _add_fleet_commands, _add_host_commands):
        add(lab, contest)
    return contest


ROWS = {"commands": Row("stacks, report, rerun, exec and more at two sizes", _commands, hosts=20)}

"""A standing server with so many agents that I/O threads take over its connections."""

import contextlib
from pathlib import Path

from harness import wait_until

# The I/O threads start at 4,096 control streams, and end below half as many.
AGENTS = 4200
# This job needs its server for a barrier, a verdict, a restart and its output.
RESTARTS_ONCE = "muster barrier all; echo attempt $MUSTER_ATTEMPT; muster barrier printed"
RESTARTS_ONCE += "; [ $RANK$MUSTER_ATTEMPT != 10 ]"


def has_io_threads(server):
    names = []
    for thread in Path(f"/proc/{server.process.pid}/task").iterdir():
        with contextlib.suppress(OSError):  # The thread has ended.
            names.append((thread / "comm").read_text().strip())
    return "server-poller" in names


def test_jobs_run_while_io_threads_come_and_go(muster, sandbox, build_dir):
    server = muster.serve("--insecure")

    def run_a_job(name):
        options = ("-n", 2, "--per-host", 2, "--max-restarts", 1)
        job = server.join(name, *options, "sh", "-c", RESTARTS_ONCE).wait()
        assert job.tasks["worker:1"] == ["attempt 0", "attempt 1"]

    bystander = server.join("bystander", "-n", 1, "sh", "-c", "echo up; muster wait finish")
    bystander.wait_for(r"\] up")
    settings = (f"agents={AGENTS}", "slots=1", "jobs=1", "whole=0", "hold=1")
    fleet = sandbox.start(build_dir / "bench_load", "fleet", *settings, env=server.env)
    fleet.wait_for(r"^\{.*\}\n", timeout=600)
    wait_until(lambda: has_io_threads(server), "the I/O threads to start")
    run_a_job("during")

    fleet.kill()
    wait_until(lambda: not has_io_threads(server), "the I/O threads to end")
    run_a_job("after")
    server("broadcast", "--job", "bystander", "finish")
    bystander.wait()

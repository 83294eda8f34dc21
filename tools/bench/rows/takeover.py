"""How soon a spare takes over from a host whose cable is cut."""

import random
import time
from functools import partial

from contest import Contest, Sample, at_most, expect
from harness import wait_until
from lab import Lab, Row

# Notes ten times a second which attempt runs where.
STEPPER = """\
    #!/bin/bash
    while :; do
      echo $EPOCHREALTIME $MUSTER_ATTEMPT $HOSTNAME >>steps
      sleep 0.1
    done
    """
ALLOWANCE = 2


def _until_spare_runs(lab: Lab, timeout: int, standing: bool) -> Sample:
    file = lab.sandbox.write("steps", "")

    def steps() -> list[list[str]]:
        return [line.split() for line in file.read_text().splitlines()]

    ticket = ("--ticket", lab.muster.serve().ticket) if standing else ()
    hosts = ("-H", ",".join(lab.hosts), "--spares", 1, "--heartbeat-timeout", timeout)
    lab.muster.start("run", *ticket, *hosts, lab.sandbox.write("stepper", STEPPER))
    wait_until(lambda: len({host for _, _, host in steps()}) == len(lab.hosts) - 1, "the tasks")
    # The cut falls anywhere between two heartbeats.
    time.sleep(0.5 + random.uniform(0, timeout / 12))
    victim = lab.cluster[lab.hosts[0]]
    victim.partition()
    cut_at = time.time()
    try:
        started = wait_until(
            lambda: [float(at) for at, _, host in steps() if host == lab.hosts[-1]],
            "the spare's task",
            timeout + 30,
        )
        time.sleep(0.5)
    finally:
        victim.heal()
    attempts = [attempt for _, attempt, _ in steps()]
    expect("the order of the attempts' steps", attempts, sorted(attempts))
    return {"time": started[0] - cut_at}


def _takeover(lab: Lab) -> Contest:
    cases = {
        f"{'standing' if standing else 'embedded'} server, time-out {timeout} s": (
            timeout,
            standing,
        )
        for timeout in lab.size((2, 30), (2,))
        for standing in (False, True)
    }
    return Contest(
        f"the cable of one of {len(lab.hosts) - 1} ssh hosts is cut, until the spare's task runs",
        {name: partial(_until_spare_runs, lab, *case) for name, case in cases.items()},
        [at_most(name, "time", timeout + ALLOWANCE) for name, (timeout, _) in cases.items()],
        budget=60,
    )


ROWS = {"takeover": Row("a cable is cut, until a spare takes over", _takeover, hosts=4)}

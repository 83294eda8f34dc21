"""client_stacks.py TICKET FILE: the Python client reads a job's stacks, which must name FILE.

The time includes the connection, as that of `muster stacks` does, but not Python's start.
"""

import sys
import time

import muster
from stopwatch import finish


def main(ticket: str, file: str) -> dict[str, float]:
    start = time.monotonic()
    stacks = muster.Client(ticket).stacks()
    seconds = time.monotonic() - start
    if file not in str(stacks):
        sys.exit(f"the stacks do not name {file}: {stacks}")
    return {"time": seconds}


if __name__ == "__main__":
    finish(main(sys.argv[1], sys.argv[2]))

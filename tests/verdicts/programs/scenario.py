"""What every program of the corpus knows of its run. `python3 FILE FUNCTION` runs one kind."""

import atexit
import os
import random
import resource
import sys
import time

RANK = int(os.environ["RANK"])
SIZE = int(os.environ["WORLD_SIZE"])
SEED = os.environ["SEED"]

# Under torchrun a task has several workers, and the seed picks one of the culprit's.
_WORKERS = int(os.environ["WORKERS"])
CULPRIT = int(os.environ["CULPRIT"]) * _WORKERS + int(SEED) % _WORKERS
GUILTY = RANK == CULPRIT

# A stuck rank waits for this many seconds, which outlasts its test.
FOREVER = 600

# Every rank draws the same numbers from `shared`, and its own from `own`.
shared = random.Random(f"{sys.argv[1]} {SEED}")
own = random.Random(f"{sys.argv[1]} {SEED} {RANK}")


def line_up():
    """Waits until every rank is here, so that slow imports do not use up a short timeout."""
    with open("lined-up", "ab") as file:
        file.write(b".")
    while os.path.getsize("lined-up") < SIZE:
        time.sleep(0.05)


def main(functions):
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # This varies the order of the exits.
    atexit.register(time.sleep, own.choice([0, 0, 0.2, 0.6]))
    functions[sys.argv[1]]()

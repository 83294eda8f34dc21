"""What the programs in this directory share. They sleep rather than compute, to spare the CPU.

A comment such as `# line: sleep` marks a line that a test expects Muster to name.
"""

import time

STEP_SECONDS = 0.1
# The step, from 0, in which a program hangs.
BAD_STEP = 10
STEPS = 15
# No test waits this long.
FOR_EVER = 3600


def note_hang():
    """Every rank calls this just before the hang, which begins with the last of those calls."""
    with open("hang_began", "a") as file:
        file.write(f"{time.time()}\n")

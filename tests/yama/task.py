"""Rank 1 falls asleep, while rank 0 waits for it in a barrier."""

import os
import time


def main():
    if os.environ["RANK"] == "0":
        os.execvp("muster", ["muster", "barrier", "done"])
    with open("sleeper.pid", "w") as file:
        file.write(str(os.getpid()))
    print("asleep", flush=True)
    time.sleep(3600)


main()

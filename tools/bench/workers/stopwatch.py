"""Timing, for the programs in this directory. Each prints its figures as one JSON object."""

import json
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from collections.abc import Callable
from functools import partial
from typing import Any, NoReturn

FORK = multiprocessing.get_context("fork")


def median_seconds(count: int, call: Callable[[], object]) -> float:
    """After a tenth as many calls to warm up."""
    times = []
    for _ in range(count // 10 + 1 + count):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times[-count:])


def together(count: int, work: Callable[[int], Any]) -> tuple[float, float]:
    """Runs work(0), work(1)... in a process each, from a common start.

    Returns the time until the last was done, and their CPU time. They stay, with what they
    returned, until this process ends.
    """
    ready, results = FORK.Barrier(count + 1), FORK.SimpleQueue()

    def run(index: int) -> None:
        ready.wait()
        start, cpu = time.monotonic(), time.process_time()
        try:
            _kept = work(index)
            results.put((start, time.monotonic(), time.process_time() - cpu))
        except Exception:
            results.put(traceback.format_exc())
        time.sleep(600)

    for index in range(count):
        FORK.Process(target=partial(run, index), daemon=True).start()
    ready.wait()
    timings = []
    for _ in range(count):
        if isinstance(result := results.get(), str):
            sys.exit(result)
        timings.append(result)
    starts, ends, cpus = zip(*timings, strict=True)
    return max(ends) - min(starts), sum(cpus)


def finish(figures: dict[str, float]) -> NoReturn:
    """Exits at once: tearing down PyTorch or gRPC can take seconds."""
    print(json.dumps(figures), flush=True)
    for child in multiprocessing.active_children():
        child.kill()
    os._exit(0)

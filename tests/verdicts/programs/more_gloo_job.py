"""Real PyTorch over Gloo: the kinds that were held out."""

import logging
import os
import queue
import signal
import sys
import threading
import time

import torch
import torch.distributed as dist
from gloo_job import SHORT, start, step
from scenario import FOREVER, GUILTY, main, own


def loader_worker_killed():
    """The kernel kills a worker of one rank's DataLoader."""
    start()

    def collate(samples):
        os.kill(os.getpid(), signal.SIGKILL)

    if GUILTY:
        next(iter(torch.utils.data.DataLoader(range(8), num_workers=1, collate_fn=collate)))
    step()


def monitored_barrier():
    """Rank 0 fails first, with an error that names the rank that did not come."""
    start()
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    dist.monitored_barrier(timeout=SHORT)


def logged_errors():
    """Every rank catches its error, logs it to stdout and exits 1."""
    logging.basicConfig(stream=sys.stdout, format="%(asctime)s %(levelname)s %(message)s")
    start()
    try:
        print("mean length", 4096 / (0 if GUILTY else 8), flush=True)
        step()
    except Exception:
        dist.destroy_process_group()
        time.sleep(0.5 if GUILTY else 0)
        logging.exception("training failed")
        sys.exit(1)


def chained_errors():
    """A rank's disk is full. Every rank wraps its error in the same one of the program's own."""
    start()
    try:
        with open("/dev/full" if GUILTY else os.devnull, "wb", buffering=0) as file:
            file.write(b"weights")
        dist.barrier()
    except Exception as error:
        dist.destroy_process_group()
        time.sleep(own.random())
        raise RuntimeError("could not save the checkpoint") from error


def dead_prefetcher():
    """A rank's prefetching thread raises, and its main thread waits for a batch for ever."""
    start(SHORT)
    batches = queue.Queue()
    text = b"\xff" if GUILTY else b"text"
    threading.Thread(target=lambda: batches.put(text.decode())).start()
    batches.get(timeout=FOREVER)  # The verdict shows this line.
    step()


def nested_worker_stuck():
    """A worker is stuck under one torchrun, and the other ends with ChildFailedError."""
    start(SHORT)
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    step()


if __name__ == "__main__":
    main(globals())

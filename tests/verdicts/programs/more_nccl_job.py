"""The stand-in for PyTorch on GPUs: the kinds that were held out."""

import os
import signal
import subprocess
import sys
import time

import torch.distributed as dist
from nccl_job import SHORT, model, start, step
from scenario import CULPRIT, FOREVER, GUILTY, RANK, SIZE, line_up, main, own
from torch import _C as hardware


def fail_to_connect(summary, meaning, warning):
    """Makes the next collective raise, as one does whose communicator cannot be set up."""

    def allreduce(_):
        raise dist.DistBackendError(
            f"NCCL error in: {hardware.SOURCE}/ProcessGroupNCCL.cpp:3699, {summary}, NCCL version"
            f" 2.27.3\n{meaning}\nLast error:\n{warning}"
        )

    # The real method is native, so a traceback ends in PyTorch's files.
    allreduce.__code__ = allreduce.__code__.replace(co_filename=hardware.__file__)
    hardware.group.allreduce = allreduce


def shared_memory_full():
    """NCCL raises inside a collective, about a fault of this rank's own."""
    dist.init_process_group("nccl")
    line_up()
    if GUILTY:
        fail_to_connect(
            "unhandled system error (run with NCCL_DEBUG=INFO for details)",
            "ncclSystemError: System call (e.g. socket, malloc) or external library call failed"
            " or device error. ",
            "Error while creating shared memory segment /dev/shm/nccl-Xq3v9B (size 9637888),"
            " error: No space left on device (28)",
        )
    step()


def illegal_access():
    """A kernel faults. Culprit and peers all end by the watchdog's abort, with no traceback."""
    hardware.sockets = True
    start()
    line_up()
    hardware.group.delivers = False
    loss = model.forward()
    dist.all_reduce(loss, async_op=True)
    if GUILTY:
        hardware.break_device("an illegal memory access was encountered")
    print(loss.item())


def frozen():
    """A rank is stopped by SIGSTOP, so no signal handler of its own can give its stack."""
    start(SHORT)
    if GUILTY:
        os.kill(os.getpid(), signal.SIGSTOP)  # The verdict shows this line.
    step()


def extra_collective():
    """One rank is in another collective than the rest, and all of them time out."""
    start(SHORT + own.random())
    hardware.group.delivers = False
    if GUILTY:
        dist.all_reduce(model.forward())  # The verdict shows this line.
    step()


def endless_retries():
    """A rank retries a download for ever. It prints the most, and in the words of a victim."""
    hardware.flight_recorder = True
    start(SHORT)
    for _ in range(FOREVER if GUILTY else 0):
        print("WARNING: [Errno 104] Connection reset by peer; retrying", file=sys.stderr)
        time.sleep(1)  # The verdict shows this line.
    step()


def two_stuck():
    """Two ranks are stuck on the same line, and they may be the majority."""
    start(SHORT)
    if RANK in (CULPRIT, (CULPRIT + 1) % SIZE):
        time.sleep(FOREVER)  # The verdict shows this line.
    step()


def wrong_interface():
    """NCCL has picked docker0 everywhere. Ranks give up on their neighbours at different times."""
    dist.init_process_group("nccl")
    line_up()
    if GUILTY or own.random() < 0.5:
        fail_to_connect(
            "remote process exited or there was a network error",
            "ncclRemoteError: A call failed possibly due to a network error or a remote process"
            " exiting prematurely.",
            "socketPollConnect: connect to 172.17.0.1<40213> returned No route to host, exceeded"
            " error retry count after 35 attempts",
        )
    step()


def switch_down_during_save():
    """The fabric fails while one healthy rank is in its own code, writing a checkpoint."""
    start()
    line_up()
    hardware.group.delivers = False
    if GUILTY:
        time.sleep(20)
    elif (RANK + 1) % SIZE != CULPRIT:
        hardware.group.lose_packets_to((RANK + 1) % SIZE, after=own.uniform(0.3, 1))
    step()


def over_memory_limit():
    """A rank outgrows --memory."""
    hardware.sockets = True
    start()
    line_up()
    if GUILTY:
        cache = b"x" * (150 << 20)
        time.sleep(FOREVER)
        print(len(cache))
    step()


def skipped_barrier():
    """A rank exits 0, and Muster's own barrier breaks under the others."""
    line_up()
    if not GUILTY:
        subprocess.run([os.environ["MUSTER_BIN"], "barrier", "data-ready"], check=True)


def cable_pulled():
    """A host is cut off, and its peers' watchdogs fire before its heartbeat is missed."""
    start(SHORT)
    print("ready", flush=True)
    while not os.path.exists("cable-pulled"):
        time.sleep(0.1)
    hardware.group.delivers = False
    step()


if __name__ == "__main__":
    main(globals())

"""Training on GPUs, against the stand-in for PyTorch. `hardware` is what a program makes fail."""

import errno
import faulthandler
import os
import signal
import subprocess
import sys
import threading
import time

import torch
import torch.distributed as dist
from scenario import CULPRIT, FOREVER, GUILTY, RANK, SIZE, line_up, main, own, shared
from torch import _C as hardware

# In seconds. PyTorch's default is 600.
SHORT = 2 + SIZE / 50

model = torch.nn.Linear()


def step():
    dist.all_reduce(model.forward())


def start(timeout=FOREVER):
    """Joins the world and trains a little. Later collectives have `timeout`."""
    dist.init_process_group("nccl")
    for number in range(2):
        step()
        if RANK == 0:
            print(f"step {number}", flush=True)
    hardware.group.timeout = timeout


def own_reset():
    """A rank's data source resets its connection. The others wait in silence."""
    start()
    if GUILTY:
        raise ConnectionResetError(errno.ECONNRESET, os.strerror(errno.ECONNRESET))
    step()


def long_dump():
    """A rank is stuck. The others' reason is followed by C++ frames and faulthandler's dump."""
    faulthandler.enable()
    # The dump ends with the name of every extension module, of which a real job has hundreds.
    for number in range(200):
        sys.modules[f"scipy.sparse.linalg._extension_{number}"] = hardware.extension_module()
    start(SHORT)
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    step()


def staggered_watchdogs():
    """A rank is stuck, and the watchdog of another fires 20 s after the rest."""
    late = shared.choice([rank for rank in range(SIZE) if rank != CULPRIT])
    start(SHORT + (20 if late == RANK else own.random()))
    if GUILTY:
        threading.Event().wait(FOREVER)  # The verdict shows this line.
    step()


def waiters_in_own_code():
    """A rank is stuck. The others have queued the collective, and wait for its result in item()."""
    start(SHORT)
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    loss = model.forward()
    dist.all_reduce(loss, async_op=True)
    print(loss.item())


def dump_signal():
    """A rank is stuck, and itself logs a "collective timeout from" an innocent rank."""
    hardware.flight_recorder = True
    start(SHORT + own.random())
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    step()


def no_unique_id():
    """Rank 0 is busy before its first collective, so the others never get NCCL's id."""
    line_up()
    dist.init_process_group("nccl")
    hardware.group.store_timeout = SHORT
    if GUILTY:
        subprocess.run(["sleep", str(FOREVER)], check=True)  # The verdict shows this line.
    step()


def killed():
    """A rank is killed. Over sockets, the loss goes round the ring as ncclRemoteError."""
    hardware.sockets = True
    start()
    line_up()
    if GUILTY:
        os.kill(os.getpid(), signal.SIGKILL)
    step()


def bad_nic():
    """A rank's port goes down. It and its neighbours get the same ncclRemoteError, in any order."""
    hardware.prints_warnings = True
    start()
    line_up()
    hardware.group.delivers = False
    if GUILTY:
        hardware.warn(
            "net_ib/common.cc:179", "NET/IB : mlx5_0:1 Got non-fatal async event: port error(10)"
        )
        hardware.group.lose_packets_to((RANK + 1) % SIZE, after=own.uniform(0.5, 1))
    elif CULPRIT in ((RANK + 1) % SIZE, (RANK - 1) % SIZE):
        hardware.group.lose_packets_to(CULPRIT, after=own.uniform(0.5, 1))
    step()


def switch_down():
    """The fabric fails, and each rank reports its neighbour, some of them much later."""
    start()
    line_up()
    hardware.group.delivers = False
    delay = 0 if GUILTY else own.choice([0.3, 1, 15])
    hardware.group.lose_packets_to((RANK + 1) % SIZE, after=delay)
    step()


def all_time_out():
    """Every rank is in the collective, which never ends. One watchdog is much later."""
    start(SHORT + (20 if GUILTY else own.random()))
    hardware.group.delivers = False
    step()


def stall():
    """A rank is stuck, and is the last to have printed. Only --stall-timeout ends the job."""
    start()
    if GUILTY:
        time.sleep(0.5)
        print("loading the next shard", flush=True)
        time.sleep(FOREVER)  # The verdict shows this line.
    step()


def stall_of_all():
    """Every rank is in the collective, and one printed less. Only --stall-timeout ends the job."""
    start()
    hardware.group.delivers = False
    if not GUILTY:
        time.sleep(0.5)
        print("reducing the gradients", flush=True)
    step()


def out_of_memory():
    """A rank runs out of GPU memory, and lingers while its peers lose it."""
    hardware.sockets = True
    start()
    line_up()
    if GUILTY:
        hardware.device_error = torch.OutOfMemoryError(
            "CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of"
            " 79.11 GiB of which 1.02 GiB is free."
        )
    try:
        step()
    finally:
        dist.destroy_process_group()
        time.sleep(own.uniform(0, 2))


def device_assert():
    """Each thread of a kernel prints its assertion. Python raises, and the watchdog aborts."""
    start()
    if GUILTY:
        for thread in range(128):
            print(
                "/pytorch/aten/src/ATen/native/cuda/Indexing.cu:1553: indexSelectLargeIndex:"
                f" block: [41,0,0], thread: [{thread},0,0]"
                " Assertion `srcIndex < srcSelectDimSize` failed.",
                file=sys.stderr,
            )
        hardware.break_device("device-side assert triggered")
    step()


def ecc_error():
    """A GPU fails in a collective. There is no traceback, only the watchdog's abort."""
    start(SHORT)
    hardware.group.delivers = False
    loss = model.forward()
    dist.all_reduce(loss, async_op=True)
    if GUILTY:
        hardware.break_device("uncorrectable ECC error encountered")
    print(loss.item())


if __name__ == "__main__":
    main(globals())

"""Waits that spin in native code without the GIL, as CUDA's and NCCL's do. They need no GPU."""

import ctypes
import functools

import torch.distributed as dist

LIBC = ctypes.CDLL(None)


class Event:
    """wait() spins until another thread calls set(). It adds no Python frame to its caller's."""

    def __init__(self):
        self._lock = ctypes.byref(ctypes.c_int())
        LIBC.pthread_spin_init(self._lock, 0)
        LIBC.pthread_spin_lock(self._lock)
        self.wait = functools.partial(LIBC.pthread_spin_lock, self._lock)

    def set(self, *_):
        LIBC.pthread_spin_unlock(self._lock)


class Group:
    """Stands for the default process group in dist.all_reduce(), which then spins on Gloo."""

    def allreduce(self, tensors, options):
        done = Event()
        dist.group.WORLD.allreduce(tensors, options).get_future().add_done_callback(done.set)
        return done

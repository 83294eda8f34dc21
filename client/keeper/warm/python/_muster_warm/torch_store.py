"""Keeps a warm PyTorch rank from coming to rank 0's store before that listens.

A rank whose connection is refused sleeps for about 0.5 s before it tries again, which is longer
than all the rest of a warm start. Warm ranks come to the store at the same moment, so some would.
"""

from __future__ import annotations

import os
import time

from . import process

# If rank 0 has other work to do first, so have its peers, and they had better begin.
_LONGEST_WAIT_SECONDS = 0.3
_POLL_SECONDS = 0.005


def has_process_group(pid: int) -> bool:
    """Whether that process has joined a group of Gloo or NCCL, whose threads have these names."""
    try:
        threads = os.listdir(f"/proc/{pid}/task")
    except OSError:
        return False
    names = (process.read_proc(f"task/{thread}/comm", pid) for thread in threads)
    return any(name.startswith((b"pt_gloo", b"pt_nccl")) for name in names)


def await_store() -> None:
    """The store takes no notice of a connection that is closed unused."""
    rank, host, port = map(os.environb.get, (b"RANK", b"MASTER_ADDR", b"MASTER_PORT"))
    if rank in (None, b"0") or not host or not port:
        return
    sockets = process.borrow_module("_socket")
    deadline = time.monotonic() + _LONGEST_WAIT_SECONDS
    try:
        family, kind, _, _, address = sockets.getaddrinfo(host, port, 0, sockets.SOCK_STREAM)[0]
    except OSError:
        return  # PyTorch will report that.
    while (left := deadline - time.monotonic()) > 0:
        probe = sockets.socket(family, kind)
        probe.settimeout(left)
        listens = probe.connect_ex(address) == 0
        probe.close()
        if listens:
            return
        time.sleep(_POLL_SECONDS)

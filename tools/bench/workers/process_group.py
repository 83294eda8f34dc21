"""process_group.py STORE RANKS PORT: Gloo ranks connect to a store and form a process group.

They are forked after PyTorch is imported, since that takes far longer. Run it as a task.
"""

import gc
import sys

import torch
import torch.distributed as dist

from muster.store import Store
from stopwatch import FORK, finish, together


def main(kind: str, ranks: int, port: int) -> dict[str, float]:
    # A client that finds no TCPStore yet sleeps for long, which would not be a fair comparison.
    listening = FORK.Event()

    def connect(rank: int) -> dist.Store:
        if kind != "TCPStore":
            return Store()
        if rank != 0:
            listening.wait()
        store = dist.TCPStore("127.0.0.1", port, is_master=rank == 0, wait_for_workers=False)
        listening.set()
        return store

    def form_group(rank: int) -> dist.Store:
        store = connect(rank)
        dist.init_process_group("gloo", store=store, rank=rank, world_size=ranks)
        count = torch.ones(1)
        dist.all_reduce(count)
        assert count.item() == ranks
        return store

    # A collection in a forked rank would copy every page that holds PyTorch's objects.
    gc.freeze()
    seconds, cpu = together(ranks, form_group)
    return {"time": seconds, "ranks' CPU": cpu}


if __name__ == "__main__":
    finish(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))

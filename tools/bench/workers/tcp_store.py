"""tcp_store.py WORK KEYS COUNT: PyTorch's TCPStore, served by a process of its own.

every_address  COUNT clients connect, set their address and read all KEYS addresses. The figures
               are scaled to KEYS clients.
first_address  COUNT clients connect and read rank 0's address.
get, multi_get The median of COUNT reads of KEYS keys, on one connection.
"""

import os
import resource
import sys
import time
from functools import partial
from typing import Any

from torch.distributed import TCPStore

from stopwatch import FORK, finish, median_seconds, together

HOST = "127.0.0.1"


def serve(keys: list[str], values: list[bytes], ready: Any) -> None:
    store = TCPStore(HOST, 0, is_master=True, wait_for_workers=False)
    store.multi_set(keys, values)
    ready.put(store.port)
    time.sleep(600)


def main(work: str, size: int, count: int) -> dict[str, float]:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    keys = [f"address/{i}" for i in range(size)]
    values = [f"198.18.0.1:{20000 + i}".encode() for i in range(size)]
    ready = FORK.SimpleQueue()
    server = FORK.Process(target=serve, args=(keys, values, ready), daemon=True)
    server.start()
    connect = partial(TCPStore, HOST, ready.get(), wait_for_workers=False)

    def get(store: Any) -> None:
        assert store.get(keys[0]) == values[0]

    def multi_get(store: Any) -> None:
        assert store.multi_get(keys) == values

    if work in ("get", "multi_get"):
        return {
            "time": median_seconds(count, partial(get if work == "get" else multi_get, connect()))
        }

    cores = len(os.sched_getaffinity(0))

    def run_clients(share: int) -> list[Any]:
        stores = []
        for rank in range(share, count, cores):
            stores.append(store := connect())
            if work == "every_address":
                store.set(keys[rank], values[rank])
                multi_get(store)
            else:
                get(store)
        return stores

    server_clock = ~(server.pid or 0) << 3 | 2  # As clock_getcpuclockid() makes it.
    before = time.clock_gettime(server_clock)
    seconds, cpu = together(cores, run_clients)
    served = time.clock_gettime(server_clock) - before
    figures = {"time": seconds, "clients' CPU": cpu, "server's CPU": served}
    return {name: value * size / count for name, value in figures.items()}


if __name__ == "__main__":
    finish(main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3])))

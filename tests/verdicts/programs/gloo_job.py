"""Real PyTorch over Gloo."""

import ctypes
import os
import socket
import struct
import threading
import time
import urllib.request
from datetime import timedelta

import torch
import torch.distributed as dist
from scenario import FOREVER, GUILTY, RANK, SIZE, line_up, main, shared

SHORT = timedelta(seconds=3)


def step():
    dist.all_reduce(torch.ones(1000))


def start(timeout=None):
    """Joins the world and trains a little. Later collectives have `timeout`."""
    dist.init_process_group("gloo")
    for number in range(3):
        step()
        if RANK == 0:
            print(f"step {number}", flush=True)
    line_up()
    if timeout:
        dist.group.WORLD.set_timeout(timeout)


def exception():
    """A rank raises. By seed, every rank closes its connections on the way out."""
    start()
    try:
        if GUILTY:
            raise ValueError("bad batch")
        step()
    finally:
        if shared.random() < 0.5:
            dist.destroy_process_group()


def slow_cleanup():
    """A rank raises and closes its connections. Its peers die before it prints anything."""
    start()
    try:
        if GUILTY:
            raise ValueError("bad batch")
        step()
    finally:
        dist.destroy_process_group()
        if GUILTY:
            time.sleep(shared.uniform(1, 2))


def download_reset():
    """A rank's download is reset, in the very words in which its peers then report its loss."""
    start()
    if GUILTY:
        server = socket.create_server(("127.0.0.1", 0))

        def reset():
            with server.accept()[0] as connection:
                connection.recv(4096)
                connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))

        threading.Thread(target=reset).start()
        urllib.request.urlopen(f"http://127.0.0.1:{server.getsockname()[1]}/shard-7.tar")
    step()


def port_taken():
    """Rank 0 cannot listen for the store, and raises DistNetworkError about its own socket."""
    if GUILTY:
        squatter = socket.create_server(("127.0.0.1", int(os.environ["MASTER_PORT"])))
        print(f"serving metrics on {squatter.getsockname()}", flush=True)
    line_up()
    start()


def busy_in_store():
    """The others time out on a key that a busy rank has yet to set."""
    start()
    store = dist.group.WORLD.get_group_store()
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    store.wait(["vocabulary"], SHORT)


def busy_in_collective():
    """A rank's download hangs. The others time out in a collective, or see each other go."""
    start(SHORT)
    if GUILTY:
        server = socket.create_server(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{server.getsockname()[1]}/shard-7.tar"
        urllib.request.urlopen(url, timeout=FOREVER)  # The verdict shows this line.
    step()


def busy_at_start():
    """A rank is still preparing its data when init_process_group gives up on it."""
    line_up()
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    dist.init_process_group("gloo", timeout=SHORT)


def timeout_retried():
    """The others retry after a timeout, and die of the connections that it closed."""
    start(SHORT)
    if GUILTY:
        time.sleep(FOREVER)  # The verdict shows this line.
    try:
        step()
    except RuntimeError:
        print("the step failed; trying again", flush=True)
    step()


def left_early():
    """A rank has fewer batches than the others, and exits 0."""
    start()
    for _ in range(2 if GUILTY else 3):
        step()
    dist.destroy_process_group()


def segfault():
    """Native code crashes, in a program that has not turned faulthandler on."""
    start()
    if GUILTY:
        ctypes.memset(0, 0, 1)  # The verdict shows this line.
    step()


def deadlock():
    """Every rank receives before it sends. One of them times out first, and is no worse."""
    start()
    ring = dist.new_group(timeout=2 * SHORT)
    time.sleep(shared.sample(range(SIZE), SIZE)[RANK] * 0.3)
    dist.recv(torch.ones(1), (RANK - 1) % SIZE, ring)


def nested_worker_raises():
    """One worker of one torchrun raises. Every torchrun then ends with ChildFailedError."""
    start()
    batch = {} if GUILTY else {"labels": 1}
    try:
        dist.all_reduce(torch.ones(batch["labels"]))
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main(globals())

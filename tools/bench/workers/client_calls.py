"""client_calls.py CALL SIZE COUNT: the Python client's side of load/calls.cc."""

import sys
from collections.abc import Callable
from functools import partial

import muster
from muster.v1 import logs_pb2
from stopwatch import finish, median_seconds


def checked(call: Callable[[], object], wanted: object) -> Callable[[], None]:
    def run() -> None:
        if call() != wanted:
            sys.exit("the answer was wrong")

    return run


def count_lines(client: muster.Client, request: logs_pb2.ReadLogsRequest) -> int:
    responses = client.connection.open("ReadLogs", request)
    return sum(chunk.data.count(b"\n") for response in responses for chunk in response.chunks)


def prepare(client: muster.Client, call: str, size: int) -> Callable[[], object]:
    match call:
        case "broadcast":
            return partial(client.broadcast, "key", b"v" * size)
        case "wait":
            client.broadcast("key", b"v" * size)
            return checked(partial(client.wait, "key"), b"v" * size)
        case "wait_all":
            values = {f"address/{i}": f"198.18.0.1:{20000 + i}".encode() for i in range(size)}
            client.broadcast_all(values)
            return checked(partial(client.wait_all, list(values)), list(values.values()))
        case "barrier":
            return partial(client.barrier, "round")
        case "spec":
            return checked(lambda: len(client.spec()["worker"]), size)
        case "status":
            return checked(lambda: len(client.status().tasks), size)
        case "stacks":
            return checked(lambda: len(client.stacks().unread), 0)
        case "tail":
            request = logs_pb2.ReadLogsRequest(job=client.job, tail=10)
        case "grep":
            request = logs_pb2.ReadLogsRequest(job=client.job, grep=b"step [0-9]*000 ")
        case _:
            sys.exit(f"there is no call '{call}'")
    return checked(partial(count_lines, client, request), size)


if __name__ == "__main__":
    timed = prepare(muster.Client(), sys.argv[1], int(sys.argv[2]))
    finish({"time": median_seconds(int(sys.argv[3]), timed)})

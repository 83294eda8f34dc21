"""Fits a linear model by asynchronous SGD, with Python's standard library only.

    muster run --role ps=1 --role worker=2 -- python3 parameter_server.py \\
        --ps_hosts={ps_hosts} --job_name={job_name} --task_index={task_index}

The ps holds the weights. Each worker draws its own data, and trades gradients for new weights.
"""

import argparse
import json
import os
import random
import socket
import socketserver
import subprocess
import threading

TRUE_WEIGHTS = [2.0, -3.0, 0.5, 1.0]
LEARNING_RATE = 0.01
STEPS = 200


def muster(*args: str) -> None:
    subprocess.run([os.environ["MUSTER_BIN"], *args], check=True, stdout=subprocess.DEVNULL)


def serve(host: str, port: int) -> None:
    weights = [0.0] * len(TRUE_WEIGHTS)
    lock = threading.Lock()

    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            for line in self.rfile:
                with lock:
                    for i, slope in enumerate(json.loads(line)):
                        weights[i] -= LEARNING_RATE * slope
                    reply = json.dumps(weights)
                self.wfile.write(f"{reply}\n".encode())

    class Server(socketserver.ThreadingTCPServer):
        address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        # Muster holds the port until the task ends. This option lets the task bind it too.
        allow_reuse_address = True
        daemon_threads = True

    with Server((host, port), Handler) as server:
        print(f"serving on port {port}")
        muster("broadcast", "ps/ready", "yes")
        server.serve_forever()  # Muster stops a ps when the workers have finished.


def dot(left: list[float], right: list[float]) -> float:
    return sum(a * b for a, b in zip(left, right, strict=True))


def loss_and_gradient(weights: list[float], data: random.Random) -> tuple[float, list[float]]:
    batch = [[data.gauss(0, 1) for _ in weights] for _ in range(32)]
    errors = [dot(weights, x) - dot(TRUE_WEIGHTS, x) - data.gauss(0, 0.05) for x in batch]
    gradient = [2 * dot(errors, list(column)) / len(batch) for column in zip(*batch, strict=True)]
    return dot(errors, errors) / len(batch), gradient


def train(host: str, port: int, index: int) -> None:
    data = random.Random(index)
    weights = [0.0] * len(TRUE_WEIGHTS)
    muster("wait", "ps/ready")
    with socket.create_connection((host, port)) as connection, connection.makefile() as replies:
        for step in range(STEPS + 1):
            loss, gradient = loss_and_gradient(weights, data)
            connection.sendall(f"{json.dumps(gradient)}\n".encode())
            weights = json.loads(replies.readline())
            if step % 50 == 0:
                print(f"step {step:3} loss {loss:.4f}")
    print("weights", *(f"{weight:.1f}" for weight in weights))


def main() -> None:
    parser = argparse.ArgumentParser()
    parser.add_argument("--ps_hosts", required=True, help="the one ps, as host:port")
    parser.add_argument("--job_name", required=True, choices=["ps", "worker"])
    parser.add_argument("--task_index", required=True, type=int)
    args = parser.parse_args()
    host, _, port = args.ps_hosts.rpartition(":")
    if args.job_name == "ps":
        serve(host.strip("[]"), int(port))
    else:
        train(host.strip("[]"), int(port), args.task_index)


if __name__ == "__main__":
    main()

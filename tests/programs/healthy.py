"""A DDP job that prints nothing until its end, and never hangs. The options give it its habits."""

import argparse
import os
import threading
import time

import torch
import torch.distributed as dist

import spinning

PAUSE_SECONDS = 9


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--epochs", type=int, default=1)
    add("--steps", type=int, default=24, help="in each epoch")
    add("--step-seconds", type=float, default=0.5)
    add("--spin", action="store_true", help="spend a step in native code, as if on a GPU")
    add("--slow-rank", type=int, help="the rank whose steps take 30%% longer")
    add("--pause", choices=("checkpoint", "evaluation"), help="what rank 0 does after an epoch")
    add("--until", default=".", metavar="FILE", help="a pause also lasts until this exists")
    add("--slow-import", type=int, metavar="RANK", help="the rank that imports `heavy`")
    return parser.parse_args()


def checkpoint(model, until):
    torch.save(model.state_dict(), "checkpoint.pt")
    time.sleep(PAUSE_SECONDS)  # line: checkpoint
    while not os.path.exists(until):  # line: checkpoint
        time.sleep(0.1)  # line: checkpoint


def evaluation(model, until):
    """Unlike a checkpoint, it runs Python all the time, and is seen on several lines."""
    end = time.monotonic() + PAUSE_SECONDS
    while time.monotonic() < end or not os.path.exists(until):  # line: evaluation
        time.sleep(0.03)  # line: evaluation
        model(torch.ones(4))  # line: evaluation
        time.sleep(0.04)  # line: evaluation


def compute(seconds, spin):
    if spin:
        done = spinning.Event()
        threading.Timer(seconds, done.set).start()
        done.wait()
    else:
        time.sleep(seconds)


def main():
    args = parse_arguments()
    rank = int(os.environ["RANK"])
    if rank == args.slow_import:
        import heavy  # noqa: F401
    torch.set_num_threads(1)
    dist.init_process_group("gloo")
    model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 4))
    step_seconds = args.step_seconds * (1.3 if rank == args.slow_rank else 1)
    with open("training_began", "a") as file:
        file.write(f"{time.time()}\n")
    for _ in range(args.epochs):
        for _ in range(args.steps):
            compute(step_seconds, args.spin)
            model(torch.ones(4)).sum().backward()
        if rank == 0 and args.pause == "checkpoint":
            checkpoint(model.module, args.until)
        elif rank == 0 and args.pause == "evaluation":
            evaluation(model.module, args.until)
        dist.barrier()
    print("finished")
    dist.destroy_process_group()


if __name__ == "__main__":
    main()

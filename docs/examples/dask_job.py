"""Runs a Muster job with one task on each worker of a Dask cluster, and collects the results.

    python dask_job.py tcp://scheduler:8786 sh -c 'muster broadcast result/$RANK $(hostname)'

Each task leaves its result under the key `result/RANK`. The workers need `muster` on their PATH,
and MUSTER_TICKET here names a standing server. They need no shared file system.
"""

import subprocess
import sys
import tempfile
import time
import uuid

from distributed import Client


def muster(*args: str) -> str:
    return subprocess.check_output(["muster", *args], text=True)


def join(ticket: str, job: str, rank: int, size: int, command: list[str]) -> int:
    """Runs on a Dask worker, which it occupies until the job has ended."""
    with tempfile.NamedTemporaryFile("w") as file:
        print(ticket, file=file, flush=True)
        # With a run id, a join that comes after the end gets the verdict and starts nothing.
        place = [f"--job={job}", f"--run-id={job}", f"--node-rank={rank}", f"--nodes={size}"]
        return subprocess.call(["muster", "join", "--ticket", file.name, *place, "--", *command])


def run(client: Client, command: list[str]) -> list[str]:
    job = f"dask-{uuid.uuid4().hex[:8]}"
    # Dask's network and workers see a ticket that is good for this job alone.
    ticket = muster("ticket", "--job", job).strip()
    workers = sorted(client.nthreads())
    joins = [
        client.submit(join, ticket, job, rank, len(workers), command, workers=worker, pure=False)
        for rank, worker in enumerate(workers)
    ]
    try:
        if any(client.gather(joins)):
            sys.exit(muster("status", job))
        return [muster("wait", "--job", job, f"result/{i}").strip() for i in range(len(workers))]
    finally:
        # Dask cannot interrupt a running function, so after Ctrl-C it is Muster that ends them.
        # The job may not exist yet at the first try.
        while not all(future.done() for future in joins):
            subprocess.run(["muster", "stop", job], capture_output=True, check=False)
            time.sleep(0.2)
        subprocess.run(["muster", "rm", job], capture_output=True, check=False)


if __name__ == "__main__":
    with Client(sys.argv[1]) as dask:
        for result in run(dask, sys.argv[2:]):
            print(result)

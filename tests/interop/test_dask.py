"""docs/examples/dask_job.py, on a real Dask cluster."""

import signal

from harness import wait_until

SCHEDULER = "tcp://head:8786"


def test_jobs_on_dask_workers_give_their_results_and_clean_up(make_cluster, muster, torch_env):
    cluster = make_cluster(2)
    server = muster.serve()
    dask = ["--no-dashboard", "--host"]
    scheduler = cluster.head.start("dask", "scheduler", *dask, "head")
    workers = [h.start("dask", "worker", SCHEDULER, "--no-nanny", *dask, h.name) for h in cluster]
    scheduler.wait_for("Starting worker compute stream", count=2)

    def driver(script):
        return cluster.head.start(
            "python", "dask_job.py", SCHEDULER, "sh", "-c", script, env=server.env
        )

    results = driver('muster broadcast result/$RANK "$RANK/$WORLD_SIZE $(hostname)"').wait()
    assert results.out == "0/2 n1\n1/2 n2\n"

    interrupted = driver("echo up; exec sleep 999")
    workers[0].wait_for(r"\] up")
    interrupted.signal(signal.SIGINT)
    interrupted.wait(-signal.SIGINT)
    assert server.jobs() == []
    only_dask = {worker.pid for worker in workers}
    wait_until(lambda: {proc.pid for proc in cluster.processes(*cluster)} == only_dask)

"""`muster exec`, `muster hosts` and --wait-free, over real ssh."""

import json

from harness import wait_until
from harness.gpus import fake_gpus


def test_exec_needs_nothing_on_the_hosts_and_no_way_back(make_cluster, muster):
    cluster = make_cluster(3, isolated=True)
    cluster.head.block_inbound()
    cluster["n3"].stop_sshd()
    run = muster("exec", "-H", "n[1-3]", "hostname", code=125)
    assert run.lines == ["[n1] n1", "[n2] n2"]
    assert "  not reached: n3: ssh: connect to host n3" in run.err


def test_exec_keeps_out_of_the_home_of_a_host_that_lacks_the_directory(
    make_cluster, muster, sandbox
):
    host = make_cluster(1, isolated=True)["n1"]
    (host.home / "build").mkdir()
    (sandbox.root / "only-here").mkdir()
    run = muster("exec", "-H", "n1", "rm", "-rf", "build", cwd=sandbox.root / "only-here")
    assert "so it ran in an empty directory" in run.err
    assert (host.home / "build").exists()
    muster("exec", "-H", "n1", "--cwd", "/nowhere", "true", code=127)


def test_exec_leaves_nothing_on_the_hosts_when_it_is_killed(cluster, muster):
    run = muster.start("exec", "-H", "n[1-3]", "setsid sleep 600 & echo up; sleep 600")
    run.wait_for("up", count=3)
    run.kill()
    wait_until(lambda: not cluster.processes(*cluster))


def test_hosts_shows_each_host_and_names_one_that_is_down(cluster, muster, sandbox):
    fake_gpus(sandbox, 2)
    job = muster("run", "-H", "n2", "--gpus", 1, "--detach", "sleep", 600).out.strip()
    cluster["n3"].stop_sshd()
    n1, n2, n3 = json.loads(muster("hosts", "-H", "n[1-3]", "--json", code=1).out)["hosts"]
    assert [gpu["state"] for gpu in n1["gpus"] + n2["gpus"]] == ["free", "free", "held", "free"]
    assert n2["gpus"][0]["holder"]["job"] == job
    assert n3["gpus"] == [] and "Connection refused" in n3["error"]
    muster("stop", job)


def test_a_job_that_waits_for_one_host_holds_nothing_on_the_others(cluster, muster, sandbox):
    fake_gpus(sandbox, 1)
    holder = muster("run", "-H", "n2", "--gpus", 1, "--detach", "sleep", 600).out.strip()
    both = muster.start("run", "-H", "n1,n2", "--gpus", 1, "--wait-free", "1h", "hostname")
    both.wait_for(f"held by Muster job {holder}")
    muster("run", "-H", "n1", "--gpus", 1, "true")
    muster("stop", holder)
    assert both.wait().tasks == {"worker:0": ["n1"], "worker:1": ["n2"]}


def test_jobs_that_race_for_several_hosts_all_run_and_share_no_gpu(cluster, muster, sandbox):
    fake_gpus(sandbox, 2)
    # mkdir fails if another task has the same GPU.
    script = (
        "gpus=$(for g in $(echo ${CUDA_VISIBLE_DEVICES-$LOCAL_RANK} | tr , ' '); do"
        " echo $(hostname).$g; done); mkdir $gpus && sleep 0.3 && rmdir $gpus"
    )
    requests = [
        "-H n1,n2 -n 2 --gpus 2",
        "-H n2,n1 -n 4 --gpus 1",
        "-H n2,n3 --per-host gpu",
        "-H n3,n1 --per-host gpu",
        "-H n3,n2,n1 -n 3 --gpus 2",
        "-H n[1-3] --nodes 1 --per-host gpu",
    ]
    runs = [
        muster.start("run", *request.split(), "--wait-free", "1h", "sh", "-c", script)
        for request in requests
    ]
    for run in runs:
        run.wait()

"""Stock `torchrun --rdzv-backend muster`, and the Store, on current grpcio and protobuf."""

import re
import shutil
import signal

import pytest

from harness import ANY, REPOSITORY
from harness.training import assert_one_world

# Trains until the file `finish` appears, and says so whenever it starts.
ELASTIC = """
import os, time
import torch, torch.distributed as dist

dist.init_process_group("gloo")
rank, size = dist.get_rank(), dist.get_world_size()
model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(4, 1))
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
finish = torch.zeros(1)
for step in range(100_000):
    optimizer.zero_grad()
    model(torch.randn(8, 4)).square().mean().backward()
    optimizer.step()
    if step == 0:
        print(f"training as {rank} of {size}", flush=True)
    finish[0] = os.path.exists("finish")
    dist.all_reduce(finish)
    if finish.item():
        break
    time.sleep(0.1)
print(f"rank {rank} of {size} weights {model.module.weight.abs().sum().item():.6f}", flush=True)
dist.barrier()
os._exit(0)  # Gloo's threads can abort a normal exit.
"""


@pytest.fixture
def package(torch_env, sandbox, tmp_path):
    """The client, installed by pip, so that torchrun finds its entry point."""
    source = shutil.copytree(REPOSITORY / "client/python", tmp_path / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    sandbox.run("python", "-m", "pip", "install", *offline, "--target", "site", source)
    sandbox.write("elastic.py", ELASTIC)
    return {"PYTHONPATH": tmp_path / "site", "OMP_NUM_THREADS": 1}


def torchrun(shell, server, package, nodes, *args, conf="last_call_timeout=1"):
    backend = ["--rdzv-backend=muster", f"--rdzv-endpoint={server.ticket}", "--rdzv-id=j"]
    options = [*backend, f"--rdzv-conf={conf}", f"--nnodes={nodes}"]
    return shell.start("torchrun", *options, *args, env=package)


def test_training_goes_on_after_the_host_of_rank_0_is_lost(package, cluster, muster, tmp_path):
    server = muster.serve()
    conf = "last_call_timeout=1,heartbeat_timeout=10,grace=1"
    nodes = {
        host: torchrun(host, server, package, "2:3", "--max-restarts=3", "elastic.py", conf=conf)
        for host in cluster
    }
    ranks = {host: node.wait_for(r"training as (\d) of 3")[1] for host, node in nodes.items()}
    [first] = [host for host in nodes if ranks[host] == "0"]
    # Two hosts may have begun before the third came.
    earlier = {node: node.out.count(" of 2") for node in nodes.values()}
    first.crash()
    nodes.pop(first).wait(ANY)

    for node in nodes.values():
        node.wait_for(r"training as \d of 2", count=earlier[node] + 1)
    (tmp_path / "finish").touch()
    assert_one_world("".join(node.wait().out for node in nodes.values()), 2)
    server.wait_status(lambda status: status.get("verdict", {}).get("result") == "SUCCEEDED", "j")


def test_nodes_come_and_go_without_spending_torchruns_restarts(package, server, sandbox, tmp_path):
    # torchrun orphans a worker if SIGTERM comes while it is starting it.
    script = 'echo "size $WORLD_SIZE"; while kill -0 $PPID && ! test -e finish; do sleep 0.1; done'
    sandbox.write("task.sh", script)

    def node():
        return torchrun(sandbox, server, package, "1:2", "--no-python", "sh", "task.sh")

    first = node()
    first.wait_for("^size 1")
    second = node()
    first.wait_for("^size 2")
    second.wait_for("^size 2")
    second.signal(signal.SIGTERM)
    second.wait(ANY)
    first.wait_for("^size 1", count=2)
    (tmp_path / "finish").touch()
    first.wait()


def test_workers_start_again_after_a_long_outage_and_a_spare_ends_with_the_job(
    package, server, sandbox, tmp_path
):
    script = "trap 'echo down; exit' TERM; echo up; until test -e finish; do sleep 0.1; done"
    sandbox.write("task.sh", script)
    args = (sandbox, server, package, 1, "--no-python", "sh", "task.sh")
    node = torchrun(*args, conf="heartbeat_timeout=6")
    node.wait_for("^up")
    server.kill()
    node.wait_for("^down")
    server.up()
    node.wait_for("^up", count=2)

    spare = torchrun(*args, conf="heartbeat_timeout=6")
    server.wait_status(lambda status: len(status["hosts"]) == 2, "j")
    (tmp_path / "finish").touch()
    node.wait()
    assert spare.wait().out == ""


def test_a_node_that_gives_up_ends_the_job_for_all(package, server, sandbox):
    sandbox.write("task.sh", 'test "$RANK" = 0 && exec sleep 600; exit 7')
    nodes = [torchrun(sandbox, server, package, 2, "--no-python", "sh", "task.sh") for _ in "ab"]
    errors = "".join(node.wait(1).err for node in nodes)
    assert re.search("the job has ended: stopped because torchrun on .* gave up", errors)


def test_a_process_group_forms_on_the_store(package, muster, sandbox):
    program = """
import os
from datetime import timedelta
import torch, torch.distributed as dist
from muster.store import Store

store, rank = Store(), int(os.environ["RANK"])
dist.init_process_group("gloo", store=store, rank=rank, world_size=2)
total = torch.tensor([rank + 1])
dist.all_reduce(total)


def transcript(store):
    yield store.compare_set("a", "x", "1"), store.compare_set("a", "", "2")
    yield store.compare_set("a", "", "3"), store.compare_set("a", "2", "")
    yield store.compare_set("a", "", "4"), store.add("n", 2), store.add("n", -5), store.get("n")
    store.multi_set(["b", "c"], ["5", "6"])
    store.append("c", "7")
    yield store.multi_get(["c", "b"]), store.check(["a", "b"]), store.check(["a", "z"])
    yield store.delete_key("b"), store.delete_key("b")
    try:
        store.wait(["z"], timedelta(milliseconds=10))
    except dist.DistStoreError:
        yield "timed out"


# A PrefixStore calls from C++, as process groups do.
reference = dist.TCPStore("127.0.0.1", 0, is_master=True)
ours, theirs = (list(transcript(dist.PrefixStore(str(rank), s))) for s in (store, reference))
assert ours == theirs, (ours, theirs)
print(total.item())
dist.destroy_process_group()
"""
    result = muster("run", "-n", 2, "python", sandbox.write("store.py", program), env=package)
    assert [lines[-1] for lines in result.tasks.values()] == ["3", "3"]


def test_the_store_reads_gloo_addresses_together_and_no_stale_value(package, muster, sandbox):
    program = """
from muster import Client
from muster.store import Store

client, other = Client(), Store()
store, calls, call = Store(client), [], client.connection.call
client.connection.call = lambda method, *rest: calls.append(method) or call(method, *rest)
keys = [f"0//cpu//0/{rank}" for rank in range(200)]
for value in (b"first group", b"group made again"):
    other.multi_set(keys, [value] * 200)
    store.set(keys[7], value)
    for key in keys:
        store.wait([key])
        assert store.get(key) == value
assert calls == ["Broadcast", "Read", "Read"] * 2, calls

# The ranks below one that has come are awaited in one call.
keys = [f"1//cpu//0/{rank}" for rank in range(10)]
other.set(keys[9], b"late")
calls.clear()

def come_when_awaited(method, *rest):
    calls.append(method)
    if method == "Wait":
        other.multi_set(keys[: len(rest[0].keys)], [b"late"] * len(rest[0].keys))
    return call(method, *rest)

client.connection.call = come_when_awaited
assert [store.get(key) for key in keys] == [b"late"] * 10
assert calls == ["Read", "Wait"], calls

for value in (b"old", b"new"):
    other.set("step/1", value)
    assert store.get("step/1") == value
"""
    muster("run", "python", sandbox.write("store.py", program), env=package)

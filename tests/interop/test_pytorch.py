"""Unmodified PyTorch scripts, and the launchers that people run them with."""

from harness.training import assert_one_world


def test_ddp_trains_to_equal_weights_under_run(muster, torch_env):
    run = muster("run", "-n", 4, "--", "python", "train.py")
    assert_one_world(run.out, 4)
    losses = [float(line.split()[-1]) for line in run.tasks["worker:0"] if "loss" in line]
    assert losses[-1] < losses[0] / 100


def test_ddp_trains_under_separate_joins_and_logs_shows_it(server, torch_env):
    joins = [server.join("ddp", "-n", 4, "--", "python", "train.py") for _ in range(4)]
    for join in joins:
        join.wait()
    logs = server("logs", "ddp")
    assert_one_world(logs.out, 4)
    assert all(logs.tasks[f"worker:{i}"][-1].startswith(f"rank {i} ") for i in range(4))


def test_lightning_forms_one_world(make_cluster, muster, torch_env):
    hosts = make_cluster(2).names
    script = ["python", "train_lightning.py", "--nodes", "{num_nodes}", "--devices", 2]
    assert_one_world(muster("run", "-H", hosts, "--per-host", 2, "--", *script).out, 4)


def test_nested_torchrun_forms_one_world(make_cluster, muster, torch_env):
    hosts = make_cluster(2).names
    run = muster("run", "-H", hosts, "--", "torchrun", "--nproc-per-node", 2, "train.py")
    assert_one_world(run.out, 4)


def test_nested_accelerate_forms_one_world(make_cluster, muster, torch_env):
    hosts = make_cluster(2).names
    command = """accelerate launch --multi_gpu --num_processes 4
        --num_machines {num_nodes} --machine_rank {node_rank}
        --main_process_ip {master_addr} --main_process_port {master_port} train_accelerate.py"""
    assert_one_world(muster("run", "-H", hosts, "--", *command.split()).out, 4)


def test_two_torchruns_on_each_host_form_one_world(make_cluster, muster, torch_env):
    hosts = make_cluster(2).names
    run = muster("run", "-H", hosts, "--per-host", 2, "--", "torchrun", "train.py")
    assert_one_world(run.out, 4)


def test_a_launcher_for_one_host_is_refused_with_the_tested_command(make_cluster, muster):
    hosts = make_cluster(2).names
    command = ("torchrun", "--standalone", "--nnodes=1", "--nproc-per-node", 2, "train.py")
    run = muster("run", "-H", hosts, "--", *command, code=2)
    assert "use: --per-host 1 -- torchrun --nproc-per-node 2 train.py\n" in run.err

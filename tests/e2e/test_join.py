"""`muster join`: finding the server, the job and its own place, and saying what it waits for."""

import shutil
import signal

import pytest

from harness.delays import SHORT_TIMEOUT
from harness.gpus import fake_gpus

PLACE = ("sh", "-c", "echo $RANK/$WORLD_SIZE $LOCAL_RANK/$LOCAL_WORLD_SIZE")


def slurm_step(rank, size, node, restarts=None):
    return {
        "SLURM_JOB_ID": 77,
        "SLURM_STEP_ID": 0,
        "SLURM_RESTART_COUNT": restarts,
        "SLURM_PROCID": rank,
        "SLURM_STEP_NUM_TASKS": size,
        "SLURMD_NODENAME": node,
    }


def test_joins_without_a_place_take_open_slots_and_print_only_their_own(server):
    joins = [server.join("j", "-n", 3, "--", "sh", "-c", "echo $RANK") for _ in range(3)]
    assert sorted(join.wait().out for join in joins) == [f"[worker:{i}] {i}\n" for i in range(3)]
    assert len(server("logs", "j").tasks) == 3


def test_ranks_follow_node_ranks_whatever_the_order_of_arrival(server):
    last = server.join("j", "--nodes", 2, "--node-rank", 1, "--per-host", 1, "--", *PLACE)
    server.wait_status(lambda status: status["hosts"], "j")
    first = server.join("j", "--nodes", 2, "--node-rank", 0, "--per-host", 2, "--", *PLACE)
    assert first.wait().tasks == {"worker:0": ["0/3 0/2"], "worker:1": ["1/3 1/2"]}
    assert last.wait().tasks == {"worker:2": ["2/3 0/1"]}


def test_a_join_without_a_size_waits_for_the_job_and_serves_any_role(server):
    command = ("--", "sh", "-c", "echo $MUSTER_ROLE")
    bare = server.join("j", *command)
    sized = server.join(
        "j", "--role", "chief=1", "--role", "actor=1", "--task", "chief:0", *command
    )
    assert sized.wait().tasks == {"chief:0": ["chief"]}
    assert bare.wait().tasks == {"actor:0": ["actor"]}


def test_the_missing_tasks_are_named_while_waiting_and_at_the_time_out(server):
    flags = ("-n", 4, "--task", "worker:0-1", "--", "true")
    server.join("slow", *flags).wait_for(r"2/4 registered, missing: worker:2-3")
    late = server.join("late", "--register-timeout", SHORT_TIMEOUT, *flags).wait(125)
    assert "worker:2-3" in late.err.partition("gave up")[2]


def test_joins_that_disagree_are_refused_with_both_values_and_the_job_goes_on(server):
    first = server.join("j", "-n", 2, "--task", "worker:0", "--", "true")
    server.wait_status(lambda status: status["hosts"], "j")
    other_size = server.join("j", "-n", 3, "--", "true").wait(2)
    assert "worker=2" in other_size.err
    assert "worker=3" in other_size.err
    assert "worker:0" in server.join("j", "-n", 2, "--task", "worker:0", "--", "true").wait(2).err
    server.join("j", "-n", 2, "--", "true").wait()
    first.wait()


def test_it_waits_for_a_ticket_that_is_not_there_or_not_written_yet(server, tmp_path):
    ticket = tmp_path / "ticket"
    missing = server.join("j", "--ticket", ticket, "-n", 2, "--", "true")
    missing.wait_for(f"waiting for the ticket {ticket}")
    ticket.touch()
    empty = server.join("j", "--ticket", ticket, "-n", 2, "--", "true")
    empty.wait_for("waiting for the ticket")
    shutil.copy(server.ticket, ticket)
    missing.wait()
    empty.wait()


def test_it_waits_for_a_server_that_is_down(server):
    server.kill()
    join = server.join("j", "-n", 1, "--", "echo", "in")
    join.wait_for(str(server.port))
    server.up()
    assert join.wait().tasks == {"worker:0": ["in"]}


def test_without_a_ticket_it_waits_for_the_server_of_its_state_directory(muster):
    server = muster.serve(up=False)
    join = server.owner.join("j", "-n", 1, "--", "true")
    join.wait_for("start 'muster serve', or give --ticket")
    server.up()
    join.wait()


def test_the_wait_for_a_ticket_ends_by_time_out_or_signal(muster):
    flags = ("--ticket", "absent", "-n", 1, "--", "true")
    assert "absent" in muster.join("j", "--register-timeout", "200ms", *flags).wait(125).err
    join = muster.join("j", *flags)
    join.wait_for("waiting for the ticket")
    join.signal(signal.SIGTERM)
    join.wait(143)


def test_every_join_of_a_failed_job_shows_the_cause_and_fails(server):
    script = 'if [ $RANK = 1 ]; then echo "bad batch" >&2; exit 7; fi; exec sleep 600'
    for join in [server.join("j", "-n", 2, "--", "sh", "-c", script) for _ in range(2)]:
        assert "bad batch" in join.wait(7).err


@pytest.mark.parametrize("code", [0, 7])
def test_a_latecomer_gets_the_verdict_and_runs_nothing(server, code):
    flags = ("--run-id", "r1", "-n", 1, "--", "sh", "-c", f"echo ran; exit {code}")
    server.join("j", *flags).wait(code)
    late = server.join("j", *flags).wait(code)
    assert late.out == ""
    assert "had already ended" in late.err


def test_without_a_run_id_an_ended_name_starts_anew(server):
    for _ in range(2):
        assert server.join("j", "-n", 1, "--", "echo", "ran").wait().out == "[worker:0] ran\n"


def test_a_requeue_is_a_new_run_even_while_the_old_one_lingers(server):
    old = server.join("j", "--", "true", env=slurm_step(0, 2, "n1"))
    server.wait_status(lambda status: status["hosts"], "j")
    for join in [server.join("j", "--", "true", env=slurm_step(i, 2, "n1", 1)) for i in range(2)]:
        join.wait()
    assert old.code is None
    assert [job["run_id"] for job in server.jobs()] == ["slurm-77.0-0", "slurm-77.0-1"]


def test_with_one_join_a_task_local_ranks_follow_the_nodes(server):
    nodes = ["n1", "n2", "n1"]
    joins = [server.join("j", "--", *PLACE, env=slurm_step(i, 3, n)) for i, n in enumerate(nodes)]
    assert [join.wait().out for join in joins] == [
        "[worker:0] 0/3 0/2\n",
        "[worker:1] 1/3 0/1\n",
        "[worker:2] 2/3 1/2\n",
    ]


def test_pods_of_an_indexed_job_are_not_misled_by_a_service_named_muster(server):
    service = {
        "MUSTER_PORT": "tcp://127.0.0.1:1",
        "MUSTER_SERVICE_HOST": "127.0.0.1",
        "MUSTER_SERVICE_PORT": 1,
        "MUSTER_PORT_7433_TCP": "tcp://127.0.0.1:1",
    }
    pods = [
        server.join(
            "j", "--nodes", 2, "-n", 4, "--", *PLACE, env=service | {"JOB_COMPLETION_INDEX": i}
        )
        for i in (1, 0)
    ]
    assert pods[0].wait().tasks == {"worker:2": ["2/4 0/2"], "worker:3": ["3/4 1/2"]}
    assert pods[1].wait().tasks == {"worker:0": ["0/4 0/2"], "worker:1": ["1/4 1/2"]}


def test_a_dry_run_shows_the_offer_and_needs_no_server(muster):
    shown = muster.join("j", "--dry-run", "-n", 5, env=slurm_step(0, 2, "n1")).wait().lines
    assert {
        "run id: slurm-77.0-0",
        "whole job: worker=5 on 2 nodes",
        "this join runs: 3 tasks of any role",
    } < set(shown)


def test_joins_on_one_host_get_different_gpus(server, sandbox):
    fake_gpus(sandbox, 4, busy={0: 4711})
    flags = ("--gpus", 1, "--", "sh", "-c", "echo $CUDA_VISIBLE_DEVICES")
    joins = [server.join("j", *flags, env=slurm_step(i, 3, "n1")) for i in range(3)]
    assert sorted(join.wait().out.split()[1] for join in joins) == ["1", "2", "3"]


def test_a_join_without_a_name_or_a_command_says_how_to_give_one(muster):
    assert "--job" in muster("join", "--", "true", code=2).err
    assert "no command" in muster("join", "--job", "j", code=2).err

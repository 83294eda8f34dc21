"""The agent's PMI server, with a client that speaks the wire protocol itself."""

import pytest

CLIENT = """
import os, socket, sys

def connect(pmi_id=os.environ["PMI_ID"]):
    host, port = os.environ["PMI_PORT"].split(":")
    stream = socket.create_connection((host, int(port))).makefile("rw")
    stream.write(f"cmd=initack pmiid={pmi_id}\\n")
    stream.flush()
    return stream, [stream.readline().strip() for _ in range(4)]

def ask(line):
    stream.write(line + "\\n")
    stream.flush()
    return stream.readline().strip()

rank = int(os.environ["MUSTER_TASK_INDEX"])
"""


def client(body):
    return "--", "/usr/bin/python3", "-c", CLIENT + body


def test_agents_exchange_keys_across_a_restart_of_the_server(server):
    body = """
stream, _ = connect()
print(ask("cmd=get key=PMI_process_mapping"))
ask(f"cmd=put key=k{rank} value=v{rank}")
if rank == 1:
    os.system("muster wait go >/dev/null")
ask("cmd=barrier_in")
print(ask(f"cmd=get key=k{1 - rank}"))
ask("cmd=finalize")
"""
    joins = [server.join("j", "-n", 2, "--task", f"worker:{i}", *client(body)) for i in range(2)]
    for join in joins:
        join.wait_for(r"value=\(vector,\(0,1,2\)\)")
    server.restart()
    server("broadcast", "--job", "j", "go")
    for rank, join in enumerate(joins):
        assert join.wait().out.endswith(f"value=v{1 - rank}\n")


def test_a_wrong_id_is_no_rank_and_harms_nobody(muster):
    body = """
assert connect(-5)[1] == [""] * 4
stream, greeting = connect()
print(*greeting[1:3], ask("cmd=barrier_in"), ask("cmd=finalize"))
"""
    assert muster("run", "-n", 2, *client(body)).lines == [
        f"[worker:{i}] cmd=set size=2 cmd=set rank={i} cmd=barrier_out cmd=finalize_ack"
        for i in range(2)
    ]


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("'x' * 100_000", "longer than 4096 bytes"),
        ("'cmd=init pmi_version=2'", "PMI version '2'"),
        ("'cmd=dance'", "'dance' is not a request"),
    ],
)
def test_a_bad_request_fails_its_task_with_the_cause(muster, line, cause):
    body = f"stream, _ = connect()\nask({line})"
    job = muster("run", "-n", 1, "--framework", "mpi", *client(body), code=1)
    job.wait_for(f"the job failed: worker:0 .*{cause}")


def test_hydras_variables_are_set_only_on_request(muster):
    show = ("--", "sh", "-c", "echo ${PMI_PORT:+port} $PMI_RANK $PMI_SIZE $MPI_LOCALRANKID")

    def last(*options):
        return muster("run", "-n", 2, *options, *show).tasks["worker:1"]

    assert last() == last("--framework", "jax") == ["port"]
    assert last("--framework", "mpi") == ["port 1 2 1"]
    assert last("--framework", "none") == last("--framework", "torch,no-mpi") == [""]

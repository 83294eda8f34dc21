"""client/python, on Debian's grpcio and protobuf."""

import shutil
import subprocess
import textwrap

import pytest

from harness import REPOSITORY, need_program

PACKAGE = REPOSITORY / "client/python"
PYTHON = "/usr/bin/python3"


@pytest.fixture
def script(sandbox):
    """Writes a program that has `muster` imported, and returns the command that runs it."""

    def write(text):
        path = sandbox.write("program.py", "import muster\n" + textwrap.dedent(text))
        return ["env", f"PYTHONPATH={PACKAGE}", PYTHON, "-B", path]

    return write


def test_the_generated_files_match_the_protos(tmp_path):
    need_program("grpc_python_plugin", "protobuf-compiler-grpc")
    subprocess.run([PACKAGE / "generate.sh", tmp_path], check=True)

    def read(root):
        return {path.name: path.read_text() for path in root.glob("muster/v1/*_pb2*")}

    assert read(PACKAGE) == read(tmp_path), "run client/python/generate.sh"


def test_tasks_meet_through_spec_keys_and_barrier(muster, script):
    program = script("""
        import os
        client = muster.Client()
        index = client.task.index
        assert client.spec()["worker"][index].endswith(":" + os.environ["MUSTER_TASK_PORT"])
        client.broadcast(f"big/{index}", bytes([index]) * (5 << 20))
        assert client.wait(f"big/{1 - index}") == bytes([1 - index]) * (5 << 20)
        client.add("count")
        client.barrier("counted")
        print(client.wait("count").decode())
    """)
    assert list(muster("run", "-n", 2, *program).tasks.values()) == [["2"], ["2"]]


def test_conditions_reads_and_errors(muster, script):
    program = script("""
        import pytest
        client = muster.Client()
        assert client.compare_and_set("k", "x", "a") is None
        assert client.compare_and_set("k", None, "a") == b"a"
        assert client.compare_and_set("k", None, "b") == b"a"
        assert client.compare_and_set("k", "a", "b") == b"b"
        client.append("k", "c")
        client.broadcast_all({"p/1": "1", b"p/\\xff": b"2"})
        assert client.read(["k", "no"], prefix="p/") == {"k": b"bc", "p/1": b"1", "p/\\udcff": b"2"}
        assert client.delete("k") and not client.delete("k")
        with pytest.raises(TimeoutError, match="absent"):
            client.wait("absent", timeout=0)
        with pytest.raises(muster.MusterError, match="not a ticket"):
            muster.Client(__file__)
    """)
    muster("run", "-n", 1, *program)


def test_watch_and_wait_ride_out_a_restart_of_the_server(server, script):
    program = script("""
        client = muster.Client()
        client.broadcast("w/a", "1")
        for key, value in client.watch("w/"):
            print(key, value)
            if value is None:
                break
        print("waiting")
        print(client.wait("last"))
    """)
    agent = server.join("j", "-n", 1, *program)
    agent.wait_for("w/a")
    server.restart()
    server("broadcast", "--job", "j", "--delete", "w/a")
    agent.wait_for(r"\] waiting")
    server.restart()
    server("broadcast", "--job", "j", "last", "2")
    assert agent.wait().tasks == {"worker:0": ["w/a b'1'", "w/a None", "waiting", "b'2'"]}


def test_a_driver_outside_joins_as_a_task(server, sandbox, script):
    roles = ["--role", "worker=1", "--role", "driver=1"]
    agent = server.join("j", *roles, "--task", "worker:0", "muster", "wait", "hello")
    server.wait_status(bool, "j")
    program = script(f"""
        with muster.Client({str(server.ticket)!r}, "j") as client:
            client.join("driver", 7000)
            client.broadcast("hello", client.spec()["driver"][0])
            client.leave()
    """)
    sandbox.run(*program)
    assert agent.wait().tasks == {"worker:0": ["127.0.0.1:7000"]}


def test_the_servers_stats_count_the_calls(server, sandbox, script):
    program = script(f"""
        client = muster.Client({str(server.ticket)!r})
        stats = client.server_stats()
        calls = {{latency.method: sum(latency.buckets) for latency in stats.latencies}}
        print(stats.standing, stats.memory > 0, calls["ListJobs"] > 0)
    """)
    server("jobs")
    assert sandbox.run(*program).out == "True True True\n"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_package_takes_part_in_a_job(muster, sandbox, tmp_path, source):
    need_program("pip3", "python3-pip")
    # A copy, since a build writes beside its sources.
    checkout = tmp_path / "checkout"
    ignored = shutil.ignore_patterns("build", "*.egg-info", "__pycache__")
    shutil.copytree(PACKAGE, checkout / "client/python", ignore=ignored)
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    if source == "wheel":
        sandbox.run(PYTHON, "-m", "pip", "wheel", *offline, checkout / "client/python")
        [origin] = tmp_path.glob(f"muster_client-{muster('--version').out.split()[1]}-*.whl")
    else:
        git = "git -c user.name=a -c user.email=a@example.test"
        sandbox.run("sh", "-ec", f"git init; git add .; {git} commit -m a", cwd=checkout)
        origin = f"git+file://{checkout}#subdirectory=client/python"
    sandbox.run(PYTHON, "-m", "pip", "install", *offline, "--target", "site", origin)
    assert (tmp_path / "site/muster/py.typed").exists()
    program = "import muster; print(len(muster.Client().spec()['worker']))"
    result = muster("run", "-n", 1, "--env", "PYTHONPATH=site", PYTHON, "-c", program)
    assert result.tasks == {"worker:0": ["1"]}


def test_a_client_that_was_refused_connects_once_the_server_is_back(server, sandbox, script):
    program = script("""
        import sys
        client = muster.Client()
        usual, client.patience = client.patience, 0
        try:
            client.server_stats()
        except muster.UnavailableError:
            print("refused", flush=True)
        sys.stdin.read()
        client.patience = usual
        print(client.server_stats().standing)
    """)
    server.kill()
    client = sandbox.start(*program, env=server.env, stdin=subprocess.PIPE)
    client.wait_for("^refused$")
    server.up()
    client.popen.stdin.close()
    assert client.wait().out == "refused\nTrue\n"

"""deploy/systemd, as far as it can be checked without booting systemd."""

import configparser
import signal

from harness import REPOSITORY, need_program, wait_until

UNIT = REPOSITORY / "deploy/systemd/muster.service"


def test_systemd_accepts_the_unit(make_cluster, binary):
    need_program("systemd-analyze", "systemd")
    head = make_cluster(1).head
    head.run("mount", "--bind", binary.parent, "/usr/local/bin")
    verify = head.run("systemd-analyze", "verify", UNIT)
    assert UNIT.name not in verify.out + verify.err


def test_the_units_command_serves_other_hosts_without_privilege(make_cluster, muster, tmp_path):
    cluster = make_cluster(1)
    unit = configparser.ConfigParser(interpolation=None)
    unit.read(UNIT)
    state = tmp_path / "state"
    cluster.head.run("install", "-d", "-m700", "-oann", state)
    command = unit["Service"]["ExecStart"].replace("${STATE_DIRECTORY}", str(state)).split()
    as_ann = ["setpriv", "--reuid=2001", "--regid=2001", "--clear-groups"]
    server = cluster.head.start(*as_ann, *command, env={"HOME": None, "TMPDIR": None})
    wait_until(lambda: (state / "ticket").exists() or server.code is not None, "the ticket")

    user = muster.on(cluster["n1"]).with_env(MUSTER_TICKET=state / "ticket")
    assert user.join("j", "-n", 1, "--", "hostname").wait().tasks == {"worker:0": ["n1"]}
    server.signal(signal.SIGTERM)
    server.wait()


def test_the_cleaner_of_tmp_spares_a_running_job(muster, sandbox):
    need_program("systemd-tmpfiles", "systemd")
    rule = sandbox.write("clean.conf", f"e {sandbox.root}/tmp - - - 0")
    task = f'systemd-tmpfiles --clean {rule}; test -e "$MUSTER_TICKET" -a -d "$MUSTER_SCRATCH"'
    muster("run", "sh", "-c", task)

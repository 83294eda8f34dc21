"""Logins as they are found on real clusters, and what reaches the tasks through them."""

import json
import signal
import subprocess
import time

import pytest

from harness import need_program, wait_until

WORDS = ["two words", "", "it's", '{"k":1}', "$HOME", "*", "--help", "a\nb", "!x", "\\", "ü"]
HOSTNAME = ("uname", "-n")


def hosts_by_rank(job):
    return [job.tasks[f"worker:{rank}"][0] for rank in range(len(job.tasks))]


@pytest.mark.parametrize("shell", ["bash", "dash", "tcsh", "fish"])
def test_words_and_variables_survive_any_login_shell_and_its_chatter(make_cluster, muster, shell):
    need_program(shell)
    cluster = make_cluster(1, isolated=True, sshd="Banner /etc/passwd")
    host = cluster["n1"]
    host.set_login_shell(f"/usr/bin/{shell}")
    (host.home / ".config/fish").mkdir(parents=True)
    for name in (".bashrc", ".cshrc", ".config/fish/config.fish"):
        (host.home / name).write_text("echo Welcome; ls /nonexistent; printf 'no newline'\n")
    value = "a 'b' \"c\"\n$d `e` \\ !f"
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], os.environ['ODD'], os.getcwd()]))"
    job = muster("run", "-H", "localhost,n1", "python3", "-c", show, *WORDS, env={"ODD": value})
    seen = [json.loads(lines[0]) for lines in job.tasks.values()]
    assert seen == [[WORDS, value, str(cluster.sandbox.cwd)]] * 2
    assert "Welcome" not in job.out + job.err
    assert host.ssh_logins == 1


def test_the_launchers_path_applies_but_not_what_belongs_to_its_login(cluster, muster, sandbox):
    tool = sandbox.write("venv/bin/tool", '#!/bin/sh\necho "$HOME <$DISPLAY> $(umask)"\n')
    env = {"PATH": f"{tool.parent}:{sandbox.env['PATH']}", "HOME": "/elsewhere", "DISPLAY": ":0"}
    umask = cluster.head.run("ssh", "n1", "umask").out.strip()
    job = muster("run", "-H", "n1", "tool", env=env)
    assert job.tasks == {"worker:0": [f"{cluster.home} <> {umask}"]}


def test_a_directory_that_one_host_lacks_is_named_with_the_host(make_cluster, muster, sandbox):
    make_cluster(2, isolated=["n2"])
    (private := sandbox.root / "private").mkdir()
    job = muster("run", "-H", "n1,n2", "true", cwd=private, code=None)
    assert job.code != 0
    job.wait_for("the job failed.*n2")
    assert str(private) in job.err


def test_a_host_file_gives_users_ports_and_the_order_of_ranks(make_cluster, muster, tmp_path):
    cluster = make_cluster(10)
    cluster["n10"].start_sshd("Port 2201")
    text = "\ufeffn9:2\r\n# idle\r\n\tann@n10 port=2201 slots=1\r\nn[2-3]\r\nn2"
    (tmp_path / "hosts").write_text(text)
    job = muster(
        "run", "--hostfile", "hosts", "--exclude", "n3", "sh", "-c", "echo $(id -un)@$(uname -n)"
    )
    assert hosts_by_rank(job) == ["root@n9", "root@n9", "ann@n10", "root@n2", "root@n2"]


def test_local_ranks_follow_agents_and_not_names(cluster, muster):
    for host in cluster:
        host.run("hostname", "same")
    job = muster(
        "run", "-H", "n3:1,n1:2", "sh", "-c", "echo $GROUP_RANK $LOCAL_RANK $MUSTER_TASK_HOST"
    )
    first, second = cluster["n3"].address, cluster["n1"].address
    assert hosts_by_rank(job) == [f"0 0 {first}", f"1 0 {second}", f"1 1 {second}"]


def test_64_tasks_on_a_host_share_one_connection(cluster, muster):
    assert len(muster("run", "-H", "n1:64", *HOSTNAME).tasks) == 64
    assert cluster["n1"].ssh_logins == 1


def test_no_secret_and_no_word_of_the_command_is_in_the_argv_of_a_helper(cluster, muster):
    task = "cut -d ' ' -f 3 $MUSTER_TICKET; sleep 999"
    job = muster.start("run", "-H", "n1", "sh", "-c", task, env={"TOKEN": "hunter2"})
    secret = job.wait_for(r"\] (\S+)\n")[1]
    for proc in cluster.processes():
        line = " ".join(proc.argv)
        assert secret not in line
        assert "hunter2" not in line
        assert proc.name not in ("ssh", "muster-agent") or "sleep" not in line


def test_settings_for_interactive_logins_do_not_get_in_the_way(cluster, muster):
    (cluster.home / ".ssh").mkdir()
    (cluster.home / ".ssh/config").write_text("""
        Host gpu
          HostName n2
          ProxyJump n1
          RequestTTY force
          RemoteCommand tmux attach
          LocalForward 6006 localhost:6006
          ExitOnForwardFailure yes
    """)
    assert hosts_by_rank(muster("run", "-H", "gpu", *HOSTNAME)) == ["n2"]


def test_a_master_connection_is_used_and_outlives_the_job_but_none_is_made(cluster, muster):
    (cluster.home / ".ssh").mkdir()
    (cluster.home / ".ssh/config").write_text(
        "ControlMaster auto\nControlPath ~/.ssh/%h\nControlPersist 5m\n"
    )
    cluster.head.start(
        "ssh", "-o", "ControlPersist=no", "n1", "echo up; cat", stdin=subprocess.PIPE
    ).wait_for("up")
    assert hosts_by_rank(muster("run", "-H", "n1,n2", *HOSTNAME)) == ["n1", "n2"]
    assert cluster["n1"].ssh_logins == 1
    cluster.head.run("ssh", "-O", "check", "n1")
    assert not (cluster.home / ".ssh/n2").exists()


@pytest.mark.parametrize("tunnel", [False, True], ids=["direct", "tunnel"])
def test_ctrl_c_at_any_moment_of_a_launch_leaves_nothing(make_cluster, muster, tunnel):
    cluster = make_cluster(2, isolated=True)
    if tunnel:
        cluster.head.block_inbound()
    for delay in (0, 0.02, 0.05, 0.1, 0.2, 0.4, 0.8):
        job = muster.start("run", "-H", "head,n1,n2", "sleep", "999")
        wait_until(lambda: "muster-run" in [proc.name for proc in cluster.head.processes()])
        time.sleep(delay)
        job.signal(signal.SIGINT)
        job.wait(130)
        wait_until(lambda: not cluster.processes())
    assert not [file for host in cluster for file in host.home.rglob("draft.*")]


def test_connections_that_a_busy_sshd_turns_away_are_tried_again(make_cluster, muster):
    cluster = make_cluster(1, sshd="MaxStartups 3")
    (cluster.home / ".ssh").mkdir()
    (cluster.home / ".ssh/config").write_text("Host alias*\n HostName n1\n")
    assert hosts_by_rank(muster("run", "-H", "alias[1-8]", *HOSTNAME)) == ["n1"] * 8


def test_another_remote_shell_may_run_its_words_with_no_shell(cluster, muster, sandbox):
    # As `kubectl exec -i POD -- WORDS` does.
    sandbox.write(
        "my tools/enter",
        """
        #!/bin/sh
        pod=$1; shift 2
        exec nsenter -t "$(cat "$pod.pid")" -n -u -- "$@"
    """,
    )
    for host in cluster:
        sandbox.write(f"{host}.pid", host.run("sh", "-c", "sleep 999 >&- 2>&- & echo $!").out)
    job = muster("run", "-H", "n2,n1", "--ssh-command", "'my tools/enter' {host} --", *HOSTNAME)
    assert hosts_by_rank(job) == ["n2", "n1"]
    assert [host.ssh_logins for host in cluster] == [0, 0, 0]
    for proc in cluster.processes():
        proc.kill()


class TestALoginThatFails:
    def fails_on_n2(self, muster, cluster):
        """On a terminal, where ssh would prompt if it could."""
        terminal = muster.terminal("run", "-H", "n1,n2", "touch", "ran", columns=400).wait(125)
        assert not (cluster.sandbox.cwd / "ran").exists()
        (line,) = [row for row in terminal.screen() if "the job failed" in row]
        assert "n2" in line
        return line

    def test_for_want_of_a_password(self, cluster, muster):
        cluster["n2"].start_sshd("PubkeyAuthentication no\nPasswordAuthentication yes")
        line = self.fails_on_n2(muster, cluster)
        assert "Permission denied" in line
        assert "ssh-copy-id n2" in line

    def test_for_an_unknown_host_key(self, cluster, muster):
        known = cluster.head.path("/etc/ssh/ssh_known_hosts").read_text()
        cluster.head.replace_file("/etc/ssh/ssh_known_hosts", known.replace("*", "n1", 1))
        assert "Host key verification failed" in self.fails_on_n2(muster, cluster)
        assert not (cluster.home / ".ssh/known_hosts").exists()

    def test_because_sshd_is_off(self, cluster, muster):
        cluster["n2"].stop_sshd()
        assert "Connection refused" in self.fails_on_n2(muster, cluster)

    def test_ends_the_wait_for_a_host_that_hangs(self, cluster, muster):
        cluster["n1"].firewall("tcp dport 22 drop")
        cluster["n2"].set_login_shell("/usr/sbin/nologin")
        assert "not available" in self.fails_on_n2(muster, cluster)
        assert not [proc for proc in cluster.head.processes() if proc.name == "ssh"]


class TestALoginThatHangs:
    @pytest.fixture(autouse=True)
    def hang(self, cluster):
        cluster["n2"].firewall("tcp dport 22 drop")

    def test_is_named_while_waiting_and_ends_with_the_job(self, cluster, muster):
        job = muster.start("run", "-H", "n1:2,n2:2", "true")
        job.wait_for(r"waiting .*2/4 registered, missing: worker:2-3 \(n2\)")
        job.signal(signal.SIGTERM)
        job.wait(143)
        assert not [proc for proc in cluster.head.processes() if proc.name == "ssh"]

    def test_is_named_at_the_time_out(self, muster):
        job = muster("run", "-H", "n2", "--register-timeout", "1s", "true", code=125)
        job.wait_for(r"the job failed.*worker:0 \(n2\)")

    def test_shows_one_live_line_on_a_terminal(self, cluster, muster):
        terminal = muster.terminal("run", "-H", "n1,n2", "echo", "hi")
        terminal.wait_for(r"missing: worker:1 \(n2\)", count=2)
        wait_until(lambda: [row[:15] for row in terminal.screen()] == ["muster: waiting"])
        cluster["n2"].firewall()
        assert sorted(terminal.wait(0).screen()) == ["[worker:0] hi", "[worker:1] hi"]

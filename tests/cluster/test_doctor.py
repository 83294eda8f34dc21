"""`muster doctor` on hosts with real faults."""

import re


def table(report):
    heading, *rows = report.out.split("\n\n")[0].splitlines()
    cells = [re.split(r"  +", row) for row in (heading, *rows)]
    return {row[0]: dict(zip(cells[0], row, strict=True)) for row in cells[1:]}


def test_healthy_hosts(make_cluster, muster):
    cluster = make_cluster(2, isolated=True)
    for host in (cluster.head, *cluster):
        host.add_docker_bridge()
    report = muster("doctor", "-H", "head,n1,n2", "touch", "ran")
    rows = table(report)
    for host in (cluster.head, *cluster):
        row = rows[host.name]
        assert (row["ADDRESS"], row["PEERS"], row["COMMAND"]) == (host.address, "2/2", "ok")
        assert row["CLOCK"] == "ok"
    assert report.out.endswith("3 hosts ready\n")
    assert not (cluster.sandbox.cwd / "ran").exists()
    assert not [
        proc for proc in cluster.head.processes() if proc.name.startswith(("ssh", "muster"))
    ]


def test_each_fault_is_named_with_its_host_and_a_next_step(make_cluster, muster, sandbox):
    cluster = make_cluster(6, isolated=["n3"])
    (private := sandbox.root / "private").mkdir()
    cluster["n1"].stop_sshd()
    cluster["n2"].firewall("tcp dport != 22 tcp flags & (syn | ack) == syn drop")
    cluster["n4"].configure("mount", "--bind", "/dev/null", "/usr/bin/seq")
    cluster["n5"].firewall(outbound=f"ip daddr {cluster['n6'].address} reject")
    report = muster("doctor", "-H", cluster.names, "seq", cwd=private, code=1)
    report.wait_for("^fault: n1: .*Connection refused.*--exclude")
    report.wait_for("^fault: n2: no other host reaches it.*--port-range")
    report.wait_for(f"^fault: n3: .*{private}.*--cwd")
    report.wait_for("^fault: n4: 'seq' is not on the PATH; install it")
    report.wait_for("^fault: n5: cannot reach n6; open")


def test_an_open_port_range_is_checked_as_a_job_would_use_it(cluster, muster):
    rule = "tcp dport != { 22, 7000-7009 } tcp flags & (syn | ack) == syn reject"
    for host in cluster:
        host.firewall(rule)
    muster("doctor", "-H", cluster.names, code=1)
    in_range = ("doctor", "-H", cluster.names, "--port-range", "7000-7009")
    # Gloo and NCCL listen on ephemeral ports, and TensorFlow only on its task's.
    only_the_range = r"n1, n2, n3: only the ports of --port-range are open.* ports \d+-\d+ "
    muster(*in_range, code=1).wait_for(f"^fault: {only_the_range}")
    muster(*in_range, "--framework", "tf").wait_for(f"^warning: {only_the_range}")


def test_the_script_is_looked_for_and_not_only_its_interpreter(make_cluster, muster, sandbox):
    make_cluster(2, isolated=["n2"])
    (script := sandbox.root / "train.py").touch()
    for command in (["python3", "-u", script], ["sh", "-c", f"env A=1 python3 {script}"]):
        report = muster("doctor", "-H", "n1,n2", "--", *command, code=1)
        report.wait_for("^fault: n2: cannot read '.*train.py': No such file.*copy it there")
    muster("doctor", "-H", "n1,n2", "--", "python3", "-m", "venv", script)


def test_a_tunnel_and_a_low_limit_are_only_warnings(cluster, muster):
    cluster.head.block_inbound()
    (cluster.home / ".bashrc").write_text("ulimit -Sn 200\n")
    report = muster("doctor", "-H", "n1,n2")
    assert [table(report)["n2"][column] for column in ("SERVER", "FILES")] == ["tunnel", "200"]
    assert report.out.count("warning: n1, n2: ") == 2


def test_a_login_that_hangs_is_named_while_waiting(cluster, muster):
    cluster["n2"].firewall("tcp dport 22 drop")
    muster.start("doctor", "-H", "n2", "--timeout", "10m").wait_for("waiting for n2")


def test_a_login_that_hangs_is_given_up(cluster, muster):
    cluster["n2"].firewall("tcp dport 22 drop")
    report = muster("doctor", "-H", "n2", "--timeout", "200ms", code=1)
    report.wait_for("^fault: n2: no answer within 200ms")

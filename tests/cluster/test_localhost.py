def test_localhost_needs_no_hosts_file(make_cluster, muster, sandbox):
    make_cluster(1).head.replace_file("/etc/hosts", "")
    muster.start("serve", "--listen", "localhost:7000").wait_for("serving at")
    ticket = ("--ticket", muster.state_dir / "ticket")
    assert muster("join", *ticket, "--job", "j", "-n", 1, "echo", "hi").lines == ["[worker:0] hi"]

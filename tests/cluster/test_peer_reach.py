"""`run` and `doctor` name the reason why hosts cannot connect to each other."""

import pytest

from harness.delays import without_delay_notices

ONLY_THE_RANGE = "tcp dport != { 22, 7000-7009 } tcp flags & (syn | ack) == syn"
UNTIL_TOLD = ("--", "sh", "-c", "until [ -e finish ]; do sleep 0.1; done")


def put_behind_nat(host, private):
    """Gives the host's own connections a private source address, which NAT then replaces."""
    host.ip(f"addr add {private}/32 dev eth0", f"route change 198.18.0.0/24 dev eth0 src {private}")
    rule = f"ip saddr {private} snat to {host.address}"
    chain = f"chain out {{ type nat hook postrouting priority 100; {rule}; }}"
    host.configure("nft", "-f", "-", input=f"table ip nat {{ {chain}\n}}\n")


@pytest.mark.parametrize(
    ("hosts", "verb", "first"), [("n1,n2", "drop", "n1"), ("head,n2", "reject", "head")]
)
def test_run_names_closed_ephemeral_ports_and_goes_on(
    cluster, muster, tmp_path, hosts, verb, first
):
    cluster["n2"].firewall(f"{ONLY_THE_RANGE} {verb}")
    job = muster.start("run", "-H", hosts, "--port-range", "7000-7009", *UNTIL_TOLD)
    address = cluster["n2"].address
    job.wait_for(rf"{first} cannot connect to n2 at {address}:\d+.*ephemeral ports \d+-\d+ ")
    (tmp_path / "finish").touch()
    job.wait()


def test_healthy_hosts_get_no_notice_and_keep_no_port_open(cluster, muster):
    cluster["n1"].add_docker_bridge()
    # The check is over once the agent listens on loopback alone.
    script = "while ss -Hltnp | grep muster-agent | grep -qv 127.0.0.1; do sleep 0.05; done"
    job = muster("run", "-H", "head,n1,root@n1,n2", "--", "sh", "-c", script)
    assert without_delay_notices(job.err) == ""


def test_hosts_that_advertise_one_private_address(cluster, muster):
    for name in ("n1", "n2"):
        put_behind_nat(cluster[name], "172.17.0.2")
    assert "n1 and n2 both advertise 172.17.0.2" in muster("run", "-H", "n1,n2", "true").err
    report = muster("doctor", "-H", "n1,n2", code=1)
    report.wait_for("^fault: n1, n2: each advertises 172.17.0.2; .*NAT")
    assert report.out.count("fault:") == 1


def test_doctor_tells_nat_from_a_firewall(cluster, muster):
    put_behind_nat(cluster["n1"], "172.17.0.2")
    cluster["n2"].firewall(f"{ONLY_THE_RANGE} reject")
    report = muster("doctor", "-H", cluster.names, code=1)
    report.wait_for("^fault: n1: no other host reaches it at 172.17.0.2.*NAT")
    report.wait_for("^fault: n2: no other host reaches it .*ephemeral ports")

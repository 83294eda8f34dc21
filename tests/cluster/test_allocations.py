"""The hosts of PBS, LSF and Grid Engine allocations, and hosts behind a gateway."""

import pytest

PLACE = ["sh", "-c", "echo $(hostname) $LOCAL_RANK"]


@pytest.mark.parametrize(
    ("variable", "text"),
    [
        ("PBS_NODEFILE", "n1\nn1\nn2\n"),
        ("PE_HOSTFILE", "n1 2 all.q@n1 UNDEFINED\nn2 1 all.q@n2 0,0:0,1\n"),
        ("LSB_MCPU_HOSTS", "n1 2 n2 1 "),
    ],
)
def test_run_fills_an_allocation(make_cluster, muster, sandbox, variable, text):
    n1 = make_cluster(2)["n1"]
    value = sandbox.write("nodes", text) if variable.endswith("FILE") else text
    run = muster.on(n1)("run", *PLACE, env={variable: value})
    assert run.lines == ["[worker:0] n1 0", "[worker:1] n1 1", "[worker:2] n2 0"]


def test_a_host_is_reached_through_its_gateway(make_cluster, muster):
    cluster = make_cluster(2)
    run = muster("run", "-H", "n1!n2:2", "sh", "-c", "echo $(hostname) ${SSH_CLIENT%% *}")
    assert run.lines == [f"[worker:{i}] n2 {cluster['n1'].address}" for i in (0, 1)]

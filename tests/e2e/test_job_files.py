"""Job files and host files, through the binary and against the published schema."""

import json
import re

import jsonschema
import pytest
import yaml

from harness import REPOSITORY
from harness.gpus import fake_gpus

SCHEMA = json.loads((REPOSITORY / "deploy/plan/job.schema.json").read_text())
MANUAL = (REPOSITORY / "docs/job-files.md").read_text()

ROLES = """
    name: demo
    env: {WHO: job}
    init: export FROM=job
    finalizer: touch $MUSTER_ROLE.$MUSTER_RESULT
    roles:
      ps:
        command: echo $WHO $FROM; muster broadcast up; exec sleep 600
      worker:
        count: 2
        env: {WHO: 010}
        init: export FROM=$FROM+role
        cwd: sub
        command: [sh, -c, 'muster wait up >/dev/null; echo $WHO $FROM "$@"', sh, no, 1e3, $HOME]
"""
ROLES_OUTPUT = {
    "ps:0": ["job job"],
    "worker:0": ["010 job+role no 1e3 $HOME"],
    "worker:1": ["010 job+role no 1e3 $HOME"],
}


@pytest.fixture
def job_file(sandbox):
    (sandbox.cwd / "sub").mkdir()
    return sandbox.write("job.yaml", ROLES)


def test_each_role_runs_with_its_own_settings(muster, job_file, tmp_path):
    assert muster("run", "-f", job_file).tasks == ROLES_OUTPUT
    assert (tmp_path / "ps.stopped").exists()
    assert (tmp_path / "sub/worker.succeeded").exists()
    assert muster.status()["name"] == "demo"


def test_flags_override_the_file(muster, job_file):
    job = muster("run", "-f", job_file, "-n", 1, "--env", "WHO=flag")
    assert job.tasks == {"ps:0": ["flag job"], "worker:0": ["flag job+role no 1e3 $HOME"]}


def test_joins_share_a_job_file(server, job_file):
    joins = [server.start("join", "-f", job_file, "--task", t) for t in ("ps:0", "worker:0-1")]
    assert joins[0].wait().tasks | joins[1].wait().tasks == ROLES_OUTPUT


def test_a_mistake_is_one_line_and_nothing_runs(muster, sandbox, tmp_path):
    sandbox.write("job.yaml", "command: touch ran\nfinaliser: x\n")
    refused = muster("run", "-f", "job.yaml", code=2)
    assert refused.err.strip() in MANUAL.replace("job.yaml:5", "job.yaml:2")
    assert "absent.yaml" in muster("run", "-f", "absent.yaml", code=2).err
    assert not (tmp_path / "ran").exists()


@pytest.mark.names_hosts
def test_a_missing_host_file_is_named_and_nothing_runs(muster, tmp_path):
    assert "absent" in muster("run", "--hostfile", "absent", "touch", "ran", code=2).err
    assert not (tmp_path / "ran").exists()


@pytest.mark.names_hosts
def test_a_host_file_saved_on_windows_gives_the_users_order(muster, tmp_path):
    text = "\ufeff# mine\r\nann@n9 port=2201\tslots=2\r\n\r\nn10:1\r\nn[02-03] slots=1 # old"
    (tmp_path / "hosts").write_bytes(text.encode())
    table = muster("run", "--hostfile", "hosts", "--exclude", "n03", "--dry-run").out
    rows = [line.split() for line in table.splitlines()[1:]]
    assert [(row[0], row[-1]) for row in rows] == [
        ("n9", "worker:0-1"),
        ("n10", "worker:2"),
        ("n02", "worker:3"),
    ]


@pytest.mark.parametrize("example", re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL))
@pytest.mark.names_hosts
def test_the_manuals_examples_fit_the_schema_and_can_be_planned(muster, sandbox, example):
    jsonschema.validate(yaml.safe_load(example), SCHEMA)
    fake_gpus(sandbox, 8)
    sandbox.write("job.yaml", example)
    assert "worker:0" in muster("run", "-f", "job.yaml", "-H", "localhost", "--dry-run").out


@pytest.mark.parametrize("text", ["finaliser: x", "roles: {ps: {grace: 1}}", "name: [a, b]"])
def test_what_the_schema_refuses_muster_refuses(muster, sandbox, text):
    assert not jsonschema.Draft202012Validator(SCHEMA).is_valid(yaml.safe_load(text))
    sandbox.write("job.yaml", text)
    assert "job.yaml:1" in muster("run", "-f", "job.yaml", "true", code=2).err


def test_a_role_with_a_count_of_0_has_no_task_and_no_addresses(muster):
    run = muster("run", "--role", "ps=0", "-n", 1, "echo", "<{ps_hosts}>", "{other_hosts}")
    assert run.tasks == {"worker:0": ["<> {other_hosts}"]}


@pytest.mark.parametrize(
    "command",
    [
        "[printf, '%s\\n', first]",
        "printf '%s\\n' first",
        "|\n  printf '%s\\n' \\\n    first\n",
        "true && printf '%s\\n' first \"$@\" | cat",
        "[env, bash, -ec, 'printf \"%s\\n\" first']",
        '[sh, -c, \'true; printf "%s\\n" first "$@"\']',
        '[sh, -c, \'printf "%s\\n" $0 "$@"\', first]',
        'sh -c \'printf "%s\\n" $0 "$@"\' first "$@"',
    ],
)
@pytest.mark.parametrize("words", [["--lr", "$(echo no) 'x'"], ["data=/mnt/a b", "+model/size=7b"]])
def test_arguments_after_the_options_go_to_the_file_s_command(muster, sandbox, command, words):
    job = sandbox.write("job.yaml", f"command: {command}")
    assert muster("run", "-f", job, "--", *words).tasks == {"worker:0": ["first", *words]}


def test_arguments_go_only_where_they_surely_belong(muster, sandbox):
    roles = (
        "roles:\n  worker: {command: [sh, -c, 'echo $(muster wait k)']}\n"
        "  ps: {command: [sh, -c, 'muster broadcast k $0; exec sleep 600']}"
    )
    job = sandbox.write("job.yaml", roles)
    assert muster("run", "-f", job, "--", "--x").tasks == {"worker:0": ["sh --x"]}
    sandbox.write("job.yaml", "command: echo train | tee log")
    assert 'write "$@"' in muster("run", "-f", job, "--", "--x", code=2).err
    assert muster("run", "-f", job, "echo", "a=1").tasks == {"worker:0": ["a=1"]}
    assert "cannot run" in muster("run", "-f", job, "echo --lr=1", code=127).err
    for command in ("sh -c 'echo a'", "sh -c 'echo \"$@\"' sh", "[sh, -c, 'echo $0', a]"):
        sandbox.write("job.yaml", f"command: {command}")
        assert "would not reach" in muster("run", "-f", job, "--", "--x", code=2).err
    sandbox.write("job.yaml", "n: 1")
    assert "no command" in muster("run", "-f", job, "--", "--x", code=2).err

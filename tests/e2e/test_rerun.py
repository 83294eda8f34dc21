"""The record of a run, and `muster rerun`."""

import getpass
import json
import re
import shutil

import pytest

from harness.delays import without_delay_notices
from harness.project import commit_all

SHOW = 'echo "$(pwd) $A $B $WORLD_SIZE $*"'


def record_of(muster, *job):
    return dict(re.findall(r"^([a-z ]+): (.*)", muster("status", *job).out, re.M))


def test_status_shows_how_a_job_was_started(muster, sandbox):
    sandbox.write("train.sh", "")
    commit = commit_all(sandbox)
    # The job lasts until git has answered, however busy this machine is.
    wait = "until muster status --state-dir ../state | grep -q ^commit:; do sleep 0.05; done"
    muster("run", "-n", 2, "--init", wait, "--raw", "sh", "train.sh", "a b", b"\xff\n")
    record = record_of(muster)
    assert record["command"] == r"sh train.sh 'a b' '\xff\n'"
    assert record["options"] == f"-n 2 --init '{wait}' --raw"
    assert re.fullmatch(f"{getpass.getuser()}@.+:{sandbox.cwd}", record["directory"])
    assert record["commit"] == commit[:12]
    as_json = muster.status()["record"]
    assert (as_json["command"], as_json["options"]) == (record["command"], record["options"])
    assert (as_json["directory"], as_json["git_commit"]) == (str(sandbox.cwd), commit)
    assert json.loads(muster("status", "--json", "--watch").out)["record"] == as_json
    sandbox.write("train.sh", "true")
    muster("run", "--init", wait, "sh", "train.sh")
    assert record_of(muster)["commit"] == f"{commit[:12]} (dirty)"


def test_a_job_runs_and_is_recorded_without_git(muster, sandbox):
    (sandbox.cwd / ".git").mkdir()
    assert without_delay_notices(muster("run", "/bin/true", env={"PATH": "/nowhere"}).err) == ""
    record = record_of(muster)
    assert record["command"] == "/bin/true"
    assert "commit" not in record


def test_no_secret_is_shown_and_the_server_holds_no_command(muster, server, sandbox):
    sandbox.write("job.yaml", "{env: {A: s3cret-file}, roles: {worker: {env: {B: s3cret-role}}}}")
    words = ["s3cret-file", "--key=s3cret-flag", "s3cret-shell", "API_KEY=s3cret word"]
    launcher = muster.with_env(HF_TOKEN="s3cret-shell", OTHER="s3cret-inherited")
    options = ["-f", "job.yaml", "--env", "C=s3cret-flag", "--init", "export MY_TOKEN='s3cret x'"]
    launcher("run", "--ticket", server.ticket, "--name", "j", *options, "true", "marker", *words)
    again = launcher("rerun")
    assert record_of(server)["command"] == "true marker '$A' '--key=$C' '$HF_TOKEN' 'API_KEY=***'"
    assert "--env C=***" in record_of(server)["options"]
    shown = [server(*call) for call in (["status"], ["status", "--json"], ["jobs"])]
    assert not any("s3cret" in process.out + process.err for process in [again, *shown])
    server.kill()  # So that no file goes while they are read.
    stored = b"".join(path.read_bytes() for path in server.directory.rglob("*") if path.is_file())
    assert b"s3cret" not in stored
    assert b"marker" not in stored
    records = list(muster.state_dir.glob("runs/*/record"))
    assert len(records) == 2
    for record in records:
        assert record.stat().st_mode & 0o077 == 0
        assert b"s3cret-inherited" not in record.read_bytes()


def test_secrets_with_other_names_and_in_urls_are_masked(muster):
    env = {"hf_token": "s3cret-a", "SECRET_KEY_BASE": "s3cret-b", "GITHUB_PAT": "s3cret-c"}
    words = [*env.values(), "--db=postgres://ann:s3cret@d@db:5/x", "http://db:5/a@b", "false"]
    muster("run", "true", *words, env=env | {"TOKENIZERS_PARALLELISM": "false"})
    assert record_of(muster)["command"] == (
        "true '$hf_token' '$SECRET_KEY_BASE' '$GITHUB_PAT' '--db=postgres://ann:***@db:5/x' "
        "http://db:5/a@b false"
    )


@pytest.mark.parametrize(
    ("words", "shown"),
    [
        (["--token=abc", "--hf_token", "abc", "x"], "'--token=***' --hf_token *** x"),
        (["--WANDB-API-KEY", "a b", "db.password=a b"], "--WANDB-API-KEY *** 'db.password=***'"),
        (["go --token abc; go --api-key='a b' x"], "'go --token ***; go --api-key=*** x'"),
        (["go --token  abc x", "go --token\tabc x"], "'go --token  *** x' 'go --token *** x'"),
        (["go --token \\\n  abc x"], "'go --token \\\\n  *** x'"),
        (["--token", "-abc", "go --token -abc"], "--token *** 'go --token ***'"),
        (["go --token ", "go --token  --fast"], "'go --token ' 'go --token  --fast'"),
        (["--pad_token=pad", "--sort-key", "len"], "'--pad_token=pad' --sort-key len"),
        (["--use_auth_token", "--fast", "secret", "x"], "--use_auth_token --fast secret x"),
    ],
)
def test_the_value_of_an_option_for_a_credential_is_masked(muster, words, shown):
    muster("run", "true", *words)
    assert record_of(muster)["command"] == f"true {shown}"


def test_rerun_repeats_a_job_from_another_directory(muster, sandbox):
    sandbox.write("show.sh", SHOW)
    job = sandbox.write("job.yaml", "{name: first, n: 2, env: {A: a}}")
    first = muster("run", "-f", "job.yaml", "--env", "B=b", "sh", "show.sh", "-x", "$y z")
    assert first.tasks["worker:1"] == [f"{sandbox.cwd} a b 2 -x $y z"]
    first_id = muster.status()["id"]
    job.unlink()
    muster("run", "--name", "second", "echo", "two")
    assert muster("rerun", cwd="/").tasks == {"worker:0": ["two"]}
    for name in ("first", first_id, first_id[:8]):
        assert muster("rerun", name, cwd="/").tasks == first.tasks
    assert record_of(muster)["rerun of"] == first_id


def test_options_replace_the_recorded_ones(muster, sandbox):
    sandbox.write("show.sh", SHOW)
    elsewhere = sandbox.write("other/sub/show.sh", SHOW).parent
    muster("run", "-n", 1, "--env", "A=a", "--env", "B=b", "--init", "echo old", "sh", "show.sh")
    options = ["--role", "worker=2", "--env", "B=c", "--init", "echo new", "--cwd", "sub"]
    again = muster("rerun", *options, cwd=elsewhere.parent)
    assert again.tasks["worker:1"] == ["new", f"{elsewhere} a c 2 "]
    assert muster("rerun").tasks == again.tasks


def test_a_chosen_state_directory_is_kept(muster, sandbox):
    muster("run", "--state-dir", "mine", "echo", "one")
    assert "there is no record of a run here" in muster("rerun", code=125).err
    muster("rerun", "--state-dir", "work/mine", cwd=sandbox.root)
    assert len(muster("jobs", "-q", "--state-dir", "mine").out.split()) == 2


def test_rm_removes_the_record_and_a_dry_run_has_none(muster, server):
    muster("run", "--dry-run", "true")
    muster("run", "--name", "here", "true")
    for _ in range(2):
        muster("run", "--ticket", server.ticket, "--name", "there", "true")
    assert len(list(muster.state_dir.glob("runs/*"))) == 3
    muster("rm", "here")
    server("rm", "there")
    muster("rm", server.owner("rm", "there").out.strip())
    assert list(muster.state_dir.glob("runs/*")) == []
    assert "no record of a job 'here'" in muster("rerun", "here", code=125).err


@pytest.mark.parametrize(
    ("damage", "error"),
    [
        (lambda data: data[:-1], "the file is damaged"),
        (lambda data: b"", "the file is damaged"),
        (lambda data: data.replace(b"summary 1", b"summary 7"), "is of version 7"),
    ],
)
def test_a_damaged_record_is_not_run_and_spares_the_status(muster, damage, error):
    muster("run", "echo", "earlier")
    muster("run", "echo", "latest")
    record = muster.state_dir / "runs" / muster.status()["id"] / "record"
    record.write_bytes(damage(record.read_bytes()))
    assert error in muster("rerun", code=125).err
    assert "succeeded" in muster("status").out


def test_rerun_says_that_the_directory_has_gone(muster, sandbox):
    gone = sandbox.write("gone/x", "").parent
    muster("run", "true", cwd=gone)
    shutil.rmtree(gone)
    assert f"cannot enter {gone}, where job" in muster("rerun", code=125).err

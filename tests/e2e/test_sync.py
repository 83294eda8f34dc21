"""--sync on one host: what a snapshot holds, and what becomes of a job's outputs."""

import contextlib
import os
import shutil
import signal

import pytest

from harness import wait_until
from harness.project import COUNT_STEPS, commit_all, git, write_files

# It lists the snapshot's own files and empty directories: the host's others are links.
LIST = ("sh", "-c", r"find . -type f -printf '%P\0' -o -type d -empty -printf '%P/\0'")


@pytest.fixture
def shipped(muster):
    def run(**options):
        output = muster("run", "--sync", "--raw", *LIST, **options).stdout
        return {os.fsdecode(name) for name in output.split(b"\0") if name.strip()}

    return run


@pytest.fixture
def paused(muster, sandbox):
    """Starts a job that runs `before`, and then `after` once `resume()` is called."""
    gate = sandbox.root / "home/gate"

    def start(before, after, *options):
        script = f"{before}\necho paused; until [ -e {gate} ]; do sleep 0.02; done\n{after}"
        job = muster.start("run", "--sync", *options, "sh", "-c", script)
        job.wait_for(r"\] paused")
        return job

    start.resume = gate.touch
    return start


@pytest.mark.parametrize("in_repository", [True, False])
def test_the_snapshot_follows_the_ignore_rules(sandbox, shipped, in_repository):
    odd = ["a b", "-x", ":(top)y", "new\nline", "ü*[", os.fsdecode(b"\xff")]
    kept = [*odd, "keep.log", "pkg/a.py", "pkg/.gitignore", ".gitignore", ".musterignore", "gen.so"]
    left = ["data/big", "x.log", "pkg/local", "docs/a", "pkg/b.bin", "__pycache__/a.pyc"]
    write_files(sandbox.cwd, dict.fromkeys(kept + left, "x"))
    rules = {".gitignore": "data/\n*.log\n!keep.log\n*.so\n", "pkg/.gitignore": "/local"}
    write_files(sandbox.cwd, rules)
    if in_repository:
        commit_all(sandbox)
    (sandbox.cwd / ".musterignore").write_bytes(b"\xef\xbb\xbf/docs/\r\n# x\r\n*.bin \r\n!gen.so")
    sandbox.write("untracked", "")
    os.mkfifo(sandbox.cwd / "fifo")
    assert shipped() == {*kept, "untracked"}


def test_a_repository_gives_its_tracked_files_and_those_of_its_submodules(sandbox, shipped):
    library = sandbox.root / "library"
    write_files(library, {"lib.py": "", "docs/a": "", ".gitignore": "junk"})
    commit_all(sandbox, library)
    write_files(sandbox.cwd, {"deleted": "", "sub/tracked.log": "", "sub/x/a": "", "sub/y/a": ""})
    commit_all(sandbox)
    git(sandbox, "submodule", "add", "-q", library, "lib")
    (sandbox.cwd / "deleted").unlink()
    more = {".gitignore": "*.log", ".musterignore": "lib/docs", "lib/junk": "", "lib/new": ""}
    write_files(sandbox.cwd, more | {"sub/other.log": "", "sub/.musterignore": "/x/"})
    assert {name for name in shipped() if not name.startswith((".", "sub/"))} == {
        "lib/lib.py",
        "lib/new",
        "lib/.gitignore",
    }
    assert shipped(cwd=sandbox.cwd / "sub") == {"tracked.log", "y/a", ".musterignore"}


def test_the_state_directory_itself_cannot_be_shipped(muster):
    assert (
        "is also Muster's state" in muster("run", "--sync", "--state-dir", ".", "true", code=2).err
    )


def test_the_state_directory_is_never_shipped(muster, sandbox, shipped):
    sandbox.write("a", "")
    muster("run", "--state-dir", "state", "true")
    assert shipped(env={"MUSTER_STATE_DIR": "state"}) == {"a"}


def test_past_the_limit_the_largest_files_are_named(muster, sandbox):
    for name, mebibytes in (("ckpt/a.pt", 200), ("b.tar", 100), ("small.py", 0)):
        os.truncate(sandbox.write(name, ""), mebibytes << 20)
    error = muster("run", "--sync", "true", code=2).err
    assert "the limit is 256 MiB; the largest files are 'ckpt/a.pt' (200 MiB), 'b.tar'" in error
    assert "directories 'ckpt/' (200 MiB)" in error
    assert muster.jobs() == []
    dry = muster("run", "--sync", "--sync-limit", "1G", "--dry-run", "true")
    assert "would have 3 files, 300 MiB" in dry.err
    assert not (sandbox.cwd / ".muster").exists()


def test_without_git_the_error_says_so(muster):
    error = muster("run", "--sync", "/bin/true", env={"PATH": "/nowhere"}, code=125).err
    assert "--sync: git is not on PATH" in error


@pytest.mark.parametrize("ignored", [True, False])
def test_a_checkpoint_is_found_by_a_restart_and_by_the_next_runs(muster, sandbox, ignored):
    sandbox.write(".gitignore", "ckpt/" if ignored else "")
    first = muster("run", "--sync", "--max-restarts", 1, "sh", "-c", COUNT_STEPS + "[ $step = 2 ]")
    assert first.tasks["worker:0"] == ["step 1", "step 2"]
    for step, options in ((3, ["--sync"]), (4, ["--sync"]), (5, [])):
        assert f"step {step}" in muster("run", *options, "sh", "-c", COUNT_STEPS).out
        assert (sandbox.cwd / "ckpt/step").read_text() == f"{step}\n"


def test_a_checkpoint_that_is_shipped_as_source_is_still_continued(muster):
    for step, options in enumerate(([], ["--sync"], ["--sync"], []), 1):
        assert f"step {step}" in muster("run", *options, "sh", "-c", COUNT_STEPS).out


def test_checkpoints_that_are_rotated_by_renames_keep_their_content(muster, sandbox):
    write_files(sandbox.cwd, {".gitignore": "*.pt", "c.pt": "3", "b.pt": "2", "a.pt": "1"})
    script = "mkdir old; mv a.pt old; mv b.pt a.pt; mv c.pt b.pt; printf 4 >c.pt"
    muster("run", "--sync", "sh", "-c", script)
    for name, text in {"old/a.pt": "1", "a.pt": "2", "b.pt": "3", "c.pt": "4"}.items():
        assert not (sandbox.cwd / name).is_symlink()
        assert (sandbox.cwd / name).read_text() == text


def test_a_directory_that_a_task_renames_is_not_mixed_with_the_new_one(muster, sandbox):
    write_files(sandbox.cwd, {".gitignore": "ckpt*", "ckpt/900": ""})
    muster("run", "--sync", "sh", "-c", "mv ckpt ckpt.old; mkdir ckpt; touch ckpt/1")
    assert os.listdir(sandbox.cwd / "ckpt") == ["1"]
    assert os.listdir(sandbox.cwd / "ckpt.old") == ["900"]


def test_a_module_that_is_ignored_from_above_the_directory_is_imported(muster, sandbox):
    write_files(sandbox.cwd, {".gitignore": "_version.py", "sub/a.py": "import _version, local"})
    commit_all(sandbox)
    files = {".git/info/exclude": "sub/local.py", "sub/_version.py": "", "sub/local.py": "print(1)"}
    write_files(sandbox.cwd, files)
    job = muster("run", "--sync", "python3", "a.py", cwd=sandbox.cwd / "sub")
    assert job.tasks["worker:0"] == ["1"]


def test_other_links_to_a_replaced_file_stay_links(muster, sandbox):
    write_files(sandbox.cwd, {".gitignore": "*.pt", "last.pt": "old"})
    (sandbox.cwd / "shipped").symlink_to(sandbox.cwd / "last.pt")
    script = f"ln -s {sandbox.cwd}/last.pt made; printf new >t; mv t last.pt"
    muster("run", "--sync", "sh", "-c", script)
    assert [(sandbox.cwd / name).read_text() for name in ("shipped", "made")] == ["new", "new"]
    assert list(sandbox.cwd.glob("*.muster-*")) == []


@pytest.mark.parametrize("ignored", [True, False])
def test_the_next_run_can_order_checkpoints_by_time(muster, sandbox, ignored):
    sandbox.write(".gitignore", "*.pt" if ignored else "")
    save = "for n in 8 9 10 11; do touch -d @$n $n.pt; done"
    muster("run", "--sync", "sh", "-c", save)
    for _ in range(2):
        job = muster("run", "--sync", "sh", "-c", "ls -t *.pt")
        assert job.tasks["worker:0"] == ["11.pt", "10.pt", "9.pt", "8.pt"]


def test_a_large_output_is_dropped_only_if_the_directory_has_the_same_bytes(muster, sandbox):
    old = "x" * 200_000
    write_files(sandbox.cwd, {".gitignore": "*.pt", "same.pt": old, "other.pt": old + "a"})
    script = "cp same.pt t; mv t same.pt; cp same.pt t; printf b >>t; mv t other.pt"
    assert "the job replaced 'other.pt';" in muster("run", "--sync", "sh", "-c", script).err
    assert (sandbox.cwd / "other.pt").read_text() == old + "b"


def test_an_argument_leads_any_way_up(muster, sandbox):
    project = sandbox.write("a/b/sub/x", "x").parent.parent
    sandbox.write("data", "far")
    muster("run", "--sync", "dd", "if=../../data", "of=../../copy", cwd=project)
    muster("run", "--sync", "--cwd", "sub", "cp", "../../../copy", "../new", cwd=project)
    assert (project / "new").read_text() == "far"


def test_paths_beside_the_directory_and_absolute_ones_lead_to_the_same_files(muster, sandbox):
    write_files(sandbox.root, {"datasets/a": "read"})
    script = "cat ../datasets/a; echo 1 >../up; mkdir o; echo 2 >o/a; ln -s $PWD/o/a last"
    assert muster("run", "--sync", "sh", "-c", script).tasks["worker:0"] == ["read"]
    assert (sandbox.root / "up").read_text() == "1\n"
    assert (sandbox.cwd / "last").read_text() == "2\n"


def test_a_conflict_loses_neither_file(muster, sandbox, paused):
    names = ["config", "deleted", "edited", "model.pt", "user.pt"]
    write_files(sandbox.cwd, dict.fromkeys(names, "old") | {".gitignore": "*.pt"})
    save = "for f in model.pt user.pt; do printf job >t; mv t $f; done"
    # The user's change of this file is the later one.
    save += "; touch -d yesterday user.pt"
    job = paused("", f"for f in config edited both; do printf job >$f; done; rm deleted; {save}")
    write_files(sandbox.cwd, dict.fromkeys(["edited", "both", "user.pt"], "user"))
    paused.resume()
    assert "keeps its own" in job.wait().err
    id = muster.status()["id"]
    assert {path.name: path.read_text() for path in sandbox.cwd.glob("[!.]*")} == {
        "deleted": "old",
        **dict.fromkeys(["edited", "both", "user.pt"], "user"),
        **{f"{name}.muster-{id}": "job" for name in ("edited", "both", "user.pt")},
        **dict.fromkeys(["config", "model.pt"], "job"),
    }
    for name in ("config", "model.pt"):
        assert (sandbox.cwd / f".muster/replaced/{id}/work/{name}").read_text() == "old"
        muster("status").wait_for(f"the job replaced .*'{name}'")
    assert muster("run", "--sync", "--raw", "cat", "config", "deleted").out.strip() == "jobold"


@pytest.mark.parametrize(
    ("save", "kept_as"),
    [
        ("printf 3 >t; mv t last.pt", ".muster/replaced/*/work/last.pt"),
        ("mv last.pt previous.pt; printf 3 >last.pt", "previous.pt"),
    ],
)
def test_the_last_checkpoint_wins_over_one_saved_through_the_link(muster, sandbox, save, kept_as):
    write_files(sandbox.cwd, {"last.pt": "1", ".gitignore": "*.pt"})
    os.utime(sandbox.cwd / "last.pt", (1, 1))
    muster("run", "--sync", "sh", "-c", f"printf 2 >last.pt; {save}")
    assert (sandbox.cwd / "last.pt").read_text() == "3"
    assert [path.read_text() for path in sandbox.cwd.glob(kept_as)] == ["2"]


def test_a_rerun_of_an_old_snapshot_leaves_a_later_edit_in_place(muster, sandbox):
    sandbox.write("config", "old")
    muster("run", "--sync", "sh", "-c", "printf job >>config")
    sandbox.write("config", "edited")
    said = muster("rerun").err
    (beside,) = sandbox.cwd.glob("config.muster-*")
    assert "keeps its own 'config'" in said
    assert f"saved as '{beside.name}'" in said
    assert (sandbox.cwd / "config").read_text() == "edited"


def test_two_versions_run_side_by_side_and_cannot_touch_each_other(muster, sandbox, paused):
    sandbox.write("shared", "clean\n")
    jobs = []
    for version in ("1", "2"):
        sandbox.write("version", f"{version}\n")
        jobs.append(paused("cat shared; echo dirty >shared", "cat version"))
    sandbox.write("version", "3\n")
    paused.resume()
    for job, version in zip(jobs, "12", strict=True):
        assert job.wait().tasks["worker:0"] == ["clean", "paused", version]
    # What the jobs wrote has not reached the blocks, or the tree that the next job takes over.
    sandbox.write("shared", "clean\n")
    assert muster("run", "--sync", "cat", "shared").tasks["worker:0"] == ["clean"]


def test_python_never_runs_another_versions_bytecode(muster, sandbox):
    for value in "123":
        sandbox.write("m.py", f"print({value})")
        assert muster("run", "--sync", "python3", "-c", "import m").tasks["worker:0"] == [value]
    assert not (sandbox.cwd / "__pycache__").exists()


def test_pythonpath_editable_installs_and_absolute_scripts_use_the_snapshot(muster, sandbox):
    packages = ".venv/lib/python3.12/site-packages"
    files = {
        "train.py": "import a, b, c; print(*(m.__file__ for m in (a, b, c)), __file__, sep='\\n')",
        ".gitignore": ".venv",
        f"{packages}/b.pth": f"{sandbox.cwd}/src\n",
        f"{packages}/__editable___c_finder.py": f"MAPPING = {{'c': '{sandbox.cwd}/flat/c'}}",
    }
    write_files(
        sandbox.cwd, files | dict.fromkeys(["lib/a.py", "src/b.py", "flat/c/__init__.py"], "")
    )
    env = {"PYTHONPATH": sandbox.cwd / "lib"}
    paths = muster("run", "--sync", "python3", sandbox.cwd / "train.py", env=env).tasks["worker:0"]
    assert len(paths) == 4
    assert all(f"/.muster/{muster.status()['id']}/work/" in path for path in paths)


def test_cwd_picks_a_part_of_the_snapshot_or_another_place_for_it(muster, sandbox):
    sandbox.write("sub/a", "")
    muster("run", "--sync", "--cwd", "sub", "cp", "a", "b")
    assert (sandbox.cwd / "sub/b").exists()
    muster("run", "--sync", "--cwd", sandbox.root / "new/place", "cp", "sub/a", "c")
    assert (sandbox.root / "new/place/c").exists()
    assert not (sandbox.cwd / "c").exists()


@pytest.mark.parametrize("is_shipped", [False, True])
@pytest.mark.parametrize("next_options", [["--sync"], []])
def test_the_next_run_finds_the_checkpoint_of_a_job_that_was_killed_outright(
    muster, sandbox, paused, next_options, is_shipped
):
    if is_shipped:
        sandbox.write("ckpt/step", "0\n")
    paused(COUNT_STEPS, "")
    # All are stopped first, so that none can tidy up after another.
    for process in sandbox.processes():
        with contextlib.suppress(ProcessLookupError):
            os.kill(process.pid, signal.SIGSTOP)
    wait_until(lambda: not [process.kill() for process in sandbox.processes()])
    steps = [path.read_text() for path in sandbox.cwd.glob("ckpt/*")]
    assert steps == (["0\n"] if is_shipped else [])
    assert "step 2" in muster("run", *next_options, "sh", "-c", COUNT_STEPS).out
    assert list(sandbox.cwd.glob(".muster/*.lock")) == []


def test_outputs_are_in_place_after_ctrl_c_and_for_on_end(sandbox, paused):
    job = paused(COUNT_STEPS, "", "--on-end", "echo got $(cat ckpt/step)")
    job.signal(signal.SIGINT)
    assert "got 1" in job.wait(130).err
    assert (sandbox.cwd / "ckpt/step").exists()


def test_rerun_runs_the_same_snapshot_until_it_is_removed(muster, sandbox):
    project = sandbox.write("project/a.sh", "echo old").parent
    muster("run", "--sync", "--name", "first", "sh", "a.sh", cwd=project)
    assert "snapshot: 1 file, 8 B" in muster("status").out
    sandbox.write("project/a.sh", "echo new")
    assert muster("rerun", "--name", "second").tasks["worker:0"] == ["old"]
    assert muster("rerun", "--name", "third", "--sync").tasks["worker:0"] == ["new"]
    muster("rm", "first")
    shutil.rmtree(project)
    assert muster("rerun", "second", cwd="/").tasks["worker:0"] == ["old"]
    muster("rm", "--older-than", "0s")
    assert [*muster.state_dir.glob("runs/*"), *muster.state_dir.glob("blocks/*")] == []


def test_a_rerun_of_a_snapshot_shows_the_commit_of_that_snapshot(muster, sandbox):
    sandbox.write(
        "a.sh", f"until {muster.binary} status $A | grep -q ^commit:; do sleep 0.05; done"
    )
    first = commit_all(sandbox)
    muster("run", "--sync", "--env", f"A=--state-dir={muster.state_dir}", "sh", "a.sh")
    sandbox.write("b", "")
    commit_all(sandbox)
    muster("rerun")
    assert f"commit: {first[:12]}\n" in muster("status").out


def test_a_damaged_block_is_not_run_and_spoils_no_new_snapshot(muster, sandbox):
    sandbox.write("a.sh", "echo good")
    muster("run", "--sync", "sh", "a.sh")
    shutil.rmtree(sandbox.cwd / ".muster")
    next(muster.state_dir.glob("blocks/*")).write_bytes(b"")
    assert "the earlier snapshot is lost" in muster("rerun", code=125).err
    assert muster("rerun", "--sync").tasks["worker:0"] == ["good"]


def test_a_restart_says_that_the_script_has_changed(muster, sandbox):
    sandbox.write("a.sh", "echo true >draft; mv draft a.sh; exit 1")
    note = r"'a.sh' has changed on \S+ since the launch, so attempt 1 runs other code there"
    muster("run", "--max-restarts", 1, "sh", "a.sh").wait_for(note)
    muster("status").wait_for(f"^note: {note}")
    sandbox.write("a.sh", "touch a.sh; [ $MUSTER_ATTEMPT = 1 ]")
    assert "changed" not in muster("run", "--max-restarts", 1, "sh", "a.sh").err

"""A user's project, as the tests of --sync and of the record of a run need it."""

from collections.abc import Mapping
from pathlib import Path

from harness.sandbox import Shell


def git(shell: Shell, *args: object, cwd: Path | None = None) -> str:
    settings = ["user.name=Ann", "user.email=ann@example.org", "protocol.file.allow=always"]
    options = [word for setting in settings for word in ("-c", setting)]
    return shell.run("git", *options, *args, cwd=cwd).out.strip()


def commit_all(shell: Shell, cwd: Path | None = None) -> str:
    """Makes the directory a repository with all of its files, and returns the commit."""
    for args in (["init", "-q"], ["add", "."], ["commit", "-qm", "All"]):
        git(shell, *args, cwd=cwd)
    return git(shell, "rev-parse", "HEAD", cwd=cwd)


def write_files(directory: Path, files: Mapping[str, str]) -> None:
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


# It counts the attempts of all runs in ckpt/step, which it saves by a rename.
COUNT_STEPS = """
mkdir -p ckpt
step=$(($(cat ckpt/step 2>/dev/null || echo 0) + 1))
echo $step >ckpt/draft && mv ckpt/draft ckpt/step
echo "step $step"
"""

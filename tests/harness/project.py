"""A user's project, as the tests of --sync and of the record of a run need it."""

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

"""cmake --install, the CMake package and CPack."""

import re

import pytest

from harness import REPOSITORY, need_program

pytestmark = pytest.mark.release_build


def test_a_scheduler_outside_the_tree_links_the_installed_library(
    server, sandbox, build_dir, tmp_path
):
    for component in ("runtime", "dev"):
        sandbox.run("cmake", "--install", build_dir, "--prefix", "old", "--component", component)
    # The package must not depend on where it was installed.
    prefix = (tmp_path / "old").rename(tmp_path / "prefix")
    example = prefix / "share/doc/muster/examples/scheduler"
    sandbox.run("cmake", "-S", example, "-B", "out", "-G", "Ninja", f"-DCMAKE_PREFIX_PATH={prefix}")
    sandbox.start("cmake", "--build", "out").wait(timeout=500)

    square = "n=$(muster wait input/$RANK); muster broadcast result/$RANK $((n * n))"
    result = sandbox.run("out/scheduler", server.ticket, 3, "sh", "-c", square)
    assert result.out == "result 1\nresult 4\nresult 9\nverdict: succeeded\n"
    failed = sandbox.run("out/scheduler", server.ticket, 1, "sh", "-c", "exit 7", code=7)
    assert "verdict: worker:0" in failed.out

    # A project that was written for the first release still finds the package.
    project = example / "CMakeLists.txt"
    project.write_text(re.sub(r"\(muster [\d.]+", "(muster 0.1", project.read_text()))
    sandbox.run("cmake", "out")


def test_the_deb_and_the_tarball_each_run_a_job(sandbox, build_dir, tmp_path):
    need_program("dpkg-deb", "dpkg")
    sandbox.start("cpack", "--config", build_dir / "CPackConfig.cmake", "-B", ".").wait(timeout=500)
    [deb] = tmp_path.glob("muster_*.deb")
    [tarball] = tmp_path.glob("muster-*.tar.gz")
    assert sandbox.run("dpkg-deb", "--field", deb, "Depends").out.strip() == ""
    sandbox.run("dpkg-deb", "--extract", deb, "deb")
    (tmp_path / "tar").mkdir()
    sandbox.run("tar", "-xf", tarball, "-C", "tar", "--strip-components=1")

    for root in (tmp_path / "deb/usr", tmp_path / "tar"):
        result = sandbox.run(root / "bin/muster", "run", "-n", 1, "echo", "hi")
        assert result.tasks == {"worker:0": ["hi"]}
        assert (root / "share/doc/muster/NOTICE").read_text() == (REPOSITORY / "NOTICE").read_text()
        assert (root / "share/man/man1/muster.1").read_text().startswith(".TH MUSTER")
        assert "complete" in (root / "share/bash-completion/completions/muster").read_text()


def test_the_version_is_the_same_everywhere(muster):
    version = muster("--version").out.split()[1]
    for path, pattern in {
        "CHANGELOG.md": r"^## (\d\S*)",
        "client/python/pyproject.toml": r'^version = "(.*)"',
        "deploy/Dockerfile": r"-t muster:(\S*)",
        "deploy/kubernetes/job.yaml": r"image: muster:(.*)",
        "deploy/kubernetes/server.yaml": r"image: muster:(.*)",
        "docs/install.md": r"muster_([\d.]+)_",
    }.items():
        assert re.search(pattern, (REPOSITORY / path).read_text(), re.M)[1] == version, path

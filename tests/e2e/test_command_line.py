"""The parser, --help, the manual and completion."""

import json
import re
import shlex

import pytest

from harness import REPOSITORY, need_program

PRINT_ARGV = ["python3", "-c", "import json, sys; print(json.dumps(sys.argv[1:]))"]


def commands(muster):
    return re.findall(r"^  ([a-z]+) ", muster("--help").out.split("Examples")[0], re.M)


def test_every_command_has_help_with_examples(muster):
    assert {"run", "serve", "join", "logs", "status", "wait"} <= set(commands(muster))
    for command in commands(muster):
        text = muster(command, "--help").out
        assert text.startswith(f"Usage: muster {command} ")
        assert "\nExamples:\n" in text
        assert muster("help", command).out == text


def test_help_fits_a_narrow_terminal(muster):
    terminal = muster.terminal("stop", "--help", columns=40).wait()
    assert max(map(len, terminal.out.splitlines())) <= 40


def test_version(muster):
    version = muster("--version").out.removeprefix("muster ").strip()
    assert f'version = "{version}"' in (REPOSITORY / "client/python/pyproject.toml").read_text()


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("stauts", "did you mean 'muster status'?"),
        ("ps", "did you mean 'muster jobs'?"),
        ("-v", "did you mean 'muster --version'?"),
        ("--state-dir d jobs", "put '--state-dir' after 'muster jobs'"),
        ("train.py", "muster run -n 4 --"),
        ("run --gracee 3 true", "did you mean --grace?"),
        ("run --max-re 3 true", "did you mean --max-restarts?"),
        ("run --max_restarts=3 true", "did you mean --max-restarts?"),
        ("run -hostfile f true", "did you mean --hostfile?"),
        ("run -np 4 true", "use -n N"),
        ("run --nproc_per_node=4 train.py", "use --per-host N"),
        ("run --nnodes 2 train.py", "use --nodes N"),
        ("run -version", "has no option '-version'"),
        ("logs --follo", "did you mean --follow?"),
        ("logs -fn", "-fn needs a value"),
        ("run --grace", "--grace needs a value"),
        ("run -n -- true", "-n needs a value before '--'"),
        ("run --cwd -- true", "--cwd needs a value before '--'"),
        ("run --name --dry-run true", "--name needs a value before '--dry-run'"),
        ("run --job j true", "use --name NAME with run"),
        ("logs job worker:0", "tasks go after --task"),
        ("rm --older-than 30", "'30' has no unit"),
        ("run --grace soon true", "--grace: 'soon' is not a duration"),
        ("run --grace= true", "--grace: '' is not a duration"),
        ("status --json=3", "--json takes no value"),
        ("status a b", "'b' is one word too many"),
        ("status --json --timeline", "only one of"),
        ("wait", "KEY is missing"),
        ("broadcast k -v", "put -- before"),
        ("broadcast --add 1 --delete k", "cannot go with --add"),
        ("broadcast --add k", "not a whole number"),
        ("signal job NOSUCH", "NOSUCH"),
        ("rm", "--older-than"),
        ("completion csh", "use bash, zsh or fish"),
    ],
)
def test_a_wrong_call_gets_one_line_of_advice(muster, line, advice):
    result = muster(*line.split(), code=2)
    assert result.out == ""
    assert result.err.startswith("muster: ") and result.err.count("\n") == 1
    assert advice in result.err


@pytest.mark.parametrize("separator", [[], ["--"]])
def test_the_command_arrives_as_typed(muster, separator):
    words = ["", "--help", "-h", "--", "-n", "9", "[a,b]", "--x=", "++", "%%", "{}", "-5", "a b"]
    result = muster("run", "-n", 1, *separator, *PRINT_ARGV, *words)
    assert json.loads(result.tasks["worker:0"][0]) == words


@pytest.mark.parametrize("value", ["[a,b]", "-x", "--help", "--", "--a=", "%%", "a,b", "{}"])
def test_an_option_value_arrives_as_typed(muster, value):
    script = f"muster broadcast -- k {shlex.quote(value)}; "
    script += f"muster broadcast --if-equal {shlex.quote(value)} k new && muster wait k"
    assert muster("run", "-n", 1, "sh", "-c", script).tasks == {"worker:0": ["new"]}


def test_closed_standard_streams_do_no_harm(muster, sandbox, tmp_path):
    sandbox.run("sh", "-c", "muster run -n 2 -- sh -c 'echo hi; touch $RANK' <&- >&- 2>&-")
    assert (tmp_path / "1").exists()
    assert muster("logs").lines == ["[worker:0] hi", "[worker:1] hi"]


def test_the_reference_page_is_up_to_date(muster):
    page = (REPOSITORY / "docs/cli.md").read_text()
    assert muster("manual", "markdown").out == page, "build/muster manual markdown > docs/cli.md"


def test_the_man_page_renders_without_warnings(muster, sandbox):
    need_program("groff", "groff-base")
    page = muster("manual", "man").out
    rendered = sandbox.run("groff", "-man", "-ww", "-Tascii", "-P-cbou", input=page)
    assert rendered.err == ""
    assert "muster run -H 'gpu[01-16]' --per-host gpu" in rendered.out


def test_completion_knows_commands_options_and_jobs(muster):
    muster("run", "--name", "resnet", "-n", 1, "true")

    def complete(*words):
        return muster("complete", "--", *words).lines

    assert complete("st") == ["stacks", "status", "stop"]
    assert complete("status", "--t") == ["--task", "--ticket", "--timeline"]
    assert complete("logs", "--task", "worker", "re") == ["resnet"]
    assert complete("signal", "resnet", "US") == ["USR1", "USR2"]
    assert complete("run", "--hostfile", "") == []
    assert complete("run", "python", "--") == []


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source <(muster completion bash)"),
        ("zsh -f", "autoload compinit; compinit -uD; source <(muster completion zsh)"),
    ],
)
def test_tab_completes_in_a_shell(muster, sandbox, shell, setup):
    need_program(shell.split()[0])
    terminal = sandbox.terminal(*shell.split())
    terminal.type(f"{setup}; PS1=ready$((1+1))\n")
    terminal.wait_for("ready2")
    terminal.type("muster barr\t--he\t\n")
    terminal.wait_for("Usage: muster barrier")
    terminal.type("exit\n")
    terminal.wait()


def test_fish_completes(muster, sandbox):
    need_program("fish")
    script = "muster completion fish | source; complete -C 'muster status --wa'"
    assert sandbox.run("fish", "--no-config", "-c", script).lines == ["--wait", "--watch"]


def test_bash_completes_a_name_after_its_equals_sign(muster, sandbox):
    muster("run", "--name", "lr=1e-3", "true")
    terminal = sandbox.terminal("bash", "--norc")
    terminal.type("source <(muster completion bash); PS1=ready$((1+1))\n")
    terminal.wait_for("ready2")
    terminal.type("muster status lr=1\t\nexit\n")
    assert "job lr=1e-3 (" in terminal.wait().out

"""The verbs of the `muster` command."""

import json
import re
import socket
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from harness.process import ANY, TIMEOUT, Process, Terminal, wait_until
from harness.sandbox import Changes, Sandbox, Shell


def names_hosts(args: Sequence[object]) -> bool:
    """Returns whether a `muster` command with these arguments may log in to hosts."""
    return bool({"-H", "--hostfile"} & set(map(str, args))) and args[0] != "complete"


class Muster:
    """muster("run", "-n", 2, "true") runs a command to its end. The options are Shell's."""

    def __init__(self, binary: Path, shell: Shell, env: Changes | None = None) -> None:
        self.binary = binary
        self.shell = shell
        self.env = dict(env or {})

    @property
    def state_dir(self) -> Path:
        return Path(str({**self.shell.env, **self.env}["MUSTER_STATE_DIR"]))

    def on(self, shell: Shell) -> "Muster":
        """The same, typed on a host of a test cluster."""
        return Muster(self.binary, shell, self.env)

    def with_env(self, **changes: object) -> "Muster":
        return Muster(self.binary, self.shell, self.env | changes)

    def __call__(self, *args: object, env: Changes | None = None, **options: Any) -> Process:
        return self.shell.run(*self._command(args), env={**self.env, **(env or {})}, **options)

    def start(self, *args: object, env: Changes | None = None, **options: Any) -> Process:
        return self.shell.start(*self._command(args), env={**self.env, **(env or {})}, **options)

    def terminal(self, *args: object, env: Changes | None = None, **options: Any) -> Terminal:
        return self.shell.terminal(*self._command(args), env={**self.env, **(env or {})}, **options)

    def join(self, job: str, *args: object, **options: Any) -> Process:
        return self.start("join", "--job", job, *args, **options)

    def status(self, *job: str) -> Any:
        return json.loads(self("status", "--json", *job, code=ANY).out or "null")

    def jobs(self) -> Any:
        return json.loads(self("jobs", "--json").out)["jobs"]

    def wait_status(
        self, test: Callable[[Any], object], *job: str, timeout: float = TIMEOUT
    ) -> Any:
        """Returns the first status that passes `test`. The job need not exist yet."""

        def probe() -> Any:
            status = self.status(*job)
            # Only the last look is worth showing when a test fails.
            looks.append(self.shell.started[-1])
            if len(looks) > 1:
                self.shell.started.remove(looks.pop(0))
            return status if status and test(status) else None

        looks: list[Process] = []
        return wait_until(probe, "a matching status", timeout)

    def serve(self, *args: object, up: bool = True) -> "Server":
        server = Server(self, args)
        if up:
            server.up()
        return server

    def _command(self, args: Sequence[object]) -> list[object]:
        in_cluster = not isinstance(self.shell, Sandbox)
        assert in_cluster or not names_hosts(args), "name hosts only inside a test cluster"
        return [self.binary, *args]


class Server(Muster):
    """A standing server. As a Muster it is a user elsewhere, who has only the server's ticket."""

    def __init__(self, owner: Muster, args: tuple[object, ...]) -> None:
        # Holding the port, without listening, keeps other tests off it across restarts.
        self._holder = socket.socket()
        self._holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._holder.bind(("127.0.0.1", 0))
        self.port: int = self._holder.getsockname()[1]
        host = getattr(owner.shell, "bracketed", "127.0.0.1")
        self.address = f"{host}:{self.port}"
        self.directory = owner.state_dir.with_name(f"server-{self.port}")
        self.ticket = self.directory / "ticket"
        # Commands typed beside the server, with its state directory and no ticket.
        self.owner = owner.with_env(MUSTER_STATE_DIR=self.directory)
        self._args = args
        # The words before `muster serve`, such as a command that limits it.
        self.wrapper: list[object] = []
        super().__init__(owner.binary, owner.shell, owner.env | {"MUSTER_TICKET": self.ticket})

    def __del__(self) -> None:
        self._holder.close()

    def up(self) -> None:
        """Starts the server, again or for the first time, and waits until it answers."""
        serve = (self.binary, "serve", "--listen", self.address, *self._args)
        self.process = self.owner.shell.start(*self.wrapper, *serve, env=self.owner.env)

        def answers() -> bool:
            assert self.process.code is None, f"the server ended: {self.process}"
            return self.ticket.exists() and self("jobs", code=ANY).code == 0

        wait_until(answers, "the server to answer")

    def kill(self) -> None:
        self.process.kill()

    def restart(self) -> None:
        """kill -9, then the same command again."""
        self.kill()
        self.up()


def unusual_lines(stderr: str) -> list[str]:
    """A server's stderr without its log of its own start and of its jobs' course."""
    routine = re.compile(r"\S+ I server\[\d+\] \S+ (job \w+:|recovered|the server has started) ")
    return [line for line in stderr.splitlines() if not routine.match(line)]

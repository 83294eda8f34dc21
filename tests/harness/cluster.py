"""A throw-away cluster on one machine. Needs root.

A host is a network, UTS and mount namespace with a real sshd. The hosts n1..nN and the `head`,
where the user sits, share a bridge that has no route out, and one private PID namespace. That
namespace ends, with all that is in it, on close() or when this Python process dies.
"""

import contextlib
import ctypes
import os
import re
import shlex
import shutil
import signal
import stat
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from harness import procfs
from harness.delays import suspend
from harness.process import wait_until
from harness.sandbox import SYSTEM_PATH, Sandbox, Shell

_CLONE_NEWPID = 0x20000000
_ANN = 2001  # Her user id and group id.
_LOCALHOST = "127.0.0.1 localhost\n::1 localhost\n"
_SSHD_CONFIG = """\
HostKey /etc/ssh/key
AuthorizedKeysFile /etc/ssh/key.pub
StrictModes no
UsePAM no
PidFile none
"""
# The default key exchange costs ten times the CPU, which all hosts share here.
_SSH_CONFIG = "IdentityFile /etc/ssh/key\nKexAlgorithms curve25519-sha256\n"


def _enter_pid_namespace(pid: int | str) -> None:
    with open(f"/proc/{pid}/ns/pid") as namespace:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), _CLONE_NEWPID):
            raise OSError(ctypes.get_errno(), "setns")


def _script(text: str) -> list[str]:
    """A command that sets up namespaces, says so, and holds them until its stdin closes."""
    return ["bash", "-ec", f"{text}\necho ready\nread -r || true"]


class StallableMount:
    """A directory that works as usual, except between hang() and heal()."""

    def __init__(self, server: subprocess.Popen[bytes]) -> None:
        self._server = server

    def hang(self) -> None:
        # A thread that still runs could take a request, and then nothing can kill its caller.
        suspend(self._server.pid)

    def heal(self) -> None:
        self._server.send_signal(signal.SIGCONT)


class Host(Shell):
    """run(), start() and terminal() act on the host directly, without ssh."""

    # The process that keeps the host's namespaces alive.
    holder: int

    def __init__(self, cluster: "Cluster", name: str, number: int) -> None:
        super().__init__(cluster.sandbox.cwd, cluster.sandbox.env, cluster.sandbox.started)
        self.name = name
        self.address = f"fd00:18::{number}" if cluster.ipv6 else f"198.18.0.{number}"
        self.bracketed = f"[{self.address}]" if cluster.ipv6 else self.address
        self._cluster = cluster
        self._directory = cluster.directory / name
        self._directory.mkdir()
        self._sshd: subprocess.Popen[bytes] | None = None

    def __str__(self) -> str:
        return self.name

    def path(self, path: str | Path) -> Path:
        """Where this process finds the file that the host calls `path`."""
        return Path(f"/proc/{self.holder}/root{path}")

    @property
    def home(self) -> Path:
        """Root's home there, for .bashrc, .ssh/config and the like."""
        return self.path(self._cluster.home)

    def replace_file(self, path: str, text: str) -> None:
        """Covers an existing file, such as /etc/hosts, on this host alone."""
        source = Path(f"/run/{self.name}-{os.urandom(4).hex()}")
        self.path(source).write_text(text)
        self.configure("mount", "--bind", source, path)

    def set_login_shell(self, shell: str) -> None:
        users = self.path("/etc/passwd").read_text()
        self.replace_file("/etc/passwd", re.sub(r"(?m)^(root:.*:).*$", rf"\1{shell}", users))

    def resolve_own_name_to_loopback(self) -> None:
        """As Debian's installer leaves it: the host's name means 127.0.1.1 on itself."""
        names = self.path("/etc/hosts").read_text().replace(f"{self.address} {self.name}\n", "")
        self.replace_file("/etc/hosts", f"127.0.1.1 {self.name}\n{names}")

    def add_docker_bridge(self) -> None:
        """Adds a docker0, whose address is the same on every host."""
        self.ip("link add docker0 up type bridge", "addr add 172.17.0.1/16 dev docker0")

    def hang_mount(self, directory: str) -> None:
        """Covers a directory with a FUSE mount whose server never answers, on this host alone.

        Whoever touches it sleeps in state D until killed, as on an NFS mount without its server.
        """
        options = "fd=3,rootmode=40000,user_id=0,group_id=0,allow_other"
        mount = ["mount", "-i", "-n", "--no-canonicalize", "-t", "fuse", "-o", options, "hung"]
        script = _script(f"exec 3<>/dev/fuse\n{shlex.join([*mount, directory])}")
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self._cluster._await_ready([self._cluster.start_machinery(self, script, **pipes)])

    def stallable_mount(self, directory: Path) -> StallableMount:
        """Covers a directory, on this host alone, with a view of itself that caches nothing."""
        options = "attr_timeout=0,entry_timeout=0,nonempty"
        argv = ["bindfs", "-f", "-o", options, str(directory), str(directory)]
        server = self._cluster.start_machinery(self, argv)

        def mounted() -> bool:
            assert server.poll() is None, "bindfs ended"
            return f" {directory} fuse" in Path(f"/proc/{self.holder}/mounts").read_text()

        wait_until(mounted, f"bindfs on {directory}")
        return StallableMount(server)

    def limit_rate(self, rate: str | None) -> None:
        """Makes the host send no faster than `rate`, such as "500kbit". None lifts the limit."""
        thin = ("tbf", "rate", rate, "burst", "8k", "latency", "200ms") if rate else ()
        self.configure("tc", "qdisc", "add" if rate else "del", "dev", "eth0", "root", *thin)

    def firewall(self, inbound: str = "", outbound: str = "") -> None:
        """Replaces the host's nftables rules, such as "tcp dport 22 drop". Loopback stays open."""
        rules = f"""flush ruleset
            table inet test {{
              chain input {{ type filter hook input priority 0; iif lo accept; {inbound}
              }}
              chain output {{ type filter hook output priority 0; oif lo accept; {outbound}
              }}
            }}"""
        self.configure("nft", "-f", "-", input=rules)

    def block_inbound(self) -> None:
        """Drops every connection made to this host, as a laptop's firewall does."""
        self.firewall("tcp flags & (syn | ack) == syn drop")

    def partition(self) -> None:
        """Drops all the host's packets, silently, until heal()."""
        self._cluster.head.ip(f"link set to-{self.name} nomaster")

    def heal(self) -> None:
        self._cluster.head.ip(f"link set to-{self.name} master eth0")
        self.ip("neigh flush all")

    def start_sshd(self, config: str = "") -> None:
        """Starts sshd, or restarts it. `config` holds lines that override the defaults."""
        self.stop_sshd()
        self._launch_sshd(config)
        self._await_sshd()

    def stop_sshd(self) -> None:
        """New connections are refused. Open ones go on."""
        if self._sshd:
            self._sshd.kill()
            self._sshd.wait()

    @property
    def ssh_logins(self) -> int:
        """How many connections sshd has accepted since it started."""
        return (self._directory / "sshd.log").read_text().count("Accepted publickey")

    def processes(self) -> list[procfs.Proc]:
        """What runs here, less the cluster's own machinery."""
        return self._cluster.processes(self)

    def crash(self) -> None:
        """Loses the host as a power cut does: its peers hear nothing."""
        self.partition()
        self.stop_sshd()
        while remaining := self.processes():
            for proc in remaining:
                proc.kill()

    def configure(self, *args: object, input: str = "") -> None:
        """Runs a set-up command that must succeed, and leaves it out of failure reports."""
        self.started.remove(self.run(*args, input=input))

    def ip(self, *commands: str) -> None:
        self.configure("ip", "-batch", "-", input="\n".join(commands) + "\n")

    def _spawn(self, argv: list[str], cwd: Path, **options: Any) -> subprocess.Popen[bytes]:
        # `nsenter --pid` would fork, and stand between the program and the test's signals.
        _enter_pid_namespace(self.holder)
        try:
            enter = ["nsenter", f"--target={self.holder}", "-n", "-u", "-m", f"--wdns={cwd}"]
            return subprocess.Popen([*enter, "--", *argv], **options)
        finally:
            _enter_pid_namespace("self")

    def _launch_sshd(self, config: str) -> None:
        file = Path(f"/run/{self.name}.sshd_config")
        self.path(file).write_text(f"{config}\n{_SSHD_CONFIG}")
        with open(self._directory / "sshd.log", "w") as log:
            argv = ["/usr/sbin/sshd", "-D", "-e", "-f", str(file)]
            self._sshd = self._cluster.start_machinery(self, argv, stderr=log)

    def _await_sshd(self) -> None:
        def listening() -> bool:
            log = (self._directory / "sshd.log").read_text()
            assert self._sshd and self._sshd.poll() is None, f"sshd on {self} ended: {log}"
            return "Server listening on ::" in log

        wait_until(listening, f"sshd on {self}")


class _AnnsShell(Shell):
    """Runs programs on a host as `ann`, who has no privilege."""

    def __init__(self, host: Host, env: dict[str, str]) -> None:
        super().__init__(host.cwd, env, host.started)
        self._host = host
        self.bracketed = host.bracketed

    def on(self, host: Host) -> "_AnnsShell":
        return _AnnsShell(host, self.env)

    def _spawn(self, argv: list[str], cwd: Path, **options: Any) -> subprocess.Popen[bytes]:
        become = ["setpriv", f"--reuid={_ANN}", f"--regid={_ANN}", "--clear-groups", "--"]
        return self._host._spawn([*become, *argv], cwd, **options)


class Cluster:
    """cluster["n1"] is a host, and iterating gives n1..nN. `ssh n1` and `ssh ann@n1` just work.

    ipv6      The hosts have no IPv4 address but loopback.
    names     False: no name resolves anywhere, and ssh finds the hosts through its own config.
    isolated  The hosts, or True for all but the head, that have their own /tmp and home. They
              see neither Muster's binary nor its state; only the working directory is shared.
    sshd      Lines for every sshd_config.
    """

    def __init__(
        self,
        sandbox: Sandbox,
        count: int,
        *,
        ipv6: bool = False,
        names: bool = True,
        isolated: bool | Iterable[str] = (),
        sshd: str = "",
    ) -> None:
        self.sandbox = sandbox
        self.ipv6 = ipv6
        self.home = Path(sandbox.env["HOME"])
        self.directory = sandbox.root / f"cluster-{os.urandom(2).hex()}"
        self.directory.mkdir()
        self.head = Host(self, "head", 1)
        self.hosts = [Host(self, f"n{i}", 10 + i) for i in range(1, count + 1)]
        self._all = [self.head, *self.hosts]
        self._machinery: list[subprocess.Popen[bytes]] = []
        if isinstance(isolated, bool):
            isolated = [host.name for host in self.hosts if isolated]

        self._write_etc(names)
        self._start_head()
        self._start_hosts(set(isolated))
        for host in self._all:
            host._launch_sshd(sshd)
        for host in self._all:
            host._await_sshd()

    def __getitem__(self, name: str) -> Host:
        return {host.name: host for host in self._all}[name]

    def __iter__(self) -> Iterator[Host]:
        return iter(self.hosts)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def names(self) -> str:
        """For -H, as in n1,n2,n3."""
        return ",".join(host.name for host in self.hosts)

    def processes(self, *hosts: Host) -> list[procfs.Proc]:
        """What runs on those hosts, or else anywhere, less the cluster's own machinery."""
        machinery = {self.head.holder, *(popen.pid for popen in self._machinery)}
        found = procfs.in_namespace("net", *(host.holder for host in hosts or self._all))
        return [proc for proc in found if proc.pid not in machinery]

    def log_in_as_ann(self, *readable: Path) -> _AnnsShell:
        """Returns a shell of the ordinary user on the head. Call it once, after activate().

        She gets the working directory, a key for ssh, and a way to each directory in `readable`.
        """
        home = self.directory / "ann"
        for name in (".ssh", "tmp"):
            (home / name).mkdir(mode=0o700)
        shutil.copy(self.directory / "etc/ssh/key", home / ".ssh/key")
        (home / ".ssh/config").write_text("IdentityFile ~/.ssh/key\n")
        for path in (self.sandbox.cwd, *home.rglob("*")):
            os.chown(path, _ANN, _ANN)
        for directory in readable:
            self._open_way_to(directory)
        own = {"HOME": home, "TMPDIR": home / "tmp", "MUSTER_STATE_DIR": home / "state"}
        env = self.sandbox.env | {name: str(path) for name, path in own.items()}
        return _AnnsShell(self.head, env)

    def start_machinery(
        self, host: Host, argv: list[str], **options: Any
    ) -> subprocess.Popen[bytes]:
        env = {"PATH": SYSTEM_PATH}
        popen = host._spawn(argv, Path("/"), env=env, start_new_session=True, **options)
        self._machinery.append(popen)
        return popen

    def close(self) -> None:
        members = {proc.pid for proc in procfs.in_namespace("pid", self.head.holder)}
        unshare, *others = self._machinery
        children = [*others, *(p.popen for p in self.sandbox.started)]
        for popen in children:
            if popen.pid in members:
                popen.kill()
        # The namespace outlives its first process until we have reaped our children in it. One
        # whose threads are still ending is no member any more, and cannot be reaped yet.
        while unshare.returncode is None:
            for popen in children:
                popen.poll()
            with contextlib.suppress(subprocess.TimeoutExpired):
                unshare.communicate(timeout=0.02)

    def _open_way_to(self, directory: Path) -> None:
        """On every host, covers a private parent, such as /root, with one that holds only this."""
        parents = reversed(self.head.path(directory).parents[: len(directory.parents)])
        private = [path for path in parents if not path.stat().st_mode & stat.S_IXOTH]
        if not private:
            return
        parent = "/" / private[0].relative_to(self.head.path("/"))
        script = """cd "$1"
            mount -t tmpfs -o mode=755 tmpfs "$2"
            mkdir -p "$1"
            mount --no-canonicalize --bind . "$1"
            """
        for host in self._all:
            host.configure("sh", "-ec", script, "sh", directory, parent)

    def _write_etc(self, names: bool) -> None:
        etc = self.directory / "etc"
        (etc / "ssh").mkdir(parents=True)
        key = etc / "ssh/key"
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
        ann = self.directory / "ann"
        ann.mkdir()
        os.chown(ann, _ANN, _ANN)
        users = re.sub(r"(?m)^(root|ann):.*\n", "", Path("/etc/passwd").read_text())
        aliases = "".join(f"Host {host}\n  HostName {host.address}\n" for host in self._all)
        table = "".join(f"{host.address} {host}\n" for host in self._all)
        own_users = f"root:*:0:0::{self.home}:/bin/bash\nann:*:{_ANN}:{_ANN}::{ann}:/bin/sh\n"
        files = {
            "hosts": _LOCALHOST + (table if names else ""),
            "resolv.conf": "",
            "shadow": "root:*:::::::\nann:*:::::::\n",
            "passwd": own_users + users,
            "ssh/ssh_config": _SSH_CONFIG + ("" if names else aliases),
            "ssh/ssh_known_hosts": f"* {key.with_suffix('.pub').read_text()}",
        }
        for name, text in files.items():
            (etc / name).write_text(text)

    def _bring_up(self, host: Host, create: str) -> str:
        prefix = "64 nodad" if self.ipv6 else "24"
        return f"""echo {host} >/proc/sys/kernel/hostname
            echo 0 >/proc/sys/net/ipv6/conf/default/accept_dad
            printf '%s\\n' 'link set lo up' '{create}' 'link set eth0 up' \\
              'addr add {host.address}/{prefix} dev eth0' | ip -batch -
            """

    def _start_head(self) -> None:
        # Without an address of its own, a bridge changes it as ports come and go.
        bridge = "link add eth0 address 02:00:00:00:00:01 type bridge mcast_snooping 0"
        script = f"""{self._bring_up(self.head, bridge)}
            cd {shlex.quote(str(self.directory))}/etc
            for name in *; do mount --bind "$name" "/etc/$name"; done
            mount -t tmpfs -o mode=755 tmpfs /run
            mkdir /run/sshd"""
        unshare = subprocess.Popen(
            ["unshare", "-n", "-u", "-m", "-p", "--kill-child", "--mount-proc", *_script(script)],
            env={"PATH": SYSTEM_PATH},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        self._machinery.append(unshare)
        self._await_ready([unshare])
        members = procfs.in_namespace("net", unshare.pid)
        self.head.holder = next(proc.pid for proc in members if proc.parent == unshare.pid)

    def _start_hosts(self, isolated: set[str]) -> None:
        holders = []
        for host in self.hosts:
            script = self._bring_up(host, f"link add eth0 type veth peer name to-{host} netns 1")
            if host.name in isolated:
                script += self._isolate(host)
            argv = ["unshare", "-n", "-u", "-m", *_script(script)]
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
            holders.append(self.start_machinery(self.head, argv, **pipes))
            host.holder = holders[-1].pid
        self._await_ready(holders)
        self.head.ip(*(f"link set to-{host} master eth0 up" for host in self.hosts))

    def _isolate(self, host: Host) -> str:
        tmp = host._directory / "tmp"
        work, home, temporary = (
            tmp / path.relative_to("/tmp")
            for path in (host.cwd, self.home, Path(self.sandbox.env["TMPDIR"]))
        )
        for directory in (work, home, temporary):
            directory.mkdir(parents=True)
        tmp.chmod(0o1777)
        mounts = [("--bind", host.cwd, work), ("--rbind", tmp, "/tmp")]
        return "\n".join(shlex.join(["mount", *map(str, words)]) for words in mounts)

    @staticmethod
    def _await_ready(holders: Sequence[subprocess.Popen[bytes]]) -> None:
        for holder in holders:
            assert holder.stdout and holder.stdout.readline(), "a test host could not be set up"

"""Looks at this process: what it holds, what it has loaded, and the state that imports share."""

from __future__ import annotations

import _signal
import os
import stat
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any, NoReturn

    # It changes when a file does, and is None if there is no such file.
    Stamp = tuple[int, int, int] | None

_STANDARD_LIBRARY = os.path.dirname(os.__file__) + "/"
_METADATA = (".dist-info", ".egg-info", ".pth")
_SOCKET_WORDS = "opened a socket"
_WRITING_WORDS = "for writing"
_HARMLESS_DEVICES = ("/dev/null", "/dev/zero", "/dev/random", "/dev/urandom")

# An import may depend on these parts of shared_state() without changing them.
SETTINGS = ("the working directory", "the CPU affinity", "PyTorch's default dtype")


def read_proc(name: str, pid: int | str = "self") -> bytes:
    """Returns nothing for a file that this kernel does not have, or whose thread has ended."""
    try:
        with open(f"/proc/{pid}/{name}", "rb") as file:
            return file.read()
    except (FileNotFoundError, ProcessLookupError):
        return b""


def read_source(path: str) -> str:
    """Returns nothing for compiled code, and for a file that cannot be opened, as in an archive."""
    if path.endswith((".so", ".pyc")):
        return ""
    try:
        with open(path, "rb") as file:
            return file.read().decode(errors="replace")
    except OSError:
        return ""


def command_line() -> bytes:
    return read_proc("cmdline")


# The script may rename the process, as with setproctitle.
_ARGUMENTS = command_line().split(b"\0")[:-1]


def start_over(variables: Mapping[bytes, bytes]) -> NoReturn:
    """Replaces this process with a fresh interpreter for the same command line."""
    for child in children():
        os.kill(child, _signal.SIGKILL)
        os.waitpid(child, 0)
    os.closerange(3, max(_descriptors()) + 1)
    os.execve(sys.executable, _ARGUMENTS, variables)


def borrow_module(name: str) -> Any:
    """Imports a module, and leaves sys.modules as it was."""
    was_loaded = name in sys.modules
    module = __import__(name)
    if not was_loaded:
        del sys.modules[name]
    return module


def say(text: str) -> None:
    os.write(2, os.fsencode(f"muster: {text}\n"))


def flush_output() -> None:
    for stream in (sys.stdout, sys.stderr):
        if stream and not getattr(stream, "closed", False):
            stream.flush()


def set_variable(name: bytes, value: bytes | None) -> None:
    if value is None:
        os.environb.pop(name, None)
    else:
        os.environb[name] = value


def stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns


def is_installed(path: str) -> bool:
    """An editable install is not, since its files stay in the user's checkout."""
    in_packages = "/site-packages/" in path or "/dist-packages/" in path
    return in_packages or path.startswith(_STANDARD_LIBRARY)


def entries_for(directory: str, names: set[str], metadata: bool = True) -> set[str]:
    """Returns the entries that provide one of these modules, and those that describe a package."""
    try:
        entries = os.listdir(directory or ".")
    except OSError:
        return set()
    return {
        entry
        for entry in entries
        if (metadata and entry.endswith(_METADATA) and is_installed(directory + "/"))
        or (entry.partition(".")[0] in names and _may_be_module(directory, entry))
    }


def _may_be_module(directory: str, entry: str) -> bool:
    # A directory of outputs, such as wandb/, does not hide the package of that name.
    is_package = os.path.exists(os.path.join(directory, entry, "__init__.py"))
    return is_package or entry.endswith((".py", ".pyc", ".so")) or is_installed(directory + "/")


def shared_libraries() -> set[str]:
    lines = os.fsdecode(read_proc("maps")).splitlines()
    return {line[line.index("/") :] for line in lines if " r-xp " in line and "/" in line}


def children() -> list[int]:
    """Returns those of the main thread."""
    return [int(word) for word in read_proc(f"task/{os.getpid()}/children").split()]


def _descriptors() -> list[int]:
    return [int(name) for name in os.listdir("/proc/self/fd")]


def holdings() -> dict[object, str]:
    """Returns what only one attempt at a time may hold, each with the words for getting it."""
    held: dict[object, str] = {("child", pid): "started a process" for pid in children()}
    for fd in _descriptors():
        link = f"/proc/self/fd/{fd}"
        try:
            target, mode = os.readlink(link), os.lstat(link).st_mode
        except OSError:
            continue  # The listing's own descriptor is closed by now.
        if target.startswith("socket:"):
            held[fd, target] = _SOCKET_WORDS
        elif target.startswith("/dev/") and not target.startswith("/dev/shm/"):
            if target not in _HARMLESS_DEVICES:
                held[fd, target] = f"opened the device {target}"
        elif target.startswith("/") and mode & stat.S_IWUSR and not target.endswith(" (deleted)"):
            held[fd, target] = f"opened {target} {_WRITING_WORDS}"
    return held


def has_socket() -> bool:
    return _SOCKET_WORDS in holdings().values()


def has_file_for_writing() -> bool:
    return any(words.endswith(_WRITING_WORDS) for words in holdings().values())


def new_holding(before: dict[object, str]) -> str | None:
    """Completes "because ..." if the process holds more than it did `before` an import."""
    gained = [words for key, words in holdings().items() if key not in before]
    return f"importing it {gained[0]}" if gained else None


def shared_state(use_tensors: bool = False) -> dict[str, object]:
    """Returns the state for which it matters whether an import or the script changes it first.

    Without `use_tensors`, PyTorch's generator is known by its seed. A script may be tracing or
    faking tensors when it imports, so none must be made then.
    """
    state: dict[str, object] = {
        "the working directory": os.readlink("/proc/self/cwd"),
        "the CPU affinity": os.sched_getaffinity(0),
    }
    for name in ("SIGHUP", "SIGINT", "SIGTERM", "SIGUSR1", "SIGUSR2", "SIGALRM"):
        state[f"the handler of {name}"] = _signal.getsignal(getattr(_signal, name))
    if random := _installed_module("random", "getstate"):
        state["the state of random"] = random.getstate()
    if numpy_random := _installed_module("numpy.random", "get_state"):
        _, words, *position = numpy_random.get_state()
        state["the state of numpy.random"] = (words.tobytes(), position)
    if torch := _installed_module("torch", "default_generator"):
        generator = torch.default_generator
        draws = generator.get_state().tolist() if use_tensors else None
        state["the state of PyTorch's generator"] = (generator.initial_seed(), draws)
        state["PyTorch's default dtype"] = torch.get_default_dtype()
    if logging := _installed_module("logging", "root"):
        state["the root logger"] = (list(logging.root.handlers), logging.root.level)
    return state


def changed_state(before: dict[str, object], after: dict[str, object]) -> set[str]:
    return {part for part, value in before.items() if after.get(part) != value}


def namespace(module: object) -> dict[str, Any]:
    """This goes round the module's own attribute lookup, which may import or be watched."""
    is_module = issubclass(type(module), type(sys))
    return object.__getattribute__(module, "__dict__") if is_module else {}


def _installed_module(name: str, attribute: str) -> Any:
    attributes = namespace(sys.modules.get(name))
    usable = attribute in attributes and is_installed(attributes.get("__file__") or "")
    return _Namespace(attributes) if usable else None


class _Namespace:
    def __init__(self, attributes: dict[str, object]) -> None:
        self.__dict__ = attributes

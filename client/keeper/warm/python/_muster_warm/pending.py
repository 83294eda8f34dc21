"""Imports that were made ahead, and that the script has not reached yet."""

from __future__ import annotations

import os
import sys

from . import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any, NoReturn

    from .journal import Step, Variables
    from .recorder import Recorder

_CHUNK_BYTES = 1 << 22


class ImportedStep:
    """A step that a standby has imported, with what that depended on and what it did."""

    def __init__(self, step: Step) -> None:
        self.step = step
        # The variables that it read through os.environ, and the native code that it loaded.
        self.variables_read: set[bytes] = set()
        self.libraries: set[str] = set()
        self.copied_environment = False
        # The top-level modules that it searched for.
        self.searched: set[str] = set()
        # These effects are held back until the script makes the import.
        self.variables_set: Variables = {}
        self.path_added: list[tuple[int, str]] = []
        self.output: dict[int, bytes] = {}

    def may_have_read(self, variable: bytes) -> bool:
        # A copy is mostly made for a child process. That is too little doubt to start over for,
        # once peers may have connected and would fail.
        if self.copied_environment and not process.has_socket():
            return True
        # Native code can read a variable unseen, but then it contains the variable's name.
        return variable in self.variables_read or any(
            _file_contains(library, variable + b"\0") for library in self.libraries
        )


def _file_contains(path: str, text: bytes) -> bool:
    try:
        with open(path, "rb") as file:
            tail = b""
            while chunk := file.read(_CHUNK_BYTES):
                if text in tail + chunk:
                    return True
                tail = chunk[-len(text) :]
    except OSError:
        return True
    return False


class PendingImports:
    """Notices when the script imports one of the modules, and checks that a cold import would have
    met the same variables and files. If not, it calls `start_cold` with the module and the reason.

    An import statement reads `__spec__` of a module that is already there. Each module has a class
    that notices this until then, as with importlib.util.LazyLoader.
    """

    def __init__(
        self,
        steps: list[ImportedStep],
        recorder: Recorder,
        start_cold: Callable[[str, str], NoReturn],
    ) -> None:
        self._steps = list(steps)
        self._recorder = recorder
        self._start_cold = start_cold
        self._pid = os.getpid()
        self._first_variables = dict(os.environb)
        self._classes: dict[ImportedStep, tuple[object, type]] = {}
        for imported in steps:
            recorder.awaited.update(imported.step.variables.items())
            self._watch(imported)

    def _watch(self, imported: ImportedStep) -> None:
        module = sys.modules.get(imported.step.name)
        if not isinstance(module, type(sys)):
            return
        original: Any = type(module)

        def getattribute(module: object, name: str) -> Any:
            # `from package import module` reads nothing of the module, so its first use counts too.
            # Code that looks at every module reads only the likes of __file__.
            if name == "__spec__" or not name.startswith("__"):
                self._reach(imported, importing=name == "__spec__")
            return original.__getattribute__(module, name)

        members = {"__getattribute__": getattribute, "__slots__": ()}
        try:
            object.__setattr__(module, "__class__", type(original.__name__, (original,), members))
        except TypeError:
            return  # An extension's own type of module cannot be replaced. A later step checks it.
        self._classes[imported] = (module, original)

    def _reach(self, imported: ImportedStep, importing: bool) -> None:
        if imported not in self._steps:
            return
        # The script has passed the earlier steps too: `import a.b` comes to a.b before a.
        count = self._steps.index(imported) + 1
        reached, self._steps = self._steps[:count], self._steps[count:]
        for each in reversed(reached):
            if each in self._classes:
                module, original = self._classes.pop(each)
                object.__setattr__(module, "__class__", original)
        in_task = os.getpid() == self._pid
        if in_task:
            self._check(reached, importing)
        # A patch stays in place, so it is enough to look for one at the last import.
        if in_task and importing and not self._steps:
            self._check_patches(imported.step.name)
        for each in reached:
            self._release(each, prints=in_task)

    def _check(self, reached: list[ImportedStep], importing: bool) -> None:
        last = reached[-1].step
        expected, actual = last.variables, dict(self._recorder.variables)
        # The earlier steps have yet to set these over the script's values.
        replaced = {name for each in reached[:-1] for name in each.variables_set}
        differing = [
            name
            for name in sorted({*expected, *actual} - replaced)
            if expected.get(name, self._first_variables.get(name))
            != actual.get(name, self._first_variables.get(name))
        ]
        new_directories = [entry for entry in sys.path if entry not in last.path]
        if not importing:
            # The import is past, and the script may have made other changes since. But it must have
            # made those that the module has met.
            awaited = self._recorder.awaited
            differing = [name for name in differing if (name, expected.get(name)) in awaited]
            new_directories = []
        for each in reached:
            module = each.step.name
            for name in differing:
                if each.may_have_read(name):
                    variable = os.fsdecode(name)
                    self._start_cold(module, f"the script has changed {variable} for {module}")
            for directory in map(str, new_directories):
                if process.entries_for(directory, each.searched, metadata=False):
                    self._start_cold(module, f"the script has put {directory} on sys.path")

    def _check_patches(self, module: str) -> None:
        """The last attempt made no patch before this import, but this one may have."""
        if not (patched := self._recorder.find_assigned_patch()):
            return
        why = f"the script has patched {patched} before importing {module}"
        # Peers that have connected would fail if this process started over.
        if not process.has_socket():
            self._start_cold(module, why)
        process.say(f"{why}, which was imported ahead without the patch; run without --warm")

    def _release(self, imported: ImportedStep, prints: bool) -> None:
        for name, value in imported.variables_set.items():
            process.set_variable(name, value)
            self._recorder.variables.pop(name, None)
        for index, entry in imported.path_added:
            if entry not in sys.path:
                sys.path.insert(index, entry)
        for fd, text in imported.output.items():
            if text and prints:
                process.flush_output()
                with open(fd, "wb", closefd=False) as stream:
                    stream.write(text)

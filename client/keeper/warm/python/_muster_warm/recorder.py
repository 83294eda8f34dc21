"""Notes the running attempt's imports, and what the script had done before each."""

from __future__ import annotations

import _thread
import os
import sys

from . import process
from .journal import Journal, Step
from .patches import PatchFinder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

    from .journal import Variables


def find_with_other_finders(
    finder: object, name: str, path: Sequence[str] | None, target: ModuleType | None
) -> ModuleSpec | None:
    for other in list(sys.meta_path):
        if other is finder:
            continue
        if not hasattr(other, "find_spec"):
            return None  # Python knows how to ask an old finder.
        if spec := other.find_spec(name, path, target):
            return spec
    return None


class Recorder:
    """A finder for sys.meta_path. It sees only the main thread, and no import within an import."""

    def __init__(self, journal: Journal) -> None:
        self.journal = journal
        # What the script has set, and no import has set since.
        self.variables: Variables = {}
        # The script has yet to make these assignments, which the imports made ahead have met.
        self.awaited: set[tuple[bytes, bytes | None]] = set()
        self._owner = (os.getpid(), _thread.get_ident())
        # The main thread is searching for a module, or is inside an installed one.
        self._busy = False
        self._stopped = False
        self._touched: set[str] = set()
        self._own_modules: set[str] = set()
        self._patches = PatchFinder()
        self._noted_module_count = 0
        # These two are as the last step left them.
        self._state: dict[str, object] = {}
        self._modules: set[str] = set()
        journal.begin()

    def note_libraries(self) -> None:
        """A standby calls it after its imports, so that begin() need not take the time."""
        self._attempt(self._patches.remember)
        self._noted_module_count = len(sys.modules)

    def begin(self) -> None:
        if os.path.isfile(sys.argv[0]):
            self._attempt(self._note_own_file, "__main__", sys.argv[0])
        elif sys.argv[0] == "-c":
            text = os.fsdecode(process.command_line()).replace("\0", "\n")
            self._attempt(self._patches.add_user_module, "__main__", text)
        self._state = process.shared_state()
        self._modules = set(sys.modules)
        if self._noted_module_count != len(sys.modules):
            self.note_libraries()
        sys.meta_path.insert(0, self)
        self._watch_variables()

    def find_assigned_patch(self) -> str | None:
        """Returns the name of something in a library that the script has assigned to, if any."""
        return self._attempt(lambda: self._patches.find(quickly=True))

    def _watch_variables(self) -> None:
        """os.environ changes a variable by calling one of these two."""
        put, unset = os.putenv, os.unsetenv

        def putenv(name: Any, value: Any, /) -> None:
            put(name, value)
            self._note_variable(os.fsencode(name), os.fsencode(value))

        def unsetenv(name: Any, /) -> None:
            unset(name)
            self._note_variable(os.fsencode(name), None)

        os.putenv, os.unsetenv = putenv, unsetenv

    def _note_variable(self, name: bytes, value: bytes | None) -> None:
        if self._busy and self._is_owner():
            self.variables.pop(name, None)
        else:
            self.variables[name] = value
            self.awaited.discard((name, value))

    def _is_owner(self) -> bool:
        return (os.getpid(), _thread.get_ident()) == self._owner

    def _note_own_file(self, module: str, path: str) -> None:
        self.journal.add_own_file(os.path.abspath(path), process.stamp(path))
        self._patches.add_user_module(module, process.read_source(path))

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._busy or not self._is_owner():
            return None
        self._busy = True
        try:
            spec = find_with_other_finders(self, name, path, target)
        finally:
            self._busy = False
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        if not process.is_installed(spec.origin):
            self._attempt(self._note_own_file, name, spec.origin)
        elif getattr(spec.loader, "path", None) == spec.origin:
            # Such a loader serves this module alone. Many modules are searched for and never run.
            self._record_when_run(name, spec.loader)
        return spec

    def _record_when_run(self, name: str, loader: Any) -> None:
        def exec_module(module: ModuleType) -> None:
            del loader.exec_module
            if self._busy or not self._is_owner():
                loader.exec_module(module)
                return
            self._busy = True
            begun = self._attempt(self._begin_step, name)
            try:
                loader.exec_module(module)
                if begun:
                    self._attempt(self._add_step, *begun)
            finally:
                self._attempt(self._end_step)
                self._busy = False

        # Python leaves frames of this file out of tracebacks, and out of a warning's stack level.
        exec_module.__code__ = exec_module.__code__.replace(
            co_filename="<frozen importlib._bootstrap>"
        )
        loader.exec_module = exec_module

    def _begin_step(self, name: str) -> tuple[Step, dict[object, str]]:
        self._touched |= process.changed_state(self._state, process.shared_state())
        for added in set(sys.modules) - self._modules - {name}:
            spec = getattr(sys.modules.get(added), "__dict__", {}).get("__spec__")
            if getattr(spec, "name", None) != added:
                self._own_modules.add(added)
        if patched := self._patches.find():
            self.journal.add_refusal(name, f"the script had patched {patched}")
        path = [entry for entry in sys.path if isinstance(entry, str)]
        step = Step(name, dict(self.variables), path, self._touched, self._own_modules)
        return step, process.holdings()

    def _add_step(self, step: Step, held_before: dict[object, str]) -> None:
        if why := process.new_holding(held_before):
            self.journal.add_refusal(step.name, why)
        self.journal.add_step(step)

    def _end_step(self) -> None:
        self._state = process.shared_state()
        self._modules = set(sys.modules)
        self._patches.remember()

    def _attempt(self, action: Any, *arguments: object) -> Any:
        """No failure to record may harm the script. It ends the journal, which is still true."""
        try:
            return None if self._stopped else action(*arguments)
        except Exception:
            self._stopped = True
            return None

"""Makes the running attempt's imports in a standby, and finds those that must not be made ahead."""

from __future__ import annotations

import _thread
import os
import sys

from . import process
from .pending import ImportedStep
from .recorder import find_with_other_finders

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any, NoReturn

    from .journal import Step
    from .process import Stamp


class Importer:
    """While it imports a step, it is a finder on sys.meta_path and sees reads of os.environ.

    It calls `between_modules` before each module. An import cannot be undone, so for one that has
    gone wrong it calls `refuse` with the step's name and the reason.
    """

    def __init__(
        self,
        late_variables: set[bytes],
        between_modules: Callable[[], None],
        refuse: Callable[[str, str], NoReturn],
    ) -> None:
        self.imported: list[ImportedStep] = []
        self._late_variables = late_variables
        self._between_modules = between_modules
        self._refuse = refuse
        self._thread = _thread.get_ident()
        self._searching = False
        self._first_variables = dict(os.environb)
        self._first_path = list(sys.path)
        # The paths of all of a task's scratch directories begin so. Its next one is not made yet.
        self._scratch = os.environb.get(b"MUSTER_SCRATCH", b"").rpartition(b".")[0]
        # These describe what the imports were made from: the files, and the entries of each
        # directory on sys.path that could have changed the outcome of a search.
        self._stamps: dict[str, Stamp] = {}
        self._entries: dict[str, set[str]] = {}
        self._searched: set[str] = set()
        self._libraries = process.shared_libraries()
        for path in (sys.executable, f"{sys.prefix}/pyvenv.cfg", *self._libraries):
            self._stamps[path] = process.stamp(path)
        self._note_directories(sys.path, set())

    def import_step(self, step: Step) -> None:
        imported = ImportedStep(step)
        self.imported.append(imported)
        for name, value in step.variables.items():
            process.set_variable(name, value)
        added = [entry for each in self.imported for _, entry in each.path_added]
        path = step.path + [entry for entry in added if entry not in step.path]
        sys.path[:] = path
        variables, held = dict(os.environb), process.holdings()
        state = process.shared_state(use_tensors=True)

        self._import_watched(imported)

        if why := process.new_holding(held):
            self._refuse(step.name, why)
        changed = process.changed_state(state, process.shared_state(use_tensors=True))
        for part in sorted(changed & step.touched):
            self._refuse(step.name, f"importing it changes {part}, after the script has")
        for name in {*variables, *os.environb}:
            if variables.get(name) != os.environb.get(name):
                imported.variables_set[name] = os.environb.get(name)
        imported.path_added = [
            (0 if index == 0 else sys.maxsize, entry)
            for index, entry in enumerate(sys.path)
            if entry not in path
        ]
        imported.libraries = process.shared_libraries() - self._libraries
        self._libraries |= imported.libraries
        self._stamps.update((path, process.stamp(path)) for path in imported.libraries)
        self._note_directories(step.path, imported.searched)

    def _import_watched(self, imported: ImportedStep) -> None:
        original = type(os.environ)
        watched = self._watched_environment(original)
        for view in (os.environ, os.environb):
            view.__class__ = watched
        sys.meta_path.insert(0, self)
        try:
            __import__(imported.step.name)
        except (Exception, SystemExit) as error:
            self._refuse(imported.step.name, f"importing it ahead raised {type(error).__name__}")
        sys.meta_path.remove(self)
        for view in (os.environ, os.environb):
            view.__class__ = original

    def _watched_environment(self, original: Any) -> Any:
        imported = self.imported[-1]
        # A copy of the whole environment reads each of these once.
        listed: set[bytes] = set()

        def iterate(environment: object) -> Iterator[Any]:
            names = list(original.__iter__(environment))
            imported.copied_environment = True
            listed.update(map(os.fsencode, names))
            return iter(names)

        def get_item(environment: object, key: Any) -> Any:
            name = os.fsencode(key)
            if name in listed:
                listed.remove(name)
                return original.__getitem__(environment, key)
            imported.variables_read.add(name)
            value = original.__getitem__(environment, key)
            if name in self._late_variables or self._scratch in os.fsencode(value):
                why = f"it reads {os.fsdecode(name)}, which is not ready before the restart"
                self._refuse(imported.step.name, why)
            return value

        return type(original.__name__, (original,), {"__iter__": iterate, "__getitem__": get_item})

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if self._searching or _thread.get_ident() != self._thread:
            return None
        self._between_modules()
        imported = self.imported[-1]
        step = imported.step
        if name in step.own:
            self._refuse(step.name, f"it imports {name}, which the script has replaced")
        if path is None:
            imported.searched.add(name)
        self._searching = True
        try:
            spec = find_with_other_finders(self, name, path, target)
        finally:
            self._searching = False
        if spec is None or not spec.has_location or not spec.origin:
            return spec
        if process.is_installed(spec.origin):
            self._stamps[spec.origin] = process.stamp(spec.origin)
        elif not any(spec.origin.startswith(f"{p}/") for p in sys.path if p not in step.path):
            # The exception is for code that a library generates, and puts on sys.path itself.
            self._refuse(step.name, f"it needs {spec.origin}, which is not an installed module")
        return spec

    def _note_directories(self, path: list[str], searched: set[str]) -> None:
        new_names = searched - self._searched
        self._searched |= searched
        for directory in {*path, *self._entries}:
            if directory not in self._entries:
                self._entries[directory] = process.entries_for(directory, self._searched)
                for entry in self._entries[directory]:
                    if entry.endswith(".pth"):
                        file = os.path.join(directory, entry)
                        self._stamps[file] = process.stamp(file)
            elif new_names:
                found = process.entries_for(directory, new_names, metadata=False)
                self._entries[directory] |= found

    def changed_file(self) -> str | None:
        """Returns the path of a file that would make the same imports differ now, if any."""
        for directory, entries in self._entries.items():
            for entry in sorted(entries ^ process.entries_for(directory, self._searched)):
                return os.path.join(directory, entry)
        for path, stamp in self._stamps.items():
            if process.stamp(path) != stamp:
                return path
        return None

    def restore(self) -> None:
        """Puts the environment and sys.path back as the script is to find them."""
        for name in {*self._first_variables, *os.environb}:
            if self._first_variables.get(name) != os.environb.get(name):
                process.set_variable(name, self._first_variables.get(name))
        sys.path[:] = self._first_path
        # Python remembers that a directory did not exist.
        for directory, finder in list(sys.path_importer_cache.items()):
            if finder is None:
                del sys.path_importer_cache[directory]

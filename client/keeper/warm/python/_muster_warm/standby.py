"""The next attempt's interpreter, from its start until it runs the script."""

from __future__ import annotations

import gc
import os
import site
import sys

from . import process, torch_store
from .importer import Importer
from .journal import Journal
from .pending import PendingImports
from .waiting import Waiting

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import NoReturn

    from .journal import Step
    from .recorder import Recorder

# The journal is read less often the longer it has not grown.
_SHORTEST_REST_SECONDS = 0.05
_LONGEST_REST_SECONDS = 0.5


class Standby:
    """`settings` are the paths of the running attempt's journal and of files for stdout and stderr,
    and then the names of the variables that come only with the task. `variables` is the environment
    that the keeper gave this process.
    """

    def __init__(
        self, recorder: Recorder, settings: list[str], variables: dict[bytes, bytes]
    ) -> None:
        self._waiting = Waiting(settings[1:3])
        # Python would import the user's usercustomize only after the standby's modules.
        if site.ENABLE_USER_SITE:
            site.execusercustomize()
        self._recorder = recorder
        self._followed = Journal(settings[0])
        self._variables = variables
        self._directory = os.getcwd()
        late_variables = set(map(os.fsencode, settings[3:]))
        self._importer = Importer(late_variables, self._waiting.pace, self._refuse)
        self._first_module_count = len(sys.modules)
        self._next_step = 0
        # The first step that cannot be imported ahead, and why. No later one is, to keep the order.
        self._obstacle: tuple[str, str] | None = None
        self._has_streams = False
        self._uses_torch_store = False

    def serve(self) -> None:
        """Returns when this process is the task, and may run the script."""
        try:
            self._follow_journal()
            self._take_over()
        except Exception as error:
            if not self._waiting.streams:
                raise
            self._start_cold("", f"the warm start has failed with {error!r}")

    def _follow_journal(self) -> None:
        rest = _SHORTEST_REST_SECONDS
        while not self._waiting.streams:
            self._followed.read()
            if "torch" in sys.modules and not self._uses_torch_store:
                self._uses_torch_store = torch_store.has_process_group(self._followed.pid)
            if self._import_new_steps():
                # Otherwise the garbage of the imports is collected during the first training step.
                gc.collect()
                self._recorder.note_libraries()
                rest = _SHORTEST_REST_SECONDS
            elif not self._waiting.streams:
                self._waiting.show_as(b"warm-ready")
            if not self._waiting.streams:
                self._waiting.rest(rest)
            rest = min(rest * 1.25, _LONGEST_REST_SECONDS)

    def _import_new_steps(self) -> bool:
        count = len(self._importer.imported)
        for step in self._followed.steps[self._next_step :]:
            if self._obstacle or self._waiting.streams:
                break
            self._next_step += 1
            if why := self._doubt_about(step):
                self._obstacle = (step.name, why)
            elif step.name not in sys.modules:
                self._waiting.show_as(b"warm-importing")
                self._importer.import_step(step)
                self._importer.imported[-1].output = self._waiting.take_output()
        return len(self._importer.imported) > count and not self._waiting.streams

    def _doubt_about(self, step: Step) -> str | None:
        for setting in process.SETTINGS:
            if setting in step.touched:
                return f"the script had changed {setting}"
        return self._followed.refusals.get(step.name)

    def _take_over(self) -> None:
        self._take_streams()
        self._followed.read()
        if why := self._what_has_changed():
            self._start_cold("", why)
        self._copy_refusals()
        self._importer.restore()
        os.environb.update(self._waiting.late_variables)
        for imported in self._importer.imported:
            self._recorder.journal.add_step(imported.step)
        self._announce()
        if self._uses_torch_store:
            torch_store.await_store()
        self._recorder.begin()
        PendingImports(self._importer.imported, self._recorder, self._start_cold)

    def _take_streams(self) -> None:
        if not self._has_streams:
            self._waiting.end()
        self._has_streams = True

    def _what_has_changed(self) -> str | None:
        here, there = process.stamp("."), process.stamp(self._directory)
        if not here or not there or here[0] != there[0]:
            return "the working directory has changed"
        for path, stamp in self._followed.own_files.items():
            # A module that is gone was generated for one attempt.
            if process.stamp(path) not in (stamp, None):
                return f"{path} has changed"
        changed = self._importer.changed_file()
        return changed and f"{changed} has changed"

    def _copy_refusals(self) -> None:
        for name, why in self._followed.refusals.items():
            self._recorder.journal.add_refusal(name, why)

    def _announce(self) -> None:
        count = len(sys.modules) - self._first_module_count
        warm = f"warm start, with {count} module{'s' * (count != 1)} imported ahead"
        if self._obstacle:
            name, why = self._obstacle
            start = warm if count else "cold start"
            process.say(f"{start}; {name} and later modules were not imported ahead, because {why}")
        else:
            process.say(warm if count else "cold start, because nothing had been imported ahead")

    def _refuse(self, name: str, why: str) -> NoReturn:
        """Begins again as a standby that stops before the step `name`, if there is still time."""
        if self._waiting.streams:
            self._start_cold(name, f"{name} could not be imported ahead: {why}")
        self._followed.add_refusal(name, why)
        self._waiting.end()
        self._start_over(self._variables)

    def _start_cold(self, module: str, why: str) -> NoReturn:
        """If `module` is not empty, later standbys stop before it."""
        self._take_streams()
        process.flush_output()
        process.say(f"cold start, because {why}")
        if module:
            self._recorder.journal.add_refusal(module, why)
        settings = os.fsencode(f"{os.getppid()} {self._recorder.journal.path}")
        self._start_over(
            {**self._variables, **self._waiting.late_variables, b"MUSTER_WARM": settings}
        )

    def _start_over(self, variables: dict[bytes, bytes]) -> NoReturn:
        # An error here must not return into the script, or into a module that might catch it.
        try:
            os.chdir(self._directory)
            process.start_over(variables)
        except OSError as error:
            process.say(f"cannot start Python again: {error}")
            os._exit(125)

"""What one attempt's interpreter tells the next, through a file in the keeper's memory."""

from __future__ import annotations

import marshal
import os

from .process import command_line

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from .process import Stamp

    # None stands for a variable that was removed.
    Variables = dict[bytes, bytes | None]

_SIZE_BYTES = 4


class Step:
    """One import of an installed module by the user's code, with all that the module imports."""

    def __init__(
        self, name: str, variables: Variables, path: list[str], touched: set[str], own: set[str]
    ) -> None:
        self.name = name
        # The rest says what the script had done by then: the variables that it had set, sys.path,
        # the parts of shared_state() that it had changed, and the modules that it had put into
        # sys.modules by itself.
        self.variables = variables
        self.path = path
        self.touched = touched
        self.own = own


class Journal:
    """A record is its size and its bytes. The first is the command line, which the keeper reads."""

    def __init__(self, path: str) -> None:
        self.path = path
        # read() fills these.
        self.pid = 0
        self.steps: list[Step] = []
        self.own_files: dict[str, Stamp] = {}
        # Why each of these modules must not be imported ahead.
        self.refusals: dict[str, str] = {}
        self._read_bytes = 0

    def begin(self) -> None:
        if os.stat(self.path).st_size == 0:
            self._append(command_line())
            self._append(marshal.dumps(("writer", {"pid": os.getpid()})))

    def add_step(self, step: Step) -> None:
        self._append(marshal.dumps(("step", vars(step))))

    def add_own_file(self, path: str, stamp: Stamp) -> None:
        self._append(marshal.dumps(("own file", {path: stamp})))

    def add_refusal(self, name: str, why: str) -> None:
        """`why` completes "because ..."."""
        self._append(marshal.dumps(("refusal", {name: why})))

    def _append(self, record: bytes) -> None:
        # The script is to find no descriptor of Muster's open.
        with open(self.path, "ab", buffering=0) as file:
            file.write(len(record).to_bytes(_SIZE_BYTES, "big") + record)

    def read(self) -> None:
        """Takes in the whole records that have been added since the last call."""
        with open(self.path, "rb") as file:
            file.seek(self._read_bytes)
            while size := int.from_bytes(file.read(_SIZE_BYTES), "big"):
                record = file.read(size)
                if len(record) < size:
                    return
                if self._read_bytes > 0:
                    self._take_in(*marshal.loads(record))
                self._read_bytes += _SIZE_BYTES + size

    def _take_in(self, kind: str, content: dict[str, Any]) -> None:
        if kind == "writer":
            self.pid = content["pid"]
        elif kind == "step":
            self.steps.append(Step(**content))
        elif kind == "own file":
            self.own_files.update(content)
        else:
            self.refusals.update(content)

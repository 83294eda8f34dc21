"""Shortens the exit of a script that has failed, for which the restart waits.

With PyTorch loaded, Python's last collections of garbage take longer than all the rest of a warm
restart. They matter only for objects that have a finalizer and are held by a reference cycle, as
a script's global variables are.
"""

from __future__ import annotations

import _io
import atexit
import gc
import sys

from . import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_GENERATOR = type(each for each in "")
# The finalizers of these modules only give back what the end of the process gives back too.
_HARMLESS_MODULES = (
    "multiprocessing.connection",
    "torch.multiprocessing.reductions",
    "torch.utils.data.dataloader",
)


def prepare_quick_exit() -> None:
    """Call it before any import that might register a handler, so that this one runs last."""
    atexit.register(_skip_last_collections)


def _skip_last_collections() -> None:
    # Python sets this when it prints an uncaught exception.
    if not hasattr(sys, "last_value"):
        return
    objects = gc.get_objects()
    finalized = {each for each in set(map(type, objects)) if _has_finalizer(each)}
    if process.has_file_for_writing():
        return
    if all(_may_stay(each) for each in objects if type(each) in finalized):
        gc.freeze()


def _has_finalizer(class_: type) -> bool:
    return any("__del__" in vars(base) for base in class_.__mro__)


def _may_stay(finalized: Any) -> bool:
    """Whether it is known that nothing is lost if this object's finalizer does not run."""
    class_ = type(finalized)
    if class_ is _GENERATOR:
        # Its finalizer would run the `finally` blocks that it is in.
        return not finalized.gi_frame or process.is_installed(finalized.gi_code.co_filename)
    if class_.__module__ == "_io":
        return _holds_no_output(finalized)
    return str(class_.__module__).startswith(_HARMLESS_MODULES)


def _holds_no_output(stream: Any) -> bool:
    """Python flushes sys.stdout and sys.stderr without a collection."""
    if isinstance(stream, (_io.BytesIO, _io.StringIO, _io.FileIO)):
        return True
    if any(stream in (each, getattr(each, "buffer", None)) for each in (sys.stdout, sys.stderr)):
        return True
    try:
        return bool(stream.closed or not stream.writable())
    except Exception:
        return False  # It is detached, or wraps an object of any kind.

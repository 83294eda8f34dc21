"""Shortens the exit of a script that has failed, for which the restart waits.

With PyTorch loaded, Python's last collections of garbage take longer than all the rest of a warm
restart. They matter only for objects in reference cycles that have a finalizer.
"""

from __future__ import annotations

import _io
import atexit
import gc
import sys

from . import process


def prepare_quick_exit() -> None:
    """Call it before any import that might register a handler, so that this one runs last."""
    atexit.register(_skip_last_collections)


def _skip_last_collections() -> None:
    # Python sets this when it prints an uncaught exception.
    if not hasattr(sys, "last_value"):
        return
    objects = gc.get_objects()
    classes = set(map(type, objects))
    if any(map(_has_own_finalizer, classes)):
        return
    file_classes = {each for each in classes if issubclass(each, _io.FileIO)}
    for file in [each for each in objects if type(each) in file_classes]:
        if not file.closed and file.writable() and file.fileno() > 2:
            return
    gc.freeze()


def _has_own_finalizer(class_: type) -> bool:
    for base in class_.__mro__:
        if code := getattr(vars(base).get("__del__"), "__code__", None):
            file = code.co_filename
            return not (file.startswith("<frozen ") or process.is_installed(file))
    return False

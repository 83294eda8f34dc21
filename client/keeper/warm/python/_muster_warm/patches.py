"""Finds the user's code in a library, where a later import could pick it up."""

from __future__ import annotations

import sys

from . import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_MODULE = type(sys)
_FUNCTION = type(lambda: None)
# Scripts often replace these, and they affect only messages.
_HARMLESS = {"print", "excepthook", "unraisablehook", "showwarning", "formatwarning"}


def find_patch(users: set[str]) -> str | None:
    """Returns the name of a library's attribute that is a function or class of the modules `users`.

    It runs before each import, so it looks only at the libraries that those modules hold by name.
    """
    own = [process.namespace(sys.modules.get(name)) for name in users]
    libraries = {
        id(value): process.namespace(value)
        for namespace in own
        for value in list(namespace.values())
        if issubclass(type(value), _MODULE)
    }
    for library in libraries.values():
        file = library.get("__file__")
        is_library = process.is_installed(file) if file else library.get("__name__") not in users
        if not is_library:
            continue
        for name, value in list(library.items()):
            if _defined_in(value) in users and name not in _HARMLESS:
                return f"{library.get('__name__')}.{name}"
    return None


def _defined_in(value: Any) -> str | None:
    # functools.wraps() gives a function the __module__ of the one that it replaces.
    if type(value) is _FUNCTION:
        module = value.__globals__.get("__name__")
    elif issubclass(type(value), type):
        module = type.__getattribute__(value, "__dict__").get("__module__")
    else:
        return None
    return module if isinstance(module, str) else None

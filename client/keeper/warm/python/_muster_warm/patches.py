"""Notices a patch of a library, which a module that is imported ahead would not meet."""

from __future__ import annotations

import sys

from . import process

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Any

_MODULE = type(sys)
_FUNCTION = type(lambda: None)
# Scripts often replace these, and they affect only messages.
_HARMLESS = {"print", "excepthook", "unraisablehook", "showwarning", "formatwarning"}
# The Recorder follows sys.path, sys.modules and os.environ, for which it replaces two functions.
_FOLLOWED = {"path", "modules", "environ", "putenv", "unsetenv"}
_WRITING_CALLS = ("setattr(", "delattr(", "patch(", "patch.object(", "patch.dict(")
_SPACE_FOR_PUNCTUATION = {code: " " for code in range(128) if not f"a{chr(code)}".isidentifier()}


def _words(text: str) -> list[str]:
    return text.translate(_SPACE_FOR_PUNCTUATION).split()


def assigned_words(source: str) -> set[str]:
    """Returns the words by which the source names what it assigns to, other than its own variables.

    For `lib.Model.size = 1` they are lib, Model and size. Parsing the source would take too long,
    so this goes by lines. A word too many can only keep a module from being imported ahead.
    """
    found: set[str] = set()
    aliases: list[tuple[str, str]] = []
    for statement in source.replace(";", "\n").splitlines():
        code = statement.partition("#")[0].strip()
        target, equals, value = code.partition("=")
        assigns = (
            equals
            and ("." in target or "[" in target)
            and target.count("(") == target.count(")")
            and not target.startswith("self.")
            and not target.endswith(("<", ">", "!"))
            and not value.startswith("=")
        )
        if code.startswith("del ") or any(call in code for call in _WRITING_CALLS):
            found.update(_words(code))
        elif assigns:
            found.update(_words(target))
        if " as " in code:
            words = _words(code)
            aliases += [
                (words[i], words[i + 2]) for i, word in enumerate(words[1:-1]) if word == "as"
            ]
    return (found | {name for name, alias in aliases if alias in found}) - _FOLLOWED


class _Watched:
    """The members of a module, a class or another object, or the items of a dictionary.

    It keeps their ids and no references, so that it keeps no value alive that the program drops.
    """

    def __init__(self, label: str, members: Mapping[Any, Any], is_module: bool = False) -> None:
        self.label = label
        self.members = members
        self.is_module = is_module
        self._ids: tuple[int, ...] = ()
        self._names: tuple[Any, ...] = ()
        self.remember()

    def differs(self) -> bool:
        return tuple(map(id, self.members.values())) != self._ids

    def remember(self) -> None:
        members = dict(self.members)
        self._names, self._ids = tuple(members), tuple(map(id, members.values()))

    def changes(self) -> list[tuple[Any, int | None, Any]]:
        """Returns each name with its old id and its new value. What is missing is None."""
        before = dict(zip(self._names, self._ids))  # noqa: B905 (Python 3.9 has no `strict`.)
        now = dict(self.members)
        names = [name for name, value in now.items() if before.get(name) != id(value)]
        names += [name for name in before if name not in now]
        return [(name, before.get(name), now.get(name)) for name in names]


class PatchFinder:
    """Compares the libraries with how the last import left them.

    Libraries change their own variables all the time, so a change counts as a patch only if the
    user's source assigns to that name, if the new value is the user's code, or if it replaces a
    module's public function or class, as gevent.monkey.patch_all() does.
    """

    def __init__(self) -> None:
        self._users = {"__main__"}
        self._words: set[str] = set()
        # Every installed module is watched, and the members of those that the words name.
        self._modules: dict[str, _Watched] = {}
        self._objects: dict[int, _Watched] = {}
        self._patched: str | None = None

    def add_user_module(self, name: str, source: str) -> None:
        """Call it before that module runs."""
        self._users.add(name)
        if new_words := assigned_words(source) - self._words:
            self._words |= new_words
            for module in self._modules.values():
                self._watch_objects(module, new_words)

    def remember(self) -> None:
        """Takes the libraries as they are now for unpatched."""
        if self._patched:
            return
        for watched in self._objects.values():
            watched.remember()
        for name, module in list(sys.modules.items()):
            if name not in self._modules:
                members = process.namespace(module)
                file = members.get("__file__")
                if name in self._users or (
                    isinstance(file, str) and not process.is_installed(file)
                ):
                    continue
                self._modules[name] = _Watched(name, members, is_module=True)
            elif self._modules[name].differs():
                self._modules[name].remember()
            else:
                continue
            self._watch_objects(self._modules[name], self._words)

    def find(self, quickly: bool = False) -> str | None:
        """Returns the name of the first patch that has ever been found, such as "torch.load".

        With `quickly`, it looks only where the user's source may have assigned something.
        """
        if not self._patched:
            every = (*self._modules.values(), *self._objects.values())
            patches = (
                f"{watched.label}.{name}"
                for watched in every
                if not (quickly and watched.members.keys().isdisjoint(self._words))
                and watched.differs()
                for name, old_id, value in watched.changes()
                if self._is_patch(watched, name, old_id, value)
            )
            self._patched = next(patches, None)
        return self._patched

    def _watch_objects(self, owner: _Watched, words: set[str]) -> None:
        for name in owner.members.keys() & words:
            value = owner.members.get(name)
            members = _members_of(value)
            if members is not None and id(value) not in self._objects:
                watched = self._objects[id(value)] = _Watched(f"{owner.label}.{name}", members)
                self._watch_objects(watched, self._words)

    def _is_patch(self, watched: _Watched, name: Any, old_id: int | None, value: Any) -> bool:
        if not isinstance(name, str) or name in _HARMLESS or name in _FOLLOWED:
            return False
        if old_id is None and issubclass(type(value), _MODULE):
            return False  # An import has put a module into its package.
        is_replaced = watched.is_module and old_id not in (None, id(None)) and name[:1] != "_"
        is_own = _defined_in(value) in self._users
        return name in self._words or is_own or (is_replaced and callable(value))


def _members_of(value: Any) -> Mapping[Any, Any] | None:
    """Returns None for a module, and for a value without members. It goes round __getattr__."""
    class_ = type(value)
    if class_ is dict:
        return value
    if issubclass(class_, _MODULE):
        return None
    lookup: Any = type.__getattribute__ if issubclass(class_, type) else object.__getattribute__
    try:
        members = lookup(value, "__dict__")
    except Exception:
        return None
    return members if type(members) in (dict, type(type.__dict__)) else None


def _defined_in(value: Any) -> str | None:
    # functools.wraps() gives a function the __module__ of the one that it replaces.
    if type(value) is _FUNCTION:
        module = value.__globals__.get("__name__")
    elif issubclass(type(value), type):
        module = type.__getattribute__(value, "__dict__").get("__module__")
    else:
        return None
    return module if isinstance(module, str) else None

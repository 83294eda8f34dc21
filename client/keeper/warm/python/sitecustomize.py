"""Where a task's Python enters Muster's code under --warm, before it has opened its script.

The keeper puts this directory first on PYTHONPATH. When this module has been imported, the
interpreter goes on to run its own command line. So sys.argv, __main__, tracebacks and exit codes
are the interpreter's work, in a warm start as in a cold one.

The code runs on Python 3.9 and later. It leaves no module of the standard library in sys.modules
that a file beside the user's script could have replaced.
"""

from __future__ import annotations

import os
import sys


def _leave_no_trace(hook: str) -> None:
    others = [entry for entry in os.environ.pop("PYTHONPATH", "").split(":") if entry != hook]
    if others:
        os.environ["PYTHONPATH"] = ":".join(others)
    sys.path.remove(hook)
    for name in [name for name in sys.modules if name.startswith("_muster_warm")]:
        del sys.modules[name]


def _import_users_sitecustomize() -> Exception | None:
    """Returns the error, if any. `site` keeps quiet if that only says that there is no module."""
    this = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except Exception as error:
        sys.modules[__name__] = this
        return error
    return None


def _enter(settings: list[str], waits: bool) -> Exception | None:
    variables = dict(os.environb)
    os.environ.pop("MUSTER_WARM", None)
    # A Python that a wrapper has started is none of the keeper's business.
    is_command = settings[:1] == [str(os.getppid())] and sys.hexversion >= 0x03090000
    if is_command:
        from _muster_warm.journal import Journal
        from _muster_warm.quick_exit import prepare_quick_exit
        from _muster_warm.recorder import Recorder

        prepare_quick_exit()
    if waits:
        from _muster_warm.standby import Standby
    _leave_no_trace(os.path.dirname(__file__))
    failure = _import_users_sitecustomize()
    if waits:
        Standby(Recorder(Journal(settings[1])), settings[2:], variables).serve()
    elif is_command:
        Recorder(Journal(settings[1])).begin()
    return failure


# These are the keeper's pid and the path of the journal to write. A standby has further ones.
_settings = os.environ.get("MUSTER_WARM", "").split()
_waits = len(_settings) > 2
try:
    _failure = _enter(_settings, _waits)
except BaseException:
    if not _waits:
        raise
    # Python would print the error and run the script, beside the attempt that is still on.
    sys.excepthook(*sys.exc_info())
    os._exit(125)
if _failure:
    raise _failure

#!/usr/bin/env python3
"""Prints client/inspect/python/layouts.inc, from the headers of each version of CPython.

    tools/python_layouts.py > client/inspect/python/layouts.inc

With no arguments it installs conda-forge's builds. Arguments name other interpreters instead.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

MINORS = range(9, 15)


def at(struct: str, member: str) -> str:
    return f"offsetof({struct}, {member})"


def since(minor: int, choices: dict[int, str | None]) -> str | None:
    """Picks the choice with the latest first version that `minor` has reached."""
    reached = [first for first in choices if first <= minor]
    return choices[max(reached)] if reached else None


def fields(minor: int) -> dict[str, str | None]:
    """Gives a C expression for each member of Layout that the version has, in Layout's order."""
    runtime, interpreter, thread = "_PyRuntimeState", "PyInterpreterState", "PyThreadState"
    frame = "_PyInterpreterFrame" if minor >= 11 else "PyFrameObject"
    code, keys = "PyCodeObject", "PyDictKeysObject"
    gil_owner, gil = (interpreter, "_gil") if minor >= 12 else (runtime, "ceval.gil")

    def member(struct: str, choices: dict[int, str | None]) -> str | None:
        name = since(minor, choices)
        return at(struct, name) if name else None

    return {
        "runtime_finalizing": at(runtime, "_finalizing"),
        "runtime_interpreters": at(runtime, "interpreters.head"),
        "runtime_main_thread": at(runtime, "main_thread"),
        "interpreter_next": at(interpreter, "next"),
        "interpreter_threads": member(interpreter, {9: "tstate_head", 11: "threads.head"}),
        "interpreter_sys": at(interpreter, "sysdict"),
        "gil_holder": at(gil_owner, f"{gil}.last_holder"),
        "gil_locked": at(gil_owner, f"{gil}.locked"),
        "gil_switches": at(gil_owner, f"{gil}.switch_number"),
        "thread_next": at(thread, "next"),
        "thread_interpreter": at(thread, "interp"),
        "thread_frame": member(thread, {9: "frame", 11: "cframe", 13: "current_frame"}),
        "thread_pthread": at(thread, "thread_id"),
        "thread_native_id": member(thread, {11: "native_thread_id"}),
        "thread_exceptions": at(thread, "exc_info"),
        "thread_data_top": member(thread, {11: "datastack_top"}),
        "thread_data_limit": member(thread, {11: "datastack_limit"}),
        "cframe_frame": member("_PyCFrame", {11: "current_frame", 13: None}),
        "exception_value": at("_PyErr_StackItem", "exc_value"),
        "exception_previous": at("_PyErr_StackItem", "previous_item"),
        "frame_previous": member(frame, {9: "f_back", 11: "previous"}),
        "frame_code": member(frame, {9: "f_code", 13: "f_executable"}),
        "frame_globals": at(frame, "f_globals"),
        "frame_instruction": member(frame, {9: "f_lasti", 11: "prev_instr", 13: "instr_ptr"}),
        "frame_owner": member(frame, {11: "owner"}),
        "frame_slots": member(frame, {9: "f_localsplus", 11: "localsplus"}),
        "frame_value_stack": member(frame, {9: "f_valuestack", 11: None}),
        "owner_generator": since(minor, {11: "FRAME_OWNED_BY_GENERATOR"}),
        "owner_first_shim": since(
            minor, {12: "FRAME_OWNED_BY_CSTACK", 14: "FRAME_OWNED_BY_INTERPRETER"}
        ),
        "code_file": at(code, "co_filename"),
        "code_name": at(code, "co_name"),
        "code_lines": member(code, {9: "co_lnotab", 10: "co_linetable"}),
        "code_first_line": at(code, "co_firstlineno"),
        "code_stack_size": at(code, "co_stacksize"),
        "code_locals": member(code, {11: "co_nlocalsplus"}),
        "code_first_traceable": member(code, {11: "_co_firsttraceable"}),
        "code_instructions": member(code, {11: "co_code_adaptive"}),
        "object_type": at("PyObject", "ob_type"),
        "object_size": at("PyVarObject", "ob_size"),
        "type_name": at("PyTypeObject", "tp_name"),
        "bytes_data": at("PyBytesObject", "ob_sval"),
        "string_length": at("PyASCIIObject", "length"),
        "string_state": at("PyASCIIObject", "state"),
        "string_ascii_data": "sizeof(PyASCIIObject)",
        "string_other_data": "sizeof(PyCompactUnicodeObject)",
        "string_kind_unit": "STATE_BIT(kind)",
        "string_compact_bit": "STATE_BIT(compact)",
        "string_ascii_bit": "STATE_BIT(ascii)",
        "dict_keys": at("PyDictObject", "ma_keys"),
        "keys_size": member(keys, {9: "dk_size", 11: "dk_log2_index_bytes"}),
        "keys_kind": member(keys, {11: "dk_kind"}),
        "keys_count": at(keys, "dk_nentries"),
        "keys_indices": at(keys, "dk_indices"),
    }


# The members of Layout that 3.13 and later publish, with their names in _Py_DebugOffsets.
PUBLISHED = {
    "runtime_finalizing": "runtime_state.finalizing",
    "runtime_interpreters": "runtime_state.interpreters_head",
    "interpreter_next": "interpreter_state.next",
    "interpreter_threads": "interpreter_state.threads_head",
    "interpreter_sys": "interpreter_state.sysdict",
    "gil_holder": "interpreter_state.gil_runtime_state_holder",
    "gil_locked": "interpreter_state.gil_runtime_state_locked",
    "thread_next": "thread_state.next",
    "thread_interpreter": "thread_state.interp",
    "thread_frame": "thread_state.current_frame",
    "thread_pthread": "thread_state.thread_id",
    "thread_native_id": "thread_state.native_thread_id",
    "frame_previous": "interpreter_frame.previous",
    "frame_code": "interpreter_frame.executable",
    "frame_instruction": "interpreter_frame.instr_ptr",
    "frame_owner": "interpreter_frame.owner",
    "frame_slots": "interpreter_frame.localsplus",
    "code_file": "code_object.filename",
    "code_name": "code_object.name",
    "code_lines": "code_object.linetable",
    "code_first_line": "code_object.firstlineno",
    "code_instructions": "code_object.co_code_adaptive",
}

PRELUDE = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#include <stddef.h>
#include <internal/pycore_runtime.h>
#include <internal/pycore_interp.h>
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe_structs.h>
#endif
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_dict.h>
#include <internal/pycore_frame.h>
#else
/* These versions do not install the header that defines a dictionary's keys. */
struct _dictkeysobject {
  Py_ssize_t dk_refcnt, dk_size;
  void *dk_lookup;
  Py_ssize_t dk_usable, dk_nentries;
  char dk_indices[];
};
#endif
#define STATE_BIT(name) \\
  ({ PyASCIIObject s = {0}; s.state.name = 1; int bits; memcpy(&bits, &s.state, 4); bits; })
"""


def output(*command: str | Path) -> str:
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True).stdout


def layout(python: str) -> str:
    """Compiles and runs a program that prints the interpreter's entry in the table."""
    query = "import sys, sysconfig; print(sys.version_info[1], sysconfig.get_path('include'))"
    minor, include = output(python, "-c", query).strip().split(" ", 1)
    lines = [f'puts("{{\\n    .minor = {minor},");']
    for name, expression in fields(int(minor)).items():
        if expression:
            lines.append(f'printf("    .{name} = %d,\\n", (int)({expression}));')
    if int(minor) >= 13:
        lines.append('puts("    .published = {");')
        for name, member in PUBLISHED.items():
            position = at("_Py_DebugOffsets", member)
            lines.append(f'printf("        {{&Layout::{name}, %d}},\\n", (int){position});')
        lines.append('puts("    },");')
    lines.append('puts("},");')
    with tempfile.TemporaryDirectory() as directory:
        source, program = Path(directory, "layout.c"), Path(directory, "layout")
        source.write_text(PRELUDE + "int main(void) {\n" + "\n".join(lines) + "\n}\n")
        output("cc", "-O1", "-DNDEBUG", f"-I{include}", source, "-o", program)
        return output(program)


def main() -> None:
    pythons = sys.argv[1:]
    if not pythons:
        names = [f"python3.{minor}" for minor in MINORS]
        prefixes = output(Path(__file__).with_name("environment.sh"), *names).splitlines()
        pythons = [f"{prefix}/bin/python" for prefix in prefixes]
    print("// Generated by tools/python_layouts.py from CPython's headers. Do not edit.")
    print("".join(map(layout, pythons)), end="")


if __name__ == "__main__":
    main()

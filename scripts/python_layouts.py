"""Prints src/stack/python_layouts.def: a row of struct offsets from each interpreter's headers.

Usage: python3 scripts/python_layouts.py ~/.cache/vrampool/python-3.*/bin/python3
"""

import argparse
import os
import shlex
import subprocess
import tempfile
import textwrap
from pathlib import Path

HEADING = "/* Written by scripts/python_layouts.py. Do not edit. */\n"
PROGRAM = """
#define Py_BUILD_CORE 1
#include <Python.h>
#include <frameobject.h>
#if PY_MINOR_VERSION >= 11
#include <internal/pycore_frame.h>
#include <internal/pycore_runtime.h>
#endif
#if PY_MINOR_VERSION >= 14
#include <internal/pycore_interpframe.h>
#endif
#include <stddef.h>
#if defined(Py_GIL_DISABLED) || defined(Py_TRACE_REFS) || PY_RELEASE_LEVEL != 0xF
#error "rows come from final releases of the default build"
#endif
#define STATE(field) ({ PyASCIIObject s; uint32_t bits; memset(&s, 0, sizeof s); \\
                        s.state.field = 1; memcpy(&bits, &s.state, sizeof bits); bits; })
int main(void) { %s }
"""


def offset(struct: str, field: str) -> str:
    return f"offsetof({struct}, {field})"


def thread_fields(minor: int) -> dict[str, str]:
    if minor in (11, 12):
        return {
            "thread_cframe": offset("PyThreadState", "cframe"),
            "thread_frame": offset("_PyCFrame", "current_frame"),
        }
    return {"thread_frame": offset("PyThreadState", "frame" if minor < 11 else "current_frame")}


def frame_fields(minor: int) -> dict[str, str]:
    if minor < 11:
        return {
            "frame_previous": offset("PyFrameObject", "f_back"),
            "frame_code": offset("PyFrameObject", "f_code"),
            "frame_instruction": offset("PyFrameObject", "f_lasti"),
            "frame_index_scale": "1" if minor == 9 else "sizeof(_Py_CODEUNIT)",
        }
    frame = "_PyInterpreterFrame"
    fields = {
        "frame_previous": offset(frame, "previous"),
        "frame_code": offset(frame, "f_code" if minor < 13 else "f_executable"),
        "frame_instruction": offset(frame, "prev_instr" if minor < 13 else "instr_ptr"),
        "frame_owner": offset(frame, "owner"),
        "generator_owner": "FRAME_OWNED_BY_GENERATOR",
    }
    if minor == 11:
        return fields | {"frame_is_entry": offset(frame, "is_entry")}
    if minor < 14:
        return fields | {"first_shim_owner": "FRAME_OWNED_BY_CSTACK"}
    return fields | {
        "first_shim_owner": "FRAME_OWNED_BY_INTERPRETER",
        "frame_code_tag": "Py_TAG_BITS",
    }


def code_fields(minor: int) -> dict[str, str]:
    names = {
        "code_file": "co_filename",
        "code_name": "co_name" if minor < 11 else "co_qualname",
        "code_lines": "co_lnotab" if minor == 9 else "co_linetable",
        "code_first_line": "co_firstlineno",
    }
    if minor >= 11:
        names["code_instructions"] = "co_code_adaptive"
        names["code_first_traceable"] = "_co_firsttraceable"
    if minor >= 12:
        names["code_version"] = "co_version"
    fields = {ours: offset("PyCodeObject", theirs) for ours, theirs in names.items()}
    return {"code_size": fields.get("code_instructions", "sizeof(PyCodeObject)")} | fields


def fields_of(minor: int) -> dict[str, str]:
    """The C expression for each field of struct vp_python_layout."""
    return {
        "minor": "PY_MINOR_VERSION",
        "object_type": offset("PyObject", "ob_type"),
        "object_length": offset("PyVarObject", "ob_size"),
        "type_instance_size": offset("PyTypeObject", "tp_basicsize"),
        "bytes_data": offset("PyBytesObject", "ob_sval"),
        **({"type_dealloc": offset("PyTypeObject", "tp_dealloc")} if minor < 12 else {}),
        **thread_fields(minor),
        **frame_fields(minor),
        **code_fields(minor),
        "string_length": offset("PyASCIIObject", "length"),
        "string_state": offset("PyASCIIObject", "state"),
        "ascii_data": "sizeof(PyASCIIObject)",
        "compact_data": "sizeof(PyCompactUnicodeObject)",
        "state_kind_shift": "__builtin_ctz(STATE(kind))",
        "state_compact": "STATE(compact)",
        "state_ascii": "STATE(ascii)",
    }


# Our fields that _Py_DebugOffsets states too, from 3.13 on.
PUBLISHED = {
    "thread_frame": "thread_state.current_frame",
    "frame_previous": "interpreter_frame.previous",
    "frame_code": "interpreter_frame.executable",
    "frame_instruction": "interpreter_frame.instr_ptr",
    "frame_owner": "interpreter_frame.owner",
    "code_file": "code_object.filename",
    "code_name": "code_object.qualname",
    "code_lines": "code_object.linetable",
    "code_first_line": "code_object.firstlineno",
    "code_instructions": "code_object.co_code_adaptive",
    "string_state": "unicode_object.state",
    "ascii_data": "unicode_object.asciiobject_size",
}


def output_of(*argv: str | Path) -> str:
    return subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout


def evaluate(expressions: dict[str, str], headers: str) -> dict[str, int]:
    body = "".join(f'printf("%zu\\n", (size_t)({text}));\n' for text in expressions.values())
    compiler = shlex.split(os.environ.get("CC", "cc"))
    with tempfile.TemporaryDirectory() as folder:
        source, program = Path(folder, "layout.c"), Path(folder, "layout")
        source.write_text(PROGRAM % body)
        # Optimized, so that the headers' unused inline functions need no libpython.
        output_of(*compiler, "-O1", "-DNDEBUG", f"-I{headers}", source, "-o", program)
        return dict(zip(expressions, map(int, output_of(program).split()), strict=True))


def row(interpreter: Path) -> tuple[int, str]:
    """The interpreter's minor version and its initializer."""
    ask = "import sys, sysconfig; print(sys.version_info.minor, sysconfig.get_path('include'))"
    version, headers = output_of(interpreter, "-c", ask).strip().split(" ", 1)
    minor = int(version)
    fields = fields_of(minor)
    published = PUBLISHED if minor >= 13 else {}
    places = {theirs: offset("_Py_DebugOffsets", theirs) for theirs in published.values()}
    values = evaluate(fields | places, headers)
    items = [f".{name} = {values[name]}" for name in fields]
    items += [
        f".published[{index}] = {{{values[theirs]}, {values[ours]}}}"
        for index, (ours, theirs) in enumerate(published.items())
    ]
    unbreakable = ", ".join(item.replace(" ", "~") for item in items)
    lines = textwrap.fill(f"{{{unbreakable}}},", width=100, subsequent_indent=" ")
    return minor, lines.replace("~", " ") + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("interpreters", nargs="+", type=Path)
    rows = sorted(map(row, parser.parse_args().interpreters))
    print("\n".join([HEADING, *(text for _, text in rows)]), end="")


if __name__ == "__main__":
    main()

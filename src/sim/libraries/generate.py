"""Writes the boring part of a stub library: generate.py LIST OUTPUT [HEADER...]

Each line of LIST is a kind, then names, in which braces multiply as in the shell. The first line
that gives a name counts. Every function is weak, so that one written by hand takes its place.

  refusal N         the status that a refused call returns
  refuse            fails by name; so does every other function that the HEADERs declare
  accept            succeeds and does nothing
  work              launches an empty kernel in the stream of its first argument, a handle
  create, destroy   makes a descriptor through its first argument, or frees one
  zero N...         stores a size of 0 through each Nth argument, counted from 0
  forward CALL V    for the runtime: is the driver's CALL at version V, in the current context
  ask CALL V        the same, needing no context
  twin SUFFIX       for the runtime: has a variant in which stream 0 is the per-thread stream

On x86-64 and AArch64 an integer or pointer takes one 64-bit slot, and a function ignores slots
beyond its own, so the generated code needs no signatures.
"""

import re
import sys
from collections.abc import Iterator
from pathlib import Path

SLOTS = 11  # as many as any call that is forwarded, or has an output that we store
PARAMETERS = ", ".join(f"uintptr_t a{slot}" for slot in range(SLOTS))
ARGUMENTS = ", ".join(f"a{slot}" for slot in range(SLOTS))
DECLARED = re.compile(r"(?:CUDARTAPI|DECLDIR)\s+(\w+)\s*\(")
ERROR_CODE = re.compile(r"^\s+(cudaSuccess|cudaError\w+)\s*=\s*(\d+)", re.M)


def expand(pattern: str) -> Iterator[str]:
    braces = re.search(r"\{([^{}]*)\}", pattern)
    if not braces:
        yield pattern
        return
    for choice in braces[1].split(","):
        yield from expand(pattern[: braces.start()] + choice + pattern[braces.end() :])


def rules(listing: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """Each line's kind, its operands and its names. An indented line continues the one above."""
    for line in re.sub(r"\n +", " ", re.sub(r"#.*", "", listing)).splitlines():
        kind, *words = line.split() or [""]
        count = {"forward": 2, "ask": 2, "twin": 1}.get(kind, sum(map(str.isdigit, words)))
        yield kind, words[:count], [name for word in words[count:] for name in expand(word)]


def body(kind: str, operands: list[str], name: str, refusal: str) -> str:
    if kind in ("forward", "ask"):
        call, version = operands
        needs = "RT_CONTEXT" if kind == "forward" else "RT_DRIVER"
        return f"return RT_CALL_AS({needs}, slots_fn, {call}, {version}, {ARGUMENTS});"
    if kind == "twin":
        return (
            f"rt_per_thread = true; int result = {name}({ARGUMENTS}); "
            "rt_per_thread = false; return result;"
        )
    return {
        "refuse": f'return sim_library_refuse("{name}", {refusal});',
        "accept": "return 0;",
        "work": "return sim_handle_work((struct sim_handle *)a0);",
        "create": "return sim_descriptor_create((void **)a0);",
        "destroy": "free((void *)a0); return 0;",
        "zero": "".join(f"if (a{n}) *(size_t *)a{n} = 0; " for n in operands) + "return 0;",
    }[kind]


def main(listing: Path, output: Path, *headers: Path) -> None:
    declarations = "".join(header.read_text(errors="replace") for header in headers)
    codes = dict(ERROR_CODE.findall(declarations))
    bodies: dict[str, str] = {}
    refusal = ""
    for kind, operands, names in [
        *rules(listing.read_text()),
        ("refuse", [], DECLARED.findall(declarations)),
    ]:
        refusal = operands[0] if kind == "refusal" else refusal
        for name in names:
            exported = name + operands[0] if kind == "twin" else name
            bodies.setdefault(exported, body(kind, operands, name, refusal))

    lines = [
        '#pragma GCC diagnostic ignored "-Wunused-parameter"',
        '#include "sim/runtime/calls.h"' if codes else '#include "sim/libraries/library.h"',
        f"typedef int slots_fn({PARAMETERS});",
        *(f"SIM_EXPORT __attribute__((weak)) slots_fn {name};" for name in bodies),
        *(f"int {name}({PARAMETERS}) {{ {text} }}" for name, text in bodies.items()),
    ]
    if codes:
        rows = "".join(f'{{{code}, "{name}"}}, ' for name, code in codes.items())
        lines.append(f"const struct rt_error_name rt_error_names[] = {{{rows}{{0}}}};")
    output.write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))

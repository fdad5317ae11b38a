"""Reads ELF files and the list of hooks, and checks a driver's lookups against both."""

import re

import pytest

from harness import ROOT, output_of


def exports(library):
    """Each exported name, with its version suffix if it has one, and its offset."""
    lines = output_of("nm", "--dynamic", "--defined-only", library).splitlines()
    rows = (line.split() for line in lines)
    return {name: int(offset, 16) for offset, kind, name in rows if kind != "A"}


def hooks(build):
    """The hooks that the built library exports."""
    return {name.split("@")[0] for name in exports(build.library) if name.startswith("cu")}


def listed_hooks():
    source = ROOT / "src/driver/hooks.h"
    hooked, _ = source.read_text().split("#define VP_CALLS")
    return set(re.findall(r"\bX\((cu\w+)\)", hooked))


def check_every_lookup(sandbox, driver):
    """Each answer must be the driver's own, unless we hook that very function: then it must be
    our hook for it. Returns the number of lookups and of hooks handed out."""
    if "thread" in sandbox.build.sanitizers:
        pytest.skip("one thread, and a minute under this sanitizer")
    offsets = {name.split("@")[0]: offset for name, offset in exports(driver).items()}
    ours = hooks(sandbox.build)
    hooked_offsets = {offsets[name] for name in ours & offsets.keys()}
    names = ours | offsets.keys() | {"cuNoSuchFunction", "cudnnCreate"}
    names |= {re.sub(r"(_v\d+)?(_pt(ds|sz))?$", "", name) for name in names}

    def look_up(preload):
        program = sandbox.build.program("preload/lookups")
        done = sandbox.run(program, driver, stdin="\n".join(sorted(names)), preload=preload)
        assert done.stderr == ""
        *lines, count = done.stdout.splitlines()
        return dict(line.rsplit(" ", 1) for line in lines), int(count)

    (plain, count), (preloaded, _) = look_up(False), look_up(True)
    assert plain.keys() ^ preloaded.keys() == set(), "results or statuses differ"
    swapped = set()
    for question, answer in plain.items():
        offset = int(answer.split(":")[2], 16) if answer.startswith(driver.name) else None
        if offset not in hooked_offsets:
            assert preloaded[question] == answer, question
            continue
        file, symbol, _ = preloaded[question].split(":")
        assert (file, offsets.get(symbol)) == (sandbox.build.library.name, offset), question
        swapped.add(offset)
    assert swapped == hooked_offsets
    assert offsets["cuMemAlloc_v2"] in swapped
    assert not sandbox.log_dir.exists()
    return count, len(swapped)

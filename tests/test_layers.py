"""The shape of the source: which folders may include which, and how large a cycle or a folder gets.

A module is a header and the sources of the same name. The simulator is exempt from the limits.
"""

import re
from collections import Counter, defaultdict
from functools import cache
from pathlib import Path

import pytest

from harness import ROOT

SRC = ROOT / "src"
MOST_MODULES_IN_A_CYCLE = 4
MOST_SOURCES_IN_A_FOLDER = 20
SOURCE_SUFFIXES = {".c", ".cpp", ".S", ".js", ".py"}

# What each folder of src/ may include, besides itself and base.
BELOW_RUNTIME = {"pool", "ledger", "stats", "trace", "stack", "driver"}
BELOW_ANALYZE = {"pool", "ledger", "trace"}
MAY_INCLUDE = {
    "preload": {"runtime", *BELOW_RUNTIME},
    "runtime": BELOW_RUNTIME,
    "cli": {"report", "analyze", "sim/models.h", *BELOW_ANALYZE},
    "report": {"analyze", *BELOW_ANALYZE},
    "analyze": BELOW_ANALYZE,
    "trace": {"ledger", "stack"},
    "pool": {"ledger"},
}

# Sub-folders, lowest first. Each may include those before it. "." is the folder's own files.
LAYERS = {
    "runtime": ". core sync alloc pools track work service",
    "analyze": "model stacks tensors ooms history findings workload formats xla files plan replay",
    "report": ". text json html export commands",
    "cli": "common control run reports fit .",
}

each_folder = pytest.mark.parametrize(
    "folder", sorted(path.name for path in SRC.iterdir() if path.is_dir() and path.name != "sim")
)


def c_files(folder):
    return [path.relative_to(SRC) for path in sorted((SRC / folder).rglob("*.[chS]"))]


def included_names(source):
    return re.findall(r'^\s*#\s*include\s*[<"](.+?)[>"]', (SRC / source).read_text(), re.M)


@cache
def includes(folder):
    """Each file with each header of src/ that it includes, however it spells the path."""
    return [
        (source, path.resolve().relative_to(SRC))
        for source in c_files(folder)
        for name in included_names(source)
        for path in (SRC / source.parent / name, SRC / name)
        if path.is_file() and path.resolve().is_relative_to(SRC)
    ]


def cycles(edges):
    """The largest sets of nodes in which each leads to all the others."""
    successors = defaultdict(set)
    for start, end in edges:
        successors[start].add(end)

    def reach(start):
        seen, pending = set(), [start]
        while pending:
            new = successors.get(pending.pop(), set()) - seen
            seen |= new
            pending += new
        return seen

    reached = {node: reach(node) for node in successors}
    found = {frozenset(n for n in reached[node] if node in reached.get(n, ())) for node in reached}
    return sorted(sorted(cycle) for cycle in found if len(cycle) > 1)


def test_cycles_are_found_whole():
    assert cycles(["ab", "ba", "bc", "cb", "cd", "de", "ed", "ef", "ff"]) == [[*"abc"], [*"de"]]


def test_includes_are_found():
    assert (Path("cli/main.c"), Path("cli/common/command.h")) in includes("cli")


def test_includes_run_one_way_between_folders():
    wrong = []
    for source, header in includes("."):
        allowed = {source.parts[0], "base", *MAY_INCLUDE.get(source.parts[0], ())}
        if not {str(header), header.parts[0]} & allowed:
            wrong.append(f"{source} includes {header}")
    assert wrong == []


@each_folder
def test_includes_run_one_way_between_sub_folders(folder):
    layers = [Path(folder, name) for name in LAYERS.get(folder, ".").split()]
    assert {source.parent for source in c_files(folder)} <= {*layers}, "give it a place in LAYERS"
    upward = [
        f"{source} includes {header}"
        for source, header in includes(folder)
        if header.parent in layers[layers.index(source.parent) + 1 :]
    ]
    assert upward == []


@each_folder
def test_include_cycles_are_small(folder):
    """No cycle leaves its folder, since includes run one way between folders."""
    modules = [[str(path.with_suffix("")) for path in pair] for pair in includes(folder)]
    assert [cycle for cycle in cycles(modules) if len(cycle) > MOST_MODULES_IN_A_CYCLE] == []


@pytest.mark.parametrize("top", ["src", "tests", "scripts"])
def test_folders_are_small(top):
    counts = Counter(
        str(path.parent.relative_to(ROOT))
        for path in (ROOT / top).rglob("*")
        if path.suffix in SOURCE_SUFFIXES and not path.is_relative_to(SRC / "sim")
    )
    assert counts
    assert {name: count for name, count in counts.items() if count > MOST_SOURCES_IN_A_FOLDER} == {}


def test_each_tag_is_defined_once():
    """So that a search, a debugger and a reader all find the same type under a name."""
    places = defaultdict(list)
    for source in c_files("."):
        for tag in re.findall(r"\b(?:struct|union|enum) (vp_\w+) \{", (SRC / source).read_text()):
            places[tag].append(str(source))
    assert places
    assert {tag: sources for tag, sources in places.items() if len(sources) > 1} == {}


@pytest.mark.parametrize("folder", ["pool", "ledger"])
def test_pool_and_ledger_know_nothing_of_cuda(folder):
    names = {name for source in c_files(folder) for name in included_names(source)}
    assert names and not {"cuda.h", "nvml.h"} & names

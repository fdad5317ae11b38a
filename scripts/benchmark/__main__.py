"""Measures vrampool's CPU cost against its peers', on a simulated driver whose warm calls cost next
to nothing. docs/speed.md has the method.

It needs a build and a C++ compiler, and fetches CUB, RMM and heaptrack into the cache of
scripts/setup. PyTorch comes from `scripts/setup frameworks`. The status is 1 if a row could not be
measured.
"""

from __future__ import annotations

import argparse
import sys
import tempfile
from collections.abc import Callable, Collection
from pathlib import Path

from . import peers
from .figures import Sheet
from .report_rows import report
from .rig import ROOT, BenchError, Rig
from .rows import default, launch, live, stacks, threads, warm
from .torch_rows import torch

ROWS = {row.__name__: row for row in (warm, stacks, default, live, threads, launch, torch, report)}


def some_of(known: Collection[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [] if text == "none" else text.split(",")
        if not set(names) <= set(known):
            raise argparse.ArgumentTypeError(
                f'cannot read "{text}": choose among {",".join(known)}'
            )
        return names

    return parse


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        "scripts/bench",
        description=__doc__,
        epilog="rows:\n" + "\n".join(f"  {name:<9}{row.__doc__}" for name, row in ROWS.items()),
        formatter_class=argparse.RawTextHelpFormatter,
    )
    parser.add_argument("--rows", type=some_of(ROWS), default=ROWS, help="only these, with commas")
    parser.add_argument(
        "--peers",
        type=some_of(peers.NAMES),
        default=peers.NAMES,
        help=f"only these of {','.join(peers.NAMES)}, or none",
    )
    parser.add_argument(
        "--traces",
        nargs="+",
        type=Path,
        default=[ROOT / "tests/replay/gpt2_train.csv"],
        metavar="CSV",
        help="the op,id,bytes traces of the warm row, in place of the repository's one",
    )
    parser.add_argument("--quick", action="store_true", help="a smoke run: too short to trust")
    parser.add_argument("--build", type=Path, default=ROOT / "build", help="the build to measure")
    arguments = parser.parse_args()
    if not (arguments.build / "tests/bench/instant/libinstant_runtime.so").exists():
        parser.error(f"{arguments.build} holds no build: run scripts/setup && scripts/build")
    for trace in arguments.traces:
        if not trace.is_file():
            parser.error(f"{str(trace)!r} is not a file")
    if len({trace.name for trace in arguments.traces}) < len(arguments.traces):
        parser.error("two traces have the same name, which would be the label of both")
    return arguments


def main() -> int:
    arguments = read_arguments()
    print("CPU cost on a simulated driver. Calls and misses are the driver's, for each pair.")
    sheet, status = Sheet(), 0
    with tempfile.TemporaryDirectory() as scratch:
        rig = Rig(arguments.build.resolve(), Path(scratch), arguments.quick, arguments.traces)
        for name, row in ROWS.items():
            if name not in arguments.rows:
                continue
            sheet.begin(name, row.__doc__ or "")
            try:
                row(rig, sheet, arguments.peers)
            except BenchError as error:
                print(f"bench: {error}", file=sys.stderr)
                sheet.result("", "NOT MEASURED")
                status = 1
    sheet.end()
    return status


if __name__ == "__main__":
    sys.exit(main())

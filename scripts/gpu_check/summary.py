"""The summary, and the details behind it. Both are whole on disk after every result."""

from __future__ import annotations

import contextlib
import gzip
import json
import re
import threading
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

MIB, GIB = 2**20, 2**30
CONTROL_CHARACTERS = re.compile("[\x00-\x1f\x7f-\x9f\ud800-\udfff]")
LONGEST_LINE = 300
INDENT = 8


def mib(size_bytes: float | None) -> str:
    return "unknown" if size_bytes is None else f"{size_bytes / MIB:,.1f} MiB"


class Summary:
    """Any thread may add to it."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.details_path = path.with_name(f"{path.stem}-details.jsonl.gz")
        self.counts: Counter[str] = Counter()
        self.failures: list[str] = []
        self.surprises: list[str] = []  # the cases that the simulator gets wrong
        self._lock = threading.RLock()
        self.path.write_bytes(b"")
        self.details_path.write_bytes(b"")

    def say(self, *lines: str) -> None:
        text = "".join(CONTROL_CHARACTERS.sub(" ", line)[:LONGEST_LINE] + "\n" for line in lines)
        with self._lock:
            with self.path.open("a", encoding="utf-8") as file:
                file.write(text)
            # A dropped connection must not end the run.
            with contextlib.suppress(OSError):
                print(text.encode("ascii", "replace").decode(), end="", flush=True)

    def _add(self, verdict: str, line: str, *details: str) -> None:
        with self._lock:
            self.counts[verdict] += 1
            self.say(verdict.ljust(INDENT) + line, *(" " * (INDENT + 2) + one for one in details))

    def check(self, passed: bool, line: str, *details: str) -> bool:
        if not passed:
            self.failures.append(line)
        self._add("ok" if passed else "FAILED", line, *details)
        return passed

    def fail(self, line: str, *details: str) -> None:
        self.check(False, line, *details)

    def skip(self, line: str, *details: str) -> None:
        """A check that this machine cannot make, or that came to no answer."""
        self._add("skipped", line, *details)

    def note(self, line: str, *details: str) -> None:
        """A finding, which is neither right nor wrong."""
        self._add("note", line, *details)

    def keep(self, record: Mapping[str, object]) -> None:
        """Each record is a gzip member of its own, so a killed run leaves a readable file."""
        packed = gzip.compress(json.dumps(record).encode() + b"\n", compresslevel=1)
        with self._lock, self.details_path.open("ab") as file:
            file.write(packed)

"""Follows the log of a program that is still running."""

import json
import os
import time
from collections import Counter, defaultdict

from harness import TIMEOUT_S

DIRECTIONS = ("h2d", "d2h", "d2d", "p2p", "memset")
# Samples come quickly, and no idle memory goes back while a test looks.
WATCHED = {"VRAMPOOL_INTERVAL": "2ms", "VRAMPOOL_DECAY": "1h"}
# By default a block is kept only once its size has been asked for again. This keeps the first too.
KEEPING = {"VRAMPOOL_CACHE": "256M"}


def wait_for(condition, what):
    """Returns the condition's first true value."""
    deadline = time.monotonic() + TIMEOUT_S
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(0.001)
    return value


def pick(record, *fields):
    return tuple(record[field] for field in fields)


class Span:
    """Consecutive samples of one device."""

    def __init__(self, samples):
        self.samples = samples
        self.last = samples[-1]

    def total(self, field):
        return sum(sample[field] for sample in self.samples)

    def totals(self, *fields):
        return tuple(self.total(field) for field in fields)

    def traffic(self):
        """(count, bytes) for each direction that had any."""
        sums = defaultdict(Counter)
        for sample in self.samples:
            for direction, figures in sample["transfers"].items():
                sums[direction].update(count=figures["count"], bytes=figures["bytes"])
        return {d: pick(s, "count", "bytes") for d, s in sums.items() if any(s.values())}


class Watch:
    def __init__(self, folder, process):
        self._folder = folder
        self._process = process
        self._inode, self._offset = None, 0
        self._unseen = defaultdict(list)

    def path(self):
        pattern = f"*.{self._process.pid}.jsonl"
        return wait_for(lambda: next(self._folder.glob(pattern), None), "the log")

    def _read(self):
        assert self._process.poll() is None, "the program has ended"
        try:
            with self.path().open("rb") as log:
                inode = os.fstat(log.fileno()).st_ino
                if inode != self._inode:  # a slow test outlives a segment, whose end it misses
                    self._inode, self._offset = inode, 0
                log.seek(self._offset)
                *lines, _unfinished = log.read().split(b"\n")
        except FileNotFoundError:  # between segments
            return
        for line in lines:
            self._offset += len(line) + 1
            record = json.loads(line)
            if record["type"] == "sample":
                self._unseen[record["device"]].append(record)

    def look(self, device=0):
        """The samples since the last look, up to one that was taken after this call began.

        The next sample to appear may have been taken already; the one after it cannot.
        """
        self._read()
        wanted = len(self._unseen[device]) + 2

        def arrived():
            self._read()
            return len(self._unseen[device]) >= wanted

        wait_for(arrived, f"samples of device {device}")
        return Span(self._unseen.pop(device))

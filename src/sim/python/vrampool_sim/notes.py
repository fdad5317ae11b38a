"""What the shim has to say: to `vrampool fit`, or to the user of `vrampool run --simulate`.

Where VPSIM_NOTES names a file, each note is appended to it as one line of JSON, with `type` and
`pid`. Otherwise caveats and refusals are said once on standard error, and the rest is dropped.

    {"type": "caveat", "pid": 7, "message": "A sentence.", "where": "/a/train.py:9", "count": 1}
    {"type": "refusal", "pid": 7, "message": "A sentence.", "where": null}

A caveat is written again each time its count doubles, and by flush(), since a process may be
killed at any time. Of the lines with the same pid, message and where, the last one counts.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import sys
import threading
from types import FrameType
from typing import NoReturn

_PATH = os.environ.get("VPSIM_NOTES")
_LIBRARY_FOLDERS = (os.path.dirname(__file__) + "/", os.path.dirname(os.__file__) + "/", "<frozen")
_LIBRARY_PARTS = (
    "/site-packages/",
    "/dist-packages/",
    "/huggingface/modules/",
    "/torchinductor_",
    "<eval_with_key",
)

_counts: dict[tuple[str, str | None], int] = {}


@functools.cache
def is_users(file: str) -> bool:
    return not file.startswith(_LIBRARY_FOLDERS) and not any(p in file for p in _LIBRARY_PARTS)


def where() -> str | None:
    """The innermost `file:line` of the user's own code that led here."""
    # Autograd's threads have no frames of the user's. The main thread is then in backward().
    main = threading.main_thread().ident or 0
    for start in (sys._getframe(), sys._current_frames().get(main)):
        frame: FrameType | None = start
        while frame is not None:
            if is_users(frame.f_code.co_filename):
                return f"{frame.f_code.co_filename}:{frame.f_lineno}"
            frame = frame.f_back
    return None


def record(kind: str, **fields: object) -> None:
    """Notes a fact for `vrampool fit`."""
    if _PATH:
        line = json.dumps({"type": kind, "pid": os.getpid(), **fields}) + "\n"
        # One unbuffered write, so that the lines of several processes do not mix.
        with open(_PATH, "ab", buffering=0) as file:
            file.write(line.encode())


def _say(label: str, message: str, place: str | None) -> None:
    text = f"vrampool: {label}: {place + ': ' if place else ''}{message}"
    shown = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)
    with contextlib.suppress(OSError):
        os.write(2, f"{shown}\n".encode())


def caveat(message: str, place: str | None = None) -> None:
    """Says in a whole sentence why a figure may be wrong. The place defaults to where()."""
    place = place or where()
    count = _counts[message, place] = _counts.get((message, place), 0) + 1
    if count & (count - 1) == 0:
        record("caveat", message=message, where=place, count=count)
    if count == 1 and not _PATH:
        _say("caveat", message, place)


def flush() -> None:
    """Brings the counts up to date. Call it before ending a process without its exit handlers."""
    for (message, place), count in list(_counts.items()):
        if count & (count - 1):
            record("caveat", message=message, where=place, count=count)


def refuse(message: str) -> NoReturn:
    """Says why the job cannot be simulated, and ends the process with status 1.

    It raises no exception and runs no exit handler, since a handler might save a checkpoint.
    """
    place = where()
    flush()
    record("refusal", message=message, where=place)
    for stream in (sys.stdout, sys.stderr):
        with contextlib.suppress(Exception):
            stream.flush()
    if not _PATH:
        _say("cannot simulate this job", message, place)
    os._exit(1)


atexit.register(flush)
os.register_at_fork(after_in_child=_counts.clear)

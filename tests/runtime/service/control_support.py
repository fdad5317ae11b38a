"""Looks at the control socket of a process that the test started."""

import os
import socket
from contextlib import suppress
from pathlib import Path

from harness import TIMEOUT_S

AWAKE = b"vrampool 1\nok\nalready awake\n"


def descriptors(pid):
    links = {}
    for entry in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            links[int(entry.name)] = os.readlink(entry)
    return links


def open_flags(pid, fd):
    words = Path(f"/proc/{pid}/fdinfo/{fd}").read_text().split()
    return int(words[words.index("flags:") + 1], 8)


def listeners(pid):
    """The name on each of the process's listening descriptors."""
    rows = [line.split() for line in Path("/proc/net/unix").read_bytes().splitlines()]
    names = {
        f"socket:[{row[6].decode()}]": row[7][1:]
        for row in rows
        if len(row) == 8 and row[3] == b"00010000" and row[7].startswith(b"@vrampool.")
    }
    return {fd: names[link] for fd, link in descriptors(pid).items() if link in names}


def name_of(pid):
    (name,) = listeners(pid).values()
    return name


def connect(name):
    client = socket.socket(socket.AF_UNIX)
    try:
        client.connect(b"\0" + name)
    except OSError:
        client.close()
        raise
    client.settimeout(TIMEOUT_S)
    return client


def read_all(client):
    answer = b""
    with suppress(ConnectionResetError):  # follows the answer, if some of the request went unread
        while piece := client.recv(4096):
            answer += piece
    return answer


def ask(pid, request):
    with connect(name_of(pid)) as client:
        with suppress(ConnectionError):
            client.sendall(request)
        return read_all(client)


def server_status(pid):
    (task,) = (
        task
        for task in Path(f"/proc/{pid}/task").iterdir()
        if (task / "comm").read_text() == "vrampool-ctl\n"
    )
    status = dict(line.split(":\t", 1) for line in (task / "status").read_text().splitlines())
    ticks = sum(map(int, (task / "stat").read_text().split()[13:15]))
    return int(status["voluntary_ctxt_switches"]), ticks / os.sysconf("SC_CLK_TCK")

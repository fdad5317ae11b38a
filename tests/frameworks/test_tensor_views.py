"""Every view of a PyTorch run names its tensors, and not the lines that grew the cache."""

import csv
import io
import json
import re
import signal

import pytest

from harness import MIB, ROOT, fetched

pytestmark = pytest.mark.frameworks

CASE = ROOT / "tests/frameworks/views_case.py"
WEIGHTS = 4 * (2048 * 2048 + 2048)


def where(text):
    lines = CASE.read_text().splitlines()
    return f"{CASE.name}:{next(at for at, line in enumerate(lines, 1) if text in line)}"


def test_tensors_are_the_holders_in_every_view(scenarios):
    def train(folder, *argv, flags=()):
        python = fetched("torch-cu12") / "bin/python"
        run = ["run", "--simulate", f"--dir={folder}", *flags, "--", python, CASE, *argv]
        done = scenarios.command(
            *run, status=-signal.SIGKILL, simulate=False, TMPDIR=scenarios.sandbox.folder
        )
        return int(done.stdout)

    held = train("a", 20, 0)
    train("b", 40, 50000, flags=["--disk=1M"])
    kept = where("kept.append")

    text = " ".join(scenarios.command("report", "a").stdout.split())
    assert "At the peak, tensors held" in text and "libc10_cuda" not in text
    assert re.search(rf"optimizer 2 {where('optimizer.step')} > adam.py:\d+", text)
    assert f"{where('backward()')} > AddmmBackward0" in text

    export = scenarios.command("export", "a", "--format=csv", "--table=tensor_holders").stdout
    rows = [row for row in csv.DictReader(io.StringIO(export)) if row["moment"] == "end"]
    assert sum(int(row["bytes"]) for row in rows) == held
    assert sum(int(row["bytes"]) for row in rows if row["where"] == kept) == 6 * 20 * MIB

    metrics = scenarios.command("export", "a", "--format=prometheus").stdout
    assert re.search(rf"^vrampool_tensor_bytes{{.*}} {held}$", metrics, re.M)
    assert re.search(rf'^vrampool_tensor_category_bytes{{.*"parameter"}} {WEIGHTS}$', metrics, re.M)

    events = json.loads(scenarios.command("export", "a", "--format=perfetto").stdout)["traceEvents"]
    levels = [event["args"]["all"] for event in events if event["name"] == "GPU 0 tensors, MiB"]
    assert max(levels) == pytest.approx(scenarios.device("a")["peak_tensor_bytes"] / MIB)

    # The second run is too long for its files to have each event at the mark.
    for folder, size in [("a", 20 * MIB), ("b", 40 * MIB)]:
        since = scenarios.device(folder, "--since=warm")["since"]["tensors"]
        grown = [(each["where"], each["bytes"], each["count"]) for each in since["holders"]]
        assert grown == [(kept, 4 * size, 4)]

    first = json.loads(scenarios.command("diff", "--json", "a", "b").stdout)["tensor_holders"][0]
    assert (first["where"], first["b"]) == (kept, 2 * first["a"])

"""`export --format snapshot` in PyTorch's own viewer."""

import struct
import subprocess

import pytest
from memory_viz import VIEWS, write_page

from harness import ROOT

pytestmark = pytest.mark.viewers


@pytest.fixture
def show(scenarios, browser, tmp_path):
    def show(source, view):
        scenarios.command("export", "--format=snapshot", "-o", "out.pickle", source)
        page = write_page(tmp_path / "viewer.html", (tmp_path / "out.pickle").read_bytes(), view)
        return browser.open(page)

    return show


def point_at(browser, selector):
    """The text that the viewer shows for each match in turn."""
    return browser.run(
        "return [...document.querySelectorAll(arguments[0])].map((each) => {"
        "  each.dispatchEvent(new MouseEvent('mouseover', {bubbles: true}));"
        "  return [...document.querySelectorAll('pre')].at(-1).textContent;"
        "})",
        selector,
    )


def test_a_snapshot_that_began_mid_run_and_has_an_error(show):
    sample = ROOT / "tests/samples/snapshot.pickle"
    browser = show(sample, VIEWS[0])
    assert any(
        "snap.py:6" in text and "1000 bytes" in text for text in point_at(browser, "polygon")
    )
    assert browser.console_errors() == []

    browser = show(sample, VIEWS[1])
    assert "OOM (requested 400.0GiB" in browser.text()
    point_at(browser, "pre")
    browser.run(
        "for (const each of document.querySelectorAll('pre'))"
        "  each.dispatchEvent(new MouseEvent('mousedown', {bubbles: true}))"
    )
    assert browser.texts("rect") != []
    assert browser.console_errors() == []

    browser = show(sample, VIEWS[2])
    assert len(browser.texts("polygon")) > 1
    assert browser.console_errors() == []


def test_a_run_that_was_killed(show, scenarios, sandbox):
    """The mock of PyTorch makes three tensors of 1,536 bytes in `maker_1`, and frees one."""
    operations = [(0, 1, slot, 1536) for slot in range(3)] + [(1, 0, 1, 0)]
    script = sandbox.folder / "script"
    script.write_bytes(bytes(8) + b"".join(struct.pack("BBHI", *each) for each in operations))
    argv = [
        sandbox.build.program(f"runtime/track/{name}") for name in ("trainer", "libc10_cuda.so")
    ]
    with subprocess.Popen(
        [*argv, script, "wait"],
        env=sandbox.environment(),
        cwd=sandbox.folder,
        stdout=subprocess.PIPE,
    ) as process:
        process.stdout.readline()
        process.kill()

    browser = show(scenarios.logs, VIEWS[0])
    shown = [text for text in point_at(browser, "polygon") if "maker_1" in text]
    assert len({text for text in shown if "Size: 1.5KiB" in text}) == 3
    assert browser.console_errors() == []
    browser = show(scenarios.logs, VIEWS[1])
    assert "(3.0KiB (3072 bytes) allocated / 256.0MiB" in browser.text()
    assert browser.console_errors() == []

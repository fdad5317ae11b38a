"""Help, versions and wrong usage."""

import json
import re
import subprocess

import pytest

from harness import ROOT

COMMANDS = [
    "run",
    "report",
    "top",
    "diff",
    "export",
    "fit",
    "replay",
    "plan",
    "trim",
    "sleep",
    "wake",
    "probe",
]


def test_version(vrampool):
    assert re.fullmatch(r"vrampool \d+\.\d+\.\d+\n", vrampool("--version").stdout)


def test_overview_lists_the_commands(vrampool):
    page = vrampool("--help").stdout
    assert re.findall(r"^  ([a-z][a-z-]+)  +\w", page, re.M) == [*COMMANDS, "help"]
    assert vrampool("help").stdout == page
    assert vrampool(status=2).stderr == page


@pytest.mark.parametrize("name", COMMANDS)
def test_help_pages_agree_fit_and_are_documented(vrampool, name):
    page = vrampool("help", name).stdout
    assert page.startswith(f"Usage: vrampool {name}")
    assert page == vrampool(name, "--help").stdout == vrampool(name, "-h").stdout
    assert max(map(len, page.splitlines())) <= 80
    docs = (ROOT / "docs/command.md").read_text() + (ROOT / "docs/settings.md").read_text()
    assert [flag for flag in re.findall(r"^  (--[a-z-]+)", page, re.M) if flag not in docs] == []


@pytest.mark.parametrize(
    ("argv", "message"),
    [
        (["frobnicate"], "unknown command 'frobnicate'"),
        (["--frobnicate"], "unknown flag '--frobnicate'"),
        (["help", "frobnicate"], "unknown command 'frobnicate'"),
        (["\x1b[2J"], r"unknown command '\x1b[2J'"),
        (["run"], "name a program"),
        (["run", "--frobnicate", "true"], "unknown flag --frobnicate"),
        (["run", "-x", "true"], "unknown flag -x"),
        (["run", "--dir"], "--dir needs a value"),
        (["run", "--dir", "--", "true"], "--dir needs a value"),
        (["run", "--simulate=voodoo2", "true"], '"voodoo2": expected h100'),
        (["run", "--devices", "2", "true"], "--devices needs --simulate"),
        (["run", "--simulate", "--devices=0", "true"], "expected a number from 1"),
        (["run", "--simulate", "--devices=two", "true"], "expected a number from 1"),
        (["report", "--json=yes"], "--json takes no value"),
        (["export", "--format=xml"], "expected one of perfetto, prometheus, csv, snapshot, xla"),
        (["export", "--format=xla", "--table=events"], "--table is for --format csv"),
        (["plan"], "name one file"),
        (["plan", "a", "b"], "name one file"),
        (["plan", "a", "--seconds", "-1"], "expected a time"),
        (["plan", "a", "--rounds", "-1"], "expected a whole number"),
        (["plan", "a", "--seed", "9" * 30], "expected a whole number"),
        (["plan", "a", "--device", "1x"], "expected a whole number"),
        (["plan", "a", "--align", "0"], "expected a power of two"),
        (["plan", "a", "--align", "48"], "expected a power of two"),
        (["plan", "a", "--align", "2G"], "expected a power of two"),
        (["plan", "a", "--json", "--xla", "-"], "cannot share standard output"),
        (["trim"], "name a process"),
        (["sleep", "0"], "'0' is not a PID"),
        (["wake", "12x"], "'12x' is not a PID"),
        (["wake", "9" * 30], "is not a PID"),
        (["sleep", "--timeout", "soon"], "expected a time"),
        (["probe", "now"], "unexpected argument 'now'"),
        (["probe", "--timeout", "soon"], "expected a time"),
    ],
)
def test_wrong_usage(vrampool, argv, message):
    done = vrampool(*argv, status=2)
    assert message in done.stderr
    assert done.stdout == ""


def test_a_full_disk_is_a_failure(build):
    with open("/dev/full", "w") as full:
        done = subprocess.run(
            [build.command, "--help"], stdout=full, stderr=subprocess.PIPE, text=True, check=False
        )
    assert done.returncode == 1
    assert "cannot write the output" in done.stderr


def test_the_command_does_not_link_the_driver(build):
    needed = subprocess.check_output(["readelf", "--dynamic", build.command], text=True)
    assert "libjansson" in needed
    assert "libcuda" not in needed
    assert "libnvidia" not in needed


def test_each_listed_flag_is_parsed_as_its_help_shows(vrampool):
    for page in json.loads(vrampool("describe-commands").stdout)["commands"]:
        shown = vrampool("help", page["name"]).stdout
        for flag in page["flags"] if page["name"] != "help" else []:
            assert f"\n  {flag['term']}" in shown
            name = flag["names"][-1]
            if not flag["value"]:
                done = vrampool(page["name"], f"{name}=1", status=2)
                assert f"{name} takes no value" in done.stderr
            elif not flag["is_value_optional"]:
                assert f"{name} needs a value" in vrampool(page["name"], name, status=2).stderr
            for choice in flag["choices"]:
                assert vrampool(page["name"], f"{name}={choice}", "--help").stdout == shown

"""Settings: their spellings, their errors and their manual."""

import re

import pytest

from harness import GIB, ROOT


def settings_in_force(vrampool, *flags, **variables):
    vrampool("run", "--simulate", *flags, vrampool.workload, "alloc=1", **variables)
    (process,) = vrampool.json("report")["processes"]
    return process["settings"]


def test_the_manual_lists_what_help_lists(vrampool):
    page = vrampool("help", "run").stdout.partition("Settings")[2]
    entry = r"^  (--[a-z-]+).*?\[(VRAMPOOL_\w+)(?:, default (\S+))?\]"
    row = r"^\| `(VRAMPOOL_\w+)` \| `(--[a-z-]+)[^`]*` \| (?:`(\S+)`)?"
    helped = [(name, flag, value) for flag, name, value in re.findall(entry, page, re.M | re.S)]
    assert len(helped) >= 10
    assert re.findall(row, (ROOT / "docs/settings.md").read_text(), re.M) == helped


@pytest.mark.parametrize(
    ("name", "spellings", "value"),
    [
        ("cache", ["8G", "8g", "8GB", "8Gi", " 8 GiB ", "8192M", "8.0G", str(8 * GIB)], 8 * GIB),
        ("cache", ["AUTO", "", "  "], "auto"),
        ("decay", ["90", "90s", "1.5m", "90000 MS", "0.025h"], 90),
        ("pool", ["off", " Off "], "off"),
    ],
)
def test_spellings(vrampool, name, spellings, value):
    for spelling in spellings:
        assert settings_in_force(vrampool, f"--{name}={spelling}")[name] == value, spelling


def test_a_flag_overrides_its_variable(vrampool):
    variables = {"VRAMPOOL_FILL": "rubbish", "VRAMPOOL_TIMING": "all"}
    settings = settings_in_force(vrampool, "--fill", "zero", **variables)
    assert (settings["fill"], settings["timing"]) == ("zero", "all")


@pytest.mark.parametrize("flags", [["--disable"], ["--disable=yes"], ["--disable", "1"]])
def test_disable_leaves_no_log(vrampool, flags):
    vrampool("run", "--simulate", *flags, vrampool.workload, "alloc=1")
    assert not vrampool.sandbox.log_dir.exists()


@pytest.mark.parametrize(
    ("name", "value", "forms"),
    [
        ("pool", "arena", "one of cache, vmm, off"),
        ("cache", "8 gigs", "a size such as"),
        ("cache", "-1", "a size such as"),
        ("cache", "1,5G", "a size such as"),
        ("cache", "99999999999999999999", "a size such as"),
        ("decay", "soon", "a time from 0"),
        ("interval", "0", "a time from 1ms"),
        ("disable", "maybe", "0 or 1"),
    ],
)
def test_a_bad_value_stops_the_run(vrampool, name, value, forms):
    variable = f"VRAMPOOL_{name.upper()}"
    for done in (
        vrampool("run", f"--{name}={value}", "echo", "ran", status=2),
        vrampool("run", "echo", "ran", status=2, **{variable: value}),
    ):
        assert f'{variable}="{value}"' in done.stderr
        assert forms in done.stderr
        assert done.stdout == ""


def test_every_unknown_name_is_reported(vrampool):
    done = vrampool("run", "true", status=2, VRAMPOOL_POLL="off", VRAMPOOL_DEKAY="1")
    assert "unknown setting VRAMPOOL_POLL=off" in done.stderr
    assert "unknown setting VRAMPOOL_DEKAY=1" in done.stderr


def test_a_german_locale_changes_no_number(vrampool, german):
    german = vrampool.foreign(**german)
    assert vrampool.sandbox.run("locale", "decimal_point", preload=False, **german).stdout == ",\n"

    settings = settings_in_force(vrampool, "--cache=1.5G", "--decay=0.25", **german)
    assert (settings["cache"], settings["decay"]) == (3 * GIB // 2, 0.25)
    assert "1.00 MiB" in vrampool("report", **german).stdout
    assert vrampool.json("report", **german) == vrampool.json("report")

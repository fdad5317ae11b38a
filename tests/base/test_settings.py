"""Settings, and what the library says on standard error."""

import pytest

from harness import GIB, KIB, MIB
from watch import pick

DEFAULTS = {
    "pool": "cache",
    "cache": "auto",
    "decay": 1,
    "fill": "auto",
    "retain": 0,
    "dir": "vrampool-logs",
    "interval": 1,
    "timing": "copies",
    "verbosity": "summary",
}
UNSET = {"VRAMPOOL_INTERVAL": "", "VRAMPOOL_DECAY": ""}


def run(start, **environment):
    """The settings in force, and the lines on standard error."""
    program = start(**UNSET | environment)
    for _ in range(4):
        program.free(program.alloc(6 * MIB))
    return program.finish().records[0]["settings"], program.stderr().splitlines()


def test_defaults(start):
    settings, _ = run(start)
    assert pick(settings, *DEFAULTS) == tuple(DEFAULTS.values())


def test_values_ignore_case_and_spaces(start):
    settings, lines = run(
        start,
        VRAMPOOL_POOL=" OFF ",
        VRAMPOOL_CACHE="8 GiB",
        VRAMPOOL_DECAY="2M",
        VRAMPOOL_INTERVAL="250ms",
        VRAMPOOL_TIMING="All",
        VRAMPOOL_VERBOSITY="\tQuiet",
    )
    expected = {"pool": "off", "cache": 8 * GIB, "decay": 120, "interval": 0.25, "timing": "all"}
    assert pick(settings, *expected) == tuple(expected.values())
    assert lines == []


@pytest.mark.parametrize(
    ("name", "value", "a_form"),
    [
        ("pool", "fast", "cache"),
        ("cache", "-1G", "512M"),
        ("cache", "99999999999999999999", "512M"),
        ("decay", "1,5s", "1.5s"),
        ("fill", "ones", "zero"),
        ("interval", "0", "500ms"),
        ("interval", "nan", "500ms"),
        ("timing", "kernels", "copies"),
        ("disable", "maybe", "0 or 1"),
    ],
)
def test_a_bad_value_gets_one_warning_and_then_the_default(start, name, value, a_form):
    variable = f"VRAMPOOL_{name.upper()}"
    settings, (warning,) = run(start, VRAMPOOL_VERBOSITY="quiet", **{variable: value})
    assert all(part in warning for part in (variable, value, a_form))
    assert settings[name] == DEFAULTS.get(name, False)


def test_each_mistake_gets_its_own_warning(start):
    mistakes = {"VRAMPOOL_POOOL": "off", "VRAMPOOL_VERBOSITY": "loud", "VRAMPOOL_FILL": "\x1b[2J\n"}
    settings, lines = run(start, **mistakes)
    for variable in mistakes:
        assert sum(f"{variable}=" in line for line in lines) == 1, variable
    assert all(line.isprintable() and line.startswith("vrampool") for line in lines)
    assert pick(settings, *DEFAULTS) == tuple(DEFAULTS.values())


def test_a_program_that_never_touches_cuda_hears_nothing(sandbox):
    done = sandbox.run("true", VRAMPOOL_POOL="fast", VRAMPOOL_VERBOSITY="debug")
    assert (done.stdout, done.stderr) == ("", "")
    assert not sandbox.log_dir.exists()


def test_the_summary_comes_at_exit_in_a_few_lines(start):
    program = start()
    for _ in range(4):
        program.free(program.alloc(6 * MIB))
    program.look()
    assert program.stderr() == ""
    log = program.finish()
    text = program.stderr()
    assert 1 <= len(text.splitlines()) <= 5
    for fact in ("device 0", "simulated", "6.00 MiB", "2 of 4", log.path.name):
        assert fact in text


def test_each_verbosity_says_more_than_the_last(start):
    quiet, summary, debug = (
        len(run(start, VRAMPOOL_VERBOSITY=level)[1]) for level in ("quiet", "summary", "debug")
    )
    assert 0 == quiet < summary < debug


def test_disable_only_forwards(sandbox, start):
    program, bare = start(VRAMPOOL_DISABLE=1), start(preload=False)
    for each in (program, bare):
        for _ in range(3):
            each.free(each.alloc(KIB))
    assert program.driver_calls("cuMemFree_v2") == 3
    assert program.thread_count() == bare.thread_count()
    program.end()
    assert program.stderr() == ""
    assert not sandbox.log_dir.exists()

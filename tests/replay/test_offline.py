"""`vrampool replay` against live runs of the same traces."""

import json
import random
import re

import pytest
from test_replay import GPT2, GPT2_ALLOCATIONS, GPT2_PEAK, HEADER, shared_traces, tight_card

from harness import GIB, MIB

FIELDS = ["peak_live_bytes", "peak_owned_bytes", "alloc_count", "free_count", "pool_hits"]
FIELDS += ["driver_alloc_count"]
POOLS = ["off", "cache", "vmm"]


@pytest.fixture
def offline(scenarios):
    return lambda *argv: json.loads(scenarios.command("replay", "--json", *argv).stdout)


@pytest.fixture
def live(build, sandbox):
    def run(trace, pool, card, **settings):
        """As the command's JSON."""
        for old in sandbox.log_dir.glob("*"):
            old.unlink()
        done = sandbox.run(
            *[build.program("replay/replay"), trace, "--no-work", "--count-calls"],
            status=None,
            **{"VRAMPOOL_POOL": pool, "VRAMPOOL_DECAY": "1h", "VPSIM_MODEL": card} | settings,
        )
        assert done.returncode == 0 or "OUT_OF_MEMORY" in done.stderr
        summary = sandbox.log().summary()
        figures = {name: summary[name] for name in FIELDS} | {"fits": done.returncode == 0}
        if figures["fits"]:
            figures["driver_call_count"] = int(re.match(r"\d+", done.stdout)[0])
        return figures

    return run


def agree(offline, live, trace, card, *flags, **settings):
    pools = offline(trace, "--device-memory", card, *flags)["pools"]
    assert [pool["pool"] for pool in pools] == POOLS
    for pool in pools:
        true = live(trace, pool["pool"], card, **settings)
        assert {name: pool[name] for name in true} == true, pool["pool"]
    return pools


@pytest.mark.parametrize("trace", shared_traces())
def test_it_agrees_with_a_live_run_of_a_shared_trace(build, offline, live, trace):
    if build.sanitized:
        pytest.skip("too slow under a sanitizer")
    for card in (80 * GIB, tight_card(trace)):
        agree(offline, live, trace, card)


def random_trace(path, seed):
    chance, held, lines = random.Random(seed), [], []
    for number in range(600):
        if held and chance.random() < (0.4, 0.7)[number // 100 % 2]:
            lines.append("free,{},{}\n".format(*held.pop(chance.randrange(len(held)))))
        else:
            held.append(
                (number, chance.randint(1, 7) << chance.randrange(27) | chance.randrange(2))
            )
            lines.append("alloc,{},{}\n".format(*held[-1]))
    path.write_text(HEADER + "".join(lines))
    return path


@pytest.mark.parametrize("seed", range(6))
def test_the_smallest_card_fits_live_and_one_mib_less_does_not(offline, live, tmp_path, seed):
    trace = random_trace(tmp_path / "random.csv", seed)
    for index, pool in enumerate(agree(offline, live, trace, 80 * GIB)):
        smallest = pool["smallest_device_bytes"]
        assert agree(offline, live, trace, smallest)[index]["fits"]
        refused = agree(offline, live, trace, smallest - MIB)[index]
        assert not refused["fits"] and refused["refused_bytes"] > 0


@pytest.mark.parametrize("most_idle", ["0", "64M"])
def test_it_follows_the_cache_setting(offline, live, tmp_path, most_idle):
    trace = random_trace(tmp_path / "random.csv", 9)
    agree(offline, live, trace, 8 * GIB, "--cache", most_idle, VRAMPOOL_CACHE=most_idle)


@pytest.mark.parametrize("pool", POOLS)
def test_our_own_trace_replays_to_its_own_figures(offline, live, scenarios, pool):
    true = live(GPT2, pool, "24G")
    figures = offline(scenarios.trace(), "--pool", pool, "--decay", "1h")
    assert {name: figures[name] for name in true} == true
    assert (figures["device_memory_bytes"], len(figures["pools"])) == (24 * GIB, 1)


@pytest.mark.parametrize("pool", ["cache", "vmm"])
def test_a_traces_pauses_let_idle_memory_decay(offline, scenarios, pool):
    scenarios.play("use_scratch=2", "sleep_ms=300", "use_scratch=1")
    hits = [
        offline(scenarios.trace(), "--pool", pool, "--decay", t)["pool_hits"] for t in ("0.1", "1h")
    ]
    assert hits[1] == hits[0] + 1


def test_the_head_of_the_json_is_the_default_pools(offline):
    figures = offline(GPT2)
    assert figures | figures["pools"][1] == figures
    assert (figures["fits"], figures["alloc_count"]) == (True, GPT2_ALLOCATIONS)
    assert figures["needed_bytes"] == figures["peak_live_bytes"] == GPT2_PEAK


def test_the_text_says_which_pool_fits(scenarios):
    text = scenarios.command("replay", GPT2, "--device-memory", tight_card(GPT2)).stdout
    assert re.search(r"no pool +cache +vmm\nFits +no +no +yes\n", text)
    assert "is refused" in text and "simulated" in text


@pytest.mark.parametrize(
    "flags",
    [["--pool=best"], ["--device-memory=0"], ["--device-memory=5T"], ["--device=x"], [GPT2]],
)
def test_wrong_usage(scenarios, flags):
    assert "replay --help" in scenarios.command("replay", GPT2, *flags, status=2).stderr


def test_what_a_rotated_trace_lacks_counts_in_the_answer_with_the_rest(offline, scenarios):
    scenarios.play("load_weights=100", "use_scratch=60000", VRAMPOOL_DISK="1M")
    figures = offline(scenarios.logs)
    alone, whole = figures["smallest_device_bytes"], figures["smallest_device_with_other_bytes"]
    assert whole == alone + figures["other_bytes"] >= scenarios.device()["peak_live_bytes"]
    for card, answer in ((alone, False), (whole, True)):
        figures = offline(scenarios.logs, "--device-memory", card)
        assert (figures["fits"], figures["fits_with_other"]) == (True, answer)
    text = scenarios.command(
        "replay", scenarios.logs, "--device-memory", alone, "--pool=cache"
    ).stdout
    assert re.search(r"Fits +yes\n +with the rest +no\n", text)

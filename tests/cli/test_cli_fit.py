"""The verdicts of `vrampool fit`, on a C program whose needs are known."""

import random

import pytest
from cli_support import flowing

from harness import GIB, MIB

# What CUDA reports, in MiB.
CARDS = {
    "t4": 14913,
    "v100": 16130,
    "v100-32gb": 32494,
    "a10g": 22587,
    "l4": 22490,
    "l40s": 45373,
    "a100-40gb": 40326,
    "a100": 81051,
    "h100": 81079,
    "h200": 143156,
    "b200": 182631,
    "rtx3090": 24121,
    "rtx4090": 24081,
    "rtx5090": 32101,
}


@pytest.fixture(autouse=True)
def _shells_may_leak(monkeypatch):
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")


@pytest.fixture
def fit(vrampool):
    def answer(*argv, status):
        return vrampool.json("fit", *argv, status=status)

    return answer


def test_a_job_that_fits(vrampool, fit):
    answer = fit("--card=l4", vrampool.workload, "alloc=4096", "alloc=2048", "free", status=0)
    assert (answer["fits"], answer["steps"], answer["largest"]) == (True, 0, None)
    assert (answer["peak_reserved_bytes"], answer["peak_tensor_bytes"]) == (6 * GIB, None)
    assert (answer["card_bytes"], answer["overhead_bytes"]) == (22490 * MIB, 256 * MIB)
    assert answer["headroom_bytes"] == (22490 - 256 - 6144) * MIB
    assert (answer["caveats"], len(answer["runs"])) == ([], 1)


def test_15_gib_do_not_fit_a_t4_and_the_answer_says_what_would(vrampool, fit):
    job = [vrampool.workload, "alloc=15000", "alloc=360"]
    answer = fit("--card=t4", *job, status=1)
    assert (answer["fits"], answer["peak_reserved_bytes"]) == (False, 15 * GIB)
    assert answer["headroom_bytes"] == (14913 - 133 - 15360) * MIB
    assert {card["name"]: card["card_bytes"] // MIB for card in answer["cards"]} == CARDS
    assert [card["name"] for card in answer["cards"] if not card["fits"]] == ["t4"]

    text = flowing(vrampool("fit", "--card=t4", *job, status=1).stdout)
    assert "No: it does not fit on t4" in text and "Short by 580.00 MiB" in text
    assert "context (estimate) 133.00 MiB" in text and "It fits on v100, l4," in text


@pytest.mark.parametrize("mib", [15800, 23700])
def test_what_it_says_of_other_cards_is_what_a_run_there_says(vrampool, fit, mib):
    job = [vrampool.workload, f"alloc={mib}"]
    for card in fit(*job, status=0)["cards"]:
        there = fit("--card", card["name"], *job, status=int(not card["fits"]))
        assert (there["fits"], there["card_bytes"]) == (card["fits"], card["card_bytes"])


def test_the_allowance_can_turn_the_answer_and_a_caveat_says_so(vrampool, fit):
    for mib, fits in ((14780, True), (14782, False)):
        answer = fit("--card=t4", vrampool.workload, f"alloc={mib}", status=int(not fits))
        assert answer["fits"] is fits
        assert any("allowance of 133.00 MiB" in caveat for caveat in answer["caveats"])


@pytest.mark.parametrize("card", ["1G", "t4:1G"])
def test_a_size_is_exact_and_has_no_allowance(vrampool, fit, card):
    answer = fit("--card", card, vrampool.workload, "alloc=1024", status=0)
    assert (answer["card_bytes"], answer["overhead_bytes"], answer["caveats"]) == (GIB, 0, [])
    assert fit("--card", card, vrampool.workload, "alloc=1026", status=1)["fits"] is False


def test_run_and_replay_use_the_same_sizes(vrampool):
    vrampool("run", "--simulate=A100-80GB", "--", vrampool.workload, "alloc=2")
    (process,) = vrampool.json("report")["processes"]
    assert process["devices"][0]["total_bytes"] == CARDS["a100"] * MIB
    replay = vrampool.json("replay", "--device-memory=rtx5090", "vrampool-logs")
    assert replay["device_memory_bytes"] == CARDS["rtx5090"] * MIB


def test_the_users_settings_do_not_change_the_answer(vrampool):
    settings = {"VRAMPOOL_LIMIT": "1M", "VRAMPOOL_DISABLE": 1, "CUDA_VISIBLE_DEVICES": 3}
    answer = vrampool.json("fit", vrampool.workload, "alloc=64", **settings)
    assert answer["peak_reserved_bytes"] == 64 * MIB


def test_processes_add_up_only_if_they_run_at_once(vrampool, fit):
    in_turn = fit(
        "--card=t4", "sh", "-c", '"$0" alloc=8000; "$0" alloc=9000', vrampool.workload, status=0
    )
    assert in_turn["peak_owned_bytes"] == 9000 * MIB
    at_once = '"$0" alloc=8000 hold <pipe | { read -r line; "$0" alloc=9000; } 3>pipe'
    answer = fit(
        "--card=t4", "sh", "-c", f"rm -f pipe; mkfifo pipe; {at_once}", vrampool.workload, status=1
    )
    assert (answer["fits"], answer["peak_owned_bytes"]) == (False, 17000 * MIB)
    assert answer["overhead_bytes"] == 2 * 133 * MIB


@pytest.mark.parametrize("seed", range(6))
def test_the_largest_fits_and_the_next_does_not(vrampool, seed):
    chance = random.Random(seed)
    fixed, each = 2 * chance.randrange(1, 6000), chance.choice([50, 130, 420, 1000])
    job = ["sh", "-c", f'exec "$0" alloc={fixed} alloc=$(({each} * {{BATCH}}))', vrampool.workload]
    answer = vrampool.json("fit", "--card=16G", "--largest=BATCH=1..400", *job)
    largest = (16384 - fixed) // each
    assert (answer["fits"], answer["largest"]) == (True, largest)
    assert answer["peak_reserved_bytes"] == (fixed + each * largest) * MIB
    tried = {run["value"]: run["fits"] for run in answer["runs"]}
    assert (tried[largest], tried[largest + 1]) == (True, False)
    assert len(tried) <= 6, "bisection takes 9"


def test_the_search_ends_where_estimates_mislead(vrampool):
    job = ["sh", "-c", 'exec "$0" alloc=$(({N} > 777 ? 2000 : 2))', vrampool.workload]
    done = vrampool("fit", "--card=1G", "--largest=N=0..100000", *job)
    assert "N=777 is the largest" in done.stdout and "N=778 does not fit" in done.stdout
    assert "N=777 fits" in done.stderr and done.stderr.count("trying") <= 20


def test_the_ends_of_the_range(vrampool, fit):
    job = ["--card=1G", vrampool.workload, "alloc={M}"]
    assert fit("--largest=M=2..500", *job, status=0)["largest"] == 500
    answer = fit("--largest=M=2000..3000", *job, status=1)
    assert (answer["fits"], answer["largest"]) == (False, None)
    assert answer["peak_reserved_bytes"] == 2000 * MIB


@pytest.mark.parametrize(
    ("script", "reason"),
    [
        ("true", "never used the simulated GPU"),
        ('"$0" alloc=2 nonsense', "failed with status 1"),
        ('"$0" alloc=2 nonsense; true', "workload failed with status 1"),
        ('"$0" alloc=2; kill -TERM $$', "signal 15"),
        ('mkfifo in out; "$0" alloc=2 hold >out 0<>in & read -r line <out', "still using the GPU"),
    ],
)
def test_a_run_that_did_not_finish_is_unknown(vrampool, fit, script, reason):
    answer = fit("sh", "-c", script, vrampool.workload, status=1)
    assert answer["fits"] is None and reason in answer["reason"]
    assert answer["caveats"][0] == answer["reason"]
    assert not any(card["fits"] for card in answer["cards"])


def test_an_unknown_run_stops_the_search(vrampool, fit):
    answer = fit("--largest=N=1..99", vrampool.workload, "nonsense{N}", status=1)
    assert (answer["fits"], answer["largest"], len(answer["runs"])) == (None, None, 1)


def test_a_missing_program(fit):
    assert "no-such\x1b: command not found" in fit("no-such\x1b", status=1)["reason"]


def test_where_the_programs_output_goes(vrampool):
    job = [vrampool.workload, "alloc=2", "hold"]
    assert vrampool("fit", *job, stdin="").stdout.startswith("holding\n")
    assert vrampool("fit", "--json", *job, stdin="").stderr == "holding\n"
    quiet = vrampool("fit", "--quiet", *job, stdin="")
    assert "holding" not in quiet.stdout + quiet.stderr


@pytest.mark.parametrize(
    ("argv", "complaint"),
    [
        ([], "name a program"),
        (["--card=h1000", "true"], "one of h100, b200"),
        (["--card=h1000:8G", "true"], "one of h100, b200"),
        (["--ranks=0", "true"], "from 1 to 65536"),
        (["--steps=-1", "true"], "from 1 to"),
        (["--timeout=0", "true"], "a time above 0"),
        (["--largest=B=9..1", "true", "{B}"], "BATCH=1..256"),
        (["--largest=1..9", "true"], "BATCH=1..256"),
        (["--largest=B=1..9", "true", "B"], "needs {B}"),
        (["python3", "-X", "dev", "-uI", "train.py"], "with -uI, Python skips"),
    ],
)
def test_wrong_usage(vrampool, argv, complaint):
    assert complaint in vrampool("fit", *argv, status=2).stderr

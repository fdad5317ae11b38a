"""The values that the simulator's shim gives to tensors, and its caveats where it guesses."""

import itertools
import json
import re
from types import SimpleNamespace

import pytest

from harness import ROOT, Sandbox, fetched

pytestmark = pytest.mark.frameworks

CASES = ROOT / "tests/frameworks/values_cases.py"
ALL = ["allocations", "exact", "random", "guesses", "stale", "loss_scaling", "generation"]
ALL += ["extension", "attention_mask", "mixtral", "endless"]
KINDS = {
    "choice": "choices that were guessed",
    "guess": "uses a value that the simulator did not compute",
    "size": "so it is a guess",
    "largest": "as large as it can be",
}


def run_cases(sandbox, major, cases, **options):
    done = sandbox.run(
        *[sandbox.build.command, "run", "--simulate", "--verbosity=quiet", "--"],
        *[fetched(f"torch-cu{major}") / "bin/python", CASES, *cases],
        preload=False,
        simulate=False,
        TMPDIR=sandbox.folder,
        TRITON_CACHE_DIR=sandbox.folder / "triton",
        TORCHINDUCTOR_COMPILE_THREADS=1,
        HF_HUB_OFFLINE=1,
        USE_HUB_KERNELS=0,
        **options,
    )
    assert "not simulated" not in done.stderr
    return {case: it for line in done.stdout.splitlines() for case, it in json.loads(line).items()}


@pytest.fixture(scope="module", params=[12, 13], ids="cu{}".format)
def run(build, request, tmp_path_factory):
    """One start of PyTorch for all the cases. The last of them is refused."""
    sandbox = Sandbox(build, tmp_path_factory.mktemp("values"))
    file = sandbox.folder / "notes"
    results = run_cases(sandbox, request.param, ALL, status=1, VPSIM_NOTES=file)
    notes = [json.loads(line) for line in file.read_text().splitlines()]
    return SimpleNamespace(major=request.param, notes=notes, **results)


def in_fixed_order(events):
    """Autocast frees its copies of the weights in the order of their addresses on the host."""
    runs = itertools.groupby(events, lambda event: event[0].startswith("free"))
    return [event for frees, run in runs for event in (sorted(run) if frees else run)]


def test_training_makes_the_same_allocations_as_without_the_shim(run, sandbox):
    bare = run_cases(sandbox, run.major, ["allocations"], VPSIM_VALUES="off")["allocations"]
    assert len(bare) > 2000
    assert in_fixed_order(run.allocations) == in_fixed_order(bare)


def test_masks_indices_and_value_dependent_shapes_are_as_on_the_cpu(run):
    assert run.exact == {"count": 27, "wrong": []}


def test_random_draws_follow_the_seed_and_leave_the_cpus_generator_alone(run):
    assert run.random == [True, True, True]


def test_what_is_not_computed_counts_as_one_and_as_finite(run):
    assert run.guesses == [True, 512 * 512, 5 * 2**20, 1, 512, [[1, 1], [1, 1]]]


def test_torch_compile_still_compiles(run):
    assert run.stale == [12, 36, list(range(8)), 2]


def test_an_extensions_kernel_casts_doubt_only_on_what_was_just_filled(run):
    assert run.extension == [0, 9]


def test_the_loss_scale_grows_and_no_step_is_skipped(run):
    assert run.loss_scaling == [4096, 4]


def test_generation_runs_to_its_limit_and_ends(run):
    kinds = ["forced", "greedy", "sampled", "beam", "sampled beam"]
    assert run.generation == {kind: [8, 512 + 16, 16] for kind in kinds}


def test_a_mask_that_hides_nothing_costs_nothing(run):
    without, all_ones, padded = run.attention_mask
    assert all_ones == pytest.approx(without, rel=0.01)
    assert padded > 1.1 * without


def test_experts_share_the_tokens_equally(run):
    assert run.mixtral == [[2 * 256 * 2 // 8] * 8, True]


def test_the_lines_that_use_guesses_get_caveats_and_no_others(run):
    lines = enumerate(CASES.read_text().splitlines(), 1)
    marks = ((number, re.search(rf"  # ({'|'.join(KINDS)})$", text)) for number, text in lines)
    expected = {(f"{CASES}:{number}", mark[1]) for number, mark in marks if mark}
    found = {
        (note["where"], next((k for k, words in KINDS.items() if words in note["message"]), None))
        for note in run.notes
        if note["type"] == "caveat"
    }
    assert found == expected


def test_a_loop_that_waits_for_a_guess_to_change_is_refused(run):
    (refusal,) = [note for note in run.notes if note["type"] == "refusal"]
    line = int(refusal["where"].rpartition(":")[2])
    assert "while error > 0.01" in CASES.read_text().splitlines()[line - 1]
    assert "Give the loop a fixed number of rounds" in refusal["message"]


@pytest.mark.parametrize("major", [12, 13], ids="cu{}".format)
def test_fit_gives_generation_and_experts_a_verdict_with_their_caveats(sandbox, major):
    # PyTorch has no code of an L4's own version, and its scans must run all the same.
    job = ["--card=l4", fetched(f"torch-cu{major}") / "bin/python", CASES, "generation", "mixtral"]
    options = {"preload": False, "simulate": False, "HF_HUB_OFFLINE": 1, "USE_HUB_KERNELS": 0}
    answer = json.loads(sandbox.run(sandbox.build.command, "fit", "--json", *job, **options).stdout)
    lines = enumerate(CASES.read_text().splitlines(), 1)
    places = [f"{CASES}:{n}" for n, text in lines if "model" in text and text.endswith("# choice")]
    assert answer["fits"]
    assert [caveat.partition(": ")[0] for caveat in answer["caveats"]] == places

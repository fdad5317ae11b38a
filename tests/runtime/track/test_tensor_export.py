"""Snapshots and plans of long and killed runs, under the mock of PyTorch."""

import json

import pytest
from test_tensor_records import ALLOC, FREE, MISCOUNT, Trainer, by_maker, churn, levels, total


@pytest.mark.parametrize(
    ("count", "slots", "disk"),
    [(3000, 300, "64M"), (60_000, 300, "1M"), (60_000, 4096, "1M")],
    ids=["short", "first steps and last", "too many to list"],
)
@pytest.mark.parametrize("is_killed", [False, True], ids=["exit", "killed"])
def test_the_export_ends_as_the_run_did(scenarios, sandbox, count, slots, disk, is_killed):
    operations = list(churn(slots, count, slots))
    trainer = Trainer(sandbox, operations)
    if is_killed:
        assert trainer.kill_after(count, VRAMPOOL_DISK=disk) == count
    else:
        trainer.run(VRAMPOOL_DISK=disk)
    truth = list(levels(operations))

    done = scenarios.command("export", "--format=snapshot", "-o", "out.pickle", scenarios.logs)
    device = scenarios.device("out.pickle")
    assert [size for size, _ in by_maker(device["at_end"])] == [size for size, _ in truth[-1]]
    frees = [at for at, operation in enumerate(operations) if operation[0] == FREE]
    peak = max(map(total, truth[frees[-device["free_count"]] - 1 :]))
    assert peak <= device["peak_live_bytes"] <= max(map(total, truth))
    assert ("has the run from" in done.stderr) == (count > 3000)
    lacks_peak = device["peak_live_bytes"] < max(map(total, truth))
    assert ("lies outside the snapshot" in done.stderr) == lacks_peak

    plan = json.loads(scenarios.command("plan", "--json", "--seconds=0", scenarios.logs).stdout)
    assert plan["lower_bound_bytes"] == device["peak_live_bytes"]
    replay = json.loads(scenarios.command("replay", "--json", scenarios.logs).stdout)
    assert replay["cache"]["peak_tensor_bytes"] == max(map(total, truth))
    assert replay["fits"] is (None if is_killed else True)


def test_tensors_that_were_given_up_are_not_exported_or_planned(scenarios, sandbox):
    Trainer(sandbox, [(ALLOC, 0, 0, 512), (MISCOUNT, 0, 0, 512), (ALLOC, 0, 1, 512)]).run()
    done = scenarios.command("export", "--format=snapshot", "-o", "out", scenarios.logs, status=1)
    assert "none of PyTorch's tensors" in done.stderr
    replay = json.loads(
        scenarios.command("replay", "--json", scenarios.logs, "--device-memory=1M").stdout
    )
    assert (replay["fits"], replay["cache"]["peak_tensor_bytes"]) == (None, None)

"""The whole-device figures that come from NVML."""

import pytest

from harness import GIB, KIB, MIB
from scripted import OUT
from watch import wait_for

NVLINK = {"nvlink_tx_gb_s", "nvlink_rx_gb_s"}
FIGURES = NVLINK | {
    "utilization_percent",
    "memory_busy_percent",
    "dram_bandwidth_percent",
    "pcie_tx_gb_s",
    "pcie_rx_gb_s",
    "device_used_bytes",
}


def unknown(record):
    return {field for field in FIGURES if record[field] is None}


def used_bytes(program, device=0):
    """NVML is asked less often than samples are taken, so tests wait for its figures."""
    return program.look(device).last["device_used_bytes"] or 0


def test_devices_are_matched_by_uuid_not_by_number(start):
    program = start(VPSIM_DEVICES=3, CUDA_VISIBLE_DEVICES="2,0")
    every_card = start(VPSIM_DEVICES=3, preload=False)
    for device, size in [(1, 5 * GIB), (0, 2 * GIB)]:
        program.use(device)
        program.alloc(size)

    with program.gate(program.stream()):
        wait_for(lambda: program.look(0).last["utilization_percent"], "device 0 to look busy")
        wait_for(lambda: used_bytes(program, 1) // GIB == 5, "device 1's memory to show")
        assert program.look(1).last["utilization_percent"] == 0
    wait_for(lambda: used_bytes(program, 0) // GIB == 2, "device 0's memory to show")
    assert program.finish().of("device", 0)[0]["uuid"] == every_card.uuid(2)


def test_used_bytes_include_other_processes_and_the_summary_keeps_the_highest(start):
    program, neighbour = start(), start(preload=False)
    program.alloc(GIB)
    free, total = program.cuMemGetInfo_v2(OUT, OUT)
    alone = total - free
    block = neighbour.alloc(GIB)
    wait_for(lambda: used_bytes(program) == alone + GIB, "the neighbour's block to show")
    assert program.look().last["owned_bytes"] == GIB
    neighbour.free(block)
    wait_for(lambda: used_bytes(program) == alone, "the neighbour's block to go")
    assert program.finish().summary()["device_used_bytes"] == alone + GIB


@pytest.mark.parametrize(
    ("environment", "missing"),
    [
        ({"VPSIM_MODEL": "h100"}, set()),
        ({"VPSIM_MODEL": "t4"}, NVLINK | {"dram_bandwidth_percent"}),
        ({"VPSIM_NVML": "off"}, FIGURES),
    ],
    ids=["h100", "t4", "no NVML"],
)
def test_a_figure_is_null_just_when_it_is_not_offered(start, environment, missing):
    program = start(VRAMPOOL_VERBOSITY="quiet", **environment)
    program.alloc(KIB)
    # A rate needs two readings.
    wait_for(lambda: unknown(program.look().last) <= missing, "the figures that are offered")
    log = program.finish()
    assert unknown(log.summary()) == missing
    assert all(unknown(sample) >= missing for sample in log.of("sample"))
    assert program.stderr() == ""


@pytest.mark.parametrize(
    ("ends", "moving", "still"),
    [
        (("here", "host"), "pcie_rx_gb_s", "pcie_tx_gb_s"),
        (("host", "here"), "pcie_tx_gb_s", "pcie_rx_gb_s"),
        (("peer", "here"), "nvlink_tx_gb_s", "nvlink_rx_gb_s"),
        (("here", "peer"), "nvlink_rx_gb_s", "nvlink_tx_gb_s"),
    ],
    ids=str,
)
def test_tx_leaves_the_device_and_rx_enters_it(start, ends, moving, still):
    program, size = start(VPSIM_DEVICES=2), 8 * MIB
    peer_context = program.use(1)
    places = {"peer": program.alloc(size)}
    program.use(0)
    program.cuCtxEnablePeerAccess(peer_context, 0)
    places |= {"here": program.alloc(size), "host": program.pinned(size)}

    def traffic_shows():
        program.cuMemcpy(*(places[end] for end in ends), size)
        return any(sample[moving] for sample in program.look().samples)

    wait_for(traffic_shows, moving)
    summary = program.finish().summary()
    assert summary[moving] > 0
    assert summary[still] == 0

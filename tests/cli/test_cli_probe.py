"""vrampool probe, on the simulator and on drivers that go wrong."""

import json
import sys

import pytest
from cli_support import flowing

from harness import MIB

ALL_WELL = {"context": "ok", "stream": "ok", "copy": "ok", "pool": "ok"}


@pytest.fixture
def faulty(vrampool):
    """Probes a driver whose cuInit has the given fault."""
    driver = vrampool.folder / "libcuda.so.1"
    driver.symlink_to(vrampool.build.program("cli/libfaulty_driver.so"))

    def probe(*flags, **extra):
        return vrampool.json("probe", *flags, status=1, LD_LIBRARY_PATH=driver.parent, **extra)

    return probe


def test_working_devices(vrampool):
    found = vrampool.json("probe", "--simulate=t4", "--devices=2")
    assert (found["status"], found["problem"]) == ("ok", None)
    assert found["driver"]["simulated"]
    assert found["driver"]["nvml"]
    assert found["driver"]["path"].startswith(str(vrampool.build.simulator))
    assert len({card["uuid"] for card in found["devices"]}) == 2
    for card in found["devices"]:
        assert (card["total_bytes"], card["compute_capability"]) == (14913 * MIB, "7.5")
        assert card["vmm"]
        assert card["checks"] == ALL_WELL


def test_a_card_on_which_the_pool_keeps_nothing_is_ready_and_says_why(vrampool):
    found = vrampool.json("probe", "--simulate", VPSIM_POOLS="off")
    (card,) = found["devices"]
    assert (found["status"], card["checks"]["pool"]) == ("ok", "skipped")
    assert "stream-ordered" in card["pool_off_reason"]
    assert "keeps nothing" in vrampool("probe", "--simulate", VPSIM_POOLS="off").stdout


def test_it_ignores_settings_and_leaves_nothing(vrampool):
    done = vrampool("probe", "--simulate", VRAMPOOL_POOL="off", VRAMPOOL_DISABLE=1)
    assert "Result: ready (simulated)" in done.stdout
    assert done.stderr == ""
    assert list(vrampool.folder.iterdir()) == [vrampool.scratch]
    assert list(vrampool.scratch.glob("*/*")) == []


def test_no_driver(vrampool):
    load = [sys.executable, "-c", "import ctypes; ctypes.CDLL('libcuda.so.1')"]
    if vrampool.sandbox.run(*load, status=None, preload=False, simulate=False).returncode == 0:
        pytest.skip("a driver is installed")
    found = vrampool.json("probe", status=1)
    assert (found["status"], found["driver"], found["devices"]) == ("no_driver", None, [])
    assert "Install NVIDIA's driver" in flowing(vrampool("probe", status=1).stdout)


def test_a_driver_that_cannot_be_loaded(vrampool):
    vrampool.write("libcuda.so.1", b"not a library")
    found = vrampool.json("probe", status=1, LD_LIBRARY_PATH=vrampool.folder)
    assert found["status"] == "fault"
    assert "cannot load the driver" in found["problem"]


@pytest.mark.parametrize(
    ("fault", "status", "words"),
    [
        ("34", "no_driver", "stubs folder"),
        ("100", "no_device", "CUDA_VISIBLE_DEVICES"),
        ("803", "fault", "kernel module"),
        ("crash", "fault", "cuInit crashed: Segmentation fault"),
        ("exit", "fault", "cuInit ended the process"),
        ("0", "fault", "has no cuDeviceGetCount"),
    ],
)
def test_faults_are_told_apart(faulty, fault, status, words):
    found = faulty(FAULT=fault)
    assert found["status"] == status
    assert words in json.dumps(found)


def test_a_driver_that_hangs(faulty):
    found = faulty("--timeout=300ms", FAULT="hang")
    assert found["status"] == "fault"
    assert "hung" in found["problem"]


def test_a_device_that_fails_a_check(vrampool):
    found = vrampool.json("probe", "--simulate", status=1, VPSIM_FAIL="cuDevicePrimaryCtxRetain")
    assert found["status"] == "fault"
    assert "on GPU 0, cuDevicePrimaryCtxRetain failed" in found["problem"]
    assert list(found["devices"][0]["checks"].values()) == ["failed", *["skipped"] * 3]

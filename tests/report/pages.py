"""Made-up data for the HTML page, and what its tests share."""

import math
import runpy

from harness import ROOT

SOURCE = ROOT / "src/report/html"
BUNDLER = runpy.run_path(str(SOURCE / "bundle.py"))
MIB, GIB = 1 << 20, 1 << 30
SLOTS, DURATION_S = 2048, 102.4
LEFT, RIGHT, DOWN, ENTER = "\ue012", "\ue014", "\ue015", "\ue007"
CANVAS = 'document.querySelector("#plot canvas")'

FRAMES = {
    "module": "<module> (/srv/app/train.py:210)",
    "main": "main (/srv/app/train.py:171)",
    "step": "train_step (/srv/app/train.py:120)",
    "forward": "forward (/srv/app/model/transformer.py:64)",
    "attention": "attention (/srv/app/model/attention.py:41)",
    "adam": "_init_group (/opt/venv/lib/python3.12/site-packages/torch/optim/adam.py:156)",
    "setup": "setup (/srv/app/train.py:88)",
    "empty": "at::native::empty_cuda(c10::ArrayRef<long>) (libtorch_cuda.so)",
    "malloc": "c10::cuda::CUDACachingAllocator::malloc(int, unsigned long) (libc10_cuda.so)",
    "init": "ncclCommInitRank (libnccl.so.2)",
    "calloc": "ncclCudaCalloc(void**, unsigned long) (libnccl.so.2)",
    "cublas": "libcublas.so.12+0x1a2b",
    "leak": "leak (main.c:12, app)",
}


def stack(names):
    return [list(FRAMES).index(name) for name in reversed(names.split())]


def holder(gib, count, library, where, names, kind="block"):
    figures = {"bytes": int(gib * GIB), "count": count}
    return {**figures, "library": library, "kind": kind, "where": where, "stack": stack(names)}


def made_up_device(scale=1.0, ooms=()):
    torch, step = "libc10_cuda.so", "module main step"
    nccl = holder(7.1, 96, "libnccl.so.2", "train.py:88", "module main setup init calloc", "handle")
    at_peak = [
        nccl,
        holder(5, 40, torch, "attention.py:41", f"{step} forward attention empty malloc"),
        holder(3.5, 310, torch, "adam.py:156", f"{step} adam empty malloc"),
        holder(2, 12, torch, "transformer.py:64", f"{step} forward empty malloc"),
        holder(0.9, 2, "libcublas.so.12", None, f"{step} forward cublas", "stream_ordered"),
        holder(0.5, 700, None, None, "", None),
    ]
    live = [
        int(scale * GIB * min(slot / 14, 10 + slot / 800 + 4 * abs(math.sin(slot / 45))))
        for slot in range(SLOTS)
    ]
    live[1500] = int(scale * 19 * GIB)
    owned = [(max(live[: slot + 1]) // GIB + 1) * GIB for slot in range(SLOTS)]
    parts = {"live": 19456, "rounding": 300, "cached": 724, "driver_idle": 0, "context": 520}
    parts |= {"code": 410, "other": 90}
    return {
        "device": 0,
        "name": "Made-up GPU 40GB",
        "uuid": "GPU-5d1c7a52-0000-4000-8000-000000000000",
        "total_bytes": 40 * GIB,
        "limit_bytes": 22 * GIB,
        "simulated": False,
        "headline": "At the peak, libnccl.so.2 held 7.10 GiB, allocated under train.py:88",
        "traced": True,
        "peak_live_bytes": max(live),
        "peak_owned_bytes": max(owned),
        "peak_mapped_bytes": max(owned) + GIB,
        "live_bytes": live[-1],
        "owned_bytes": owned[-1],
        "mapped_bytes": owned[-1] + GIB,
        "cached_bytes": 724 * MIB,
        "pinned_host_bytes": 256 * MIB,
        "managed_bytes": 0,
        "alloc_count": 48211,
        "pool_hits": 45030,
        "hit_percent": 93.4,
        "oom_count": len(ooms),
        "utilization_percent": 71.5,
        "utilization_source": "events",
        "avg_memory_bandwidth_gb_s": 612.4,
        "live_peak_time_s": 75.02,
        "transfers": {
            "h2d": {"count": 1200, "bytes": 37 * GIB, "gb_s": 11.82},
            "d2h": {"count": 40, "bytes": 160 * MIB, "gb_s": 6.1},
            "p2p": {"count": 0, "bytes": 0, "gb_s": None},
        },
        "reconciliation": {
            "time_s": 75.1,
            "scope": "process",
            "driver_bytes": sum(parts.values()) * MIB,
            "parts": {f"{name}_bytes": mib * MIB for name, mib in parts.items()},
        },
        "at_peak": at_peak,
        "at_end": [holder(1, 3, "app", "main.c:12", "leak")],
        "ooms": [
            {"time_s": time_s, "requested_bytes": 9 * GIB, "cause": "limit"}
            | {"live_bytes": 14 * GIB, "owned_bytes": 20 * GIB, "holders": [nccl]}
            for time_s in ooms
        ],
        "timeline": {
            "start_s": 0,
            "step_s": DURATION_S / SLOTS,
            "live": live,
            "owned": owned,
            "mapped": [value + GIB * (slot > 300) for slot, value in enumerate(owned)],
        },
        "activity": {
            "start_s": 0,
            "step_s": DURATION_S / 200,
            "utilization_percent": [None] * 10 + [75 + 20 * math.sin(n / 3) for n in range(190)],
            "bandwidth_gb_s": [None] * 10 + [600 + 250 * math.cos(n / 5) for n in range(190)],
        },
    }


def made_up_process(rank, device):
    return {
        "pid": 4100 + rank,
        "host": f"node-{rank // 2}",
        "rank": rank,
        "program": "python3",
        "command": ["python3", "train.py", "--name", "first try"],
        "run_id": "run-7f3a",
        "time": "2026-01-05T10:00:00Z",
        "duration_s": DURATION_S,
        "ended": "killed" if rank == 3 else "exit",
        "marks": [{"time_s": 10 + 25 * n, "name": f"epoch {n}"} for n in range(3)],
        "mark_count": 3,
        "devices": [device],
    }


def rich():
    devices = [made_up_device(0.8), made_up_device(1, [88]), *map(made_up_device, (0.5, 0.9))]
    place = {"pid": 4100, "host": "node-0", "rank": 0, "device": 0}
    users = [
        place | {"pid": 4100 + n, "rank": n, "peak_owned_bytes": devices[n]["peak_owned_bytes"]}
        for n in range(2)
    ]
    leak = {
        "kind": "leak",
        "message": "Memory allocated under attention.py:41 grew by 870.00 MiB in each of 3 epochs.",
        "advice": "Look for tensors that outlive their step.",
        "stack": stack("module main step forward attention empty malloc"),
    }
    copies = {
        "kind": "pageable_copy",
        "message": "1,200 copies to the device came from pageable memory.",
        "advice": "Pin the host buffers.",
        "stack": [],
    }
    card = {key: devices[0][key] for key in ("uuid", "name", "total_bytes")}
    return {
        "format": 1,
        "frames": list(FRAMES.values()),
        "processes": [made_up_process(rank, device) for rank, device in enumerate(devices)],
        "cards": [card | {"host": "node-0", "users": users}],
        "findings": [place | leak, place | copies],
        "problems": [{"path": "logs/4103.jsonl", "line": 812, "message": "the line is cut short"}],
    }


def single(**changes):
    process = made_up_process(0, made_up_device() | changes)
    return rich() | {"processes": [process], "cards": [], "findings": [], "problems": []}


def nulled(value, depth=math.inf):
    """Null in place of every scalar, and of everything that lies deeper than `depth`."""
    if depth and isinstance(value, dict):
        return {key: nulled(item, depth - 1) for key, item in value.items()}
    if depth and isinstance(value, list):
        return [nulled(item, depth - 1) for item in value]
    return None


def assert_no_accidents(page):
    for accident in ("null", "undefined", "NaN", "Infinity", "false", "[object"):
        assert accident not in page.texts("main")[0]

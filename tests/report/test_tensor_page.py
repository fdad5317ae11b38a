"""Tensors, errors and segments on the HTML page, from made-up data."""

import math

import pytest
from pages import (
    CANVAS,
    DURATION_S,
    ENTER,
    GIB,
    MIB,
    assert_no_accidents,
    holder,
    nulled,
    single,
)

pytestmark = pytest.mark.viewers

SITE = "/opt/venv/lib/python3.12/site-packages"
FRAMES = {
    "module": ("<module> (/srv/train.py:17)", "user"),
    "train": (f"train ({SITE}/transformers/trainer.py:2325)", "library"),
    "loop": (f"training_step ({SITE}/transformers/trainer.py:4020)", "library"),
    "call": (f"_call_impl ({SITE}/torch/nn/modules/module.py:1786)", "wrapper"),
    "linear": (f"forward ({SITE}/torch/nn/modules/linear.py:134)", "library"),
    "adam": (f"_init_group ({SITE}/torch/optim/adam.py:180)", "library"),
    "load": ("load (/srv/train.py:8)", "user"),
}
SENTENCES = {
    "what": "Out of memory in step 2, in the loss, asking for 1.95 GiB.",
    "memory": "Of 24.00 GiB: optimizer 8.00, activations 7.00, parameters 4.00, unused cache 3.00.",
    "why": "Enough was free, but in pieces: 3.00 GiB in all, and 1.00 GiB in the largest block.",
    "advice": "Set PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True.",
}


def tensors(gib, category, inner, names):
    stack = [list(FRAMES).index(name) for name in reversed(names.split())]
    made = {"category": category, "inner": inner, "stack": stack}
    return holder(gib, 10, "PyTorch", "train.py:17", "", "tensor") | made


HOLDERS = [
    tensors(8, "optimizer", "adam.py:180", "module train adam"),
    tensors(4, "activation", "linear.py:134", "module train loop call linear"),
    tensors(4, "parameter", None, "module load") | {"where": "train.py:8"},
    tensors(3, "activation", "linear.py:134", "module call linear"),
]
MOMENT = {
    "time_s": 90,
    "tensor_bytes": 19 * GIB,
    "reserved_bytes": 22 * GIB,
    "step": 2,
    "phase": "loss",
    "categories": {"optimizer": 8 * GIB, "activation": 7 * GIB, "parameter": 4 * GIB},
}


def segment(gib, largest_free, *blocks):
    used = sum(block[3] if len(block) > 3 else block[1] for block in blocks)
    sizes = {"bytes": gib * GIB, "used_bytes": used, "largest_free_bytes": largest_free}
    return {"address": "0x7f0000000000", **sizes, "blocks": blocks}


def error(**changes):
    segments = [
        segment(2, GIB, [GIB, 512, 2]),
        segment(4, GIB, [0, GIB, 1], [2 * GIB, 2 * GIB, 1]),
        segment(8, 0, [0, 8 * GIB, 0, 8 * GIB, 400]),
        *[segment(1, 0, [0, GIB, 3])] * 8,
    ]
    totals = {"bytes": 22 * GIB, "free_bytes": 3 * GIB, "largest_free_bytes": GIB}
    return {
        **MOMENT,
        **SENTENCES,
        "outcome": "error",
        "cause": "device",
        "requested_bytes": 2000 * MIB,
        "owned_bytes": 23 * GIB,
        "parts": [
            {"name": "optimizer", "bytes": 8 * GIB, "category": "optimizer"},
            {"name": "unused cache", "bytes": 3 * GIB},
            {"name": "main.c:12 with", "bytes": GIB},
            {"name": "context", "bytes": MIB},
        ],
        "where": "train.py:17",
        "stack": HOLDERS[1]["stack"],
        "holders": [holder(22, 9, "libc10_cuda.so", "train.py:17", "") | {"cache": "PyTorch"}],
        "tensors": HOLDERS,
        "segment_map": {**totals, "segment_count": 11, "places": HOLDERS, "segments": segments},
    } | changes


RETRY = {"time_s": 40, "outcome": "recovered", "cause": "device", "requested_bytes": GIB}


def training(*ooms):
    data = single(
        total_bytes=24 * GIB,
        limit_bytes=None,
        simulated=True,
        headline="At the peak, tensors held 19.00 GiB",
        oom_count=len(ooms),
        oom_error_count=sum(oom["outcome"] == "error" for oom in ooms),
        ooms=list(ooms),
        peak_reserved_bytes=22 * GIB,
        tensor_peak=MOMENT,
        tensors_at_peak=HOLDERS,
        at_peak=error()["holders"],
        at_end=[],
        tensor_timeline={
            "start_s": 0,
            "step_s": DURATION_S / 3,
            "categories": {
                "activation": [0, 2 * GIB, 7 * GIB],
                "optimizer": [0, 8 * GIB, 8 * GIB],
                "parameter": [4 * GIB] * 3,
                "kv_cache": [0] * 3,
            },
            "reserved": [5 * GIB, 18 * GIB, 22 * GIB],
        },
    )
    data["frames"], data["frame_roles"] = zip(*FRAMES.values(), strict=True)
    return data


def test_an_error_is_explained_on_the_first_screen(show):
    page = show(training(RETRY, error()), height=800)
    assert page.text("h1") == SENTENCES["what"]
    assert all(SENTENCES[key] in page.text("#error") for key in ("memory", "why", "advice"))
    assert page.run("return document.getElementById('error').getBoundingClientRect().bottom") < 800
    assert page.texts("#error .part") == [
        "Optimizer state 8.00 GiB",
        "Unused cache 3.00 GiB",
        "main.c:12 1.00 GiB",
    ]
    assert "Once" in page.text(".figures")
    assert {"out of memory", "retry"} <= set(page.texts("#plot .label"))
    assert_no_accidents(page)


def test_a_retry_is_no_error(show):
    page = show(training(RETRY))
    assert page.text("h1").startswith("At the peak")
    assert "Never\n1 retry succeeded" in page.text(".figures")
    assert page.texts("#error, #plot .oom, #segment-map") == []
    assert "Unused cache 3.00 GiB" in page.texts("#at-peak .part")


def test_the_last_error_comes_first_and_another_can_be_chosen(show):
    page = show(training(error(time_s=50, what="The first.", tensors=HOLDERS[:1]), error()))
    assert page.text("h1") == SENTENCES["what"]
    assert len(page.texts("#by-category tbody tr")) == 3
    page.find("#error-choice option").click()
    assert page.text("h1") == "The first."
    assert page.texts("#by-category td:first-child") == ["Optimizer state"]


COLORS_UPWARD = f"""
const {{width, height}} = {CANVAS};
const {{data}} = {CANVAS}.getContext("2d").getImageData(width / 2, 0, 1, height);
const runs = [];
for (let at = data.length - 4; at >= 0; at -= 4) {{
    const color = `rgb(${{data.slice(at, at + 3).join(", ")}})`;
    if (runs.length && runs[runs.length - 1][0] === color) runs[runs.length - 1][1]++;
    else runs.push([color, 1]);
}}
const names = new Map([...document.querySelectorAll(".legend")].map((each) =>
    [getComputedStyle(each.firstChild).backgroundColor, each.textContent]));
return runs.filter(([color, length]) => names.has(color) && length > 5)
    .map(([color, length]) => [names.get(color), length]);
"""


@pytest.mark.parametrize("dark", [False, True])
def test_the_timeline_is_stacked_by_category(show, dark):
    page = show(training(), dark=dark)
    heights = dict(page.run(COLORS_UPWARD))
    assert list(heights) == ["Parameters", "Optimizer state", "Activations"]
    assert page.texts(".legend") == [*heights, "Reserved"]
    per_gib = heights["Optimizer state"] / 8
    assert [round(height / per_gib) for height in heights.values()] == [4, 8, 2]
    page.actions().move_to_element(page.reveal("#plot")).perform()
    assert "All tensors\n14.00 GiB\nActivations\n2.00 GiB" in page.text("#tooltip")
    assert "Reserved\n18.00 GiB" in page.text("#tooltip")
    page.click(".legend", "Optimizer state")
    assert list(dict(page.run(COLORS_UPWARD))) == ["Parameters", "Activations"]


def test_the_timeline_opens_on_the_steps(show):
    data = training()
    device = data["processes"][0]["devices"][0]
    activations = [0] * 70 + [GIB, 2 * GIB] * 12 + [0] * 6
    categories = {"parameter": [GIB] * 100, "activation": activations}
    device["tensor_timeline"] = {"start_s": 0, "step_s": 1, "categories": categories}
    page = show(data)
    assert page.text("#time-range") == "69.0 s to 95.0 s"
    page.click("#zoom-reset")
    assert page.text("#time-range") == "0 s to 102 s"


def test_the_chart_follows_the_theme(show):
    page = show(training(), dark=True)
    dark = page.run(f"return {CANVAS}.toDataURL()")
    page = show(training())
    assert page.run(f"return {CANVAS}.toDataURL()") != dark
    page.click("#theme")
    assert page.run(f"return {CANVAS}.toDataURL()") == dark


def test_the_drivers_timeline_keeps_the_zoom(show):
    page = show(training())
    page.click("#zoom-in")
    zoomed = page.text("#time-range")
    page.click("#timeline-view button", "Driver")
    assert page.texts(".legend") == ["Live", "Owned", "Mapped"]
    assert page.text("#time-range") == zoomed


def test_the_map_names_the_line_of_a_block_and_the_table_opens_by_keyboard(show):
    page = show(training(error()))
    assert "22.00 GiB in 11 segments, and 3.00 GiB of it was free" in page.text("#segments")
    page.actions().move_to_element(page.reveal("#segment-map .for-activation")).perform()
    assert "1.00 GiB · Activations\ntrain.py:17 > linear.py:134" in page.text("#tooltip")
    assert len(page.texts("#segment-map .gap")) == 3
    assert len(page.texts("#segment-map .pinning")) == 1
    first = page.reveal("#by-segment .handle")
    assert first.text == "train.py:17 > train.py:8"
    first.send_keys(ENTER)
    blocks = page.texts("#by-segment .expansion td td:nth-child(2)")
    assert blocks == ["1.00 GiB free", "512 B · Parameters", "1.00 GiB free"]
    page.click("#by-segment .expansion .clickable", "512 B")
    assert page.texts("#by-segment .stack li") == [FRAMES["module"][0], FRAMES["load"][0]]


def test_the_flame_graph_folds_framework_frames_and_inverts(show):
    page = show(training())
    page.click("#flame .frame", "Activations")
    top = ["All tensors", "Activations"]
    step, linear = "training_step (trainer.py:4020)", "forward (linear.py:134)"
    assert page.texts("#flame .name") == [*top, "<module> (train.py:17)", step, linear, linear]
    page.click("#invert")
    assert page.find("#flame .frame", linear).text.endswith("7.00 GiB")
    assert "_call_impl" not in page.text("#flame")
    page.click("#fold")
    assert "_call_impl" in page.text("#flame")


def test_holders_are_tensors_and_the_drivers_are_named_as_a_cache(show):
    page = show(training(RETRY, error()))
    assert page.text("#moments [aria-pressed=true]").startswith("Out of memory")
    assert page.texts("#by-category td")[:2] == ["Optimizer state", "8.00 GiB"]
    assert page.texts("#by-stack td")[:2] == ["train.py:17 > adam.py:180", "Optimizer state"]
    page.click("#holders-view button", "Driver")
    assert page.text("#moments [aria-pressed=true]").startswith("Out of memory")
    assert page.texts("#by-library td")[:2] == ["PyTorch's cache", "22.00 GiB"]
    assert page.texts("#flame .name")[1] == "PyTorch's cache"
    assert page.texts("#by-stack .handle") == ["PyTorch's cache, grown under train.py:17"]


def test_the_reconciliation_starts_from_the_tensors(show):
    data = training()
    parts = {"tensor_bytes": 15 * GIB, "framework_cached_bytes": 3 * GIB, "other_bytes": GIB}
    data["processes"][0]["devices"][0]["reconciliation"]["live_parts"] = parts
    text = show(data).text("#reconciliation")
    assert (
        "Tensors 15.00 GiB\nPyTorch's unused cache 3.00 GiB\nHeld by other libraries 1.00" in text
    )
    assert "Live:" not in text


def test_markup_in_an_error_shows_as_text(show):
    markup = '</script><img src=x onerror="alert(1)"><b>é&amp;'
    oom = error(where=markup, **dict.fromkeys(SENTENCES, markup))
    oom["tensors"] = [HOLDERS[0] | {"node": markup, "category": markup}]
    oom["parts"] = [{"name": markup, "bytes": GIB}]
    oom["segment_map"]["places"] = [{"where": markup, "category": markup}] * 4
    page = show(training(oom))
    for selector in ("h1", "#error", "#by-segment", "#flame", "#by-stack"):
        assert markup in page.text(selector)
    assert page.texts("img, b") == []


@pytest.mark.parametrize("depth", [1, 2, 3, math.inf])
def test_anything_of_an_error_may_be_null(show, depth):
    page = show(training(nulled(error(), depth) | {"outcome": "error", "what": "It failed."}))
    assert page.text("h1") == "It failed."
    assert_no_accidents(page)


def test_an_error_fits_a_phone(show):
    page = show(training(error(time_s=1), error()), width=360)
    assert page.run("return document.documentElement.scrollWidth") == 360

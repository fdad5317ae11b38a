"""The HTML report's page, built from made-up data and used in Chromium."""

import math
import subprocess
import sys

import pytest
from pages import (
    BUNDLER,
    CANVAS,
    DOWN,
    DURATION_S,
    ENTER,
    FRAMES,
    GIB,
    LEFT,
    MIB,
    RIGHT,
    SLOTS,
    SOURCE,
    assert_no_accidents,
    holder,
    made_up_device,
    made_up_process,
    nulled,
    rich,
    single,
)

pytestmark = pytest.mark.viewers


def test_a_rich_report_shows_every_section(show):
    page = show(rich())
    assert page.text("h1").startswith("At the peak, libnccl.so.2 held 7.10 GiB")
    text = page.text()
    for expected in (
        "19.00 GiB",
        "Pin the host buffers.",
        "Peaks add up to 36.00 GiB of 40.00 GiB",
        "In use by this process 21.00 GiB",
        "11.82 GB/s",
        "python3 train.py --name 'first try'",
        "logs/4103.jsonl:812",
    ):
        assert expected in text
    labels = {"limit 22.00 GiB", "peak 19.00 GiB", "out of memory", "epoch 1"}
    assert labels <= set(page.texts("#plot .label"))
    assert "simulated" not in text
    assert_no_accidents(page)


def test_an_empty_report_says_so(show):
    page = show({key: [] for key in rich()} | {"format": 1})
    assert page.text("main") == "No processes were recorded."


@pytest.mark.parametrize("depth", [1, 2, 3, 4, 5, 6, 7, math.inf])
def test_anything_may_be_null(show, depth):
    page = show(nulled(rich(), depth))
    assert page.text("h1")
    assert_no_accidents(page)


def test_a_timeline_is_drawn_when_all_else_is_null(show):
    data = nulled(rich())
    for process in data["processes"]:
        process["devices"][0]["timeline"] = {"step_s": 1, "live": [0, None, 0]}
    page = show(data)
    page.click("#plot")
    assert "Live" in page.text("#tooltip")
    assert_no_accidents(page)


def test_a_simulated_device_is_declared_first_even_if_not_shown(show):
    data = rich()
    data["processes"][2]["devices"][0]["simulated"] = True
    assert show(data).text("main").startswith("This run was simulated. Its times and rates say")


def test_an_untraced_run_says_how_to_get_holders(show):
    assert "--trace stacks" in show(single(traced=False, at_peak=[], at_end=[])).text("#holders")


def test_markup_shows_as_text(show):
    markup = '</script><img src=x onerror="alert(1)"><b>é&amp;'
    data = single(name=markup, headline=markup)
    data["frames"][0] = f"{markup} (/srv/app/train.py:1)"
    data["processes"][0] |= {"command": ["app", markup], "marks": [{"time_s": 1, "name": markup}]}
    page = show(data)
    page.click("#by-stack .handle")
    for selector in ("h1", ".context", "#details code", "#flame", "#by-stack .stack"):
        assert markup in page.text(selector)
    assert page.texts("#plot .label.mark")[0].startswith(markup[:20])
    page.click("#plot")
    assert markup in page.text("#tooltip")
    assert page.texts("img, b") == []


def test_the_policy_refuses_requests_and_other_scripts(browser, tmp_path):
    path = tmp_path / "report.html"
    path.write_text(BUNDLER["build_page"](single()) + "<script>ran = 1</script>", encoding="utf-8")
    page = browser.open(path)
    assert page.run("return window.ran") is None
    assert page.run("return fetch('data:,').then(() => 'fetched', () => 'refused')") == "refused"
    assert any("Content Security Policy" in error for error in page.console_errors())


def timeline_view(page):
    return page.text("#time-range"), page.run(f"return {CANVAS}.toDataURL()")


def wheel(page, plot):
    origin = pytest.importorskip("selenium.webdriver.common.actions.wheel_input").ScrollOrigin
    plot.click()
    page.actions().scroll_from_origin(origin.from_element(plot), 0, -250).perform()
    page.settle()


ZOOMS = {
    "button": lambda page, plot: page.click("#zoom-in"),
    "key": lambda page, plot: plot.send_keys("+"),
    "drag": lambda page, plot: page.actions().drag_and_drop_by_offset(plot, 200, 0).perform(),
    "wheel": wheel,
}


@pytest.mark.parametrize("way", ZOOMS)
def test_the_timeline_zooms_pans_and_resets(show, way):
    page = show(single())
    plot = page.reveal("#plot")
    whole = timeline_view(page)
    ZOOMS[way](page, plot)
    zoomed = timeline_view(page)
    assert zoomed[0] != whole[0] and zoomed[1] != whole[1]
    plot.send_keys(LEFT)
    assert timeline_view(page) not in (whole, zoomed)
    page.click("#zoom-reset")
    assert timeline_view(page) == whole


def test_the_readout_gives_the_values_under_the_pointer(show):
    timeline = {"start_s": 0, "step_s": DURATION_S / 3, "live": [GIB, 3 * MIB, GIB]}
    page = show(single(timeline=timeline))
    page.actions().move_to_element(page.reveal("#plot")).perform()
    assert "Live\n3.00 MiB" in page.text("#tooltip")
    assert "Last mark: epoch 1" in page.text("#tooltip")


TOP_OF_SERIES = f"""
const {{width, height}} = {CANVAS};
const {{data}} = {CANVAS}.getContext("2d").getImageData(0, 0, width, height);
const isBlue = (value, at) => at % 4 === 2 && value > data[at - 2] + 60 && data[at + 1] > 60;
return Math.floor(data.findIndex(isBlue) / 4 / width);
"""


@pytest.mark.parametrize("slot", [0, 1001, SLOTS - 1])
def test_a_spike_of_one_slot_shows_on_a_narrow_screen(show, slot):
    live = [0] * SLOTS
    live[slot] = 19 * GIB
    timeline = {"start_s": 0, "step_s": DURATION_S / SLOTS, "live": live}
    page = show(single(timeline=timeline), width=390)
    peak_y = float(page.find("#plot .dot").value_of_css_property("top").removesuffix("px"))
    assert page.run(TOP_OF_SERIES) == pytest.approx(peak_y, abs=2)


def test_the_job_table_sorts_and_chooses_the_device(show):
    page = show(rich())
    ranks = "#by-rank td:first-child"
    assert page.texts(ranks) == ["0", "1", "2", "3"]
    assert "rank 1" in page.text(".context"), "the one that ran out of memory comes first"
    page.click("#by-rank th button", "Peak live")
    assert page.texts(ranks) == ["1", "3", "0", "2"]
    page.click("#by-rank th button", "Peak live")
    assert page.texts(ranks) == ["2", "0", "3", "1"]
    page.click("#by-rank tbody tr")
    assert "rank 2" in page.text(".context")
    assert "peak 9.50 GiB" in page.texts("#plot .label")
    page.click("#findings .link")
    assert "rank 0" in page.text(".context")


def test_holders_are_summed_sorted_and_expanded(show):
    page = show(single())
    assert page.texts("#by-library td")[:2] == ["libc10_cuda.so", "10.50 GiB"]
    page.click("#by-stack th button", "Allocations")
    assert page.texts("#by-stack .handle")[:2] == ["All other holders", "adam.py:156"]
    page.click("#by-stack .handle", "train.py:88")
    names = ["module", "main", "setup", "init", "calloc"]
    assert page.texts("#by-stack .stack li") == [FRAMES[name] for name in names]


def test_the_flame_graph_zooms(show):
    page = show(single())
    page.click("#fold")
    whole = page.texts("#flame .name")
    assert whole[:2] == ["All holders", "<module> (train.py:210)"]
    page.click("#flame .frame", "setup")
    assert page.find("#flame .frame", "ncclCudaCalloc").size == page.find("#flame .frame").size
    assert "train_step" not in page.text("#flame")
    page.click("#flame .frame", "All holders")
    assert page.texts("#flame .name") == whole
    page.actions().send_keys(DOWN, DOWN, DOWN, RIGHT, ENTER).perform()
    assert "setup" in page.text("#flame") and "train_step" not in page.text("#flame")


def test_frames_are_told_apart_shortened_and_folded(show):
    page = show(single())
    libraries = {"libnccl.so.2", "libc10_cuda.so", "libcublas.so.12"}
    assert set(page.texts("#flame .native .name")) == libraries
    page.click("#fold")
    frame = page.reveal("#flame .python", "_init_group (adam.py:156)")
    page.actions().move_to_element(frame).perform()
    assert FRAMES["adam"] in page.text("#tooltip")
    assert "ncclCudaCalloc (libnccl.so.2)" in page.texts("#flame .native .name")


def test_search_counts_each_holder_once(show):
    page = show(single())
    page.click("#fold")
    page.find("#search").send_keys("NCCL")
    assert page.text("#matches") == "7.10 GiB matches · 37.4%"
    assert len(page.texts("#flame .match")) == 2
    assert page.texts("#by-stack .handle") == ["train.py:88"]


def test_the_moment_changes_the_graph_and_the_tables(show):
    page = show(rich())
    page.click("#moments button", "End")
    assert page.texts("#flame .native .name") == ["leak (main.c:12, app)"]
    assert page.texts("#by-stack .handle") == ["main.c:12"]
    page.click("#moments button", "Out of memory")
    assert "A request for 9.00 GiB would have passed the limit" in page.text("#moment-summary")
    assert page.texts("#by-library td:first-child") == ["libnccl.so.2"]


def test_many_moments_become_a_menu(show):
    page = show(single(ooms=made_up_device(ooms=range(1, 20))["ooms"]))
    page.find("#moments option", "Out of memory 19").click()
    assert page.texts("#by-stack .handle") == ["train.py:88"]


@pytest.mark.parametrize("dark", [False, True])
def test_the_theme_follows_the_system_and_toggles(show, dark):
    def is_dark():
        color = page.find("body").value_of_css_property("background-color")
        return int(color.split("(")[1].split(",")[0]) < 128

    page = show(single(), dark=dark)
    assert is_dark() == dark
    page.click("#theme")
    assert is_dark() != dark


def test_the_page_fits_a_phone(show):
    page = show(rich())
    page.resize(360, 740)
    assert page.run("return document.documentElement.scrollWidth") == 360
    assert page.find("#plot canvas").size["width"] < 360


def test_a_large_job_shows_every_rank_and_pages_its_holders(show):
    data = single(at_peak=[holder(n / 1000, 1, "app", f"a.c:{n}", "leak") for n in range(3000)])
    small = {"device": 0, "peak_owned_bytes": MIB}
    data["processes"] += [made_up_process(rank, small) for rank in range(1, 1000)]
    page = show(data)
    assert len(page.texts("#by-rank tbody tr")) == 1000
    assert len(page.texts("#by-stack tbody tr")) == 12
    page.click("#holders .more", "2,988 left")
    assert len(page.texts("#by-stack tbody tr")) == 112


def test_the_c_file_holds_the_page_exactly(tmp_path):
    generated, main, program = tmp_path / "page.c", tmp_path / "main.c", tmp_path / "print"
    subprocess.run(
        [sys.executable, SOURCE / "bundle.py", SOURCE / "page.html", generated], check=True
    )
    main.write_text(
        "#include <stdio.h>\nextern const char vp_html_before[], vp_html_after[];\n"
        'int main(void) { printf("%s{}%s", vp_html_before, vp_html_after); }\n'
    )
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror"]
    subprocess.run(["cc", *flags, generated, main, "-o", program], check=True)
    printed = subprocess.check_output([program])
    assert printed.decode() == BUNDLER["build_page"]({})
    assert len(printed) < 260_000

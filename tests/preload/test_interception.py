"""Every route to the driver leads through us, once, and every other lookup is left alone."""

import shutil

import pytest
from symbols import check_every_lookup, hooks

from harness import MIB

DRIVER = "libcuda.so.1"
UNSEEN = "saw no CUDA calls"


class Loader:
    def __init__(self, sandbox):
        self.sandbox = sandbox
        self.build = sandbox.build

    def path(self, name):
        return self.build.program(f"preload/{name}")

    def run(self, program, *arguments, **environment):
        """Runs without us and then with us; the output must be the same."""
        argv = [self.path(program), *arguments]
        plain = self.sandbox.run(*argv, preload=False, **environment)
        preloaded = self.sandbox.run(*argv, VRAMPOOL_VERBOSITY="quiet", **environment)
        assert preloaded.stdout == plain.stdout
        assert preloaded.stderr == plain.stderr == ""
        return preloaded.stdout.splitlines()

    def install(self, library, name):
        path = self.sandbox.folder / name
        path.parent.mkdir(exist_ok=True)
        shutil.copy(library, path)
        return path

    def check_workload_was_counted_once(self):
        summary = self.sandbox.log().summary()
        counts = ["alloc_count", "free_count", "pool_hits", "driver_alloc_count"]
        assert [summary[name] for name in counts] == [3, 3, 1, 2]
        assert (summary["peak_live_bytes"], summary["live_bytes"]) == (4 * MIB, 0)
        assert [summary["transfers"][kind]["count"] for kind in ("memset", "d2h")] == [3, 3]

    def skip_if_dlopen_is_wrapped(self):
        if self.build.sanitizer_runtime:
            pytest.skip("the sanitizer's own dlopen wrapper breaks this")


@pytest.fixture
def loader(sandbox):
    return Loader(sandbox)


@pytest.mark.parametrize("how", ["lazy", "now", "no_plt", "no_pie", "per_thread"])
def test_linking(loader, how):
    assert loader.run(f"linked_{how}")[:3] == ["read 5", "read 7", "read 9"]
    loader.check_workload_was_counted_once()


@pytest.mark.parametrize("program", ["looks_up", "looks_up_per_thread"])
@pytest.mark.parametrize(
    "route", ["handle", "ctypes", "default", "next", "program", "proc_v1", "proc_v2", "runtime"]
)
def test_looking_up(loader, program, route):
    assert loader.run(program, route, DRIVER)[:3] == ["read 5", "read 7", "read 9"]
    loader.check_workload_was_counted_once()


@pytest.mark.parametrize("scope", ["local", "global"])
def test_plugin_that_links_the_driver(loader, scope):
    loader.run("host", scope, loader.path("liblinked_plugin.so"), "main", "-")
    loader.check_workload_was_counted_once()


def test_shim_that_loads_the_driver_lazily(loader, sandbox):
    done = sandbox.run(loader.path("linked_to_shim"))
    assert "read 7" in done.stdout and "read 9" in done.stdout
    loader.check_workload_was_counted_once()


@pytest.mark.parametrize("other", ["libby_next.so", "libby_handle.so"])
@pytest.mark.parametrize("place", ["before", "after"])
def test_second_interposer(loader, sandbox, other, place):
    order = [loader.path(other), loader.build.library]
    preload = loader.build.preload(*(order if place == "before" else reversed(order)))
    lines = sandbox.run(loader.path("linked_lazy"), LD_PRELOAD=preload).stdout.splitlines()

    assert "read 7" in lines and "read 9" in lines
    loader.check_workload_was_counted_once()
    assert lines.count("forwarded a copy") == 3
    assert lines.count("forwarded an allocation") == (3 if place == "before" else 2)


def test_every_lookup_on_the_simulator(sandbox):
    check_every_lookup(sandbox, sandbox.build.simulator / DRIVER)


@pytest.mark.parametrize("name", ["cudnnCreate", "cuMemAlloc_v2"])
def test_rtld_next_starts_from_its_caller_every_time(loader, name):
    first, second, third = (loader.path(f"libbystander{number}.so") for number in (1, 2, 3))
    chain = f"{first}:{second}:{third}"
    steps = []
    for library in (first, second, third, first):
        steps += ["local", library, "call_next", name, "call_next", name]
    for libraries in ([chain], [loader.build.library, chain], [chain, loader.build.library]):
        preload = loader.build.preload(*libraries)
        done = loader.sandbox.run(loader.path("host"), *steps, LD_PRELOAD=preload)
        assert done.stdout.split() == ["2", "2", "3", "3", "-1", "-1", "2", "2"]


@pytest.mark.parametrize("name", ["cudnnCreate", "cuMemAlloc_v2"])
def test_local_plugin_finds_its_own_symbol_by_rtld_default(loader, name):
    plugin = loader.path("libbystander1.so")
    assert loader.run("host", "local", plugin, "call_default", name) == ["1"]


@pytest.mark.parametrize("sibling", ["$ORIGIN/siblings/libsibling.so", "libsibling.so"])
def test_local_plugin_finds_a_sibling_by_origin(loader, sibling):
    loader.skip_if_dlopen_is_wrapped()
    plugin = loader.install(loader.path("libbystander1.so"), "plugins/libplugin.so")
    loader.install(loader.path("libbystander2.so"), "plugins/siblings/libsibling.so")
    assert loader.run("host", "local", plugin, "call_in", sibling) == ["2"]


@pytest.mark.parametrize("before", [[], ["local", DRIVER], ["global", DRIVER]], ids=str)
def test_other_librarys_function_is_its_own(loader, before):
    calls = ["call", "cudnnCreate", "call", "cuMemAlloc_v2", "call", "cuInit"]
    assert (
        loader.run("host", *before, "local", loader.path("libbystander3.so"), *calls) == ["3"] * 3
    )
    assert not loader.sandbox.log_dir.exists()


def check_probes_fail(loader, names, *before):
    probes = [word for name in sorted(names) for word in ("probe", name)]
    lines = loader.run("host", *before, *probes)
    assert len(lines) == 3 * len(names) > 0
    assert all(": null, " in line and "undefined symbol" in line for line in lines)


def test_probe_with_no_driver_loaded(loader):
    check_probes_fail(loader, hooks(loader.build))


def test_probe_for_a_function_that_the_driver_lacks(loader):
    driver = loader.install(loader.path("libsparse_driver.so"), f"sparse/{DRIVER}")
    check_probes_fail(loader, hooks(loader.build) - {"cuInit", "cuMemAlloc_v2"}, "global", driver)


def test_probe_that_succeeds_leaves_no_error(loader):
    lines = loader.run("host", "global", DRIVER, "probe", "cuMemAlloc_v2")
    assert [line.split(": ")[1] for line in lines] == ["found, no error, errno kept"] * 3


def test_driver_that_is_closed_and_opened_again(loader):
    probe = ["local", DRIVER, "probe", "cuMemAlloc_v2", "close", "-"]
    others = ["local", loader.path("libbystander1.so")]
    loader.run("host", *probe, *others, "local", loader.path("liblinked_plugin.so"), "main", "-")
    loader.check_workload_was_counted_once()


def test_program_without_cuda_sees_nothing_of_us(loader, sandbox):
    done = sandbox.run(
        loader.path("host") if loader.build.emulator else "/bin/true", simulate=False
    )
    assert done.stdout == done.stderr == ""
    assert list(sandbox.folder.iterdir()) == []


@pytest.mark.parametrize("name", [DRIVER, "libcuda.so.580.65.06"])
def test_we_use_the_copy_that_the_program_loaded(loader, name):
    decoy = loader.install(loader.path("libsparse_driver.so"), f"on_the_path/{DRIVER}")
    chosen = loader.install(loader.build.simulator / DRIVER, f"chosen/{name}")
    lines = loader.run("looks_up", "runtime", chosen, LD_LIBRARY_PATH=decoy.parent)
    assert [line for line in lines if line.startswith("driver")] == [f"driver {chosen}"]
    loader.check_workload_was_counted_once()


def check_one_block_is_all_there_is(sandbox):
    summary = sandbox.log().summary()
    for gauge in ("live_bytes", "owned_bytes", "mapped_bytes"):
        assert summary[gauge] == summary[f"peak_{gauge}"] == 4 * MIB


def test_odd_calls_get_the_drivers_own_answer(loader):
    assert "cuMemAlloc(NULL, MIB) = 1" in loader.run("one_block", "odd_calls")
    check_one_block_is_all_there_is(loader.sandbox)


@pytest.mark.parametrize("how", ["fork", "clone"])
def test_child_exits_and_leaves_the_parents_log_alone(loader, sandbox, how):
    if how == "clone" and loader.build.sanitizer_runtime:
        pytest.skip("the sanitizer's runtime does not follow a raw clone")
    # A child has none of the parent's threads, which the leak checker would report.
    quiet_checker = {"ASAN_OPTIONS": "detect_leaks=0"}
    done = sandbox.run(loader.path("one_block"), how, VRAMPOOL_INTERVAL="1ms", **quiet_checker)

    kinds = [record["type"] for record in sandbox.log().records]
    assert [kind for kind in kinds if kind != "sample"] == ["start", "device", "summary"]
    assert kinds[-1] == "summary"
    check_one_block_is_all_there_is(sandbox)
    messages = done.stderr.splitlines()
    assert len(messages) == len(set(messages)) and UNSEEN not in done.stderr


def test_run_that_bypasses_us_says_so(loader, sandbox):
    loader.skip_if_dlopen_is_wrapped()
    steps = ["deepbind", loader.path("liblinked_plugin.so"), "main", "-"]
    done = sandbox.run(loader.path("host"), *steps)
    assert "read 9" in done.stdout
    (warning,) = done.stderr.splitlines()
    assert UNSEEN in warning


@pytest.mark.parametrize("trace", ["stacks", "events", "off"])
@pytest.mark.parametrize(
    ("name", "caching_off", "hits"),
    [("libc10_cuda.so", 0, 0), ("librmm.so", 0, 0), ("libc10_cuda.so", 1, 1), ("libmine.so", 0, 1)],
)
def test_a_frameworks_cache_never_meets_the_pool(loader, sandbox, trace, name, caching_off, hits):
    library = loader.install(loader.path("liblinked_plugin.so"), name)
    sandbox.run(
        *[loader.path("host"), "local", library, "main", "-"],
        VRAMPOOL_TRACE=trace,
        VRAMPOOL_DECAY="1h",
        PYTORCH_NO_CUDA_MEMORY_CACHING=caching_off,
    )
    summary = sandbox.log().summary()
    assert (summary["pool_hits"], summary["cached_bytes"]) == (hits, hits * 4 * MIB)


def report_after_deep_binding(loader, sandbox, library, how="deepbind"):
    """The host uses the driver in our sight, and then opens the library."""
    loader.skip_if_dlopen_is_wrapped()
    steps = ["local", loader.path("liblinked_plugin.so"), "main", "-", how, library]
    done = sandbox.run(loader.path("host"), *steps, VRAMPOOL_VERBOSITY="quiet")
    assert "RTLD_DEEPBIND" in sandbox.log().summary()["pool_off_reason"]
    assert sandbox.log().summary()["cached_bytes"] == 0
    return done.stderr, sandbox.run(loader.build.command, "report", preload=False).stdout


@pytest.mark.parametrize("how", ["deepbind", "foreign"])
def test_a_deep_bound_library_that_can_reach_the_driver_makes_the_report_incomplete(
    loader, sandbox, how
):
    copy = loader.install(loader.path("liblinked_plugin.so"), "another_plugin.so")
    warning, report = report_after_deep_binding(loader, sandbox, copy, how)
    assert warning.count("figures are incomplete") == 1
    assert "Incomplete" in report
    replay = sandbox.run(
        loader.build.command, "replay", "--json", sandbox.log_dir, preload=False, status=None
    )
    assert '"fits": true' not in replay.stdout and "RTLD_DEEPBIND" in replay.stdout


def test_any_other_deep_bound_library_is_no_cause_for_a_warning(loader, sandbox):
    warning, report = report_after_deep_binding(loader, sandbox, loader.path("libbystander1.so"))
    assert (warning, "Incomplete" in report) == ("", False)


def test_driver_that_is_loaded_but_never_used_is_no_cause_for_a_warning(loader, sandbox):
    assert sandbox.run(loader.path("host"), "global", DRIVER).stderr == ""
    assert not sandbox.log_dir.exists()

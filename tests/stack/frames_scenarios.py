"""Runs in each interpreter, from 3.9 on. Usage: frames_scenarios.py PROBE CDLL|PyDLL SCENARIO"""

import _imp
import asyncio
import atexit
import ctypes
import gc
import os
import re
import sys
import threading
import time

MOST_TEXT = 1024


class Frame(ctypes.Structure):
    _fields_ = (
        ("file", ctypes.c_char_p),
        ("function", ctypes.c_char_p),
        ("line", ctypes.c_uint32),
        ("is_entry", ctypes.c_bool),
        ("note", ctypes.c_uint64),
    )


probe = getattr(ctypes, sys.argv[2])(sys.argv[1])
capture = probe.probe_capture
capture.argtypes = (ctypes.c_void_p, ctypes.c_size_t)
allocations = ctypes.c_long.in_dll(probe, "probe_allocations")


def as_kept(text):
    if type(text) is not str:
        return "?"
    return re.sub("[\0\ud800-\udfff]", "\ufffd", text).encode()[:MOST_TEXT].decode(errors="ignore")


def as_python_sees(frame):
    stack = []
    while frame:
        code = frame.f_code
        name = getattr(code, "co_qualname", code.co_name)
        stack.append((as_kept(code.co_filename), as_kept(name), frame.f_lineno or 0))
        frame = frame.f_back
    return stack


def both(most=200):
    slots = (ctypes.POINTER(Frame) * most)()
    count, expected = capture(slots, most), as_python_sees(sys._getframe())
    frames = [slot.contents for slot in slots[:count]]
    return frames, [(f.file.decode(), f.function.decode(), f.line) for f in frames], expected[:most]


def check(most=200):
    """Compares twice, for a miss and a hit. Returns the frames from the caller outwards."""
    for _ in range(2):
        frames, ours, expected = both(most)
        assert ours == expected, f"\n{ours!a}\n{expected!a}"
    return frames[2:]


def renamed(function, name, file):
    names = {"co_qualname": name} if hasattr(function.__code__, "co_qualname") else {}
    return type(function)(
        function.__code__.replace(co_name=name, co_filename=file, **names), globals()
    )


def nested():
    class Model:
        def __init__(self):
            check()

        @property
        def weight(self):
            return [check() for _ in range(2)]

        def __getitem__(self, key):
            return (lambda: check())()  # noqa: PLW0108

    for _ in range(100):  # until the calls are specialized
        assert Model().weight and Model()[0]


def callbacks():
    def inner():
        entries.extend(frame.is_entry for frame in check())

    def called_from_c():
        inner()

    entries = []
    ctypes.CFUNCTYPE(None)(called_from_c)()
    each_call_evaluates = sys.version_info < (3, 11)
    assert entries == [each_call_evaluates, True, each_call_evaluates, True], entries


def generators():
    def inner():
        try:
            yield check()
            yield check()
        except KeyError:
            yield check()
        finally:
            check()

    def outer():
        yield from inner()

    for _ in range(50):
        for _ in outer():
            check()
        running = outer()
        next(running)
        running.throw(KeyError())
        running.close()


def coroutines():
    async def items():
        await asyncio.sleep(0)
        yield check()

    async def step():
        async for _ in items():
            check()

    async def main():
        await asyncio.gather(step(), step())

    asyncio.run(main())


def threads():
    def work(index):
        for turn in range(100):
            renamed(lambda: check(), f"f{turn}", "shared.py")()  # noqa: PLW0108
        finished.append(index)

    finished = []
    workers = [threading.Thread(target=work, args=(index,)) for index in range(4)]
    for worker in workers:
        worker.start()
    for worker in workers:
        worker.join()
    assert len(finished) == len(workers)
    assert probe.probe_count_in_new_thread() == 0


def names():
    class Subclass(str):
        pass

    texts = ["", "größe", "模型", "🐍", "a\udc80b\ud800", "a\0b", Subclass("x")]
    texts += ["a" * pad + wide * 1100 for pad in range(4) for wide in "aé模🐍"]
    for text in texts:
        renamed(lambda: check(), text, text)()  # noqa: PLW0108


def recursion():
    def descend(depth):
        return descend(depth - 1) if depth else [check(most) for most in (0, 1, 30, 900)]

    descend(500)


def sharing():
    first, second = check()[0], check()[0]
    assert first.note == 0
    first.note = 7
    assert second.note == 7
    assert check()[0].note == 0


def reuse():
    """Each variant differs from the one before in one respect only."""
    variants = [(f"f{i:03}", "a.py", 0, 0) for i in range(100)]
    variants += [("f", f"{i:03}.py", 0, 0) for i in range(100)]
    variants += [("f", "a.py", i, 0) for i in range(100)]
    variants += [("f", "a.py", 0, i) for i in range(100)]

    def run_all():
        addresses = set()
        for name, file, above, within in variants:
            scope = {"check": check}
            text = "\n" * above + f"def {name}():\n" + "\n" * within + f" check()\n{name}()"
            exec(compile(text, file, "exec"), scope)
            addresses.add(id(scope[name].__code__))
            scope.clear()
        assert len(addresses) < len(variants)
        return allocations.value

    first, second = [run_all() for _ in range(2)]
    assert first == second, "the same code again must take no memory"


def fingerprints():
    """The probe aborts if one stands for two stacks. Here the code differs only in its content."""
    repeats = ctypes.c_long.in_dll(probe, "probe_repeats")
    template, addresses = (lambda: check()).__code__, set()  # noqa: PLW0108
    for line in range(1, 101):
        code = template.replace(co_firstlineno=line)
        addresses.add(id(code))
        before = repeats.value
        eval(code)
        assert repeats.value > before
        del code
    assert len(addresses) < 100
    for file in ("before.py", "after.py"):
        _imp._fix_co_filename(template, file)
        eval(template)


def unfinished_frames():
    """Collections interrupt the making of cells and generators, before a frame's first line."""

    def with_cells(a, b, c):
        yield lambda: (a, b, c)

    def on_collection(phase, info):
        _, ours, expected = both()
        outcomes.append(ours == expected)

    outcomes = []
    gc.callbacks.append(on_collection)
    gc.set_threshold(1)
    kept = [with_cells(1, 2, 3) for _ in range(200)]
    gc.callbacks.clear()
    assert kept and outcomes and all(outcomes)


def tracing():
    def tracer(frame, event, argument):
        return tracer

    sys.settrace(tracer)
    nested()
    sys.settrace(None)


def no_line_table():
    def function():
        return both()

    table = "co_lnotab" if sys.version_info < (3, 10) else "co_linetable"
    function.__code__ = function.__code__.replace(**{table: b""})
    _, ours, expected = function()
    assert ours == expected, (ours, expected)


def no_memory():
    failing = ctypes.c_long.in_dll(probe, "probe_failing_allocation")
    for nth in range(-1, 5):
        function = renamed(lambda: both(), f"function{nth}", f"file{nth}")  # noqa: PLW0108
        for fails in (nth >= 0, False):
            failing.value = allocations.value + nth if fails else -1
            _, ours, expected = function()
            assert ours == (expected[:1] + expected[2:] if fails else expected)


def full_table():
    for index in range(2000):
        _, ours, expected = renamed(lambda: both(), f"f{index}", "a.py")()  # noqa: PLW0108
    assert ours == expected[:1] + expected[2:]


def ending():
    class Late:
        def __del__(self, count=probe.probe_count, write=os.write):
            write(1, b"finalizing: %d\n" % count())

    sys.late = Late()
    atexit.register(lambda: print("atexit:", len(check()), flush=True))
    outlive = ctypes.CDLL(sys.argv[1]).probe_outlive_python
    threading.Thread(target=outlive, daemon=True).start()
    while not ctypes.c_bool.in_dll(probe, "probe_is_waiting"):
        time.sleep(0.001)


globals()[sys.argv[3]]()

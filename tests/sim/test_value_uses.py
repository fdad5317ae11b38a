"""How the shim judges what a program does with a value that it reads. PyTorch is not needed."""

import sys

import pytest

from harness import fetched

PRINTED, ESCAPES, DECIDES = range(3)
USES = {
    "print(x.item() / 2)": PRINTED,
    'print(f"{x.item():.3f}", "%d" % int(x))': PRINTED,
    "total = 0; total += x.item(); print(round(total / 9, 2))": PRINTED,
    "if len('step') > 1: print(x.item())": PRINTED,
    "assert x.item() < 9": PRINTED,
    "print(returned())": PRINTED,
    "[].append(x.item())": ESCAPES,
    "x.kept = float(x)": ESCAPES,
    "str.center('', x.item())": ESCAPES,
    "if x.item() < 0: pass": DECIDES,
    "if x: pass": DECIDES,
    "a = x.item(); b = abs(a) * 2; c = b > 1": DECIDES,
    "bytes(int(x))": DECIDES,
    "list(range(returned()))": DECIDES,
}
PROGRAM = """import sys
sys.modules["torch"] = sys
from vrampool_sim.values import uses

def read(kind):
    def method(self):
        frames = [sys._getframe(1)]
        while frames[-1].f_back:
            frames.append(frames[-1].f_back)
        found.append(uses.of_value_read(frames))
        return kind(1)
    return method

class Tensor:
    item, __int__, __float__, __bool__ = read(int), read(int), read(float), read(bool)

def returned():
    return x.item()

x = Tensor()
"""


@pytest.mark.parametrize("version", [None, pytest.param("python-3.9", marks=pytest.mark.pythons)])
def test_a_value_is_followed_through_the_source(sandbox, version):
    script = sandbox.folder / "program.py"
    case = "def case():\n    {}\nfound = []\ncase()\nprint('use', max(found))\n"
    script.write_text(PROGRAM + "".join(map(case.format, USES)))
    python = fetched(version) / "bin/python" if version else sys.executable
    command = [sandbox.build.command, "run", "--simulate", "--", python, script]
    lines = sandbox.run(*command, preload=False, simulate=False).stdout.splitlines()
    found = [int(line.split()[1]) for line in lines if line.startswith("use ")]
    assert dict(zip(USES, found, strict=True)) == USES

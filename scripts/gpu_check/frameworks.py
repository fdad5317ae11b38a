"""PyTorch and NCCL both ways, where they are installed."""

from __future__ import annotations

from .conformance import compare
from .runner import ROOT, Runner, Section

HAS_CUDA = "import torch; assert torch.cuda.is_available(), 'no CUDA'; print(torch.__version__)"
JOBS: dict[str, tuple[str, dict[str, str]]] = {
    "training": ("train.py", {}),
    "training with PyTorch's cache off": ("train.py", {"PYTORCH_NO_CUDA_MEMORY_CACHING": "1"}),
    "NCCL all-reduce": ("all_reduce.py", {}),
}


def check_frameworks(runner: Runner, python: str) -> Section:
    section = Section("PyTorch")
    found = runner.run([python, "-c", HAS_CUDA], preload=False)
    if found.status != 0:
        section.lines.append(f"skipped: looking for PyTorch with CUDA {found.trouble()}")
        return section

    section.lines.append(f"version {found.stdout.strip()}")
    for name, (script, extra) in JOBS.items():
        failures = section.failures
        bare = compare(runner, section, name, [python, str(ROOT / "tests/gpu" / script)], **extra)
        if bare.status == 0 and section.failures == failures:
            section.lines.append(f"{name}: identical; last line {bare.stdout.splitlines()[-1]}")
    return section

"""oom_cases.py CASE...: PyTorch runs out of memory on a card of 2 GiB, in one way after another."""

import gc
import sys

import torch
from torch import nn

MIB = 2**20


def new(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def retried():
    for mib in (1200, 1300, 1400):
        new(mib)


def pinned():
    new(1280)
    state = new(16)  # PINS
    return state, new(1536)


def too_large():
    return new(1500), new(1000)


def beyond_the_card():
    new(5000)


def fraction():
    torch.cuda.set_per_process_memory_fraction(0.25)
    try:
        new(1000)
    finally:
        torch.cuda.set_per_process_memory_fraction(1.0)


def workspace():
    torch.backends.cudnn.benchmark = True
    nn.Conv2d(3, 8, 3).cuda()(torch.empty(1, 3, 32, 32, device="cuda"))


def train(width, rows):
    with torch.device("cuda"):
        model = nn.Sequential(*(nn.Linear(width, width) for _ in range(10)))
        batch = torch.empty(rows, width)
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(2):
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()


def activations():
    train(1024, 65536)


def optimizer_state():
    train(4096, 8)


for case in sys.argv[1:]:
    try:
        globals()[case]()
    except torch.OutOfMemoryError:
        if case == sys.argv[-1]:
            raise
    gc.collect()
    torch.cuda.empty_cache()

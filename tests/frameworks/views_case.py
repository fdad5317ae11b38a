"""Trains, keeps so many MiB of each step, and is killed. Usage: views_case.py MIB CHURN"""

import ctypes
import os
import signal
import sys

import torch

model = torch.nn.Linear(2048, 2048).cuda()
optimizer = torch.optim.Adam(model.parameters())
kept = []


def churn():
    for _ in range(int(sys.argv[2])):
        torch.empty(8, device="cuda")


for step in range(6):
    if step == 2:
        churn()
        ctypes.CDLL(None).vrampool_mark(b"warm")
        churn()
    model(torch.zeros(64, 2048, device="cuda")).sum().backward()
    optimizer.step()
    kept.append(torch.empty(int(sys.argv[1]) << 20, dtype=torch.uint8, device="cuda"))
print(torch.cuda.memory_allocated(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)

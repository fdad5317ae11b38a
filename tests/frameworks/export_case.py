"""Trains on two devices, gets over a full cache, and prints each device's peaks.

Arguments: the number of steps, and how it ends: "exit", "kill" or "oom".
"""

import os
import signal
import sys

import torch

steps, ending = int(sys.argv[1]), sys.argv[2]
models = [torch.nn.Linear(512, 512 * (1 + device)).cuda(device) for device in range(2)]
optimizers = [torch.optim.Adam(model.parameters()) for model in models]
for megabytes in range(100, 400, 20):
    torch.empty(megabytes << 20, dtype=torch.uint8, device="cuda")
for _ in range(steps):
    for device, (model, optimizer) in enumerate(zip(models, optimizers, strict=True)):
        model(torch.empty(4096, 512, device=device)).square().sum().backward()  # the step
        optimizer.step()
        optimizer.zero_grad()
for device in range(2):
    peaks = torch.cuda.max_memory_allocated(device), torch.cuda.max_memory_reserved(device)
    print(*peaks, torch.cuda.memory_allocated(device), flush=True)
if ending == "kill":
    os.kill(os.getpid(), signal.SIGKILL)
if ending == "oom":
    torch.empty(1 << 30, dtype=torch.uint8, device="cuda")

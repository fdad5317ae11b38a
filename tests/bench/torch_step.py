"""torch_step.py SECONDS: prints the CPU seconds up to the end of `import torch`, of a training
step, and twice of a tensor's allocation and free. Each of the last three runs for so many seconds.
It prints and reads a line before each part, so that two of it can keep in step. A line that says
"record" turns on PyTorch's own recorder."""

import os
import sys
import time

import torch

PYTHON_FRAMES = 20
TENSORS_A_CALL = 1000


def say_and_wait(figure):
    print(figure, flush=True)
    order = sys.stdin.readline()
    if not order:
        os._exit(0)
    if order == "record\n":
        torch.cuda.memory._record_memory_history(stacks="python", max_entries=100_000)


def cpu_seconds_of(work):
    calls, start, end = 0, time.process_time(), time.monotonic() + float(sys.argv[1])
    while time.monotonic() < end:
        work()
        calls += 1
    return (time.process_time() - start) / calls


say_and_wait(time.process_time())

layer = torch.nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
model = torch.nn.Sequential(
    torch.nn.Embedding(8000, 512), torch.nn.TransformerEncoder(layer, 4), torch.nn.Linear(512, 8000)
).cuda()
optimizer = torch.optim.AdamW(model.parameters())
tokens = torch.zeros(16, 256, dtype=torch.long)


def step():
    batch = tokens.cuda()
    optimizer.zero_grad()
    loss = torch.nn.functional.cross_entropy(model(batch).flatten(0, 1), batch.flatten())
    loss.backward()
    optimizer.step()
    loss.item()


def make_tensors():
    empty, device = torch.empty, torch.device("cuda", 0)
    for _ in range(TENSORS_A_CALL):
        empty(1024, device=device)


def under_frames(work, count):
    """Each frame is of another function, in another file."""
    for level in range(count):
        work = eval(compile("lambda: inner()", f"level{level}.py", "eval"), {"inner": work})
    return work


for _ in range(10):
    step()
say_and_wait(0)
say_and_wait(cpu_seconds_of(step))

# The module, cpu_seconds_of and make_tensors have a frame each.
tensors = under_frames(make_tensors, PYTHON_FRAMES - 3)
for _ in range(2):
    say_and_wait(cpu_seconds_of(tensors) / TENSORS_A_CALL)

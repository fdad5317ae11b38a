"""torch_step.py SECONDS: prints the CPU seconds up to the end of `import torch`, and then of a
training step, over so many seconds of them. It prints and reads a line before each part, so that
two of it can keep in step."""

import os
import sys
import time

import torch


def say_and_wait(figure):
    print(figure, flush=True)
    if not sys.stdin.readline():
        os._exit(0)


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


for _ in range(10):
    step()
say_and_wait(0)

steps, start, end = 0, time.process_time(), time.monotonic() + float(sys.argv[1])
while time.monotonic() < end:
    step()
    steps += 1
say_and_wait((time.process_time() - start) / steps)

"""Trains two GPTs as a user would, and times their steps. `vrampool fit` runs it too."""

import statistics
import time

import torch
from protocol import SIMULATED, figure, pause, skip
from torch import nn

VOCABULARY = 8192
WARM_UP = 3


class Block(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.norm = nn.LayerNorm(width)
        self.to_heads, self.from_heads = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.feed_forward = nn.Sequential(
            nn.LayerNorm(width), nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)
        )

    def forward(self, values):
        heads = self.to_heads(self.norm(values)).unflatten(2, (3, -1, 64)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(*heads, is_causal=True)
        values = values + self.from_heads(attended.transpose(1, 2).flatten(2))
        return values + self.feed_forward(values)


def train(name, width, batch, length):
    with torch.device("cuda"):
        blocks = [Block(width) for _ in range(6)]
        model = nn.Sequential(
            nn.Embedding(VOCABULARY, width), *blocks, nn.Linear(width, VOCABULARY)
        )
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-4)
    precision = torch.bfloat16 if torch.cuda.get_device_capability() >= (8, 0) else torch.float16
    times = []
    for _ in range(WARM_UP + (3 if SIMULATED else 60)):
        start = time.perf_counter()
        tokens = torch.randint(VOCABULARY, (batch, length + 1)).cuda()
        with torch.autocast("cuda", precision):
            logits = model(tokens[:, :-1])
            loss = nn.functional.cross_entropy(logits.flatten(0, 1), tokens[:, 1:].flatten())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        loss.item()
        times.append(time.perf_counter() - start)
    figure(f"{name}_step_ms", statistics.median(times[WARM_UP:]) * 1e3)


if not torch.cuda.is_available():
    skip("a PyTorch that can use this GPU")
torch.manual_seed(0)
train("large", width=768, batch=8, length=512)
figure("peak_tensor_bytes", torch.cuda.max_memory_allocated())
figure("peak_reserved_bytes", torch.cuda.max_memory_reserved())
figure("reserved_bytes", torch.cuda.memory_reserved())
pause("trained")
train("small", width=128, batch=2, length=64)

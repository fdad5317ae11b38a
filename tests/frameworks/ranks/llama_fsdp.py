"""Pretrains a Llama under FSDP2: llama_fsdp.py SHAPE BATCH LENGTH STEPS

The recipe is that of pytorch/torchtitan#165: fp32 shards, bf16 compute, fp32 reduction, foreach
AdamW, clipped gradients and every block checkpointed. As there, norms and rotations are done in
fp32, and a step's fp32 logits live until the next step's replace them.
"""

import resource
import sys
from typing import NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import nn
from torch.distributed.algorithms._checkpoint.checkpoint_wrapper import checkpoint_wrapper
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard

HEAD, POSITIONS = 128, 65536


class Shape(NamedTuple):
    width: int
    layers: int
    shared_heads: int
    hidden: int
    vocabulary: int


SHAPES = {
    "7b": Shape(4096, 32, 32, 11008, 32000),
    "8b": Shape(4096, 32, 8, 14336, 128256),
    "70b": Shape(8192, 80, 8, 28672, 128256),
}


def linear(inputs, outputs):
    return nn.Linear(inputs, outputs, bias=False)


class Norm(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.gain = nn.Parameter(torch.ones(width))

    def forward(self, x):
        wide = x.float()
        return (wide * (wide.square().mean(-1, keepdim=True) + 1e-5).rsqrt()).to(
            x.dtype
        ) * self.gain


def table_of_angles():
    with torch.device("cuda"):
        turns = torch.outer(torch.arange(POSITIONS), 1e4 ** -(torch.arange(0, HEAD, 2) / HEAD))
    return torch.polar(torch.ones_like(turns), turns)


def rotate(heads, angles):
    pairs = torch.view_as_complex(heads.float().unflatten(-1, (-1, 2)))
    return torch.view_as_real(pairs * angles[:, None]).flatten(-2).to(heads.dtype)


class Block(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.query = linear(shape.width, shape.width)
        self.key, self.value = (linear(shape.width, shape.shared_heads * HEAD) for _ in range(2))
        self.merge = linear(shape.width, shape.width)
        self.gate = linear(shape.width, shape.hidden)
        self.down = linear(shape.hidden, shape.width)
        self.up = linear(shape.width, shape.hidden)
        self.before_attention, self.before_mlp = Norm(shape.width), Norm(shape.width)

    def attend(self, x, angles):
        q, k, v = (
            layer(x).unflatten(-1, (-1, HEAD)) for layer in (self.query, self.key, self.value)
        )
        q, k = rotate(q, angles), rotate(k, angles)
        q, k, v = (heads.transpose(1, 2) for heads in (q, k, v))
        grouped = q.size(1) != k.size(1)
        mixed = F.scaled_dot_product_attention(q, k, v, is_causal=True, enable_gqa=grouped)
        return self.merge(mixed.transpose(1, 2).flatten(2))

    def mlp(self, x):
        return self.down(F.silu(self.gate(x)) * self.up(x))

    def forward(self, x, angles):
        x = x + self.attend(self.before_attention(x), angles)
        return x + self.mlp(self.before_mlp(x))


class Llama(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.embedding = nn.Embedding(shape.vocabulary, shape.width)
        blocks = (Block(shape) for _ in range(shape.layers))
        self.blocks = nn.ModuleList(checkpoint_wrapper(b, preserve_rng_state=False) for b in blocks)
        self.norm = Norm(shape.width)
        self.head = linear(shape.width, shape.vocabulary)

    def forward(self, tokens, angles):
        x = self.embedding(tokens)
        for block in self.blocks:
            x = block(x, angles)
        return self.head(self.norm(x)).float()


def main(shape, batch, length, steps):
    torch.cuda.set_device(0)
    dist.init_process_group("nccl")
    with torch.device("meta"):
        model = Llama(shape)
    precision = MixedPrecisionPolicy(param_dtype=torch.bfloat16, reduce_dtype=torch.float32)
    for block in model.blocks:
        fully_shard(block, mp_policy=precision, reshard_after_forward=block is not model.blocks[-1])
    fully_shard(model, mp_policy=precision)
    model.to_empty(device="cuda")
    optimizer = torch.optim.AdamW(model.parameters(), foreach=True)
    angles = table_of_angles()[:length]

    for _ in range(steps):
        tokens, labels = (torch.randint(shape.vocabulary, (batch, length)).cuda() for _ in range(2))
        optimizer.zero_grad()
        logits = model(tokens, angles)
        loss = F.cross_entropy(logits.flatten(0, 1), labels.flatten())
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        loss.item()
        peaks = torch.cuda.memory_stats()
        active, reserved = (
            peaks[f"{kind}_bytes.all.peak"] / 2**30 for kind in ("active", "reserved")
        )
        host = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
        print(f"active {active:.2f} reserved {reserved:.2f} host {host}", flush=True)
    dist.destroy_process_group()


if __name__ == "__main__":
    main(SHAPES[sys.argv[1]], *map(int, sys.argv[2:]))

"""Everyday programs that are easy to misjudge. Each is forked from this process to share its
import, and prints its name and its PID. They are sized for a card of 2 GiB."""

import contextlib
import os

import torch
from torch import nn

MIB = 2**20
CASES = []


def case(function):
    CASES.append(function)
    return function


def new(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def batch(rows, width=2048):
    return torch.randn(rows, width, device="cuda")


def mlp(layers):
    return nn.Sequential(*(nn.Linear(2048, 2048, device="cuda") for _ in range(layers)))


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down = mlp(1), mlp(1)

    def forward(self, x):
        x = self.up(x).relu()  # inside the model
        return self.down(x).tanh()


@case
def loaded_by_hand():
    weights = []
    while True:
        for shape in (6144, 2048), (2048, 2048), (2048,):
            weights.append(torch.empty(shape, device="cuda"))


@case
def pinned_by_a_few():
    small, large = [], []
    for _ in range(6):
        new(256)
        small.append(new(4))
        large.append(new(250))
    large.clear()
    new(1024)


@case
def losses_kept_for_a_plot():
    model, losses = mlp(2), []
    for _ in range(30):
        loss = model(batch(64)).mean()
        loss.backward()
        losses.append(loss.detach())


@case
def graphs_kept():
    model, total = Block(), 0
    while True:
        total += model(batch(4096)).mean()  # the model's call


@case
def models_kept():
    folds = []
    while True:
        model = mlp(4)
        optimizer = torch.optim.Adam(model.parameters())
        model(batch(8)).sum().backward()
        optimizer.step()
        optimizer.zero_grad()
        folds.append(optimizer)


@case
def data_on_the_card():
    model, data = mlp(8), batch(200_000)
    model(data[:30_000])


@case
def foreach_temporaries():
    model = mlp(27)
    optimizer = torch.optim.Adam(model.parameters())
    model(batch(8)).sum().backward()
    optimizer.step()


@case
def optimizers_in_turn():
    generator, critic = mlp(1), mlp(1)
    first, second = (torch.optim.Adam(model.parameters()) for model in (critic, generator))
    for rows in 8, 8, 8, 150_000:
        fake = generator(batch(rows))
        critic(fake.detach()).sum().backward()
        first.step()
        critic(fake).sum().backward()
        second.step()


@case
def unfrozen_one_by_one():
    model = mlp(12).requires_grad_(False)
    optimizer = torch.optim.Adam(model.parameters())
    for layer in reversed(model):
        layer.requires_grad_()
        optimizer.zero_grad()
        model(batch(8)).sum().backward()
        optimizer.step()


@case
def large_model_and_batch():
    model = nn.Sequential(*(Block() for _ in range(38)))
    model(batch(8192))


@case
def fragmented_and_far_too_large():
    model, pins = nn.Sequential(*(Block() for _ in range(8))), []
    model(batch(8)).sum().backward()
    torch.optim.SGD(model.parameters()).step()
    blocks = [new(64) for _ in range(4)]
    blocks.clear()
    for _ in range(4):
        pins.append(new(2))
        blocks.append(new(62))
    blocks.clear()
    model(batch(16384))


@case
def gradient_penalty():
    critic, x = Block(), batch(8192).requires_grad_()
    (slope,) = torch.autograd.grad(critic(x).sum(), x, create_graph=True)
    slope.square().sum().backward()


@case
def growing_kv_cache():
    scope = {"torch": torch}
    exec(compile("def update(*parts): return torch.cat(parts)", "/kv_cache.py", "exec"), scope)
    keys = new(32)
    while True:
        keys = scope["update"](keys, new(32))


if __name__ == "__main__":
    torch.optim.Adam([torch.zeros(1)])  # for what it imports
    for function in CASES:
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0, function
            continue
        print(function.__name__, os.getpid(), flush=True)
        with contextlib.suppress(torch.OutOfMemoryError):
            function()
        os._exit(0)

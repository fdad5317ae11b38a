"""leak_cases.py [NAME...]: programs that leak tensors, and programs that only look as if they did.

Each runs in a process of its own, forked after PyTorch is imported and before CUDA starts, and
prints its name, its PID, and the bytes that it leaked if it knows them. A comment marks each line
that makes leaked tensors: LEAK for the largest, and ALSO for those that may be named after it.
"""

import collections
import contextlib
import copy
import functools
import os
import random
import sys

import torch
import torch.utils.checkpoint
from torch import nn

MIB = 2**20
CASES = {}


def case(function):
    CASES[function.__name__] = function
    return function


def new(mib):
    return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")


def batch(rows=256, width=512):
    return torch.randn(rows, width, device="cuda")


def mlp(layers=3, width=512):
    pairs = ((nn.Linear(width, width), nn.ReLU()) for _ in range(layers))
    return nn.Sequential(*(module for pair in pairs for module in pair)).cuda()


def size(tensors):
    return sum(max(tensor.nbytes, 512) for tensor in tensors)


@contextlib.contextmanager
def until_the_error():
    try:
        yield
    except RuntimeError as error:  # with caching off, PyTorch passes the runtime's error on
        if "out of memory" not in str(error):
            raise
    else:
        raise AssertionError("memory did not run out")


class Trainer:
    def __init__(self, model=None):
        self.model = model or mlp()
        self.optimizer = torch.optim.Adam(self.model.parameters())

    def finish(self, loss):
        loss.backward()
        self.optimizer.step()
        self.optimizer.zero_grad()

    def step(self, x=None):
        self.finish(self.model(batch() if x is None else x).square().mean())


# Leaks.


@case
def beside_a_large_temporary():
    kept = []
    with until_the_error():
        while True:
            new(256)
            kept.append(torch.empty(16 * MIB, dtype=torch.uint8, device="cuda"))  # LEAK
    return size(kept)


@case
def inside_a_warm_cache():
    new(3000)
    kept = []
    for _ in range(200):
        x = batch(2048, 1024)
        kept.append(x * 2)  # LEAK
    return size(kept)


@case
def summed_loss_in_evaluation():
    model, total = mlp(4, 1024), 0
    with until_the_error():
        while True:
            x = torch.empty(4096, 1024, device="cuda")  # ALSO
            y = model(x)  # LEAK
            total += y.square().mean()


@case
def predictions_joined_at_each_step():
    predictions = torch.empty(0, MIB, device="cuda")
    with until_the_error():
        while True:
            logits = torch.empty(4, MIB, device="cuda")
            predictions = torch.cat([predictions, logits])  # LEAK
    return predictions.nbytes


@case
def nothing_but_keeping():
    kept = []
    with until_the_error():
        while True:
            kept.append(torch.empty(64 * MIB, dtype=torch.uint8, device="cuda"))  # LEAK
    return size(kept)


@case
def hook_that_keeps_outputs():
    trainer, outputs = Trainer(), []
    trainer.model[2].register_forward_hook(lambda _, __, output: outputs.append(output.detach()))
    for _ in range(20):
        trainer.finish(trainer.model(batch()).square().mean())  # LEAK
    return size(outputs)


@case
def hook_that_keeps_gradients():
    trainer, gradients = Trainer(), []
    trainer.model[0].weight.register_hook(lambda grad: gradients.append(grad.clone()))  # LEAK
    for _ in range(20):
        trainer.step()
    return size(gradients)


@case
def hidden_state_not_detached():
    cell, x, hidden = nn.Linear(512, 512).cuda(), batch(), batch()
    for _ in range(20):
        hidden = torch.tanh(cell(hidden) + x)  # LEAK
        hidden.sum().backward(retain_graph=True)
    return 20 * hidden.nbytes


@case
def list_of_losses():
    trainer, losses = Trainer(), []
    for _ in range(30):
        loss = trainer.model(batch()).square().mean()  # LEAK
        trainer.finish(loss)
        losses.append(loss)
    print(torch.stack(losses).mean(), file=sys.stderr)
    return size(losses)


@case
def every_tenth_step():
    trainer, checkpoints = Trainer(), []
    for step in range(100):
        trainer.step()
        if step % 10 == 0:
            checkpoints.append(trainer.model[0].weight.detach().clone())  # LEAK
    return size(checkpoints)


@case
def in_training_before_an_evaluation():
    trainer, seen = Trainer(), []
    for _ in range(20):
        trainer.step()
        seen.append(torch.zeros(MIB // 4, device="cuda"))  # LEAK
    seen.clear()
    with torch.no_grad():
        for _ in range(50):
            trainer.model(batch())
    return 20 * MIB


@case
def cache_keyed_by_tensor():
    @functools.cache
    def mask_for(x):
        return torch.ones(x.shape, device="cuda")  # LEAK

    model = mlp()
    with torch.no_grad():
        for _ in range(30):
            x = torch.randn(256, 512)
            model(x.cuda() * mask_for(x))
    return 30 * x.nbytes


@case
def stored_exceptions():
    def serve(model):
        output = model(batch())  # LEAK
        raise ValueError(output.shape)

    model, errors = mlp().requires_grad_(False), []
    for _ in range(20):
        try:
            serve(model)
        except ValueError as error:
            errors.append(error)
    return 20 * 256 * 512 * 4


@case
def outputs_for_one_input():
    model, x, outputs = mlp(), batch(), []
    for _ in range(20):
        outputs.append(model(x))  # LEAK
    return 3 * size(outputs)


@case
def a_sum_beside_its_temporary():
    x, sums = batch(4096), []
    for _ in range(50):
        sums.append((x * 2).sum(0))  # LEAK
    return size(sums)


@case
def through_a_helper_that_also_loads():
    def make(mib):
        return torch.empty(mib * MIB, dtype=torch.uint8, device="cuda")  # LEAK

    weights, kept = [], []
    for _ in range(30):
        weights.append(make(8))
    for _ in range(40):
        make(32)
        kept.append(make(1))
    return size(kept)


@case
def evaluation_results_never_dropped():
    trainer, results = Trainer(), []
    for _ in range(4):
        for _ in range(5):
            trainer.step()
        with torch.no_grad():
            for _ in range(10):
                results.append(trainer.model(batch()))  # LEAK
    return size(results)


@case
def a_model_for_each_request():
    served = []
    for _ in range(12):
        served.append(nn.Linear(512, 512, bias=False, device="cuda"))  # LEAK
        served[-1](batch())
    return 12 * MIB


@case
def a_large_model_runs_out_in_a_few_batches():
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    model, total = nn.TransformerEncoder(layer, 6).cuda(), 0
    with until_the_error():
        while True:
            total += model(batch(4096, 256).view(32, 128, 256)).mean()  # LEAK


# No leaks.


@case
def longer_batches():
    trainer = Trainer()
    for step in range(40):
        trainer.step(batch(128 + 64 * step))


@case
def longer_batches_until_the_error():
    trainer = Trainer()
    with until_the_error():
        for step in range(1, 1000):
            x = batch(8192 * step)
            trainer.step(x)


@case
def longer_inputs_until_the_error():
    model = mlp().requires_grad_(False)
    with until_the_error():
        for step in range(1, 1000):
            x = batch(16384 * step)
            y = model(x)
    del y


@case
def buffer_replaced_by_a_longer_one():
    cache = batch(64, 65536)
    for _ in range(100):
        cache = torch.cat([cache, batch(8, 65536)])


@case
def gradient_accumulation():
    trainer = Trainer()
    for _ in range(3):
        losses = []
        for _ in range(16):
            losses.append(trainer.model(batch()).mean())
            losses[-1].backward()
        trainer.optimizer.step()
        trainer.optimizer.zero_grad()


@case
def losses_summed_before_one_backward():
    trainer = Trainer()
    for _ in range(2):
        trainer.finish(sum(trainer.model(batch()).mean() for _ in range(16)))


@case
def bounded_window():
    trainer, window = Trainer(), collections.deque(maxlen=30)
    for _ in range(40):
        trainer.step()
        window.append(batch())


@case
def bounded_window_without_training():
    window = collections.deque(maxlen=50)
    for _ in range(70):
        window.append(batch() * 2)


@case
def replay_buffer():
    trainer, buffer = Trainer(), []
    for step in range(60):
        if len(buffer) < 40:
            buffer.append(batch())
        else:
            buffer[step % 40] = batch()
        trainer.step(random.choice(buffer))


@case
def moving_average_of_weights():
    trainer = Trainer(mlp(12))
    average = copy.deepcopy(trainer.model.state_dict())
    for _ in range(12):
        trainer.step()
        for name, weight in trainer.model.state_dict().items():
            average[name] = 0.9 * average[name] + 0.1 * weight


@case
def evaluation_gathered_each_epoch():
    trainer = Trainer()
    for epoch in range(3):
        for _ in range(5):
            trainer.step()
        results = []
        with torch.no_grad():
            for _ in range(20 + 5 * epoch):
                results.append(trainer.model(batch()))


@case
def evaluation_gathered_and_joined():
    model, results = mlp().requires_grad_(False), []
    for _ in range(40):
        results.append(model(batch()))
    torch.cat(results).mean()


@case
def losses_gathered_and_averaged():
    model, losses = mlp().requires_grad_(False), []
    for _ in range(40):
        losses.append(model(batch()).mean())
    torch.stack(losses).mean().item()


@case
def generation_of_one_request():
    model, keys = mlp().requires_grad_(False), []
    for _ in range(64):
        keys.append(model(batch(1)))
        torch.stack(keys).sum(0)


@case
def generation_with_ever_longer_requests():
    model = mlp().requires_grad_(False)
    for tokens in (10, 20, 30, 80):
        pieces, joined = [], batch(1)
        for _ in range(tokens):
            pieces.append(model(batch(1)))
            joined = torch.cat([joined, pieces[-1]])


@case
def dataset_loaded_then_used():
    data = []
    for _ in range(100):
        data.append(batch().half())
    trainer = Trainer()
    for x in data[:3]:
        trainer.step(x.float())


@case
def dataset_cached_in_the_first_epoch():
    trainer, cache = Trainer(), {}
    for index in [*range(20)] * 2:
        if index not in cache:
            cache[index] = batch()
        trainer.step(cache[index])


@case
def cache_keyed_by_length():
    trainer, mask_for = Trainer(), functools.cache(batch)
    for _ in range(80):
        trainer.step(mask_for(random.randint(1, 16)))


@case
def model_that_is_only_built():
    layers = []
    for _ in range(100):
        layers.append(nn.Linear(512, 512, device="cuda"))


@case
def model_too_large_to_build():
    layers = []
    with until_the_error():
        while True:
            layers.append(nn.Linear(4096, 4096, device="cuda"))


@case
def one_forward_pass():
    mlp(60)(batch())


@case
def first_forward_pass_too_large():
    with until_the_error():
        mlp(60)(batch(65536))


@case
def layers_called_one_by_one():
    layers, x = mlp(60)[::2], batch(32768)
    with until_the_error():
        for layer in layers:
            x = x + layer(x).relu()


@case
def weights_applied_one_by_one():
    weights, x = [batch(512).requires_grad_() for _ in range(60)], batch(65536)
    with until_the_error():
        for weight in weights:
            x = torch.relu(x @ weight)


@case
def sequence_too_long_to_unroll():
    class Recurrent(nn.Linear):
        def forward(self, x):
            hidden = torch.zeros_like(x)
            for _ in range(1000):
                hidden = super().forward(hidden)
                hidden = torch.tanh(hidden + x)

    with until_the_error():
        Recurrent(512, 512).cuda()(batch(16384))


@case
def optimizer_state_too_large():
    layers = (nn.Linear(2048, 2048, device="cuda") for _ in range(80))
    with until_the_error():
        Trainer(nn.Sequential(*layers)).step(batch(8, 2048))


@case
def gradients_too_large_with_checkpoints():
    layers, x = [nn.Linear(4096, 4096, device="cuda") for _ in range(44)], batch(8, 4096)
    x.requires_grad_()
    for layer in layers:
        x = torch.utils.checkpoint.checkpoint(layer, x, use_reentrant=True)
    with until_the_error():
        x.sum().backward()


@case
def card_filled_then_used():
    arena = []
    with until_the_error():
        while True:
            arena.append(new(64))
    del arena[-4:]
    Trainer().step()


def main(names):
    torch.optim.Adam([torch.zeros(1)])  # for what it imports
    for name in names or CASES:
        if pid := os.fork():
            assert os.waitpid(pid, 0)[1] == 0, name
            continue
        random.seed(0)
        print(name, os.getpid(), CASES[name]() or 0, flush=True)
        os._exit(0)


if __name__ == "__main__":
    main(sys.argv[1:])

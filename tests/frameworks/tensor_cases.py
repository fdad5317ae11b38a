"""tensor_cases.py CASE...: ordinary PyTorch programs, each forked from this process to share its
import. Each prints a line of JSON with what PyTorch itself says of its memory."""

import copy
import json
import mmap
import os
import random
import signal
import sys
import tempfile
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint

MIB = 2**20
WIDTH = 1024


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm = nn.LayerNorm(WIDTH)
        self.up, self.down = nn.Linear(WIDTH, 4 * WIDTH), nn.Linear(4 * WIDTH, WIDTH)

    def forward(self, x):
        return x + self.down(nn.functional.gelu(self.up(self.norm(x))))


class Net(nn.Module):
    def __init__(self, checkpoints=None):
        super().__init__()
        self.checkpoints = checkpoints
        self.position = nn.Parameter(torch.zeros(2048, WIDTH))
        self.blocks = nn.ModuleList(Block() for _ in range(3))
        self.head = nn.Linear(WIDTH, 3000)

    def forward(self, x):
        x = x + self.position
        for block in self.blocks:
            x = block(x) if self.checkpoints is None else checkpoint(block, x, **self.checkpoints)
        return self.head(x)


class Batches:
    """Data that is kept on the device, and must not pass for parameters."""

    def __init__(self):
        self.inputs = torch.randn(8, 2048, WIDTH, device="cuda")


class SignMomentum(torch.optim.Optimizer):
    def __init__(self, parameters):
        super().__init__(parameters, {})

    @torch.no_grad()
    def step(self):
        for parameter in self.param_groups[0]["params"]:
            state = self.state[parameter]
            if not state:
                state["average"] = torch.zeros_like(parameter)
            parameter.sub_(state["average"].lerp_(parameter.grad, 0.1).sign())


def train(model, optimizer=torch.optim.AdamW, parts=1, autocast=False, closure=False, run=None):
    run = model if run is None else run
    optimizer = optimizer([p for p in model.parameters() if p.requires_grad])
    data = Batches()
    target = torch.zeros(2048, dtype=int, device="cuda")

    def passes():
        optimizer.zero_grad()
        for part in range(parts):
            with torch.autocast("cuda", torch.bfloat16, enabled=autocast):
                loss = nn.functional.cross_entropy(run(data.inputs[part]), target)
            loss.backward()

    for _ in range(3):
        if closure:
            optimizer.step(passes)
        else:
            passes()
            optimizer.step()
    weights = [*model.parameters(), *model.buffers()]
    state = [t for s in optimizer.state.values() for t in s.values() if torch.is_tensor(t)]
    sums = {
        "parameter": sum(t.nbytes for t in weights),
        "gradient": sum(t.grad.nbytes for t in weights if t.grad is not None),
        "optimizer": sum(t.nbytes for t in state if t.is_cuda),
    }
    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")  # so that the peak is now
    return sums


def on_meta():
    with torch.device("meta"):
        return Net()


def assigned():
    model = on_meta()
    weights = {name: torch.zeros(t.shape, device="cuda") for name, t in model.state_dict().items()}
    model.load_state_dict(weights, assign=True)
    return model


def loaded():
    model = on_meta()
    with tempfile.TemporaryFile() as file:
        torch.save(Net().state_dict(), file)
        file.seek(0)
        model.load_state_dict(torch.load(file, map_location="cuda"), assign=True)
    return model


def built():
    with torch.device("cuda"):
        return Net()


class Experts(nn.Module):
    def __init__(self):
        super().__init__()
        self.weights = nn.Parameter(torch.empty(8, WIDTH, WIDTH))


def after_another():
    """Has weights that no layer of PyTorch's own made, as a mixture of experts does."""
    built()(torch.zeros(2048, WIDTH, device="cuda")).sum().backward()
    with torch.device("cuda"):
        model = Net()
        model.experts = Experts()
        model.blocks.append(Block())
    return model


def frozen(model):
    model.requires_grad_(False)
    model.blocks[-1].requires_grad_(True)
    return model


def data_parallel():
    store = torch.distributed.HashStore()
    torch.distributed.init_process_group("gloo", store=store, rank=0, world_size=1)
    return train(nn.parallel.DistributedDataParallel(Net().cuda()))


def by_hand():
    data = torch.randn(3000, WIDTH, device="cuda")
    first = torch.randn(WIDTH, 4 * WIDTH, device="cuda", requires_grad=True)
    second = torch.randn(4 * WIDTH, 512, device="cuda", requires_grad=True)
    for _ in range(3):
        (torch.relu(data @ first) @ second).sum().backward()
    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    size = first.nbytes + second.nbytes
    return {"parameter": size, "gradient": size, "optimizer": 0}


def compiled():
    model = Net().cuda()
    return train(model, run=torch.compile(model, backend="aot_eager"))


def with_options(optimizer, **options):
    return lambda parameters: optimizer(parameters, **options)


WAYS_TO_MAKE = {
    "moved": lambda: train(Net().cuda()),
    "built": lambda: train(built()),
    "to_empty": lambda: train(on_meta().to_empty(device="cuda")),
    "assigned": lambda: train(assigned()),
    "loaded": lambda: train(loaded()),
    "after_another": lambda: train(after_another()),
    "copied": lambda: train(copy.deepcopy(Net().cuda())),
}
OPTIMIZERS = {
    "momentum": lambda: train(built(), with_options(torch.optim.SGD, momentum=0.9)),
    "plain_sgd": lambda: train(built(), torch.optim.SGD),
    "fused": lambda: train(built(), with_options(torch.optim.Adam, fused=True)),
    "one_by_one": lambda: train(built(), with_options(torch.optim.RMSprop, foreach=False)),
    "adagrad": lambda: train(built(), torch.optim.Adagrad),
    "own_optimizer": lambda: train(built(), SignMomentum),
    "closure": lambda: train(built(), closure=True),
}
WAYS_TO_TRAIN = {
    "autocast": lambda: train(built(), autocast=True),
    "frozen": lambda: train(frozen(built())),
    "frozen_assigned": lambda: train(frozen(assigned())),
    "accumulated": lambda: train(built(), parts=4),
    "checkpointed": lambda: train(Net({"use_reentrant": False}).cuda()),
    "reentrant": lambda: train(Net({"use_reentrant": True}).cuda()),
    "data_parallel": data_parallel,
    "by_hand": by_hand,
    "compiled": compiled,
}
GROUPS = {"ways_to_make": WAYS_TO_MAKE, "optimizers": OPTIMIZERS, "ways_to_train": WAYS_TO_TRAIN}
TRAININGS = WAYS_TO_MAKE | OPTIMIZERS | WAYS_TO_TRAIN


def two_devices():
    first, second = Block().to("cuda:0"), Block().to("cuda:1")
    for rows in (512, 2048, 1024):
        second(first(torch.randn(rows, WIDTH, device="cuda:0")).to("cuda:1")).sum().backward()


def graphs():
    source = torch.zeros(1024, WIDTH, device="cuda", requires_grad=True)
    block = torch.cuda.make_graphed_callables(Block().cuda(), (source,))
    for _ in range(3):
        block(source).sum().backward()


def forked_loader():
    block = Block().cuda()
    options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": "fork"}
    for batch in torch.utils.data.DataLoader(torch.zeros(256, WIDTH), 64, **options):
        block(batch.cuda(non_blocking=True)).sum().backward()


def profiled():
    with torch.profiler.profile(
        activities=[torch.profiler.ProfilerActivity.CPU], profile_memory=True
    ) as profile:
        train(built())
    events = {event.key: event for event in profile.key_averages()}
    return {
        "steps": events["Optimizer.step#AdamW.step"].count,
        "seen": events["aten::addmm"].device_memory_usage,
    }


def emptied():
    kept = torch.empty(100 * MIB, dtype=torch.uint8, device="cuda")
    torch.empty(700 * MIB, dtype=torch.uint8, device="cuda")
    torch.cuda.empty_cache()
    return {"kept": kept.nbytes, "reserved": torch.cuda.memory_reserved()}


def one_pass():
    block = Block().cuda()
    loss = block(torch.randn(4096, WIDTH, device="cuda")).sum()
    loss.backward()  # the backward pass


def cached_decoding():
    from transformers import LlamaConfig, LlamaForCausalLM

    config = LlamaConfig(
        vocab_size=1000, hidden_size=512, intermediate_size=1024, num_hidden_layers=2
    )
    model, cache = LlamaForCausalLM(config).cuda(), None
    with torch.no_grad():
        for length in (1024, 1, 1):
            tokens = torch.zeros(4, length, dtype=int, device="cuda")
            cache = model(tokens, past_key_values=cache).past_key_values
    torch.empty(2048 * MIB, dtype=torch.uint8, device="cuda")
    return {"kv_cache": sum(layer.keys.nbytes + layer.values.nbytes for layer in cache.layers)}


def churn(seed):
    """Yields (slot, line, bytes) for ever: bytes of 0 free the slot. Small blocks are not rounded
    beyond 512 bytes, so the sizes are known beforehand."""
    rng, used = random.Random(seed), set()
    while True:
        slot = rng.randrange(200)
        used ^= {slot}
        yield slot, rng.randrange(3), 512 * rng.randint(1, 1000) if slot in used else 0


MAKERS = [
    lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),  # maker 0
    lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),  # maker 1
    lambda size: torch.empty(size, dtype=torch.uint8, device="cuda"),  # maker 2
]


def killed(seed):
    """Prints what the child held after its last whole operation, and after the next."""
    done = memoryview(mmap.mmap(-1, 8)).cast("q")
    if not (pid := os.fork()):
        slots = {}
        for slot, line, size in churn(seed):
            slots[slot] = MAKERS[line](size) if size else None
            done[0] += 1
    while done[0] < 5000 and not os.waitpid(pid, os.WNOHANG)[0]:
        time.sleep(0.002)
    time.sleep(random.Random(seed).uniform(0, 0.2))
    os.kill(pid, signal.SIGKILL)
    os.waitpid(pid, 0)
    slots, answers = {}, []
    for count, (slot, line, size) in zip(range(1, done[0] + 2), churn(seed), strict=False):
        slots[slot] = line, size
        if count >= done[0]:
            answers.append([sum(n for at, n in slots.values() if at == line) for line in range(3)])
    print(json.dumps({"case": "killed", "pid": pid, "answers": answers}), flush=True)


def run_forked(name):
    if pid := os.fork():
        assert os.waitpid(pid, 0)[1] == 0, name
        return
    said = (TRAININGS.get(name) or globals()[name])()
    peaks = [torch.cuda.max_memory_allocated(at) for at in range(torch.cuda.device_count())]
    print(json.dumps({"case": name, "pid": os.getpid(), "said": said, "peaks": peaks}), flush=True)
    sys.exit()


if __name__ == "__main__":
    import torch._dynamo  # optimizers import it, which takes seconds

    for name in sys.argv[1:]:
        if name.startswith("killed="):
            for seed in range(int(name.split("=")[1])):
                killed(seed)
        else:
            for one in GROUPS.get(name, [name]):
                run_forked(one)

"""torch_cases.py CASE [ARGUMENT]: an ordinary PyTorch program. Simulated kernels compute nothing,
so it prints shapes, copied data and memory figures, and last the peak reserved on each device."""

import csv
import ctypes
import os
import signal
import sys
import time

import torch
from torch import nn

MIB = 2**20


def train(model, batches, loss_of):
    optimizer = torch.optim.AdamW(model.parameters())
    for batch in batches:
        optimizer.zero_grad()
        output = model(batch)
        loss_of(output).backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        print(tuple(output.shape), torch.cuda.memory_allocated())


def classify(output):
    output = output.flatten(0, -2)
    return nn.functional.cross_entropy(output, torch.zeros(len(output), dtype=int, device="cuda"))


def transformer():
    layer = nn.TransformerEncoderLayer(512, 8, 2048, batch_first=True)
    model = nn.Sequential(
        nn.Embedding(8000, 512), nn.TransformerEncoder(layer, 4), nn.Linear(512, 8000)
    ).cuda()
    train(model, (torch.randint(8000, (16, n)).cuda() for n in (128, 256)), classify)
    with torch.autocast("cuda", torch.bfloat16):
        train(model, [torch.randint(8000, (16, 512)).cuda()], classify)


def convolutions():
    torch.backends.cudnn.benchmark = True
    blocks = [
        nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
        for a, b in [(3, 32), (32, 64), (64, 128)]
    ]
    head = [
        nn.ConvTranspose2d(128, 64, 2),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Linear(64, 10),
    ]
    model = nn.Sequential(*blocks, *head).cuda()
    train(model, (torch.randn(32, 3, size, size).cuda() for size in (96, 128)), classify)
    torch.backends.cudnn.benchmark = False
    print(tuple(model.eval()(torch.randn(8, 3, 64, 64, device="cuda")).shape))


@torch.inference_mode()
def decoding():
    embed, project = nn.Embedding(8000, 512).cuda().half(), nn.Linear(512, 1536).cuda().half()
    keys = values = torch.empty(32, 8, 0, 64, device="cuda", dtype=torch.half)
    tokens = torch.zeros(32, 100, dtype=int, device="cuda")
    for _ in range(40):
        query, key, value = project(embed(tokens)).view(32, -1, 3, 8, 64).permute(2, 0, 3, 1, 4)
        keys, values = torch.cat([keys, key], 2), torch.cat([values, value], 2)
        mixed = nn.functional.scaled_dot_product_attention(query, keys, values)
        tokens = (mixed[:, :, -1].flatten(1) @ embed.weight.T).argmax(-1, keepdim=True)
    print(tuple(keys.shape), torch.cuda.memory_allocated())


def recurrent():
    for model in (
        nn.LSTM(32, 64, 2, dropout=0.1, bidirectional=True, proj_size=16),
        nn.GRU(32, 64),
    ):
        weights = [weight.clone() for weight in model.parameters()]
        output, _ = model.cuda()(torch.randn(10, 4, 32, device="cuda"))
        output.sum().backward()
        storages = {weight.untyped_storage().data_ptr() for weight in model.parameters()}
        assert len(storages) == 1
        print(
            tuple(output.shape), [w.shape for w in weights] == [w.shape for w in model.parameters()]
        )


def compiled_at_run_time():
    print(tuple(torch.special.i0(torch.ones(1000, device="cuda")).shape))


def graph():
    source, target = (torch.zeros(MIB, device="cuda") for _ in range(2))
    model = nn.Linear(1024, 1024).cuda()
    model(source.view(1024, 1024))
    captured = torch.cuda.CUDAGraph()
    with torch.cuda.graph(captured):
        scratch = model(source.view(1024, 1024)).clone()
        target.copy_(source)
    for value in (1.0, 2.0):
        source.copy_(torch.full((MIB,), value))
        captured.replay()
        print(target[-1].item(), tuple(scratch.shape))
        assert target[-1].item() == value


def data_loader():
    torch.zeros(1, device="cuda")
    data = torch.arange(64 * 2**16, dtype=torch.float32).view(64, -1)
    options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": "fork"}
    for _ in range(2):
        for batch in torch.utils.data.DataLoader(data, 16, **options):
            assert batch.is_pinned()
            print(batch.cuda(non_blocking=True)[-1, -1].item())


def empty_cache():
    free, _ = torch.cuda.mem_get_info()
    tensors = [torch.empty(100 * MIB, dtype=torch.uint8, device="cuda") for _ in range(8)]
    print((free - torch.cuda.mem_get_info()[0]) // MIB, "MiB taken")
    del tensors
    torch.cuda.empty_cache()
    print((free - torch.cuda.mem_get_info()[0]) // MIB, "MiB taken")


def out_of_memory():
    tensors = []
    try:
        while True:
            tensors.append(torch.empty(2**30, dtype=torch.uint8, device="cuda"))
    except torch.OutOfMemoryError as error:
        print(len(tensors), str(error).split(".")[0])
    del tensors
    print(torch.empty(3 * 2**30, dtype=torch.uint8, device="cuda").numel())


def fill_the_card():
    print(torch.cuda.get_device_properties(0).total_memory, *torch.cuda.mem_get_info())
    tensors = []
    try:
        while True:
            tensors.append(torch.empty(100 * MIB, dtype=torch.uint8, device="cuda"))
    except RuntimeError as error:
        assert "out of memory" in str(error) or "on device" in str(error), error
        print(len(tensors), isinstance(error, torch.OutOfMemoryError), sep="\n")


def leak():
    model, kept = nn.Linear(4096, 4096, device="cuda"), []
    try:
        while True:
            kept.append(model(torch.randn(2048, 4096, device="cuda")).repeat(2, 1))
    except torch.OutOfMemoryError:
        print(len(kept), flush=True)
        os.kill(os.getpid(), signal.SIGKILL)


def too_large():
    model = nn.Sequential(*(nn.Linear(8192, 8192, device="cuda") for _ in range(12)))
    train(model, [torch.randn(8, 8192, device="cuda")], classify)


def two_devices():
    first = torch.arange(MIB, dtype=torch.int32).to("cuda:0")
    stream, start, end = torch.cuda.Stream(1), *(torch.cuda.Event(True) for _ in range(2))
    with torch.cuda.stream(stream):
        start.record()
        second = first.to("cuda:1")
        end.record()
    end.synchronize()
    print(second[-1].item(), start.elapsed_time(end) > 0)


def two_ranks():
    stdout = os.dup(1)
    os.dup2(2, 1)  # gloo greets in several writes, and the ranks' pieces would mix
    torch.distributed.init_process_group("gloo")
    os.dup2(stdout, 1)
    rank = torch.distributed.get_rank()
    torch.cuda.set_device(rank)
    values = torch.full((MIB,), rank + 1.0).cuda()
    torch.distributed.all_reduce(values)
    assert values[-1].item() == 3
    model = nn.Linear(1024, 1024).cuda()
    model(values.view(1024, 1024)).sum().backward()
    torch.distributed.all_reduce(model.weight.grad)
    torch.distributed.destroy_process_group()


def gpt2():
    import transformers

    config = transformers.GPT2Config()
    with torch.device("cuda"):
        model = transformers.GPT2LMHeadModel(config)
    tokens = torch.randint(config.vocab_size, (4, 256)).cuda()
    output = model(tokens, labels=tokens)
    output.loss.backward()
    print(tuple(output.logits.shape), sum(weight.grad.numel() for weight in model.parameters()))


def sleeps():
    vrampool, driver = ctypes.CDLL(None), ctypes.CDLL("libcuda.so.1")
    on_host = [torch.randn(size) for size in (5, 70_000, 400_000, 2_000_000)]
    on_device, layer = [tensor.cuda() for tensor in on_host], nn.Linear(256, 256).cuda()
    counts, emptied, intact = (ctypes.c_uint64 * 6)(), 0, 0
    for turn in range(100):
        layer(torch.randn(64 + turn, 256).cuda()).sum().backward()
        on_host[turn % 4] = torch.randn(len(on_host[turn % 4]) + 1000)
        on_device[turn % 4] = on_host[turn % 4].cuda()
        assert vrampool.vrampool_sleep() == 0
        driver.vpsim_memory(0, counts)
        emptied += counts[0] == 0
        assert vrampool.vrampool_wake() == 0
        intact += all(map(torch.equal, on_host, (tensor.cpu() for tensor in on_device)))
    print(emptied, intact)


def recording(path):
    blocks = {}
    with open(path) as file:
        for row in csv.DictReader(file):
            if row["op"] == "alloc":
                blocks[row["id"]] = torch.empty(int(row["bytes"]), dtype=torch.uint8, device="cuda")
            else:
                del blocks[row["id"]]
    print("segments", torch.cuda.memory_stats()["segment.all.peak"])


if __name__ == "__main__":
    globals()[sys.argv[1]](*sys.argv[2:])
    for device in range(torch.cuda.device_count()):
        if peak := torch.cuda.max_memory_reserved(device):
            sys.stdout.write(f"reserved {device} {peak}\n")
    # PyTorch aborts, without vrampool too, if its autograd thread wants the GIL as Python exits.
    time.sleep(0.2)

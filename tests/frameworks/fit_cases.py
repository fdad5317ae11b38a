"""Usage: fit_cases.py CASE [NUMBER]. Jobs for `vrampool fit`."""

import atexit
import contextlib
import json
import os
import pickle
import sys
from pathlib import Path

import torch

GIB = 2**30


def new(size):
    return torch.empty(size, dtype=torch.uint8, device="cuda")


def fifteen_gib():
    new(15 * GIB)


def fragmented():
    new(5 * GIB)
    state = new(64 << 20)
    return state, new(6 * GIB)


def train(batch):
    """An endless job, whose evaluation keeps its results."""
    atexit.register(print, "HANDLER")
    layers = [torch.nn.Linear(4096, 4096, device="cuda") for _ in range(8)]
    model, kept = torch.nn.Sequential(*layers), []
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        optimizer.zero_grad()
        model(torch.empty(int(batch), 1024, 4096, device="cuda")).sum().backward()
        kept.append(new(2 << 20))
        optimizer.step()


def no_step():
    """Swallows an error before its first step."""
    model = torch.nn.Linear(8, 8, device="cuda")
    optimizer = torch.optim.SGD(model.parameters())
    with contextlib.suppress(KeyError):
        model(torch.ones(8, device="cuda")).sum().backward()
        optimizer.step({}["closure"])


def uneven():
    """Only the second loader's batches differ. The first merely ends on a short one."""
    model = torch.nn.Linear(8, 8, device="cuda")
    optimizer = torch.optim.SGD(model.parameters())
    list(torch.utils.data.DataLoader(torch.ones(5, 8), 2))
    for batch in torch.utils.data.DataLoader([{"x": torch.ones(n, 8)} for n in (5, 9, 7, 4000)]):
        model(batch["x"].cuda()).sum().backward()
        optimizer.step()


def recurrent():
    torch.nn.LSTM(8, 8, device="cuda")(torch.ones(4, 8, device="cuda"))


def llama():
    from transformers import AutoModelForCausalLM, LlamaConfig

    sizes = {"hidden_size": 1024, "intermediate_size": 2048, "num_attention_heads": 8}
    with torch.device("cuda"):
        return AutoModelForCausalLM.from_config(LlamaConfig(num_hidden_layers=2, **sizes))


def lora():
    """Saves after its second step, over an earlier run's checkpoint."""
    from peft import LoraConfig, get_peft_model
    from transformers import Trainer, TrainerCallback, TrainingArguments

    model = get_peft_model(llama(), LoraConfig(r=64, target_modules="all-linear"))
    sizes = [(weight.nbytes, weight.requires_grad) for weight in model.parameters()]

    class Truth(TrainerCallback):
        def on_step_end(self, *args, **kwargs):
            truth = {
                "parameter": sum(size for size, _ in sizes),
                "optimizer": sum(2 * size for size, trains in sizes if trains),
                "peak_tensor_bytes": torch.cuda.max_memory_allocated(),
                "peak_reserved_bytes": torch.cuda.max_memory_reserved(),
            }
            Path("truth.json").write_text(json.dumps(truth))

    tokens = torch.arange(1024)
    arguments = TrainingArguments("out", bf16=True, save_steps=2, save_total_limit=1)
    data = [{"input_ids": tokens, "labels": tokens}] * 800
    Trainer(model, arguments, train_dataset=data, callbacks=[Truth()]).train()


def each_in_a_child(jobs):
    """Prints what each job did before it was ended. One start of PyTorch serves them all."""
    # With no pipe to ask through, a process that would end the whole job ends only itself.
    Path(os.environ["VPSIM_FIT"], "end").unlink()
    os.dup2(os.open("cases.txt", os.O_WRONLY | os.O_CREAT), sys.stdout.fileno())
    for name, job in jobs.items():
        print(f"\nCASE {name}", end=" ")
        if os.fork() == 0:
            try:
                job(torch.nn.Linear(8, 8, device="cuda"))
            except Exception as error:
                print(repr(error), end=" ")
            print("returned", end="")
            os._exit(0)
        os.wait()
    print()


class Subclass(torch.optim.SGD):
    def step(self):
        super().step()


def loop(model, *steps):
    for number in range(99):
        print(number, end=" ")
        model(torch.ones(8, device="cuda")).sum().backward()
        for step in steps:
            step(number)


def in_turn(model):
    often, seldom = (torch.optim.SGD([weight]) for weight in model.parameters())
    loop(model, lambda _: often.step(), lambda number: number % 2 and seldom.step())


def subclass(model):
    _base = torch.optim.SGD(model.parameters())  # gives the base class its hooks too
    del _base
    optimizer = Subclass(model.parameters())
    loop(model, lambda _: optimizer.step())


def scaled(model):
    optimizer, scaler = torch.optim.SGD(model.parameters()), torch.amp.GradScaler()
    for number in range(99):
        print(number, end=" ")
        scaler.scale(model(torch.ones(8, device="cuda")).sum()).backward()
        scaler.step(optimizer)
        scaler.update()


def compiled(model):
    step = torch.compile(torch.optim.Adam(model.parameters()).step, backend="eager")
    loop(model, lambda _: step())


def idle(model):
    used, _unused = (torch.optim.SGD([weight]) for weight in model.parameters())
    loop(model, lambda _: used.step())


def endings():
    import safetensors.torch
    import torch._dynamo
    import torch.distributed.checkpoint as distributed

    torch.save([1, 2], "data_set_cache.pt")
    each_in_a_child(
        {job.__name__: job for job in (in_turn, subclass, scaled, compiled, idle)}
        | {
            "to_memory": lambda model: pickle.loads(pickle.dumps(model)),
            "torch_save": lambda model: torch.save(model.state_dict(), "out/real"),
            "new_file": lambda model: torch.save(obj=model, f=Path("out/new")),
            "open_file": lambda model: torch.save(model, Path("out/real").open("wb")),  # noqa: SIM115
            "safetensors": lambda model: safetensors.torch.save_model(model, "out/real"),
            "native": lambda model: torch._C.PyTorchFileWriter("out/real.pt"),
            "distributed": lambda model: distributed.save(model.state_dict(), checkpoint_id="out"),
        }
    )


globals()[sys.argv[1]](*sys.argv[2:])

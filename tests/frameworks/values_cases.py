"""values_cases.py CASE...: ordinary PyTorch code that depends on values. It prints what each case
returns as a line of JSON. A line that should get a caveat ends in a comment that names its kind."""

import ctypes
import gc
import json
import math
import sys

import torch
from torch import nn

MIB = 2**20
IMAGE = ctypes.create_string_buffer(b"suppress")


def allocations():
    """Every event of PyTorch's allocator in plain training steps that print their loss."""
    torch.cuda.memory._record_memory_history(context=None)
    layer = nn.TransformerEncoderLayer(256, 4, 1024, batch_first=True)
    text = nn.Sequential(nn.Embedding(999, 256), layer, nn.Linear(256, 999), nn.Flatten(0, 1))
    convolution = [nn.Conv2d(3, 8, 3), nn.BatchNorm2d(8), nn.ReLU(), nn.MaxPool2d(2)]
    images = nn.Sequential(*convolution, nn.Flatten(), nn.Linear(1800, 999))
    tiny = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 3))
    for model, batch, optimizer, options in [
        (text, torch.randint(999, (8, 512)), torch.optim.AdamW, {"fused": True}),
        (images, torch.randn(16, 3, 32, 32), torch.optim.SGD, {"momentum": 0.9}),
        (tiny, torch.randn(2, 4), torch.optim.Adam, {"foreach": False}),
    ]:
        stepper, total, right = optimizer(model.cuda().parameters(), **options), 0.0, 0
        for step in range(3):
            with torch.autocast("cuda", torch.bfloat16, enabled=step == 2):
                scores = model(batch.cuda())
                labels = torch.arange(len(scores), device="cuda") % 3
                loss = nn.functional.cross_entropy(scores, labels)
            (loss / 2 + 0.1 * loss**2).backward()
            norm = nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            stepper.step()
            stepper.zero_grad(set_to_none=step != 1)
            total += loss.item()
            right += (scores.argmax(-1) == labels).sum().item()
            print(f"{loss:.3f} {total / 3}", round(float(norm), 2), right / 9, file=sys.stderr)
    trace = torch.cuda.memory._snapshot()["device_traces"][0]
    torch.cuda.memory._record_memory_history(None)
    return [[event["action"], event["addr"], event["size"]] for event in trace]


def _results(device):
    ids = torch.tensor([[5, 0, 7, 7, 2], [1, 1, 0, 9, 4]]).to(device)
    mask, weights = ids != 0, torch.linspace(0, 1, 5, device=device)
    yield mask.long().cumsum(-1) - 1
    yield 2**ids + ids % 3 - ids // 2 * 1.5
    yield torch.tril(torch.ones(6, 6, device=device)).bool()[1::2].t()
    yield torch.where(mask, ids, -1).t().contiguous().int()
    yield from (ids.nonzero(), ids[mask], ids.masked_select(ids > 4), weights[weights > 0.3])
    yield from ids.unique(return_inverse=True, return_counts=True)
    yield from ids.unique_consecutive(return_counts=True)
    yield torch.cat([ids, ids]).unique(dim=0)
    yield from (ids.flatten().bincount(), ids[0].repeat_interleave(ids[1]))
    yield from (nn.functional.one_hot(ids), torch.isin(ids, torch.arange(3, device=device)))
    yield from (*ids.sort(stable=True), *weights.topk(2), ids.float().histc(10, 0, 9))
    inverse = torch.empty(5, dtype=torch.long, device=device)
    yield inverse.scatter_(0, weights.argsort(descending=True), ids[0])
    ids[:, 1::2] += 10
    ids[ids == 2] = 3
    ids.index_put_((mask[:, 1].long(),), ids[:1].clone(), accumulate=True)
    yield ids
    yield torch.tensor([torch.equal(ids, ids.clone()), torch.equal(ids, ids + 1), bool(mask.all())])
    yield (torch.arange(MIB, device=device) % 7 == 0).nonzero()[-3:]


def exact():
    """The places of the results that differ from the CPU's."""
    pairs = list(zip(_results("cuda"), _results("cpu"), strict=True))
    wrong = [at for at, (ours, right) in enumerate(pairs) if not torch.equal(ours.cpu(), right)]
    return {"count": len(pairs), "wrong": wrong}


def random():
    def draw():
        torch.manual_seed(1)
        return torch.randperm(50, device="cuda").tolist(), torch.rand(1).item()

    first, second = draw(), draw()
    torch.manual_seed(1)
    return [first == second, sorted(first[0]) == list(range(50)), first[1] == torch.rand(1).item()]


def guesses():
    scores = torch.randn(512, 512, device="cuda") @ torch.randn(512, 512, device="cuda")
    loss = scores.mean()
    print(loss, scores, loss.item(), math.isnan(loss.item()), file=sys.stderr)
    healthy = not torch.isnan(loss) and bool(torch.isfinite(scores).all())
    torch.distributions.Categorical(probs=scores.softmax(-1)).sample()
    kept = scores[scores > 0.5]  # size
    large = torch.ones(5 * MIB, device="cuda").bool().nonzero()  # largest
    width = int(loss)  # guess
    value = loss.item() * 2  # guess
    if value < 0.1:
        width += 1
    counts = scores.topk(2).indices.flatten().bincount()  # choice
    boxes = scores[:2, :2].tolist()  # guess
    return [healthy, len(kept), len(large), len(torch.empty(width)), len(counts), boxes]


def stale():
    """An exact tensor's address is used again, by kernels that compute nothing."""
    counter, graph = torch.zeros(4, dtype=torch.long, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        counter += 1
    counter.zero_()
    graph.replay()
    sizes = counter.tolist()  # guess

    @torch.compile
    def doubled(ids):
        more = ids * 2
        print(end="")  # breaks the graph
        return more + 1

    ids = torch.arange(8, device="cuda")
    del counter, graph
    exact_sum = (ids + 1).sum().item()
    sizes += doubled(ids).tolist()  # guess
    graphs = torch._dynamo.utils.counters["stats"]["unique_graphs"]
    return [len(sizes), exact_sum, ids.tolist(), graphs]


def extension():
    """Does what nvcc's code in an extension does: it launches a kernel that may fill in a mask."""
    runtime = ctypes.CDLL(f"libcudart.so.{torch.version.cuda.partition('.')[0]}")
    runtime.__cudaRegisterFatBinary.restype = ctypes.c_void_p
    binary = ctypes.c_void_p(runtime.__cudaRegisterFatBinary(IMAGE))
    runtime.__cudaRegisterFunction(binary, IMAGE, None, IMAGE)

    class Shape(ctypes.Structure):
        _fields_ = [(axis, ctypes.c_uint) for axis in "xyz"]

    ids, keep = torch.arange(9, device="cuda"), torch.zeros(9, dtype=torch.bool, device="cuda")
    one = Shape(1, 1, 1)
    assert runtime.cudaLaunchKernel(IMAGE, one, one, None, ctypes.c_size_t(), None) == 0
    later = torch.ones(9, dtype=torch.bool, device="cuda")
    kept = ids[keep]  # size
    return [len(kept), len(ids[later])]


def loss_scaling():
    model = nn.Linear(512, 512).cuda()
    optimizer = torch.optim.AdamW(model.parameters())
    scaler = torch.amp.GradScaler(init_scale=1024, growth_interval=2)
    for _ in range(4):
        with torch.autocast("cuda", torch.float16):
            loss = model(torch.randn(64, 512, device="cuda")).square().mean()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
    return [scaler.get_scale(), optimizer.state[model.weight]["step"].item()]


def _language_model(kind, **options):
    import transformers

    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_hidden_layers": 1}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 4}
    config = getattr(transformers, f"{kind}Config")(**sizes, **heads)
    with torch.device("cuda"):
        return transformers.AutoModelForCausalLM.from_config(
            config, dtype=torch.bfloat16, **options
        )


def generation():
    model, passes = _language_model("Llama"), []
    model.register_forward_hook(lambda *_: passes.append(None))
    prompts, found = torch.randint(3, 1000, (8, 512)).cuda(), {}
    for name, options in {
        "forced": {"min_new_tokens": 16},
        "greedy": {},
        "sampled": {"do_sample": True, "top_k": 50, "top_p": 0.9, "repetition_penalty": 1.1},
        "beam": {"num_beams": 4},
        "sampled beam": {"num_beams": 2, "do_sample": True},
    }.items():
        passes.clear()
        given = {"attention_mask": torch.ones_like(prompts), "pad_token_id": 0, **options}
        text = model.generate(prompts, max_new_tokens=16, **given)  # choice
        found[name] = [*text.shape, len(passes)]
    return found


def attention_mask():
    """The peaks with no mask, with one that hides nothing, and with one that hides a token."""
    model, peaks = _language_model("Llama").model, []
    tokens = torch.randint(3, 1000, (4, 2048)).cuda()
    padded = torch.ones_like(tokens)
    padded[0, 0] = 0
    gc.collect()
    for mask in (None, None, torch.ones_like(tokens), padded):
        torch.cuda.reset_peak_memory_stats()
        model(tokens, attention_mask=mask)
        peaks.append(torch.cuda.max_memory_allocated() // MIB)
    return peaks[1:]


def mixtral():
    """The rows that each expert is given, and the same model's gradients with grouped products."""
    tokens = torch.randint(3, 1000, (2, 256)).cuda()
    model, rows = _language_model("Mixtral", experts_implementation="eager"), []
    experts = model.model.layers[0].mlp.experts
    experts.act_fn.register_forward_hook(lambda _, given, __: rows.append(len(given[0])))
    model(tokens, labels=tokens).loss.backward()  # choice
    model = _language_model("Mixtral", experts_implementation="grouped_mm")
    model(tokens, labels=tokens).loss.backward()
    return [rows, all(weight.grad is not None for weight in model.parameters())]


def endless():
    error = torch.randn(512, 512, device="cuda").norm()
    while error > 0.01:  # guess
        error = error / 1


if __name__ == "__main__":
    for case in sys.argv[1:]:
        print(json.dumps({case: globals()[case]()}), flush=True)

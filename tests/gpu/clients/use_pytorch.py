"""PyTorch's work, with results that are the same bit for bit in every run."""

import os

os.environ["CUBLAS_WORKSPACE_CONFIG"] = ":4096:8"

import torch
from protocol import figure, pause, run_parts, show, skip

MIB = 2**20
kept = []


def show_tensor(name, tensor):
    show(name, bytes(tensor.detach().cpu().contiguous().view(-1).view(torch.uint8).tolist()))


def whole_numbers(*shape):
    """Sums of these are exact, in whichever order a compiler's tuning has them added."""
    return torch.randint(-2, 3, shape).float().cuda()


def train():
    torch.use_deterministic_algorithms(True)
    layer = torch.nn.TransformerEncoderLayer(256, 4, 1024, dropout=0.1, batch_first=True)
    model = torch.nn.TransformerEncoder(layer, 2).cuda()
    optimizer = torch.optim.AdamW(model.parameters(), lr=1e-3)
    losses = []
    for step in range(10):
        batch = torch.randn(16, 64 + 32 * (step % 3), 256).cuda()
        with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
            loss = (model(batch) - batch.roll(1, 1)).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.detach())
        if step % 4 == 3:
            torch.cuda.empty_cache()
        if step == 5:
            pause("midway")
    torch.use_deterministic_algorithms(False)
    show_tensor("losses", torch.stack(losses))
    show_tensor("weights", model.layers[0].linear1.weight)
    kept.append((model, optimizer))


def convolve():
    torch.backends.cudnn.deterministic = True
    layer = torch.nn.Conv2d(16, 32, 3).cuda()
    layer(torch.randn(8, 16, 64, 64).cuda()).square().sum().backward()
    show_tensor("a convolution's gradient", layer.weight.grad)


def streams():
    source = torch.arange(MIB, dtype=torch.int32).pin_memory()
    copies = []
    for _ in range(4):
        with torch.cuda.stream(torch.cuda.Stream()):
            copies.append(torch.empty_like(source, pin_memory=True))
            copies[-1].copy_(source.cuda(non_blocking=True), non_blocking=True)
    torch.cuda.synchronize()
    print("copies came back whole:", all(torch.equal(copy, source) for copy in copies))


def graphs():
    weight, values = whole_numbers(256, 256), whole_numbers(64, 256)
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.relu(values @ weight).sum(1)
    with torch.cuda.graph(graph, stream=stream):
        result = torch.relu(values @ weight).sum(1)
    for replay in range(3):
        values.copy_(whole_numbers(64, 256))
        graph.replay()
        show_tensor(f"replay {replay}", result)
        torch.cuda.empty_cache()


def loader():
    """Its workers are forked from a process that uses the GPU."""
    data = torch.arange(4096.0).view(64, 64)
    options = {"num_workers": 2, "pin_memory": True, "multiprocessing_context": "fork"}
    batches = [batch.cuda() for batch in torch.utils.data.DataLoader(data, 8, **options)]
    print("batches came whole:", torch.equal(torch.cat([each.cpu() for each in batches]), data))


def compiled():
    def score(values, weight):
        return torch.relu(values @ weight + 1).sum(1)

    for mode in ("default", "reduce-overhead"):
        function = torch.compile(score, mode=mode)
        weight = whole_numbers(256, 256).requires_grad_()
        for step in range(4):
            torch.compiler.cudagraph_mark_step_begin()
            weight.grad = None
            result = function(whole_numbers(64, 256), weight)
            result.sum().backward()
            show_tensor(f"{mode}, step {step}", torch.cat([result.detach(), weight.grad[0]]))


def refusal():
    try:
        torch.empty(2 * torch.cuda.mem_get_info()[1], dtype=torch.uint8, device="cuda")
        print("twice the card was granted")
    except torch.cuda.OutOfMemoryError:
        print("twice the card was refused")


def fill():
    """Takes up to 2 GiB. What it gets depends on the limit, so that is no part of the result."""
    figure("total_bytes", torch.cuda.mem_get_info()[1])
    blocks = []
    try:
        while len(blocks) < 32:
            blocks.append(torch.empty(64 * MIB, dtype=torch.uint8, device="cuda"))
    except torch.cuda.OutOfMemoryError:
        pass
    blocks.clear()
    torch.cuda.empty_cache()
    show_tensor("afterwards", whole_numbers(64, 256).sum(1))


def counters():
    torch.cuda.synchronize()
    figure("allocated", torch.cuda.memory_allocated())
    figure("reserved", torch.cuda.memory_reserved())
    figure("peak_allocated", torch.cuda.max_memory_allocated())
    pause("counters")


if __name__ == "__main__":
    if not torch.cuda.is_available():
        skip("a PyTorch that can use this GPU")
    torch.manual_seed(0)
    run_parts(globals())

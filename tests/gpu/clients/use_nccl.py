"""NCCL on up to four GPUs, or on one: all-reduces with frees between them, and then DDP."""

import os

import torch
import torch.distributed as distributed
from protocol import skip
from use_pytorch import show_tensor, whole_numbers


def run_rank(rank, ranks):
    torch.cuda.set_device(rank)
    torch.manual_seed(rank)
    store = distributed.FileStore(os.path.abspath("store"), ranks)
    distributed.init_process_group("nccl", store=store, rank=rank, world_size=ranks)
    results = []
    for size in (1, 2**10, 2**20, 2**24) * 2:
        values = torch.full((size,), rank + 1.0, device="cuda")
        distributed.all_reduce(values)
        results.append(torch.stack([values.min(), values.max()]))
        del values
        torch.cuda.empty_cache()

    layer = torch.nn.Linear(256, 256, bias=False).cuda()
    model = torch.nn.parallel.DistributedDataParallel(layer, device_ids=[rank])
    for _ in range(3):
        model(whole_numbers(64, 256)).sum().backward()
    if rank == 0:
        show_tensor(f"sums over {ranks} ranks", torch.stack(results))
        show_tensor("DDP's gradient", layer.weight.grad)
    torch.cuda.synchronize()
    distributed.destroy_process_group()


if __name__ == "__main__":
    if not torch.cuda.is_available() or not distributed.is_nccl_available():
        skip("a PyTorch that has NCCL and can use this GPU")
    # Three ranks would make DDP's mean inexact.
    count = max(each for each in (1, 2, 4) if each <= torch.cuda.device_count())
    if count == 1:
        run_rank(0, 1)
    else:
        torch.multiprocessing.spawn(run_rank, (count,), count)

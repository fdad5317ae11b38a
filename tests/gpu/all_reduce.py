"""NCCL all-reduces on up to four GPUs, with frees between them. The first rank prints the sums."""

import sys
import tempfile

import torch
import torch.distributed as distributed


def run_rank(rank, ranks, folder):
    torch.cuda.set_device(rank)
    distributed.init_process_group("nccl", f"file://{folder}/store", rank=rank, world_size=ranks)
    for size in (1, 2**10, 2**20, 2**24) * 2:
        values = torch.full((size,), rank + 1.0, device="cuda")
        distributed.all_reduce(values)
        if rank == 0:
            print(f"{ranks} ranks, {size} values: {values.min().item()} to {values.max().item()}")
        del values
        torch.cuda.empty_cache()
    distributed.destroy_process_group()


if __name__ == "__main__":
    if not distributed.is_nccl_available():
        print("needs NCCL")
        sys.exit(77)
    count = min(torch.cuda.device_count(), 4)
    with tempfile.TemporaryDirectory() as scratch:
        torch.multiprocessing.spawn(run_rank, (count, scratch), count)

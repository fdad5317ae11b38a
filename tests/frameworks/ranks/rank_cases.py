"""Distributed jobs, as their users would write them. Each argument names a case to run."""

import gc
import json
import os
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.device_mesh import init_device_mesh

WIDTH, LAYERS = 2048, 4
held_before = []


def say(**facts):
    print(json.dumps(facts), flush=True)


def cuda(values, dtype=None):
    return torch.tensor(values, dtype=dtype, device="cuda")


def network():
    with torch.device("meta"):
        blocks = [
            nn.Sequential(*(nn.Linear(WIDTH, WIDTH, bias=False) for _ in range(2)))
            for _ in range(LAYERS)
        ]
    return nn.Sequential(*blocks).to_empty(device="cuda")


def train(name, model):
    """Says what stays allocated after a step, in copies of the whole model's weights."""
    optimizer = torch.optim.AdamW(model.parameters())
    for _ in range(2):
        optimizer.zero_grad()
        model(torch.randn(8, WIDTH, device="cuda")).sum().backward()
        optimizer.step()
    torch.cuda.synchronize()
    torch._C._cuda_clearCublasWorkspaces()
    held = torch.cuda.memory_allocated() - held_before[-1]
    say(**{name: held / (2 * LAYERS * WIDTH * WIDTH * 4)})


def ddp():
    train("ddp", nn.parallel.DistributedDataParallel(network(), device_ids=[0]))


def ddp_with_pauses():
    model = nn.parallel.DistributedDataParallel(network())
    optimizer = torch.optim.AdamW(model.parameters())
    while True:
        optimizer.zero_grad()
        model(torch.randn(2**16, WIDTH, device="cuda")).sum().backward()
        optimizer.step()
        time.sleep(0.3)


def fsdp1():
    from torch.distributed.fsdp import FullyShardedDataParallel
    from torch.distributed.fsdp.wrap import ModuleWrapPolicy

    policy = ModuleWrapPolicy([nn.Sequential])
    train("fsdp1", FullyShardedDataParallel(network(), auto_wrap_policy=policy))


def shard(model, mesh):
    from torch.distributed.fsdp import fully_shard

    for module in (*model, model):
        fully_shard(module, mesh=mesh)
    return model


def split_columns_and_rows(model, mesh):
    from torch.distributed.tensor.parallel import (
        ColwiseParallel,
        RowwiseParallel,
        parallelize_module,
    )

    for block in model:
        parallelize_module(block, mesh, {"0": ColwiseParallel(), "1": RowwiseParallel()})
    return model


def mesh_of(outer):
    shape = (outer, dist.get_world_size() // outer)
    return init_device_mesh("cuda", shape, mesh_dim_names=("outer", "inner"))


def fsdp2():
    train("fsdp2", shard(network(), None))


def hybrid():
    train("hybrid", shard(network(), mesh_of(2)))


def tensor_parallel():
    train("tensor_parallel", split_columns_and_rows(network(), mesh_of(4)["inner"]))


def two_dimensions():
    mesh = mesh_of(4)
    train("two_dimensions", shard(split_columns_and_rows(network(), mesh["inner"]), mesh["outer"]))


def collectives():
    size = dist.get_world_size()
    total, largest = cuda([3, -1]), cuda([3, -1])
    dist.all_reduce(total)
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    slots = [cuda([0]) for _ in range(size)]
    dist.all_gather(slots, cuda([7]))
    exchanged, piece = cuda([0] * size), cuda([0])
    dist.all_to_all_single(exchanged, cuda(list(range(5, 5 + size))))
    dist.scatter(piece, [cuda([9 + rank]) for rank in range(size)])
    pair = dist.new_group([0, size - 1])
    dist.new_group([1, 2])
    of_pair = cuda([1.5])
    dist.all_reduce(of_pair, group=pair)
    dist.barrier()
    say(
        total=total.tolist(),
        largest=largest.tolist(),
        slots=[slot.item() for slot in slots],
        exchanged=exchanged.tolist(),
        piece=piece.item(),
        of_pair=of_pair.item(),
    )


def objects():
    size = dist.get_world_size()
    gloo = dist.new_group(backend="gloo")
    for name, group in (("objects", None), ("objects_on_gloo", gloo)):
        everywhere, at_root, piece, told = [None] * size, [None] * size, [None], ["told"]
        dist.all_gather_object(everywhere, "all", group)
        dist.gather_object("root", at_root, group=group)
        dist.scatter_object_list(piece, list(range(size)), group=group)
        dist.broadcast_object_list(told, group=group)
        say(**{name: everywhere + at_root + piece + told})
    count = torch.ones(1)
    dist.all_reduce(count, group=gloo)
    dist.monitored_barrier(gloo)
    say(count_on_gloo=count.item(), gloo=dist.get_backend(gloo))


def place():
    names = ("RANK", "LOCAL_RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE")
    say(place=[int(os.environ[name]) for name in names], cards=torch.cuda.device_count())
    say(size=dist.get_world_size(), backend=dist.get_backend())


def pipeline():
    from torch.distributed.pipelining import PipelineStage

    PipelineStage(network(), 0, dist.get_world_size(), torch.device("cuda"))


def receive():
    dist.recv(cuda([0]), 1)


def ring():
    calls = [(dist.isend, 1), (dist.irecv, dist.get_world_size() - 1)]
    dist.batch_isend_irecv([dist.P2POp(call, cuda([0.0]), peer) for call, peer in calls])


def uneven():
    splits = list(range(1, dist.get_world_size() + 1))
    dist.all_to_all_single(cuda([0.0] * sum(splits)), cuda([0.0] * sum(splits)), splits, splits)


def other_root():
    dist.broadcast_object_list([None], src=1)


def other_root_on_gloo():
    dist.broadcast_object_list([None], src=1, group=dist.new_group(backend="gloo"))


def ddp_on_host():
    nn.parallel.DistributedDataParallel(
        nn.Linear(2, 2), process_group=dist.new_group(backend="gloo")
    )


def size_from_other_root():
    size = cuda([0.0])
    dist.broadcast(size, src=1)
    torch.empty(int(size.item()), device="cuda")


def store():
    dist.TCPStore("127.0.0.1", 29500, dist.get_world_size(), True).get("from rank 1")


def rpc():
    dist.rpc.init_rpc("worker0", rank=0, world_size=dist.get_world_size())


def own_size():
    dist.destroy_process_group()
    dist.init_process_group("nccl", rank=0, world_size=2)


def run(cases, backend="nccl", **options):
    torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
    dist.init_process_group(backend, **options)
    for case in cases:
        gc.collect()
        held_before.append(torch.cuda.memory_allocated())
        globals()[case]()
    dist.destroy_process_group()


def in_a_child(function, *args):
    """A refusal ends its process. A fork before the first use of CUDA saves an import."""
    child = os.fork()
    if not child:
        function(*args)
        os._exit(0)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


def spawned(rank, size, started):
    started.put(rank)
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", "tcp://127.0.0.1:29500", rank=rank, world_size=size)
    place()
    dist.destroy_process_group()


if __name__ == "__main__":
    how, *cases = sys.argv[1:]
    if how == "each":
        say(statuses=[in_a_child(run, [case]) for case in cases])
    elif how == "spawn":
        count, started = torch.cuda.device_count(), torch.multiprocessing.SimpleQueue()
        torch.multiprocessing.start_processes(spawned, (count, started), count, start_method="fork")
        say(started=[started.get() for _ in iter(started.empty, True)])
    elif how == "eager":
        run(cases, "cpu:gloo,cuda:nccl", device_id=torch.device("cuda", 0))
    else:
        run(cases, how)

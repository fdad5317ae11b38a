"""PyTorch's process groups for a rank that is alone.

Groups on NCCL are PyTorch's own, so they allocate as they would on a GPU. Under them is the stub
library, which is told here what its arguments do not say. ranks_gloo takes the place of gloo.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from datetime import timedelta
from typing import Any
from urllib.parse import parse_qsl, urlparse

from . import notes, ranks
from .ranks import job

# As in nccl.h.
_COMMUNICATOR, _ALL_TO_ALL, _REFUSAL = range(3)

_stub = ctypes.CDLL(None)
_seen = {"world_size": 1, "communicators": 0, "all_to_all": False}


def _note(**news: int) -> None:
    if news.items() - _seen.items():
        _seen.update(news)
        notes.record("ranks", **_seen)


def _hear(event: int, size: int, message: bytes) -> None:
    if event == _REFUSAL:
        notes.refuse(message.decode())
    elif size > 1 and not job.on_gloo:
        if event == _COMMUNICATOR:
            _note(communicators=_seen["communicators"] + 1)
        elif event == _ALL_TO_ALL:
            _note(all_to_all=True)


_listener = ctypes.CFUNCTYPE(None, ctypes.c_int, ctypes.c_int, ctypes.c_char_p)(_hear)


@contextlib.contextmanager
def _splitting(size: int, rank: int) -> Iterator[None]:
    _stub.vpsim_nccl_expect_split(size, rank)
    try:
        yield
    finally:
        _stub.vpsim_nccl_expect_split(0, 0)


def _adapt_stores(distributed: Any) -> None:
    class TCPStore(distributed.HashStore):  # type: ignore[misc]
        """Nobody else will ever set a key, so a wait for one would never end."""

        def __init__(self, host_name: str = "", port: int = 0, *_: Any, **__: Any) -> None:
            super().__init__()
            self.host, self.port = host_name, port

        def wait(self, keys: list[str], timeout: timedelta | None = None) -> None:
            if not self.check(keys):
                notes.refuse(f"The job waits for another rank to set {keys} in a store.")

        def get(self, key: str) -> Any:
            self.wait([key])
            return super().get(key)

        def set_timeout(self, timeout: timedelta) -> None:
            """The same wait from C++, or through a PrefixStore, fails within seconds."""
            super().set_timeout(timedelta(seconds=5))

    def meeting_nobody(real: Callable[..., Any]) -> Callable[..., Any]:
        def handler(url: str, **options: Any) -> Iterator[tuple[Any, int, int]]:
            if not job.alone:
                yield from real(url, **options)
            query = dict(parse_qsl(urlparse(url).query))
            found = [
                query.get(name) or os.environ.get(name.upper()) for name in ("rank", "world_size")
            ]
            if not found[0] or not found[1]:
                notes.refuse(
                    "The job makes a process group, and nothing has set RANK and WORLD_SIZE. "
                    "Give --ranks, or start it with its launcher."
                )
            yield TCPStore(), int(found[0]), int(found[1])

        return handler

    handlers = sys.modules["torch.distributed.rendezvous"]._rendezvous_handlers
    handlers.update({scheme: meeting_nobody(real) for scheme, real in handlers.items()})
    if job.alone:
        distributed.TCPStore = TCPStore


def _join_world(size: int, rank: int) -> None:
    if job.asked not in (None, size):
        notes.refuse(
            f"The job sets its own world size of {size}, but was to run on {job.asked} ranks."
        )
    if size > ranks.MOST_RANKS:
        notes.refuse(f"The job has {size} ranks; up to {ranks.MOST_RANKS} can be simulated.")
    if rank:
        _say(f"rank {rank} ends here, since only rank 0 is simulated")
        sys.stdout.flush()
        os._exit(0)
    if size > 1:
        _say(f"simulating rank 0 of {size}; the other ranks are taken to do the same")
    # In a large job PyTorch would have several ranks each make an id, and wait for all of them.
    os.environ["TORCH_NCCL_RANKS_PER_ROOT"] = str(ranks.MOST_RANKS)
    _seen["world_size"] = size
    notes.record("ranks", **_seen)


def _say(text: str) -> None:
    if not os.environ.get("VPSIM_NOTES"):
        print(f"vrampool: {text}", file=sys.stderr, flush=True)


def _adapt_creation(c10d: Any) -> None:
    real_init, real_new = c10d.init_process_group, c10d._new_process_group_helper
    real_barrier = c10d._store_based_barrier

    @functools.wraps(real_init)
    def init_process_group(backend: Any = None, *args: Any, **named: Any) -> Any:
        # The stub carries nothing between processes, so even ranks that have started must leave.
        job.alone = job.alone or "nccl" in str(backend or "nccl").lower()
        return real_init(backend, *args, **named)

    @functools.wraps(real_new)
    def new_group(*args: Any, **named: Any) -> Any:
        call = inspect.signature(real_new).bind(*args, **named)
        size, rank, members, backend = list(call.arguments.values())[:4]
        asked = c10d.BackendConfig(backend).get_device_backend_map()
        if not members and (job.alone or "fake" in asked.values()):
            job.on_gloo = not any("nccl" in name for name in asked.values())
        if job.alone:
            if others := [
                n for n in asked.values() if n not in ("gloo", "fake") and "nccl" not in n
            ]:
                notes.refuse(f"The job uses the {others[0]} backend, which is not simulated.")
            if not members and "fake" not in asked.values():
                _join_world(size, rank)
            if "gloo" in asked.values():
                from . import ranks_gloo

                call.arguments["backend"] = ranks_gloo.backend_for(c10d, asked, job.on_gloo)
        with _splitting(size, rank or 0):
            group, store = real_new(*call.args, **call.kwargs)
        if store is not None and call.arguments["backend"] is not backend:
            # The program is still told of the backend that it asked for.
            c10d._world.pg_map[group] = (backend, store)
            c10d._world.pg_backend_config[group] = str(c10d.BackendConfig(backend))
        return group, store

    @functools.wraps(real_barrier)
    def store_based_barrier(*args: Any, **named: Any) -> None:
        if not job.alone:
            real_barrier(*args, **named)

    # TORCH_DISTRIBUTED_DEBUG=DETAIL compares the ranks' calls over a gloo group of its own.
    def checked_group(real: Any, wrapped_pg: Any, *args: Any, **named: Any) -> Any:
        return wrapped_pg if job.alone else real(wrapped_pg, *args, **named)

    wrap_method(c10d, "_create_process_group_wrapper", checked_group)
    wrap_method(c10d, "split_group", functools.partial(_split_with_gloo, c10d))
    c10d.init_process_group = init_process_group
    c10d._new_process_group_helper = new_group
    c10d._store_based_barrier = store_based_barrier


def wrap_method(owner: Any, name: str, wrapper: Callable[..., Any]) -> None:
    """The wrapper gets the real method first. A version of PyTorch that lacks it is left alone."""
    real = getattr(owner, name, None)
    if real is not None:

        @functools.wraps(real)
        def wrapped(*args: Any, **named: Any) -> Any:
            return wrapper(real, *args, **named)

        setattr(owner, name, wrapped)


def _split_group(real: Any, group: Any, members: list[int], *args: Any, **named: Any) -> Any:
    with _splitting(len(members), members.index(group.rank()) if group.rank() in members else 0):
        return real(group, members, *args, **named)


def _split_with_gloo(c10d: Any, real: Any, *args: Any, **named: Any) -> Any:
    """What stands in for gloo cannot be split, so such a group's part is made afresh."""
    call = inspect.signature(real).bind(*args, **named).arguments
    parent = call.get("parent_pg") or c10d._get_default_group()
    if not (job.alone and call.get("split_ranks") and "gloo" in c10d.get_backend_config(parent)):
        return real(*args, **named)
    for part in call["split_ranks"]:
        if parent.rank() in part:
            members = [c10d.get_global_rank(parent, rank) for rank in part]
            return c10d.new_group(members, backend=call.get("backend") or c10d.get_backend(parent))
    return None


def _rooted(real: Any, group: Any, outputs: Any, inputs: Any, *args: Any, **named: Any) -> Any:
    """Gather and scatter. The root has a list of tensors, and each rank a single one."""
    if not job.alone:
        return real(group, outputs, inputs, *args, **named)
    _stub.vpsim_nccl_expect_rooted(1)
    try:
        work = real(group, outputs, inputs, *args, **named)
    finally:
        _stub.vpsim_nccl_expect_rooted(0)
    return work


def _tensors(nested: Any) -> list[Any]:
    return [t for part in nested for t in _tensors(part)] if isinstance(nested, list) else [nested]


def _gather(real: Any, group: Any, outputs: Any, inputs: Any, *args: Any, **named: Any) -> Any:
    work = _rooted(real, group, outputs, inputs, *args, **named)
    if job.alone:
        for slot in _tensors(outputs):
            slot.detach().copy_(_tensors(inputs)[0].detach())
    return work


def _scatter(real: Any, group: Any, outputs: Any, inputs: Any, *args: Any, **named: Any) -> Any:
    own, slots = _tensors(outputs)[0], _tensors(inputs)
    if job.alone and not slots:
        _take_from_other_root(own, "scatter")
    work = _rooted(real, group, outputs, inputs, *args, **named)
    if job.alone and slots and own.is_cpu:
        own.detach().copy_(slots[group.rank()].detach())
    return work


def _broadcast(real: Any, group: Any, tensors: Any, *args: Any, **named: Any) -> Any:
    options = args[0] if args else named.get("opts", named.get("root", 0))
    if job.alone and getattr(options, "rootRank", options) != group.rank():
        for tensor in _tensors(tensors):
            _take_from_other_root(tensor, "broadcast")
    return real(group, tensors, *args, **named)


def _take_from_other_root(tensor: Any, collective: str) -> None:
    """Integers are likely to be sizes. Floats are mostly weights, and matter only if read."""
    if not tensor.numel():
        return
    if not (tensor.is_floating_point() or tensor.is_complex()):
        notes.refuse(
            f"The job takes a {collective} of integers or objects from another rank, "
            "and only that rank has the data."
        )
    contents = sys.modules.get(f"{__package__}.values.contents")
    if contents and tensor.is_cuda:
        contents.mark_written(tensor, contents.UNKNOWN)
    else:
        notes.caveat(f"This {collective} is from another rank, so its values are not known.")


def _point_to_point(real: Any, group: Any, *args: Any, **named: Any) -> Any:
    # The stub would refuse too, but first PyTorch may wait for the peer to make a communicator.
    if job.alone and group.size() > 1:
        notes.refuse(
            "The job sends or receives point-to-point, as pipeline parallelism does, "
            "so its ranks differ and one cannot stand for the others."
        )
    return real(group, *args, **named)


def adapt_groups(c10d: Any) -> None:
    """Runs before torch.distributed and its modules import their names from this one."""
    if not hasattr(_stub, "vpsim_nccl_listen"):
        return  # the program has taken the stub out of LD_PRELOAD
    _stub.vpsim_nccl_listen(_listener)
    _adapt_stores(sys.modules["torch.distributed"])
    _adapt_creation(c10d)
    wrap_method(c10d.ProcessGroup, "split_group", _split_group)
    wrap_method(c10d.ProcessGroup, "broadcast", _broadcast)
    wrap_method(c10d.ProcessGroup, "gather", _gather)
    wrap_method(c10d.ProcessGroup, "scatter", _scatter)
    for name in ("send", "recv", "recv_anysource"):
        wrap_method(c10d.ProcessGroup, name, _point_to_point)


def _refuse_alone(owner: Any, name: str, message: str) -> None:
    def refusing(real: Any, *args: Any, **named: Any) -> Any:
        if job.alone:
            notes.refuse(message)
        return real(*args, **named)

    wrap_method(owner, name, refusing)


def adapt_rpc(rpc: Any) -> None:
    _refuse_alone(rpc, "init_rpc", "The job uses RPC, whose answers only other ranks can give.")


def adapt_symmetric_memory(module: Any) -> None:
    for name in ("rendezvous", "get_symm_mem_workspace"):
        _refuse_alone(
            module, name, "The job uses symmetric memory, which maps other ranks' memory."
        )


def adapt_pipelines(stage: Any) -> None:
    def start_stage(real: Any, self: Any, *args: Any, **named: Any) -> None:
        real(self, *args, **named)
        if job.alone and self.group_size > 1:
            notes.refuse(
                "The job uses pipeline parallelism, so its ranks hold different stages and one "
                "cannot stand for the others."
            )

    wrap_method(stage._PipelineStageBase, "__init__", start_stage)

"""Has torchrun, accelerate and torch.multiprocessing start rank 0 and nothing else."""

from __future__ import annotations

import contextlib
import functools
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from typing import Any

from . import notes, ranks
from .ranks import job


def _runs_alone(nodes: int, size: int) -> bool:
    """Otherwise every rank has a simulated card, and they can all run and talk over gloo."""
    return job.alone or nodes > 1 or size > int(os.environ.get("VPSIM_DEVICES") or 1)


def _size_of_job(size: int) -> int:
    if not job.asked and not 1 <= size <= ranks.MOST_RANKS:
        notes.refuse(
            f"The launcher asks for {size} ranks; 1 to {ranks.MOST_RANKS} can be simulated."
        )
    return job.asked or size


def _run_to_end(command: list[str]) -> None:
    """Unlike torchrun's own workers, this one stays in our process group and ends with it."""
    with subprocess.Popen(command) as worker, contextlib.ExitStack() as handlers:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
                before = signal.signal(number, lambda caught, _: worker.send_signal(caught))
                handlers.callback(signal.signal, number, before)
        status = worker.wait()
    if status:
        sys.exit(status if status > 0 else 128 - status)


def adapt_torchrun(api: Any) -> None:
    real = api.launch_agent

    @functools.wraps(real)
    def launch_agent(config: Any, entrypoint: Any, args: list[Any], **options: Any) -> Any:
        # An elastic job must also fit on its fewest nodes, where the shards are largest.
        size = config.min_nodes * config.nproc_per_node
        if not _runs_alone(config.max_nodes, size):
            return real(config, entrypoint, args, **options)

        logs = config.logs_specs.root_log_dir if config.logs_specs else ""
        if os.path.basename(logs).startswith("torchelastic_"):
            with contextlib.suppress(OSError):
                os.rmdir(logs)

        before = dict(os.environ), job.asked, job.alone
        job.asked, job.alone = _size_of_job(size), True
        ranks.describe_rank_0(os.environ, job.asked, max(config.nproc_per_node, 1))
        os.environ.update(
            ROLE_NAME=config.role,
            TORCHELASTIC_RUN_ID=config.run_id or "none",
            TORCHELASTIC_RESTART_COUNT="0",
            TORCHELASTIC_MAX_RESTARTS=str(config.max_restarts),
        )
        args = [a.replace("${local_rank}", "0") if isinstance(a, str) else a for a in args]
        try:
            if callable(entrypoint):
                return {0: entrypoint(*args)}
            _run_to_end([entrypoint, *map(str, args)])
            return {0: None}
        finally:
            os.environ.clear()
            environment, job.asked, job.alone = before
            os.environ.update(environment)

    api.launch_agent = launch_agent


def adapt_spawn(spawn: Any) -> None:
    """Processes that are not the job's ranks all start, as do ranks of a job of unknown size.
    Those that turn out to be other ranks leave when they make their process group."""
    real = spawn.start_processes

    @functools.wraps(real)
    def start_processes(fn: Any, args: Any = (), nprocs: int = 1, *more: Any, **named: Any) -> Any:
        distributed = sys.modules["torch.distributed"]
        is_a_rank = distributed.is_available() and distributed.is_initialized()
        sizes = (str(job.asked), os.environ.get("LOCAL_WORLD_SIZE"))
        if job.asked and str(nprocs) in sizes and not is_a_rank:
            nprocs = 1
        return real(fn, args, nprocs, *more, **named)

    spawn.start_processes = start_processes


def adapt_accelerate(launch: Any) -> None:
    """Its launchers for several GPUs end in torchrun's, after a look at the port."""

    def without_ports(real: Callable[[Any], Any]) -> Callable[[Any], Any]:
        @functools.wraps(real)
        def prepare(args: Any) -> Any:
            if _runs_alone(args.num_machines, args.num_processes):
                launch.is_port_in_use = lambda port=None: False
                launch.get_free_port = lambda: 29500
            # Otherwise DeepSpeed's launcher would start the job on other hosts, unsimulated.
            args.deepspeed_multinode_launcher = "standard"
            return real(args)

        return prepare

    real_simple = launch.prepare_simple_launcher_cmd_env

    # It comes here when it sees one card, however many processes it was asked for.
    @functools.wraps(real_simple)
    def prepare_simple(args: Any) -> Any:
        if getattr(args, "mpirun_hostfile", None):
            notes.refuse("The job is started through mpirun, which would run it on other hosts.")
        command, environment = real_simple(args)
        size = args.num_processes or 1
        if size > 1 and not (args.cpu or args.use_cpu):
            in_a_node = max(size // args.num_machines, 1)
            ranks.describe_rank_0(environment, _size_of_job(size), in_a_node)
        return command, environment

    launch.prepare_multi_gpu_env = without_ports(launch.prepare_multi_gpu_env)
    launch.prepare_deepspeed_cmd_env = without_ports(launch.prepare_deepspeed_cmd_env)
    launch.prepare_simple_launcher_cmd_env = prepare_simple

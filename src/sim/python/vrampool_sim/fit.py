"""Ends the job of `vrampool fit` after its optimizer steps, or before it saves garbage.

base/fit_protocol.h says how a job is ended. Files that are written some other way than by the
functions here are left to sim/guard.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import io
import os
import signal
import sys
import time
import weakref
from collections.abc import Callable
from typing import Any, NoReturn

from . import after_import, batches, notes

_FOLDER = os.environ["VPSIM_FIT"]
_SECONDS_TO_BE_KILLED = 30

# A GAN's generator may step once in five rounds, so the job goes on until each optimizer has had
# its steps. One may never step at all, so it also ends when any has had this many times as many.
_MOST_ROUNDS = 10

# These write one file, which the argument at that place or with that keyword gives.
_FILE_SAVERS = {
    "torch.serialization": ("save", 1, "f"),
    "torch.jit._serialization": ("save", 1, "f"),
    "torch.export": ("save", 1, "f"),
    "safetensors.torch": ("save_file", 1, "filename"),
    "safetensors": ("serialize_file", 1, "filename"),
}

# These may delete older checkpoints before they write, or send files to another machine.
_HUB_CHANGES = [
    "create_commit",
    "upload_large_folder",
    "batch_bucket_files",
    "super_squash_history",
    "delete_repo",
    "delete_branch",
]
_SAVERS = {
    "torch.distributed.checkpoint.state_dict_saver": ["save", "async_save", "save_state_dict"],
    "torch.onnx": ["export"],
    "transformers.modeling_utils": ["PreTrainedModel.save_pretrained"],
    "transformers.trainer": ["Trainer._save_checkpoint", "Trainer.save_model"],
    "peft.peft_model": ["PeftModel.save_pretrained"],
    "diffusers.models.modeling_utils": ["ModelMixin.save_pretrained"],
    "accelerate.accelerator": ["Accelerator.save_state", "Accelerator.save_model"],
    "deepspeed.runtime.engine": ["DeepSpeedEngine.save_checkpoint"],
    "lightning.fabric.fabric": ["Fabric.save"],
    "lightning.pytorch.trainer.trainer": ["Trainer.save_checkpoint"],
    "pytorch_lightning.trainer.trainer": ["Trainer.save_checkpoint"],
    "huggingface_hub.hub_mixin": ["ModelHubMixin.save_pretrained"],
    "huggingface_hub.hf_api": [*_HUB_CHANGES, *(f"HfApi.{name}" for name in _HUB_CHANGES)],
    "fsspec.spec": ["AbstractBufferedFile.write"],
    "google.cloud.storage.blob": ["Blob._do_upload", "Blob.delete"],
}
_S3_CLIENTS = {"botocore.client": "BaseClient", "aiobotocore.client": "AioBaseClient"}
_S3_CHANGES = ("PutObject", "CopyObject", "CreateMultipartUpload", "DeleteObject", "DeleteObjects")


def _end(kind: str, **fields: object) -> NoReturn:
    try:
        batches.add_caveats()
        _note_hidden_cards()
        notes.flush()
        notes.record(kind, where=notes.where(), **fields)
        for stream in (sys.stdout, sys.stderr):
            with contextlib.suppress(Exception):
                stream.flush()
        signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
        os.write(os.open(f"{_FOLDER}/end", os.O_WRONLY | os.O_NONBLOCK), b"\0")
        time.sleep(_SECONDS_TO_BE_KILLED)
    finally:
        os._exit(1)


def _note_hidden_cards() -> None:
    """Launch scripts name the GPUs of the machine that they were written for."""
    names = os.environ.get("CUDA_VISIBLE_DEVICES", "").replace(" ", "").split(",")
    if not all(name.isdecimal() and len(name) < 3 for name in names):
        return
    if int(names[0]) >= int(os.environ.get("VPSIM_DEVICES") or 1):
        notes.record(
            "caveat",
            message=f"The job sets CUDA_VISIBLE_DEVICES to {','.join(names)}, which hides the "
            f"simulated GPU. Add --devices {max(map(int, names)) + 1}.",
        )


def _wrap(module: str, dotted: str, before: Callable[..., None]) -> None:
    """Once the module is imported, calls `before` with the arguments of each call of `dotted`."""

    def patch() -> None:
        *classes, name = dotted.split(".")
        owner: Any = sys.modules[module]
        for part in classes:
            owner = getattr(owner, part, None)
        original = getattr(owner, name, None)
        if original is None:  # this version of the library has no such function
            return

        @functools.wraps(original)
        def wrapper(*args: Any, **kwargs: Any) -> Any:
            before(*args, **kwargs)
            return original(*args, **kwargs)

        setattr(owner, name, wrapper)

    after_import(module, patch)


def _saver(call: str) -> Callable[..., None]:
    def before(*args: Any, **kwargs: Any) -> None:
        _end("save", call=call)

    return before


def _file_saver(place: int, keyword: str) -> Callable[..., None]:
    def before(*args: Any, **kwargs: Any) -> None:
        target = args[place] if len(args) > place else kwargs.get(keyword)
        # Pickling a tensor, as collectives and data loaders do, saves it to memory.
        if target is None or isinstance(target, io.BytesIO):
            return
        is_path = isinstance(target, (str, bytes, os.PathLike))
        name = target if is_path else getattr(target, "name", None)
        path = None if isinstance(name, int) or not name else os.path.abspath(os.fsdecode(name))
        if path and (path == os.devnull or path.startswith(f"{_FOLDER}/")):
            return
        # Before any use of a GPU nothing is garbage, and scripts cache their data sets this way.
        if os.path.exists(f"{_FOLDER}/logs") or not path or (is_path and os.path.exists(path)):
            _end("save", file=path)

    return before


def _before_s3_call(client: object, operation_name: str, *args: Any, **kwargs: Any) -> None:
    if operation_name in _S3_CHANGES:
        _end("save", call=f"S3's {operation_name}")


def _before_asking_for_room(*args: Any, **kwargs: Any) -> None:
    # Transformers asks whenever it loads a model, and sizes no tensor that stays by the answer.
    if sys._getframe(2).f_code.co_name != "caching_allocator_warmup":
        _note_once("asked_for_room")


@functools.cache
def _note_once(kind: str) -> None:
    notes.record(kind)


class _StepCounter:
    def __init__(self, wanted: int) -> None:
        self.torch: Any = sys.modules["torch"]
        self.wanted = wanted
        self.counts: weakref.WeakKeyDictionary[Any, int] = weakref.WeakKeyDictionary()
        self.most = 0

    def built(self, optimizer: Any, *args: Any, **kwargs: Any) -> None:
        _note_once("optimizer")
        self.counts[optimizer] = 0

    def stepped(self, optimizer: Any, *args: Any) -> None:
        if _is_inner_step(optimizer):
            return
        count = self.counts[optimizer] = self.counts.get(optimizer, 0) + 1
        if count > self.most:
            self.most = count
            cuda = self.torch.cuda
            held = cuda.memory_allocated() if cuda.is_initialized() else 0
            notes.record("step", count=count, tensor_bytes=held)
        least = min(self.counts.values())
        if least < self.wanted and count < _MOST_ROUNDS * self.wanted:
            return
        if not least:
            notes.caveat("An optimizer was built and took no step, so its state is not counted.")
        _end("steps")


def _is_inner_step(optimizer: object) -> bool:
    """Whether this step is that of a base class, which the optimizer's own step has called."""
    frame: Any = sys._getframe()
    depth = 0
    while frame is not None:
        code = frame.f_code
        if code.co_name == "wrapper" and code.co_filename.endswith("optim/optimizer.py"):
            depth += frame.f_locals.get("self") is optimizer
        frame = frame.f_back
    return depth > 1


def _count_steps() -> None:
    torch: Any = sys.modules["torch"]
    if not hasattr(torch, "_C"):
        return
    counter = _StepCounter(int(os.environ["VPSIM_FIT_STEPS"]))
    module: Any = sys.modules["torch.optim.optimizer"]
    hooks: list[object] = []

    # Building an optimizer imports the compiler anyway, and the hook must not be compiled.
    def built(*args: Any, **kwargs: Any) -> None:
        if not hooks:
            hook = torch.compiler.disable(counter.stepped)
            hooks.append(module.register_optimizer_step_post_hook(hook))
        counter.built(*args, **kwargs)

    _wrap("torch.optim.optimizer", "Optimizer.__init__", built)


def _turn_wandb_off() -> None:
    """A mode in the call would beat the one in the environment."""
    wandb: Any = sys.modules["wandb"]
    original = getattr(wandb, "init", None)
    if original is not None:
        wandb.init = lambda *args, **kwargs: original(*args, **{**kwargs, "mode": "disabled"})


def _keep_mlflow_local() -> None:
    mlflow: Any = sys.modules["mlflow"]
    mlflow.set_tracking_uri = lambda *args, **kwargs: None


def _note_exception() -> None:
    error = getattr(sys, "last_value", None)
    if isinstance(error, Exception):
        first_line = str(error).partition("\n")[0][:300]
        notes.record("exception", message=f"{type(error).__name__}: {first_line}")


def _end_at_uncaught_exception() -> None:
    """Keeps a failed job from its exit handlers. A helper that fails on the CPU ends nothing."""
    original = sys.excepthook

    def hook(*args: Any) -> None:
        cuda: Any = sys.modules.get("torch.cuda")
        if cuda is not None and cuda.is_initialized():
            # The last handler runs first, and by then other hooks have printed the traceback.
            atexit.register(_end, "failed")
            atexit.register(_note_exception)
        original(*args)

    sys.excepthook = hook


def install() -> None:
    for module, (name, place, keyword) in _FILE_SAVERS.items():
        _wrap(module, name, _file_saver(place, keyword))
    for module, functions in _SAVERS.items():
        for dotted in functions:
            call = (
                dotted if "." in dotted else f"{module.removesuffix('.state_dict_saver')}.{dotted}"
            )
            _wrap(module, dotted, _saver(f"{call}()"))
    for module, client in _S3_CLIENTS.items():
        _wrap(module, f"{client}._make_api_call", _before_s3_call)
    _wrap("torch.cuda.memory", "mem_get_info", _before_asking_for_room)
    batches.install()
    after_import("torch", _count_steps)
    after_import("wandb", _turn_wandb_off)
    after_import("mlflow", _keep_mlflow_local)
    after_import("torch", _end_at_uncaught_exception)
    atexit.register(_note_exception)
    atexit.register(_note_hidden_cards)
    notes.record("fit_shim")

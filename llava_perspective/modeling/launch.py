"""What a launcher and the hardware ask of the Trainer's arguments."""

import os
from pathlib import Path
from typing import Any
from unittest import mock

import torch

from llava_perspective.errors import UserError, unknown
from llava_perspective.files import bundled


def prepare_process(deepspeed: str | None, fsdp: bool = False) -> None:
    """Without a GPU, join DeepSpeed's ranks over gloo, before the Trainer tries nccl."""
    if fsdp or os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true":
        raise UserError("FSDP is not supported. Shard the model with --deepspeed zero3.")
    if deepspeed:
        try:
            import deepspeed as library
        except ImportError:
            raise UserError("This launch needs DeepSpeed: pip install deepspeed") from None
        if "RANK" not in os.environ:
            raise UserError(
                "A DeepSpeed config needs a launcher: start with deepspeed or torchrun."
            )
        if not torch.cuda.is_available():
            # Gloo will do, and DeepSpeed's shared-memory transport takes minutes to compile.
            with mock.patch.dict(library.ops.__compatible_ops__, deepspeed_shm_comm=False):
                library.init_distributed("gloo")


def deepspeed_config(name: str | None) -> str | None:
    """A path, or the name of a config that ships with the package, such as `zero3`."""
    if name is None or name.lstrip().startswith("{") or Path(name).is_file():
        return name
    shipped = {path.stem: path for path in bundled("scripts").glob("zero*.json")}
    if name not in shipped:
        raise unknown("DeepSpeed config (no such file)", name, shipped)
    return str(shipped[name])


def hardware_arguments(dtype: torch.dtype) -> dict[str, Any]:
    on_gpu = torch.cuda.is_available()
    arguments: dict[str, Any] = {"bf16": dtype == torch.bfloat16, "fp16": dtype == torch.float16}
    if not on_gpu:
        arguments |= {"use_cpu": True, "dataloader_pin_memory": False}
        if int(os.environ.get("WORLD_SIZE", 1)) > 1:
            arguments["ddp_backend"] = "gloo"
    return arguments

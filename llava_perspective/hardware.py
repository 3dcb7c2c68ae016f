"""Choosing the device, the precision and the attention kernel."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from llava_perspective.formats.checkpoint import Precision


def pick_device() -> torch.device:
    """This process's GPU under a launcher, the first GPU otherwise, or else the CPU."""
    if torch.cuda.is_available():
        return torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
    return torch.device("cpu")


def loader_workers(device: torch.device) -> int:
    """Processes that read images ahead of a step. On a CPU they would take the model's cores."""
    return 0 if device.type == "cpu" else 4


def fastest_dtype(device: torch.device) -> torch.dtype:
    """bfloat16 where the hardware has instructions for it. Emulated, it is slower than float32."""
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.get_device_capability(device)[0] >= 8 else torch.float16
    native = getattr(torch.cpu, "_is_avx512_bf16_supported", lambda: False)()
    return torch.bfloat16 if native else torch.float32


def pick_dtype(precision: Precision, device: torch.device, stored: torch.dtype) -> torch.dtype:
    """The fastest type, except that a CPU keeps a model in float32 if it is `stored` so."""
    if precision != "auto":
        return getattr(torch, precision)
    return stored if device.type == "cpu" and stored == torch.float32 else fastest_dtype(device)


def eager_attention_is_faster(device: torch.device, dtype: torch.dtype) -> bool:
    """In bfloat16 on a CPU without AMX, training with SDPA takes a quarter longer than without."""
    has_amx = getattr(torch.cpu, "_is_amx_tile_supported", lambda: False)()
    native = dtype == fastest_dtype(device) == torch.bfloat16
    return device.type == "cpu" and native and not has_amx


@contextmanager
def without_cudnn_attention() -> Iterator[None]:
    """cuDNN builds a plan for each new shape, and nearly every step of ours has one.

    The block must span the backward pass, since checkpointing has to meet the same kernel again.
    """
    kernels = torch.backends.cuda
    if not hasattr(kernels, "enable_cudnn_sdp"):  # the pinned torch has no such attention
        yield
        return
    before = kernels.cudnn_sdp_enabled()
    kernels.enable_cudnn_sdp(False)
    try:
        yield
    finally:
        kernels.enable_cudnn_sdp(before)

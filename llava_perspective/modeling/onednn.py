"""Linear layers by oneDNN on AMD processors with AVX-512, of which MKL makes no use there.

MKL, torch's default, then takes twice as long. On the others it is faster for whole prompts.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor, nn


@contextmanager
def quick_linears(model: nn.Module) -> Iterator[None]:
    """For a block that takes no gradients. Only float32 layers on the CPU are affected."""
    layers = [layer for layer in model.modules() if _is_slow(layer)] if _on_wide_amd() else []
    for layer in layers:
        layer.forward = partial(_linear, layer)
    try:
        yield
    finally:
        for layer in layers:
            del layer.forward


def _on_wide_amd() -> bool:
    known = torch.cpu.get_capabilities() if hasattr(torch.cpu, "get_capabilities") else {}
    wide = known.get("avx512_f", False)
    return wide and "AMD" in known.get("cpu_name", "") and torch.backends.mkldnn.is_available()


def _is_slow(layer: nn.Module) -> bool:
    if type(layer) is not nn.Linear or "forward" in vars(layer):
        return False
    return layer.weight.is_cpu and layer.weight.dtype == torch.float32


def _linear(layer: nn.Module, x: Tensor) -> Tensor:
    return torch.ops.mkldnn._linear_pointwise(x, layer.weight, layer.bias, "none", [], "")

"""Products by oneDNN on processors whose instructions MKL, torch's default, leaves unused.

MKL then takes twice as long. On the others it is faster for whole prompts.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

from llava_perspective.hardware import eager_attention_is_faster

# Plain attention holds all the scores of its heads, and gains only while they fit in the cache.
MAX_PLAIN_LENGTH, HEADS_AT_ONCE = 2048, 2


class QuickAttention(TorchFunctionMode):
    """In this block, a tower's unmasked bfloat16 attention is two plain products, if faster."""

    def __torch_function__(
        self, func: Callable[..., Any], _: Any, args: Any = (), kwargs: Any = None
    ) -> Any:
        options = kwargs or {}
        if func is nn.functional.scaled_dot_product_attention and _is_plain(*args, **options):
            scale = options.get("scale") or args[0].shape[-1] ** -0.5
            heads = zip(*(each.split(HEADS_AT_ONCE, -3) for each in args), strict=True)
            return torch.cat([(q * scale @ k.mT).softmax(-1) @ v for q, k, v in heads], -3)
        return func(*args, **options)


def _is_plain(
    query: Tensor, *rest: Any, attn_mask: Tensor | None = None, scale: Any = None, **flags: Any
) -> bool:
    simple = len(rest) == 2 and attn_mask is None and not any(flags.values())
    short = query.shape[-2] <= MAX_PLAIN_LENGTH
    return simple and short and eager_attention_is_faster(query.device, query.dtype)


@contextmanager
def quick_linears(model: nn.Module) -> Iterator[None]:
    """For a block that takes no gradients. Only float32 layers on AMD with AVX-512 change."""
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

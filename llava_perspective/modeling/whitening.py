"""Training the projector on whitened features.

A few directions hold most of a tower's output, and they are much the same for every image. Adam
spends its steps on them, and learns slowly what tells images apart. So the projector's first layer
is left as it is, and an update to it is learnt on features in which those directions are damped.
The update is linear, and a checkpoint holds the plain sum.

A grounded projector already picks out what matters. Its update is learnt on its own output, and so
changes only how that is put to the language model.
"""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn

from llava_perspective.modeling.host import Host, Layout

SAMPLE_IMAGES = 32


def first_layer(host: Host) -> nn.Linear:
    return next(each for each in host.projector.modules() if isinstance(each, nn.Linear))


class WhitenedUpdate(nn.Module):
    damping: Tensor

    def __init__(self, host: Host, on_output: bool = False) -> None:
        super().__init__()
        layer, self.on_output = first_layer(host), on_output
        layer.weight.requires_grad_(False)
        width = layer.out_features if on_output else layer.in_features
        self.weight = nn.Parameter(layer.weight.new_zeros(layer.out_features, width).float())
        self.register_buffer("damping", torch.empty(0), persistent=False)
        layer.register_forward_hook(self._add)

    @torch.no_grad()
    def calibrate(self, host: Host, features: Sequence[Tensor], layouts: Sequence[Layout]) -> None:
        """Find the directions to damp. The same images give the same on every rank and resume."""
        seen = []
        layer = first_layer(host)
        with (
            layer.register_forward_hook(lambda _, *passing: seen.append(self._source(*passing))),
            torch.autocast(host.device.type, layer.weight.dtype, layer.weight.element_size() == 2),
        ):
            host.project(features, layouts)
        # A layer that takes several patches side by side sees the same directions in each.
        width = layer.out_features if self.on_output else features[0].shape[-1]
        patches = seen[0].reshape(-1, width).float()
        power, directions = torch.linalg.eigh((patches.T @ patches).double())
        damping = directions * (1 + power / power.mean()).rsqrt() @ directions.T
        self.damping = damping.to(self.weight.device, torch.float32)

    def added_to(self, weight: Tensor) -> Tensor:
        """The layer's weight with the update in it."""
        change = self._damp(self.weight.float()).to(weight.device)
        return weight + (change @ weight.float() if self.on_output else change)

    def _source(self, inputs: Any, output: Tensor) -> Tensor:
        return output if self.on_output else inputs[0]

    def _add(self, _: nn.Module, inputs: Any, output: Tensor) -> Tensor:
        if not self.damping.numel():
            return output
        return output + nn.functional.linear(self._damp(self._source(inputs, output)), self.weight)

    def _damp(self, values: Tensor) -> Tensor:
        return (values.unflatten(-1, (-1, len(self.damping))) @ self.damping.to(values)).flatten(-2)

"""A tower's MLPs cut to the units that matter on one kind of image.

They are two thirds of its work. The units that stay take over from the rest by least squares.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor, nn

from llava_perspective.modeling.host import Host

PATCHES_PER_UNIT = 6  # that the fit needs
RIDGE = 1e-3


@torch.no_grad()
def narrow_mlps(host: Host, images: Tensor, width: int) -> None:
    """In one pass over the images, so that each layer is fitted to what it will then be given."""
    tower, config = host.tower, host.model.config.vision_config
    for layer in tower.encoder.layers:
        layer.mlp.forward = partial(_narrow_and_run, layer.mlp, width)
    tower(images)
    config.intermediate_size = tower.config.intermediate_size = width


def _narrow_and_run(mlp: Any, width: int, states: Tensor) -> Tensor:
    del mlp.forward
    units = mlp.activation_fn(mlp.fc1(states)).flatten(0, -2)
    wanted = mlp.fc2(units)
    # A few of the output's dimensions are far larger than the rest, and no more telling.
    effect = units.std(0) * (mlp.fc2.weight / wanted.std(0)[:, None]).norm(dim=0)
    kept = effect.topk(width).indices.sort().values
    units, weight = units[:, kept], mlp.fc2.weight[:, kept]
    weight = weight + _regress(units, wanted - units @ weight.T)
    _assign(mlp.fc1, mlp.fc1.weight[kept], mlp.fc1.bias[kept])
    _assign(mlp.fc2, weight, (wanted - units @ weight.T).mean(0))
    return mlp(states)


def _regress(inputs: Tensor, outputs: Tensor) -> Tensor:
    """The (outputs, inputs) slopes."""
    centred = inputs - inputs.mean(0)
    gram = (centred.T @ centred).double()
    gram.diagonal().mul_(1 + RIDGE).add_(1e-9)
    return torch.linalg.solve(gram, (centred.T @ outputs).double()).T.to(inputs.dtype)


def _assign(layer: nn.Linear, weight: Tensor, bias: Tensor) -> None:
    layer.weight.data, layer.bias.data = weight.contiguous(), bias
    layer.out_features, layer.in_features = weight.shape

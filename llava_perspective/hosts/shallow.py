"""SmolVLM's tower cut to its first layers, with a head that gives each patch's votes.

Late layers know what a picture shows, but little of where, or of which way it faces. The result is
still a stock model: the head and the sum over a token's patches become the connector's weight.
"""

from typing import Any

import torch
from torch import Tensor, nn

from llava_perspective.errors import UserError
from llava_perspective.hosts.smolvlm import SmolVlm
from llava_perspective.modeling.host import Host
from llava_perspective.modeling.whitening import first_layer

# The connector has no bias, so the first feature is held at this value to stand in for one.
CONSTANT = 10.0


def require_groundable(
    config: dict[str, Any], layers: int, mlp_width: int | None, language_layers: int | None
) -> None:
    """Judge by a model's `config.json`, before any weights are read."""
    if (family := config.get("model_type")) not in SmolVlm.model_types:
        raise UserError(f"Only SmolVLM's tower can be grounded, and this is {family}.")
    if layers > (most := config["vision_config"].get("num_hidden_layers", 12)):
        raise UserError(f"The tower has {most} layers, so {layers} cannot be kept.")
    if (mlp_width or 0) > (most := config["vision_config"].get("intermediate_size", 3072)):
        raise UserError(f"The tower's MLPs have {most} units, so {mlp_width} cannot be kept.")
    if (language_layers or 0) > (most := config["text_config"].get("num_hidden_layers", 32)):
        raise UserError(
            f"The language model has {most} layers, so {language_layers} cannot be kept."
        )


def cut_decoder(host: Host, layers: int) -> None:
    """Keep the language model's first layers. They are enough to learn one task."""
    del host.decoder.layers[layers:]
    host.model.config.text_config.num_hidden_layers = layers


class ShallowTower(nn.Module):
    def __init__(self, host: Host, layers: int, channels: int) -> None:
        super().__init__()
        self.host, self.tower = host, host.tower
        config = host.model.config.vision_config
        del self.tower.encoder.layers[layers:]
        config.num_hidden_layers = self.tower.config.num_hidden_layers = layers
        # The first layers are upset by a rate that suits the others.
        self.tower.requires_grad_(False).encoder.layers[layers // 3 :].requires_grad_(True)
        self.head = nn.Linear(config.hidden_size, channels, bias=False, device=host.device)
        nn.init.zeros_(self.head.weight)

    @torch.no_grad()
    def standardise(self, images: Tensor) -> None:
        """Set the last norm, which was made for the last layer, by some (count, 3, side, side)."""
        norm = self.tower.post_layernorm
        norm.reset_parameters()
        deviation, mean = torch.std_mean(self.tower(images).last_hidden_state, (0, 1))
        norm.weight.copy_(1 / (deviation + 1e-3))
        norm.bias.copy_(-mean * norm.weight)
        norm.weight[0], norm.bias[0] = 0, CONSTANT

    def forward(self, images: Tensor, patches: Tensor) -> Tensor:
        """The votes of the (images, count) `patches`. The other patches are not run."""
        states = self.tower.encoder(inputs_embeds=self._embed(images, patches)).last_hidden_state
        with torch.autocast(states.device.type, enabled=False):
            return self.head(self.tower.post_layernorm(states.float()))

    def _embed(self, images: Tensor, patches: Tensor) -> Tensor:
        size, embeddings = self.host.patch_size, self.tower.embeddings
        side = images.shape[-1] // size
        # A picture of zeros gives each patch's bias and position, however the tower finds those.
        everywhere = images.new_ones(1, side, side, dtype=torch.bool)
        places = embeddings(torch.zeros_like(images[:1]), everywhere)[0]
        tiles = images.unfold(2, size, size).unfold(3, size, size)
        owners = torch.arange(len(images), device=images.device)[:, None]
        pixels = tiles[owners, :, patches // side, patches % side].flatten(2)
        return pixels @ embeddings.patch_embedding.weight.flatten(1).T + places[patches]

    @torch.no_grad()
    def install(self, directions: Tensor, background: Tensor) -> None:
        """Make each image token `background`, plus its patches' votes along their `directions`."""
        slots = self.host.merge**2
        weight = directions.T @ self.head.weight.cpu()
        weight[:, 0] += background / (CONSTANT * slots)
        first_layer(self.host).weight.copy_(weight.repeat(1, slots))

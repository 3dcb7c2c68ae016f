"""A loss in which a coordinate's neighbours are nearly as right as it is."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from llava_perspective.tokens.symbols import COORDINATES, GRID

Columns = Callable[[Tensor], Tensor]  # where among the logits each of some token ids is


class SoftTargets(nn.Module):
    """Cross-entropy, with each coordinate's label spread over a Gaussian `sigma` bins wide."""

    ids: Tensor
    shares: Tensor

    def __init__(self, tokenizer: Any, sigma: float) -> None:
        super().__init__()
        tokens = [token for kind in COORDINATES for token in kind.tokens]
        bins = torch.arange(GRID)
        near = (-(((bins[:, None] - bins) / sigma) ** 2) / 2).softmax(1)
        ids = torch.tensor(tokenizer.convert_tokens_to_ids(tokens))
        self.sigma = sigma
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("shares", torch.block_diag(near, near), persistent=False)

    def forward(self, logits: Tensor, labels: Tensor, column_of: Columns) -> Tensor:
        """The sum over the labels."""
        logs = logits.log_softmax(1)
        is_coordinate, which = (labels[:, None] == self.ids).max(1)
        soft = (logs[:, column_of(self.ids)] * self.shares[which]).sum(1)
        hard = logs.gather(1, column_of(labels)[:, None])[:, 0]
        return -torch.where(is_coordinate, soft, hard).sum()

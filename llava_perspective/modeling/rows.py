"""The rows that new tokens add to the embedding matrix and to the head."""

import inspect
import math
from collections.abc import Collection
from typing import Any

import torch
from torch import Tensor, nn
from transformers import AddedToken

from llava_perspective.modeling.sharding import full_shape, gathered
from llava_perspective.tokens.symbols import Kind, Scheme

MAX_WAVES = 8
# How far apart a kind's rows start, as a share of the spread of the old rows. The head's start
# close together, so that no coordinate is favoured before any has been seen.
INPUT_SPREAD, OUTPUT_SPREAD = 0.5, 0.05


def matrices(model: Any) -> list[nn.Parameter]:
    """The embedding matrix, and the head's unless they are tied."""
    first, last = model.get_input_embeddings().weight, model.get_output_embeddings().weight
    return [first] if first is last else [first, last]


def make_room(model: Any, tokenizer: Any) -> None:
    """Grow the matrices to the tokenizer's size. Padded ones may have room, and never shrink."""
    if len(tokenizer) > full_shape(matrices(model)[0])[0]:
        options = inspect.signature(model.resize_token_embeddings).parameters
        plainly = {"mean_resizing": False} if "mean_resizing" in options else {}
        model.resize_token_embeddings(len(tokenizer), **plainly)


@torch.no_grad()
def grow_vocabulary(model: Any, tokenizer: Any, scheme: Scheme[Any]) -> None:
    """Register the scheme's tokens and start their rows. Tokens that exist are left alone."""
    known, old = tokenizer.get_vocab(), len(tokenizer)
    fresh = [token for token in scheme.vocabulary if token not in known]
    if not fresh:
        return
    # Special tokens would be dropped from decoded answers.
    tokenizer.add_tokens([AddedToken(token, normalized=False, special=False) for token in fresh])
    make_room(model, tokenizer)
    generator = torch.Generator().manual_seed(0)
    weights = matrices(model)
    spreads = (INPUT_SPREAD, OUTPUT_SPREAD)[-len(weights) :]
    with gathered(*weights, changing=True):
        for weight, spread in zip(weights, spreads, strict=True):
            deviation, mean = torch.std_mean(
                weight[: old : max(1, old // 8192)].float().cpu(), dim=0
            )
            for kind in scheme.kinds:
                words = weight[tokenizer.encode(kind.meaning, add_special_tokens=False)]
                code = waves(kind)[:, 1:] if kind.count else torch.ones(1, 1)
                directions = torch.randn(code.shape[1], len(mean), generator=generator) * deviation
                offsets = spread * nn.functional.normalize(code, dim=1) @ directions
                rows = (words.float().cpu().mean(0) + mean) / 2 + offsets
                for token, row in zip(kind.tokens, rows, strict=True):
                    if token not in known:
                        weight[tokenizer.convert_tokens_to_ids(token)] = row.to(weight)


def waves(kind: Kind) -> Tensor:
    """(count, terms): a constant, then waves along which neighbouring numbers lie close."""
    turn = 2 * math.pi if kind.circular else math.pi
    orders = torch.arange(1, min(MAX_WAVES, max(1, kind.count // 4)) + 1)
    phases = torch.arange(kind.count)[:, None] * (turn / kind.count) * orders
    return torch.cat([torch.ones(kind.count, 1), phases.cos() / orders, phases.sin() / orders], 1)


class NewRows(nn.Module):
    """The rows that train, as parameters of their own, so that the others need no gradient.

    They are the scheme's, and then those of any `words`.

    A row is its own term plus terms that its kind shares. Each of 336 coordinates is rare, and so
    what is learnt about one also moves its neighbours. A checkpoint holds the sums.
    """

    ids: Tensor
    basis: Tensor

    def __init__(
        self, model: Any, tokenizer: Any, scheme: Scheme[Any] | None, words: Collection[int] = ()
    ) -> None:
        super().__init__()
        kinds = scheme.kinds if scheme and scheme.vocabulary else ()
        new = tokenizer.convert_tokens_to_ids([token for kind in kinds for token in kind.tokens])
        old = sorted({*words} - {*new})
        ids = torch.tensor(new + old)
        blocks = [waves(kind) if kind.count else torch.zeros(1, 0) for kind in kinds]
        blocks.append(torch.zeros(len(old), 0 if kinds else 1))  # DeepSpeed takes no empty tensor
        self.register_buffer("ids", ids, persistent=False)
        self.register_buffer("basis", torch.block_diag(*blocks), persistent=False)
        weights = matrices(model)
        with gathered(*weights):
            self.own = nn.Parameter(torch.stack([w.detach()[ids].float() for w in weights]))
        self.shared = nn.Parameter(
            self.own.new_zeros(len(weights), self.basis.shape[1], self.own.shape[2])
        )
        self.to(self.own.device)

    def find(self, ids: Tensor) -> tuple[Tensor, Tensor]:
        """Whether each id has a row here, and which."""
        return (ids[..., None] == self.ids).max(-1)

    def forward(self) -> Tensor:
        """(matrices, tokens, hidden): the input rows first, and the output rows last."""
        with torch.autocast(self.ids.device.type, enabled=False):
            return self.own + self.basis.to(self.shared.dtype) @ self.shared

"""What a model family supplies. Everything else in `modeling` is written once on top of it."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import torch
from numpy.typing import NDArray
from PIL.Image import Image
from torch import Tensor, nn

from llava_perspective.formats.checkpoint import ImageGeometry
from llava_perspective.formats.dataset import Turn

# The image's place in a tokenised text. Expanded, its n-th token has the id `SLOT - n`.
SLOT = -1

Size = tuple[int, int]  # width, height
Box = tuple[float, float, float, float]  # left, top, right, bottom
Ids = NDArray[np.int64]


@dataclass(frozen=True)
class Layout:
    """How an image reaches the model. It follows from the image's size alone."""

    size: Size  # of the upright image
    tile: Size  # of what the tower is given; most families have one tile
    boxes: tuple[Box, ...]  # for each tile, the edges of the whole image in that tile's pixels
    tokens: int


@dataclass(frozen=True)
class Pixels:
    values: Tensor  # (tiles, 3, height, width), normalised
    layout: Layout
    valid: Tensor | None = None  # (tiles, rows, columns): the patches that show something


@dataclass(frozen=True)
class Text:
    """A conversation in the model's own template, with one SLOT if it has an image."""

    ids: Ids
    labelled: NDArray[np.bool_]  # the tokens of the answers, each with the token that ends it

    def expanded(self, layout: Layout | None) -> "Text":
        if layout is None:
            return self
        counts = np.where(self.ids == SLOT, layout.tokens, 1)
        ids = np.repeat(self.ids, counts)
        ids[ids == SLOT] -= np.arange(layout.tokens)
        return Text(ids, np.repeat(self.labelled, counts))


class View(Protocol):
    """An image that is computed, not read from a file. Equal views are encoded once."""

    def pixels(self, host: "Host") -> Pixels: ...


class Host(ABC):
    """A model with its tokenizer and its way of seeing images."""

    family: str
    model: Any
    tokenizer: Any
    template: str  # the name of the conversation template
    geometry: ImageGeometry
    tower: Any
    projector: nn.Module
    decoder: Any  # the language model without its head
    patch_size: int
    merge: int = 1  # a token stands for merge x merge patches
    stop_ids: frozenset[int]

    @abstractmethod
    def layout(self, size: Size) -> Layout: ...

    @abstractmethod
    def prepare(self, image: Image) -> Pixels:
        """The whole of an upright RGB image, as the tower takes it."""

    @abstractmethod
    def tokenize(self, turns: Sequence[Turn], has_image: bool) -> Text:
        """Turns that alternate from the human's. If the human has the last, this is a prompt."""

    @abstractmethod
    def encode(self, images: Sequence[Pixels]) -> list[Tensor]:
        """One call of the frozen tower. It stops before the projector, so it can be cached."""

    @abstractmethod
    def stock_inputs(self, texts: Sequence[Text], images: Sequence[Image]) -> dict[str, Any]:
        """A right-padded, labelled batch for the model's own `forward`."""

    @abstractmethod
    def save_processor(self, folder: Path) -> None:
        """The tokenizer, and whatever says how images are prepared."""

    @abstractmethod
    def export(self, folder: Path, final: Path) -> Path:
        """Write the whole model to `folder`, which is then moved to `final`.

        Return the path that its own library's loader has to be given.
        """

    def project(self, features: Sequence[Tensor], layouts: Sequence[Layout]) -> list[Tensor]:
        """One call of the trainable projector: (tokens, hidden) for each image."""
        projected = self.projector(torch.cat(list(features)).to(*placement(self.projector)))
        parts = projected.split([len(each) for each in features])
        return [self.arrange(part, layout) for part, layout in zip(parts, layouts, strict=True)]

    def arrange(self, tiles: Tensor, layout: Layout) -> Tensor:
        """An image's (tiles, tokens, hidden) in the order of its slots."""
        return tiles.flatten(0, -2)

    def shown(self, pixels: Pixels) -> Tensor | None:
        """Which tokens have a valid patch, or None if all do. No other is attended to."""
        if pixels.valid is None or pixels.valid.all():
            return None
        return nn.functional.max_pool2d(pixels.valid.float(), self.merge).flatten().bool()

    def positions(self, ids: Ids, layout: Layout | None) -> Ids:
        """(axes, length): the position of each token of an expanded text."""
        return np.arange(len(ids))[None]

    def detokenize(self, ids: Sequence[int]) -> str:
        options = {"skip_special_tokens": True, "clean_up_tokenization_spaces": False}
        return self.tokenizer.decode(ids, **options).strip()

    def shares_exactly(self, length: int) -> bool:
        """Whether our own mask gives sequences of this length the attention that they would have.

        Flash attention reads any mask as padding, and a given mask replaces a sliding window.
        """
        config = self.decoder.config
        window = getattr(config, "use_sliding_window", True) and getattr(
            config, "sliding_window", 0
        )
        takes_masks = config._attn_implementation in ("sdpa", "eager")
        return takes_masks and not (window and length > window)

    @property
    def device(self) -> torch.device:
        return self.model.get_input_embeddings().weight.device


def placement(module: nn.Module) -> tuple[torch.device, torch.dtype]:
    """Where a module's input has to be, and in which type."""
    weight = next(module.parameters())
    return weight.device, weight.dtype


def padded(texts: Sequence[Text], image_id: int, pad_id: int) -> dict[str, Tensor]:
    """`input_ids`, `attention_mask` and `labels`, as stock models take them."""

    def stack(rows: Sequence[NDArray[Any]], filler: int) -> Tensor:
        return nn.utils.rnn.pad_sequence([torch.from_numpy(row) for row in rows], True, filler)

    return {
        "input_ids": stack(
            [np.where(text.ids <= SLOT, image_id, text.ids) for text in texts], pad_id
        ),
        "attention_mask": stack([np.ones_like(text.ids) for text in texts], 0),
        "labels": stack([np.where(text.labelled, text.ids, -100) for text in texts], -100),
    }

"""What `import llava_perspective` offers to a user's own script."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from llava_perspective.curriculum import CurriculumSampler
from llava_perspective.data.recipe import load_recipe
from llava_perspective.formats import dataset
from llava_perspective.formats.checkpoint import Fit, Precision
from llava_perspective.formats.dataset import Item
from llava_perspective.hosts.loading import family_of, load_host
from llava_perspective.images import load_image
from llava_perspective.modeling.examples import require_sound
from llava_perspective.modeling.rows import grow_vocabulary
from llava_perspective.tokens import get_scheme
from llava_perspective.workflows.ask import Model

__all__ = ["Collator", "CurriculumSampler", "add_tokens", "load", "read_items"]


def load(
    path: str | Path,
    *,
    base: str | None = None,
    image_size: int | None = None,
    precision: Precision = "auto",
) -> Model:
    """A checkpoint or a base model. `base` says where a checkpoint's base is, if it has moved."""
    return Model(load_host(path, image_size, precision=precision, base=base))


def add_tokens(model: Any, tokenizer: Any, recipe: str | Path) -> list[int]:
    """Add a recipe's tokens to the tokenizer and the model, in place, and return their ids.

    The stock matrices only grow, so any trainer can use the result. A second call changes nothing.
    """
    scheme = get_scheme(load_recipe(recipe).scheme)
    tokenizer = getattr(tokenizer, "tokenizer", tokenizer)  # a processor will do
    grow_vocabulary(model, tokenizer, scheme)
    return tokenizer.convert_tokens_to_ids(scheme.vocabulary)


def read_items(path: str | Path) -> list[Item]:
    """The items of a `train.json`."""
    return dataset.read_items(Path(path))


class Collator:
    """Items to a batch for the model's own `forward`, with labels on the answers alone.

    It sets `processor` to show the model the whole image, so save the processor with the model.
    """

    def __init__(
        self,
        model: Any,
        processor: Any,
        image_folder: str | Path,
        *,
        image_size: int | None = None,
        image_fit: Fit | None = None,
    ) -> None:
        model = model.get_base_model() if hasattr(model, "peft_config") else model
        family = family_of(model.name_or_path, model.config.to_dict())
        self.host = family(model, processor, image_fit, image_size)
        self.host.forget_weights()
        self.vocabulary = set(processor.tokenizer.get_vocab())
        self.image_folder = Path(image_folder)

    def __call__(self, items: Sequence[Item]) -> dict[str, Any]:
        for item in items:
            require_sound(item, self.vocabulary)
        texts = [self.host.tokenize(item.conversations, bool(item.image)) for item in items]
        images = [load_image(self.image_folder / item.image) for item in items if item.image]
        return self.host.stock_inputs(texts, images)

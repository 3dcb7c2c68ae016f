"""Items, tokenised and checked. Whatever would train wrongly is refused before the first step."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from llava_perspective.curriculum import kind_of
from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import (
    IMAGE_SLOT,
    MANIFEST_FILE,
    PAPER_SCHEDULE,
    Item,
    Preset,
    read_items,
    read_manifest,
)
from llava_perspective.images import image_size
from llava_perspective.modeling.host import Host, Layout, Text
from llava_perspective.progress import track
from llava_perspective.tokens import TOKEN_PATTERN, get_scheme
from llava_perspective.tokens.symbols import Scheme


@dataclass(frozen=True)
class TrainingData:
    path: Path
    items: list[Item]
    image_folder: Path
    scheme: Scheme[Any] | None
    preset: Preset
    schedule: tuple[float, ...]
    fingerprints: dict[str, str]


@dataclass(frozen=True)
class Example:
    text: Text  # not yet expanded
    image: Path | None
    layout: Layout | None
    kind: str


def read_training_data(
    path: Path, image_folder: Path | None = None, scheme: str | None = None
) -> TrainingData:
    """LLaVA's list of items, with what the manifest beside it says, if there is one."""
    items = read_items(path)
    if not items:
        raise UserError(f"{path} is empty: there is nothing to train on.")
    preset: Preset = "default"
    schedule: tuple[float, ...] = PAPER_SCHEDULE
    fingerprints = {}
    if (path.parent / MANIFEST_FILE).is_file():
        manifest = read_manifest(path.parent)
        scheme = scheme or manifest.scheme
        image_folder = image_folder or path.parent / manifest.image_folder
        preset, schedule, fingerprints = manifest.preset, manifest.schedule, manifest.fingerprints
    found = get_scheme(scheme) if scheme else None
    return TrainingData(
        path, items, image_folder or path.parent, found, preset, schedule, fingerprints
    )


def check_items(data: TrainingData, vocabulary: Iterable[str]) -> None:
    """Refuse malformed conversations, and perspective tokens that the model would not have."""
    known = set(vocabulary)
    for index, item in enumerate(data.items):
        if fault := _fault(item, known):
            raise _refusal(data, index, fault)


def require_sound(item: Item, vocabulary: set[str]) -> None:
    if fault := _fault(item, vocabulary):
        raise UserError(f"Item {item.id!r}: {fault}")


def _fault(item: Item, known: set[str]) -> str | None:
    speakers = [turn.speaker for turn in item.conversations]
    if not speakers or speakers != ["human", "gpt"] * (len(speakers) // 2):
        return f"its turns must alternate from 'human' and end with 'gpt', but are {speakers[:6]}."
    if not all(turn.value.strip() for turn in item.conversations[1::2]):
        return "an answer is empty, so there is nothing to learn from it."
    text = "\n".join(turn.value for turn in item.conversations)
    if text.count(IMAGE_SLOT) > bool(item.image):
        return f"it has {text.count(IMAGE_SLOT)} {IMAGE_SLOT} and {int(bool(item.image))} image."
    for token in TOKEN_PATTERN.findall(text):
        if token not in known:
            return (
                f"it holds the unknown token {token}, which is not in the model or in the data's "
                f"scheme. Keep {MANIFEST_FILE} beside the data, or name the scheme that has it."
            )
    return None


def answer_words(examples: Iterable[Example]) -> set[int]:
    """The ids in any answer, with the one that ends it."""
    return {word for each in examples for word in each.text.ids[each.text.labelled].tolist()}


def make_examples(host: Host, data: TrainingData, max_length: int) -> list[Example]:
    tokenize = cache(host.tokenize)
    layout_of_size = cache(host.layout)
    layout_of = cache(lambda image: layout_of_size(image_size(image)))
    examples = []
    for index, item in enumerate(track(data.items, "Checking items", len(data.items))):
        image = data.image_folder / item.image if item.image else None
        try:
            text = tokenize(item.conversations, image is not None)
            layout = layout_of(image) if image else None
        except UserError as error:
            raise _refusal(data, index, str(error)) from None
        if not text.labelled.any():
            raise _refusal(
                data,
                index,
                f"its whole target is masked, because the template {host.template!r} and the "
                "tokenizer disagree. Use the template that the base model was trained with.",
            )
        length = len(text.ids) + (layout.tokens - 1 if layout else 0)
        if length > max_length:
            raise _refusal(
                data,
                index,
                f"with its image it takes {length} tokens, so the limit of {max_length} would cut "
                "its target. Raise the maximum length, or shorten the item.",
            )
        examples.append(Example(text, image, layout, kind_of(item)))
    return examples


def _refusal(data: TrainingData, index: int, fault: str) -> UserError:
    return UserError(f"{data.path}, item {data.items[index].id!r} (number {index + 1}): {fault}")

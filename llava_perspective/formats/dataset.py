"""A data set: `train.json` in LLaVA's own layout, and `manifest.json` beside it."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from llava_perspective.errors import UserError
from llava_perspective.files import read_json, read_jsonl

FORMAT_VERSION = 1
ITEMS_FILE = "train.json"
MANIFEST_FILE = "manifest.json"
IMAGE_SLOT = "<image>"
# The share of atomic items in each stage of the paper's curriculum.
PAPER_SCHEDULE = (1.0, 0.9, 0.8, 0.7, 0.6, 0.5, 0.4, 0.3, 0.2, 0.1)

Stage = Literal["atomic", "cot", "direct"]
Preset = Literal["default", "paper"]


class Turn(msgspec.Struct, frozen=True):
    speaker: str = msgspec.field(name="from")  # "human" or "gpt"
    value: str

    def __post_init__(self) -> None:
        msgspec.structs.force_setattr(self, "speaker", self.speaker.strip().lower())


class Item(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    id: str | int = ""
    image: str | None = None  # relative to the image folder, or absolute
    conversations: tuple[Turn, ...]
    stage: Stage | None = None  # None for the user's own data


class Manifest(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    recipe: dict[str, Any]
    scheme: str
    preset: Preset = "default"
    schedule: tuple[float, ...] = PAPER_SCHEDULE
    image_folder: str  # absolute, or relative to the manifest's folder
    counts: dict[str, int]
    skipped: dict[str, int]
    fingerprints: dict[str, str]  # by each item's `image`


class _Versioned(msgspec.Struct):
    format_version: int


def require_version(path: Path, newest: int) -> None:
    """Refuse a file from a later release before its fields are misread."""
    version = read_json(path, _Versioned).format_version
    if version > newest:
        raise UserError(
            f"{path} has format version {version}, and this release reads up to {newest}. "
            "Upgrade llava-perspective."
        )


def read_items(path: Path) -> list[Item]:
    return (
        read_jsonl(path, Item) if path.suffix.lower() == ".jsonl" else read_json(path, list[Item])
    )


def read_manifest(folder: Path) -> Manifest:
    require_version(folder / MANIFEST_FILE, FORMAT_VERSION)
    return read_json(folder / MANIFEST_FILE, Manifest)

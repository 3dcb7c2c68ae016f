"""`perspective.json`, by which a checkpoint describes itself.

It is written last, so a folder that has it is complete.
"""

from pathlib import Path
from typing import Any, Literal

import msgspec

from llava_perspective.files import read_json
from llava_perspective.formats.dataset import Preset, require_version

FORMAT_VERSION = 1
INFO_FILE = "perspective.json"
# Set in a grounded model's `config.json`, which is all that is read of a model on the hub.
GROUNDED_KEY = "perspective_grounded"
# Set in `run` if the head has no rows but those that the checkpoint holds.
CLOSED_KEY = "closed_vocabulary"

Fit = Literal["pad", "squash", "tile", "scale"]
Precision = Literal["auto", "float32", "bfloat16", "float16"]


class ImageGeometry(msgspec.Struct, frozen=True):
    """How a whole image is fitted to the vision tower. It is never cropped."""

    fit: Fit
    size: int  # the side of a tile; for "scale", of a square with the most pixels allowed


class BaseModel(msgspec.Struct, frozen=True):
    name: str  # a hub name or an absolute path
    family: str
    digests: dict[str, str]  # of its vocabulary and of some weights, to tell it from other models
    settings: dict[str, Any] = {}  # where the run departed from the model's own config
    quantization: dict[str, Any] | None = None  # the bitsandbytes settings that it trained under


class CheckpointInfo(msgspec.Struct, frozen=True, kw_only=True):
    format_version: int = FORMAT_VERSION
    written_by: str
    base_model: BaseModel
    scheme: str | None  # None if the data held no perspective items
    preset: Preset
    template: str
    geometry: ImageGeometry
    run: dict[str, Any]  # the settings that decide the result; a resumed run must repeat them
    step: int
    exported: bool = False  # the folder holds the whole merged model, and needs no base
    grounded: list[str] = []  # the things that `ground` taught its tower to see
    chains_only: bool = False  # it was taught to answer step by step, and in no other way
    fingerprints: dict[str, str]  # of every training image, by its name in the data


def read_info(model: str | Path) -> CheckpointInfo | None:
    """A checkpoint's description, or None for a base model."""
    path = Path(model) / INFO_FILE
    if not path.is_file():
        return None
    require_version(path, FORMAT_VERSION)
    return read_json(path, CheckpointInfo)


def grounded_on(model: str | Path) -> list[str]:
    """The things that a model's tower was taught to see, or none if it is the published tower."""
    info = read_info(model)
    return info.grounded if info else []

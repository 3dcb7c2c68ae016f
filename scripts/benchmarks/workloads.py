"""The models and items of the training and answering cases.

Neither peer can train single rows. So the tokens are added to the base model beforehand, and both
sides train exactly the adapter and the projector.
"""

import importlib
from collections.abc import Mapping, Sequence
from pathlib import Path

import torch
from make_tiny_llava import make_tiny_llava
from msgspec.structs import replace

from llava_perspective import add_tokens
from llava_perspective.files import write_json
from llava_perspective.formats.dataset import Item, read_items
from llava_perspective.hardware import pick_device
from llava_perspective.hosts import load_base
from llava_perspective.hosts.upstream.compat import import_upstream
from llava_perspective.workflows.build import build
from llava_perspective.workflows.scenes import render_scenes

RECIPE = "demo"
SCALE = 16 if torch.cuda.is_available() else 1  # a GPU needs more images for its start-up to fade


def import_libraries() -> None:
    """What either side would otherwise import on first use, while it is being timed."""
    for name in (
        "deepspeed",
        "peft.tuners.lora.bnb",
        "transformers.models.idefics3.modeling_idefics3",
    ):
        importlib.import_module(name)
    import_upstream("llava.train.train")


def command_line(flags: Mapping[str, object]) -> list[str]:
    return [text for name, value in flags.items() for text in (f"--{name}", str(value))]


def scene_items(folder: Path, count: int, size: int = 512) -> list[list[Item]]:
    """For each of `count` scenes: an atomic item, two chains of thought and two direct items."""
    render_scenes(max(count, 4), 0, folder / "scenes", size=size)
    build(RECIPE, folder / "scenes", "train", folder / "built")
    by_image: dict[str, list[Item]] = {}
    for item in read_items(folder / "built" / "train.json"):
        image = str(folder / "scenes" / "train" / str(item.image))
        by_image.setdefault(image, []).append(replace(item, image=image))
    return list(by_image.values())[:count]


def without_stages(items: Sequence[Item]) -> list[Item]:
    """Every item then comes once in each epoch."""
    return [replace(item, stage=None) for item in items]


def write_items(path: Path, items: Sequence[Item]) -> Path:
    write_json(path, items)
    return path


def with_tokens(name: str, out: Path, dtype: torch.dtype) -> Path:
    host = load_base(name, dtype, pick_device())
    add_tokens(host.model, host.tokenizer, RECIPE)
    out.mkdir()
    return host.export(out, out)


def llava_shape(folder: Path, dtype: torch.dtype, width: int, layers: int) -> Path:
    """Random weights in LLaVA-1.5's shape: the whole 7B on a GPU, and as asked on a CPU."""
    if torch.cuda.is_available():
        width, layers = 4096, 32
    with pick_device():
        make_tiny_llava(
            folder / "random",
            width=width,
            layers=layers,
            tower_width=1024,
            # Cut like the language model, with the last layer on top, which LLaVA ignores.
            tower_layers=24 if layers == 32 else 2,
            vocabulary=32000,
            dtype=dtype,
        )
    return with_tokens(str(folder / "random"), folder / "llava", dtype)

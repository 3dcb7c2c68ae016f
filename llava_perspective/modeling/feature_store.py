"""Features kept from one command to the next, for many runs or evaluations on one tower."""

import hashlib
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from weakref import WeakKeyDictionary

import numpy as np
import torch
from PIL import Image
from safetensors import SafetensorError
from safetensors.torch import load_file, save
from torch import Tensor

from llava_perspective.files import write_bytes
from llava_perspective.modeling.host import Host, Pixels

STORE_VARIABLE = "LLAVA_PERSPECTIVE_FEATURES"

Encoder = Callable[[Host, Sequence[Pixels]], list[Tensor]]
_towers: WeakKeyDictionary[Host, dict[torch.dtype, str]] = WeakKeyDictionary()


def stored(encode: Encoder, host: Host, images: Sequence[Pixels]) -> list[Tensor]:
    """What `encode` gives, by way of the folder that the environment names, if it names one."""
    if not (store := os.environ.get(STORE_VARIABLE)):
        return encode(host, images)
    folder = Path(store) / _tower_name(encode, host)
    paths = [
        folder / f"{_name(each.values, each.valid, each.layout)}.safetensors" for each in images
    ]
    found = {path: _read(path, host.device) for path in paths}
    missing = {
        path: image for path, image in zip(paths, images, strict=True) if found[path] is None
    }
    fresh = dict(zip(missing, encode(host, [*missing.values()]), strict=True))
    for path, features in fresh.items():
        write_bytes(path, save({"features": features.contiguous().cpu()}))
    return [fresh[path] if (kept := found[path]) is None else kept for path in paths]


def _tower_name(encode: Encoder, host: Host) -> str:
    """What it makes of one picture of noise, which any change of weights or precision alters."""
    names = _towers.setdefault(host, {})
    one = torch.ones(1, 1, device=host.device)
    autocast = (one @ one).dtype
    if autocast not in names:
        noise = np.random.default_rng(0).integers(256, size=(64, 64, 3), dtype=np.uint8)
        names[autocast] = _name(*encode(host, [host.prepare(Image.fromarray(noise))]))
    return names[autocast]


def _name(*parts: object) -> str:
    digest = hashlib.sha256()
    for part in parts:
        if isinstance(part, Tensor):
            digest.update(part.contiguous().cpu().view(torch.uint8).numpy().data)
        else:
            digest.update(repr(part).encode())
    return digest.hexdigest()[:32]


def _read(path: Path, device: torch.device) -> Tensor | None:
    try:
        return load_file(path)["features"].to(device)
    except (FileNotFoundError, SafetensorError):
        return None

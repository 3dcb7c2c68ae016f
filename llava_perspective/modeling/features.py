"""The frozen tower's features, computed once for each image of a run."""

import mmap
import os
import shutil
import tempfile
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from llava_perspective.modeling.feature_store import stored
from llava_perspective.modeling.host import Host, Pixels
from llava_perspective.modeling.onednn import QuickAttention, quick_linears

CACHE_GIB = 32.0


@torch.no_grad()
def encode_all(host: Host, images: Sequence[Pixels]) -> list[Tensor]:
    return stored(_encode, host, images) if images else []


def _encode(host: Host, images: Sequence[Pixels]) -> list[Tensor]:
    """A CPU gains nothing from a batch, and one at a time no image depends on its neighbours."""
    if not images:
        return []
    if host.device.type == "cpu":
        with quick_linears(host.tower), QuickAttention():
            return [host.encode([image])[0] for image in images]
    return host.encode(images)


class FeatureCache:
    """Features in a nameless file, so that memory stays flat and a kill leaves nothing behind.

    It keeps only images that will come again, up to `limit_bytes` or this rank's share of half the
    free disk. A data loader's forked workers see what it holds, and so need not read those images.
    Nothing is evicted, so what they see stays true.
    """

    def __init__(
        self, folder: Path, limit_bytes: int, recurring: Collection[Path], ranks: int = 1
    ) -> None:
        self._file = tempfile.TemporaryFile(dir=folder, buffering=0)  # noqa: SIM115
        self._limit = min(limit_bytes, shutil.disk_usage(folder).free // (2 * ranks))
        self._numbers = {image: number for number, image in enumerate(recurring)}
        self._held = mmap.mmap(-1, len(recurring) + 1)  # a flag for each, in shared memory
        self._entries: dict[Path, tuple[int, torch.Size, torch.dtype]] = {}
        self.size = 0

    def __contains__(self, image: Any) -> bool:
        return image in self._numbers and bool(self._held[self._numbers[image]])

    def put(self, image: Path, features: Tensor) -> None:
        fits = self.size + features.nbytes <= self._limit
        if fits and image in self._numbers and image not in self:
            content = features.contiguous().cpu().view(torch.uint8).numpy().data
            if os.pwrite(self._file.fileno(), content, self.size) == features.nbytes:
                self._entries[image] = self.size, features.shape, features.dtype
                self._held[self._numbers[image]] = True
                self.size += features.nbytes

    def get(self, image: Path, device: torch.device) -> Tensor:
        offset, shape, dtype = self._entries[image]
        features = torch.empty(shape, dtype=dtype)
        os.preadv(self._file.fileno(), [features.view(torch.uint8).numpy().data], offset)
        return features.to(device)

    def close(self) -> None:
        self._numbers.clear()
        self._file.close()

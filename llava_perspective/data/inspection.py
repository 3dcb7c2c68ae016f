"""Opening the images that a data set will use, to fingerprint them and to find the unsound ones."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

from PIL import Image, ImageOps

from llava_perspective.errors import UserError
from llava_perspective.fingerprints import Index, fingerprint
from llava_perspective.images import image_size, load_image
from llava_perspective.progress import track
from llava_perspective.scene import Scene

T = TypeVar("T")
R = TypeVar("R")


class Inspector:
    """Admits images that open, have their stated size, and are in no excluded folder."""

    def __init__(self, exclude: Iterable[Path] = ()) -> None:
        self.fingerprints: dict[Path, str] = {}
        self._excluded = None
        if paths := [path for folder in exclude for path in _images_in(folder)]:
            prints = in_threads(fingerprint, paths, "Reading excluded images")
            self._excluded = Index(dict(zip(map(str, paths), prints, strict=True)))

    def faults(self, images: Sequence[tuple[Path, tuple[int, int] | None]]) -> list[str | None]:
        """For each path and its stated size, why it cannot be used, or None if it can."""
        return in_threads(lambda image: self._fault(*image), images, "Reading images")

    def admit(self, scenes: Sequence[Scene], folder: Path, skipped: Counter[str]) -> list[Scene]:
        """The scenes whose images can be used. `skipped` counts the rest, by reason."""
        faults = self.faults([(folder / scene.file_name, scene.size) for scene in scenes])
        skipped.update(filter(None, faults))
        return [scene for scene, fault in zip(scenes, faults, strict=True) if not fault]

    def _fault(self, path: Path, size: tuple[int, int] | None) -> str | None:
        if not os.path.isfile(path):
            return "image_missing"
        try:
            if size and image_size(path) != size:
                return "image_size_mismatch"
            if self._excluded is not None and self._excluded.find(path):
                return "image_excluded"
            self.fingerprints[path] = fingerprint(path)
        except UserError:
            return "image_broken"
        return None


def write_mirrored(source: Path, target: Path) -> str:
    """Save an image's mirror image, and return its fingerprint."""
    image = ImageOps.mirror(load_image(source))
    image.save(target, quality=95, subsampling=0, compress_level=1)
    return fingerprint(target)


def in_threads(function: Callable[[T], R], values: Sequence[T], description: str) -> list[R]:
    """Pillow releases the interpreter's lock while it decodes."""
    pool = ThreadPoolExecutor(min(16, os.cpu_count() or 1))
    try:
        return list(track(pool.map(function, values), description, len(values)))
    finally:
        pool.shutdown(cancel_futures=True)


def by_reason(skipped: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {reason.replace('_', ' ')}" for reason, count in skipped.items())


def _images_in(folder: Path) -> list[Path]:
    Image.init()
    suffixes = {suffix for suffix, kind in Image.EXTENSION.items() if kind in Image.OPEN}
    paths = [
        path
        for path in sorted(folder.rglob("[!.]*"))
        if path.suffix.lower() in suffixes and path.is_file()
    ]
    if not paths:
        raise UserError(f"There are no images to exclude in {folder}. Give a folder of images.")
    return paths

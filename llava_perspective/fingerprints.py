"""Recognising an image that was trained on, even renamed, resized, recompressed or mirrored.

A perceptual hash cannot do this: two renderings of one room share nearly all their bits. So a
fingerprint has two parts. The *layout*, a 4 x 4 colour thumbnail, finds the few candidates. The
*details*, the picture's strongest Haar wavelet coefficients, then decide, and a single one that
disagrees is enough. In a plain scene they gather on the figure and the objects, which is where
such scenes differ.
"""

import base64
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from llava_perspective.errors import UserError
from llava_perspective.images import opened, upright_rgb

# Checkpoints store fingerprints, so any change to how they are made needs a new version.
VERSION = 1
THUMBNAIL = 128
LAYOUT = 4
DETAILS = 64

# What resizing and recompression may do, in grey levels of 255.
LAYOUT_TOLERANCE = 8
DETAIL_TOLERANCE = 1.5
TOLERANCE_PER_PIXEL = 20  # more, divided by how many pixels wide a detail's cells are
RESIZING_SHIFT = 0.3  # of a pixel of the smaller picture, as nearest-neighbour resizing does
RESIZING_BLUR = 0.35  # the share that a detail as fine as those pixels may gain or lose
MAX_RESOLUTION = 1024

_RECORD = np.dtype(
    [
        ("version", "u1"),
        ("resolution", "<u2"),
        ("layout", "u1", LAYOUT * LAYOUT * 3),
        ("places", "<u2", DETAILS),
        ("values", "i1", DETAILS),
    ]
)
Floats = NDArray[np.floating]


def _haar_basis() -> Floats:
    """A row per wavelet: the mean over everything, then half the step between two cells' means."""
    rows = [np.full((1, THUMBNAIL), 1 / THUMBNAIL)]
    for level in range(THUMBNAIL.bit_length() - 1):
        span = THUMBNAIL >> level
        rows.append(np.kron(np.eye(1 << level), np.repeat([1, -1], span // 2)) / span)
    return np.concatenate(rows).astype(np.float32)


# Transforming the two axes separately spends few coefficients on a horizon or a letterbox.
_BASIS = _haar_basis()
_CELLS_ACROSS = THUMBNAIL * _BASIS.max(axis=1) * 2
_FINENESS = np.hypot.outer(_CELLS_ACROSS, _CELLS_ACROSS).ravel()


def fingerprint(path: Path) -> str:
    """A short string from which `Index` recognises this picture."""
    sketch = _Sketch.of(*_thumbnail(path))
    strength = np.abs(sketch.details) / _tolerance(sketch.resolution)
    places = np.sort(np.argpartition(strength, -DETAILS)[-DETAILS:])
    values = sketch.details[places].round().clip(-127, 127)
    record = np.array((VERSION, sketch.resolution, sketch.layout, places, values), _RECORD)
    return base64.b64encode(record.tobytes()).decode()


class Index:
    """Named fingerprints, among which to look a picture up."""

    def __init__(self, fingerprints: Mapping[str, str]) -> None:
        self._names = list(fingerprints)
        self._records = _decode(fingerprints)
        brightness = self._records["layout"].mean(axis=1)
        self._by_brightness = np.argsort(brightness, kind="stable")
        self._brightness = brightness[self._by_brightness]
        self._layouts = np.ascontiguousarray(self._records["layout"][self._by_brightness].T)

    def find(self, path: Path) -> str | None:
        """The name of the closest copy of the picture at `path`, or None if there is no copy."""
        thumbnail, resolution = _thumbnail(path)
        mirrored = thumbnail.transpose(Image.Transpose.FLIP_LEFT_RIGHT)
        mismatch, row = min(self._closest(_Sketch.of(t, resolution)) for t in (thumbnail, mirrored))
        return self._names[row] if mismatch <= 1 else None

    def _closest(self, sketch: "_Sketch") -> tuple[float, int]:
        """The least mismatch, in tolerances, and its row. A copy's is at most 1."""
        rows = self._with_layout(sketch.layout)
        kept = _kept_mismatches(self._records[rows], sketch)
        best = np.inf, 0
        for at in kept.argsort(kind="stable"):
            if kept[at] > 1 or kept[at] >= best[0]:
                break
            left_out = _left_out_mismatch(self._records[rows[at]], sketch)
            best = min(best, (max(kept[at], left_out), int(rows[at])))
        return best

    def _with_layout(self, layout: NDArray[np.int16]) -> NDArray[np.intp]:
        window = layout.mean() + np.array([-0.5, 0.5]) * LAYOUT_TOLERANCE
        rows = np.arange(*self._brightness.searchsorted(window))
        for cells, cell in zip(self._layouts, layout, strict=True):
            rows = rows[np.abs(cells[rows].astype(np.int16) - cell) <= LAYOUT_TOLERANCE]
        return self._by_brightness[rows]


@dataclass(frozen=True)
class _Sketch:
    """All that a fingerprint is chosen from."""

    resolution: int  # the picture's shorter side, in pixels
    layout: NDArray[np.int16]
    grey: Floats
    details: Floats

    @classmethod
    def of(cls, thumbnail: Image.Image, resolution: int) -> "_Sketch":
        layout = np.asarray(thumbnail.reduce(THUMBNAIL // LAYOUT), np.int16).ravel()
        grey = np.asarray(thumbnail.convert("F"))
        details = (_BASIS @ grey @ _BASIS.T).ravel()
        details[0] = 0  # the mean, which the layout holds
        return cls(resolution, layout, grey, details)

    @cached_property
    def drift(self) -> Floats:
        """How far resizing may move each detail, times the smaller resolution."""
        down, across = (_BASIS @ np.gradient(self.grey) @ _BASIS.T).reshape(2, -1)
        shifted = RESIZING_SHIFT * THUMBNAIL * (np.abs(down) + np.abs(across))
        return shifted + RESIZING_BLUR * _FINENESS * np.abs(self.details)


def _thumbnail(path: Path) -> tuple[Image.Image, int]:
    with opened(path) as image:
        resolution = min(*image.size, MAX_RESOLUTION)
        # A JPEG decodes faster at 1/2 to 1/8 scale, but a part-filled last pixel would shift it.
        for scale in (8, 4, 2):
            whole = image.width % scale == image.height % scale == 0
            if whole and min(image.size) // scale >= 1.5 * THUMBNAIL:
                image.draft(None, (image.width // scale, image.height // scale))
                break
        size = (THUMBNAIL, THUMBNAIL)
        return upright_rgb(image).resize(size, Image.Resampling.BILINEAR), resolution


def _tolerance(resolution: int | NDArray[np.uint16], fineness: Floats = _FINENESS) -> Floats:
    """How far a copy's coefficient may stray. Blur and JPEG noise average out over wide cells."""
    return DETAIL_TOLERANCE + TOLERANCE_PER_PIXEL * (fineness / resolution)


def _kept_mismatches(records: NDArray[np.void], sketch: _Sketch) -> Floats:
    """How far the sketch is from the details that each record kept."""
    places = records["places"]
    gaps = np.abs(sketch.details[places] - records["values"])
    return _in_tolerances(gaps, places, records["resolution"][:, None], sketch).max(axis=1)


def _left_out_mismatch(record: np.void, sketch: _Sketch) -> float:
    """What a record left out was weaker than all that it kept, and must be so in a copy too."""
    places, tolerances = record["places"], _tolerance(record["resolution"])
    ceilings = tolerances * (np.abs(record["values"]) / tolerances[places]).min()
    gaps = np.abs(sketch.details) - ceilings
    gaps[places] = 0
    return float(_in_tolerances(gaps, slice(None), record["resolution"], sketch).max())


def _in_tolerances(gaps: Floats, places: Any, resolution: Any, sketch: _Sketch) -> Floats:
    coarser = np.minimum(resolution, sketch.resolution)
    drift = (resolution != sketch.resolution) * sketch.drift[places] / coarser
    return (gaps - drift) / _tolerance(coarser, _FINENESS[places])


def _decode(fingerprints: Mapping[str, str]) -> NDArray[np.void]:
    with suppress(ValueError):
        records = np.frombuffer(b"".join(map(base64.b64decode, fingerprints.values())), _RECORD)
        sound = (records["version"] == VERSION) & (records["resolution"] > 0)
        sound &= records["places"].max(axis=1) < THUMBNAIL**2
        if len(records) == len(fingerprints) and sound.all():
            return records
    raise UserError(
        "The training images' fingerprints are damaged, or come from a later release. "
        "Copy the checkpoint again, or upgrade llava-perspective."
    )

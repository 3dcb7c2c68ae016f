"""Choosing pairs of frames by overlap, and points that both frames see."""

import itertools
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from llava_perspective.warping.cameras import relative, transformed
from llava_perspective.warping.sequences import Frame
from llava_perspective.warping.surfaces import intersection_over_union, seen_share
from llava_perspective.warping.viewbench.markers import RADIUS, REFERENCE_SIDE

OVERLAP_BINS = {
    "2-5": (0.02, 0.05),
    "5-15": (0.05, 0.15),
    "15-25": (0.15, 0.25),
    "25-35": (0.25, 0.35),
}
# How far apart two markers lie from left to right, in the markers' reference pixels.
TARGET_GAP = 50
SOURCE_GAP = 10
PROBES, MOST_POINTS = 5000, 250


@dataclass(frozen=True, eq=False)
class Marks:
    """The same scene points, as (n, 2) pixels in each view."""

    source: np.ndarray
    target: np.ndarray

    def __getitem__(self, index: np.ndarray | slice) -> "Marks":
        return Marks(self.source[index], self.target[index])


def pairs_by_overlap(frames: Sequence[Frame]) -> dict[str, list[tuple[Frame, Frame]]]:
    """Every (source, target) whose views overlap as a bin asks."""
    points = {frame: frame.surface.sample_points() for frame in frames}
    bins: dict[str, list[tuple[Frame, Frame]]] = {name: [] for name in OVERLAP_BINS}
    for first, second in itertools.combinations(frames, 2):
        both_ways = ((first, second), (second, first))
        overlap = intersection_over_union(
            *(seen_share(points[a], b.surface, relative(a.pose, b.pose)) for a, b in both_ways)
        )
        for name, (least, most) in OVERLAP_BINS.items():
            if least <= overlap < most:
                bins[name] += both_ways
    return bins


def shared_points(source: Frame, target: Frame, rng: Generator) -> Marks:
    """Random points that both frames see, with room for a marker around them."""
    # They come from the target's depth, so that a warp of the source's is a real test.
    in_target = rng.integers(target.surface.camera.size, size=(PROBES, 2))
    points = transformed(relative(target.pose, source.pose), target.surface.points_at(in_target))
    in_source = source.surface.camera.project(points).round()
    usable = source.surface.sees(points) & np.isfinite(source.surface.depth_at(in_source))
    for frame, xy in ((source, in_source), (target, in_target)):
        usable &= frame.surface.camera.contains(xy, margin=RADIUS * _unit(frame))
    return Marks(in_source[usable].astype(int), in_target[usable])[:MOST_POINTS]


def matched_marks(source: Frame, target: Frame, rng: Generator) -> dict[str, Marks] | None:
    """Two points whose left-right order flips between the views, and two whose order holds.

    Both come left first, as the target sees them. The second two are spaced as like the first two
    as can be, so that spacing does not give away which is which.
    """
    shared = shared_points(source, target, rng)
    in_source = (shared.source - shared.source[:, None]) / _unit(source)
    in_target = (shared.target - shared.target[:, None]) / _unit(target)
    clear = (in_target[..., 0] >= TARGET_GAP) & (np.linalg.norm(in_source, axis=-1) > 2.5 * RADIUS)
    flipping = np.argwhere(clear & (in_source[..., 0] <= -SOURCE_GAP))
    holding = np.argwhere(clear & (in_source[..., 0] >= SOURCE_GAP))
    if not (len(flipping) and len(holding)):
        return None
    flips = rng.choice(flipping)
    spacing = np.abs(np.concatenate([in_source, in_target[..., :1]], axis=-1))
    unlike = np.linalg.norm(spacing[tuple(holding.T)] - spacing[tuple(flips)], axis=-1)
    return {"flips": shared[flips], "holds": shared[holding[unlike.argmin()]]}


def _unit(frame: Frame) -> float:
    return max(frame.surface.camera.size) / REFERENCE_SIDE

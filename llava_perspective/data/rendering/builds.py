"""Builds: ways to flesh out a skeleton, so that one figure can be drawn in several styles."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from llava_perspective.data.rendering.figures import random_colour
from llava_perspective.data.rendering.shapes import BALL, BOX, CYLINDER, Shape
from llava_perspective.data.rendering.world import Colour, Solid, ellipsoid

T = TypeVar("T")


@dataclass(frozen=True)
class Build:
    limb: Callable[[ArrayLike, ArrayLike, float, Colour], list[Solid]]
    """From a point to a point, with a radius."""
    lump: Callable[[ArrayLike, ArrayLike, Colour], Solid]
    """About a centre, with three half sizes."""


def pick(rng: Generator, options: Sequence[T]) -> T:
    return options[int(rng.integers(len(options)))]


def any_colour(rng: Generator) -> Colour:
    """Greys, muted colours and vivid ones."""
    return random_colour(rng, pick(rng, [(0, 0.1), (0.15, 0.6), (0.6, 1), (0.6, 1)]), (0.2, 1))


def shaded(colour: Colour, factor: float) -> Colour:
    return colour[0] * factor, colour[1] * factor, colour[2] * factor


def on_surface(solid: Solid, direction: ArrayLike) -> np.ndarray:
    """Where a ray from a solid's centre leaves it."""
    ray = np.add(direction, 1e-9)  # one that runs exactly along an axis would divide by zero
    _, leave = solid.shape.span(np.zeros(3), np.linalg.solve(solid.axes, ray))
    return solid.centre + leave * ray


def grown(solid: Solid, factors: ArrayLike, shift: ArrayLike, colour: Colour) -> Solid:
    """A copy, stretched along the world's axes and moved."""
    axes = np.asarray(factors)[..., None] * solid.axes
    return Solid(solid.shape, solid.centre + np.asarray(shift), axes, colour)


def strut(shape: Shape, start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> Solid:
    """A shape drawn out between two points, with its sides as square to the figure as can be."""
    half = (np.asarray(end) - np.asarray(start)) / 2
    x, y, z = half / math.hypot(*half)
    across = np.array([y, -x, 0] if abs(z) < 0.9 else [z, 0, -x])
    a, b, c = across = across / math.hypot(*across)
    third = np.array([b * z - c * y, c * x - a * z, a * y - b * x])
    axes = np.array([across * radius, half, third * radius]).T
    return Solid(shape, np.add(start, half), axes, colour)


def _lump(shape: Shape, fullness: float) -> Callable[[ArrayLike, ArrayLike, Colour], Solid]:
    def lump(centre: ArrayLike, radii: ArrayLike, colour: Colour) -> Solid:
        return replace(ellipsoid(centre, np.asarray(radii) * fullness, colour), shape=shape)

    return lump


def _muscle(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> list[Solid]:
    spindle = strut(BALL, start, end, 1.15 * radius, colour)
    return [replace(spindle, axes=spindle.axes * (1, 1.4, 1))]


def _tube(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> list[Solid]:
    tube = strut(CYLINDER, start, end, radius, colour)
    return [replace(tube, axes=tube.axes * (1, 1.08, 1))]


def _beam(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> list[Solid]:
    beam = strut(BOX, start, end, radius, colour)
    return [replace(beam, axes=beam.axes * (1, 1.08, 1))]


def _beads(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> list[Solid]:
    points = np.linspace(np.asarray(start), np.asarray(end), 4)
    return [_muscle(points[at], points[at + 1], 1.1 * radius, colour)[0] for at in range(3)]


_ON_EDGE = np.array([[0.6, 0, 0.6], [0, 1, 0], [-0.6, 0, 0.6]])


def _prism(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> list[Solid]:
    return [replace(beam, axes=beam.axes @ _ON_EDGE) for beam in _beam(start, end, radius, colour)]


def _gem(centre: ArrayLike, radii: ArrayLike, colour: Colour) -> Solid:
    block = BLOCKY.lump(centre, radii, colour)
    return replace(block, axes=block.axes @ _ON_EDGE)


def _roll(centre: ArrayLike, radii: ArrayLike, colour: Colour) -> Solid:
    """A cylinder that lies across the figure."""
    upright = TURNED.lump(centre, radii, colour)
    return replace(upright, axes=upright.axes[:, [1, 0, 2]])


ROUNDED = Build(_muscle, ellipsoid)
TUBULAR = Build(_tube, ellipsoid)
TURNED = Build(_tube, _lump(CYLINDER, 0.92))
BLOCKY = Build(_beam, _lump(BOX, 0.88))
BEADED = Build(_beads, _roll)
FACETED = Build(_prism, _gem)

"""The presets for scene3d. No other has a build, ground pattern or light of `held_out`."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from numpy.random import Generator

from llava_perspective.data.rendering import builds, grounds
from llava_perspective.data.rendering.builds import Build, pick
from llava_perspective.data.rendering.figures import Range, random_colour
from llava_perspective.data.rendering.world import Backdrop, Light

SATURATIONS = ((0, 0.04), (0, 0.04), (0, 0.25), (0.1, 0.4), (0.3, 0.7))
VALUES = ((0.45, 0.8), (0.6, 1), (0.85, 1))


@dataclass(frozen=True)
class Framing:
    """How a scene is laid out and seen. Lengths are in metres, for a reference of human size."""

    aspects: tuple[float, ...] = (0.75, 1, 1, 1, 4 / 3, 4 / 3, 1.5, 16 / 9)
    elevation: Range = (8, 50)
    object_size: Range = (0.7, 1.45)
    """Against the usual size of each kind."""
    gap: Range = (0.1, 1.2)
    """Between the reference and an object."""
    least_zoom: float = 0.65
    """Against the closest view that holds everything."""
    least_fill: float = 0.38
    """The share of the frame's height, or of its width, that the reference spans."""
    most_covered: tuple[float, float] = (0.25, 0.6)
    """The share of the reference's rectangle, and of an object's, that nearer ones may cover."""


CLOSE = Framing()
WIDE = Framing(
    aspects=(0.75, 1, 4 / 3, 1.5, 16 / 9, 16 / 9),
    elevation=(3, 35),
    object_size=(0.6, 2),
    gap=(0.1, 2),
    least_zoom=0.4,
    least_fill=0.28,
    most_covered=(0.45, 1),
)


@dataclass(frozen=True)
class Style:
    builds: tuple[Build, ...]
    patterns: tuple[grounds.Pattern, ...]
    light: Callable[[Generator], Light]
    size: int = 384
    """The longer side, in pixels."""
    framings: tuple[Framing, ...] = (CLOSE,)
    lifelike: float = 0
    """The share of scenes that are given to a person with true anatomy."""

    def backdrop(self, rng: Generator) -> Backdrop:
        """From a void of one colour to a patterned floor under a sharp horizon."""
        ground, sky = (
            random_colour(rng, pick(rng, SATURATIONS), pick(rng, [darkest, *VALUES]))
            for darkest in ((0.15, 0.5), (0.03, 0.5))
        )
        return Backdrop(
            ground=ground,
            sky=ground if rng.random() < 0.25 else sky,
            tile_size=rng.uniform(0.4, 1.5),
            tile_turn=pick(rng, [0, rng.uniform(0, 360)]),
            tile_contrast=rng.uniform(0.05, 0.35),
            pattern=pick(rng, self.patterns),
            haze_depth=pick(rng, [15, 40, 300]) * rng.uniform(1, 2),
        )


def _toward(turn: float, elevation: float) -> tuple[float, float, float]:
    """`turn` is in degrees round from the camera's side."""
    turn, elevation = math.radians(turn), math.radians(elevation)
    level = math.cos(elevation)
    return level * math.sin(turn), -math.sin(elevation), -level * math.cos(turn)


def daylight(rng: Generator) -> Light:
    """Nearly white and high, from the front, the side or a little behind."""
    return Light(
        _toward(rng.uniform(-120, 120), rng.uniform(35, 80)),
        ambient=rng.uniform(0.3, 0.7),
        colour=random_colour(rng, saturation=(0, 0.12), value=(0.85, 1.05)),
        shadows=pick(rng, ["soft", "soft", "cast", "cast", "none"]),
    )


def studio(rng: Generator) -> Light:
    """White and high, from any side, and from hard to flat."""
    return replace(
        daylight(rng),
        direction=_toward(rng.uniform(-150, 150), rng.uniform(35, 75)),
        ambient=rng.uniform(0.15, 0.7),
    )


def evening(rng: Generator) -> Light:
    """Tinted and low, with long shadows."""
    return Light(
        _toward(rng.uniform(-100, 100), rng.uniform(18, 32)),
        ambient=rng.uniform(0.3, 0.6),
        colour=random_colour(rng, saturation=(0.15, 0.35), value=(0.85, 1.05)),
        shadows="cast",
    )


_VARIED = Style(
    builds=(builds.ROUNDED, builds.ROUNDED, builds.TUBULAR, builds.TURNED, builds.BLOCKY),
    patterns=(
        *[grounds.plain] * 3,
        grounds.tiles,
        grounds.grid,
        grounds.planks,
        grounds.mottled,
    ),
    light=daylight,
)
STYLES = {
    "varied": _VARIED,
    "lifelike": replace(_VARIED, light=studio, size=512, framings=(CLOSE, WIDE), lifelike=0.45),
    "held_out": Style(
        builds=(builds.BEADED, builds.FACETED),
        patterns=(grounds.dots, grounds.zigzag),
        light=evening,
    ),
}

"""Drawing scenes in a style: any reference at any azimuth, objects all around, and one question.

The objects are placed first, and a camera is then found that shows them all.
"""

import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from llava_perspective.data.names import group_of
from llava_perspective.data.rendering.builds import pick
from llava_perspective.data.rendering.camera import Camera
from llava_perspective.data.rendering.figures import Range
from llava_perspective.data.rendering.props import PROPS
from llava_perspective.data.rendering.references import REFERENCES
from llava_perspective.data.rendering.styles import Framing, Style
from llava_perspective.data.rendering.world import Backdrop, Thing, World
from llava_perspective.data.spatial.truth import SEEING_GROUPS, Offset, clear_answer
from llava_perspective.geometry import facing, in_agent_frame
from llava_perspective.prompts import WORDINGS, QuestionKind

KIND_ORDER: tuple[QuestionKind, ...] = (
    *("side", "front", "distance", "side"),
    *("front", "sight", "side", "front"),
)
# The thirds of the circle: aligned, unaligned and side-on.
ARCS = (((-60, 60),), ((120, 240),), ((60, 120), (240, 300)))
# Every kind of question at every alignment, with each of its two answers.
CONDITIONS = tuple(itertools.product(KIND_ORDER, ARCS, (0, 1)))

OBJECT_COUNTS = (1, 2, 2, 2, 2, 3, 3, 4)
MIN_CONTRAST = 0.2
"""In RGB, between the ground and a thing's main colour."""
CAMERA_ATTEMPTS = 8


@dataclass(frozen=True, eq=False)
class Staged:
    """The world's things are the reference, the object asked about, and the rest."""

    world: World
    camera: Camera
    kind: QuestionKind
    azimuth: float
    answer: str


def stagings(style: Style, seed: int, index: int) -> Iterator[Staged]:
    """Ways without end to stage scene `index` of a seed, for the renderer to choose from.

    Each run of `len(CONDITIONS)` scenes holds every condition once.
    """
    # The style is in the key, so that two styles share no layout even under one seed.
    key = (index, len(style.builds) * len(style.framings), len(style.patterns))
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=key))
    kind, arcs, choice = CONDITIONS[index % len(CONDITIONS)]
    low, high = pick(rng, arcs)
    azimuth = int(rng.integers(10 * low + 1, 10 * high)) % 3600 / 10
    answer = WORDINGS[kind].choices[choice]

    unturned, framing = _reference(rng, style, kind), pick(rng, style.framings)
    scale = REFERENCES[unturned.category].scale
    reference = unturned.placed(0, 0, azimuth)
    gap = scale * framing.gap[0], scale * framing.gap[1]
    while True:
        size = scale * rng.uniform(*framing.object_size)
        objects = _objects(rng, size, at_least=2 if kind == "distance" else 1)
        offsets = _arrange(rng, unturned, azimuth, objects, gap, kind, answer)
        if offsets is None:
            continue
        things = (reference, *(o.placed(*at) for o, at in zip(objects, offsets, strict=True)))
        if camera := _frame(rng, things, scale, style.size, framing):
            world = World(things, _backdrop(rng, style, things), style.light(rng))
            yield Staged(world, camera, kind, azimuth, answer)


def _reference(rng: Generator, style: Style, kind: QuestionKind) -> Thing:
    if style.lifelike and rng.random() < style.lifelike:
        from llava_perspective.data.rendering import lifelike  # slow to import

        return lifelike.person(rng)
    eligible = {
        name: reference.weight
        for name, reference in REFERENCES.items()
        if kind != "sight" or group_of(name) in SEEING_GROUPS
    }
    (name,) = _draw(rng, eligible, 1)
    return REFERENCES[name].make(rng, pick(rng, style.builds))


def _draw(rng: Generator, weights: dict[str, float], count: int) -> list[str]:
    shares = np.array([*weights.values()]) / sum(weights.values())
    return rng.permutation(rng.choice([*weights], count, replace=False, p=shares)).tolist()


def _objects(rng: Generator, size: float, at_least: int) -> list[Thing]:
    weights = {name: weight for name, (_, weight) in PROPS.items()}
    return [
        PROPS[name][0](rng)
        .scaled(size * rng.uniform(0.85, 1.15))
        .placed(0, 0, pick(rng, [0, rng.uniform(0, 360), rng.uniform(0, 360)]))
        for name in _draw(rng, weights, max(at_least, pick(rng, OBJECT_COUNTS)))
    ]


def _footprint(thing: Thing) -> np.ndarray:
    """How far it reaches from the origin along x and z."""
    return abs(thing.outline[:, ::2]).max(axis=0)


def _arrange(
    rng: Generator,
    unturned: Thing,
    azimuth: float,
    objects: list[Thing],
    gap: Range,
    kind: QuestionKind,
    answer: str,
) -> list[Offset] | None:
    """Places that touch nothing and give the answer, if some are soon found."""
    body, radii = _footprint(unturned), [_footprint(thing).max() for thing in objects]
    for _ in range(40):
        offsets = []
        for radius in radii:
            x, z = facing(rng.uniform(0, 360))
            edge = ((body + radius) / np.maximum(np.abs(in_agent_frame(x, z, azimuth)), 1e-6)).min()
            distance = float(edge + rng.uniform(*gap))
            offsets.append((x * distance, z * distance))
        pairs = itertools.combinations(zip(offsets, radii, strict=True), 2)
        apart = all(math.dist(a, b) > 1.2 * (r + s) for (a, r), (b, s) in pairs)
        if apart and clear_answer(kind, azimuth, offsets[0], offsets[1:]) == answer:
            return offsets
    return None


def _frame(
    rng: Generator, things: tuple[Thing, ...], scale: float, size: int, framing: Framing
) -> Camera | None:
    """A camera that looks along +z and sees enough of everything, if one is soon found."""
    clouds = [thing.outline for thing in things]
    reach = max(abs(cloud).max() for cloud in clouds)
    # A long thing may hide another with its near end, even if its centre is the farther.
    behind = np.greater.outer([t.centre[2] for t in things], [c[:, 2].min() for c in clouds])
    np.fill_diagonal(behind, False)
    for _ in range(CAMERA_ATTEMPTS):
        aspect = pick(rng, framing.aspects)
        width, height = (round(size * min(1, ratio)) for ratio in (aspect, 1 / aspect))
        elevation = math.radians(rng.uniform(*framing.elevation))
        distance = reach + scale * rng.uniform(2, 7)
        target = things[0].centre
        eye = target - distance * np.array([0, math.sin(elevation), math.cos(elevation)])
        unit = Camera.looking_at(target, eye, width=1, height=1, focal=1)
        views = [unit.project(cloud)[0] for cloud in clouds]
        outlines = np.array([(view.min(axis=0), view.max(axis=0)) for view in views])
        if _hides_something(outlines, behind, framing.most_covered):
            continue
        if camera := _zoom(rng, unit, outlines, np.array([width, height]), framing):
            return camera
    return None


def _hides_something(outlines: np.ndarray, behind: np.ndarray, most: tuple[float, float]) -> bool:
    """`outlines` is (things, 2, 2): the top left and bottom right of each one's rectangle.

    `behind[i, j]` is whether thing i may lie behind thing j.
    """
    low, high = outlines[:, 0], outlines[:, 1]
    sides = np.minimum(high[:, None], high) - np.maximum(low[:, None], low)
    shared = np.maximum(sides, 0).prod(axis=-1)
    covered = (shared * behind).sum(axis=1) / shared.diagonal()
    return bool(covered[0] > most[0] or covered[1:].max() > most[1])


def _zoom(
    rng: Generator, unit: Camera, outlines: np.ndarray, frame: np.ndarray, framing: Framing
) -> Camera | None:
    """The unit camera's view, cropped to hold everything with the reference large enough."""
    low, high = outlines[:, 0].min(axis=0), outlines[:, 1].max(axis=0)
    centred = rng.random() < 0.4
    if centred:
        high = np.maximum(high, -low)
        low = -high
    tightest = 0.96 * (frame / (high - low)).min()
    widest = framing.least_fill * (frame / (outlines[0, 1] - outlines[0, 0])).min()
    if widest > tightest:
        return None
    focal = float(rng.uniform(max(widest, framing.least_zoom * tightest), tightest))
    slack = (frame - 1 - focal * (high - low)) * (0.5 if centred else rng.uniform(0.15, 0.85, 2))
    (cx, cy), (width, height) = (slack - focal * low).tolist(), frame.tolist()
    return replace(unit, width=width, height=height, fx=focal, fy=focal, cx=cx, cy=cy)


def _backdrop(rng: Generator, style: Style, things: tuple[Thing, ...]) -> Backdrop:
    colours = [thing.colour for thing in things]
    while True:
        backdrop = style.backdrop(rng)
        if all(math.dist(colour, backdrop.ground) > MIN_CONTRAST for colour in colours):
            return backdrop

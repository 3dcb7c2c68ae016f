"""Drawing scenes from a preset, each with one left/right question whose answer is clear.

Every range and every test here treats left and right alike, so the mirror image of a scene is
an equally likely scene.
"""

import itertools
import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from llava_perspective.data.rendering.camera import Camera
from llava_perspective.data.rendering.figures import KINDS, random_colour
from llava_perspective.data.rendering.presets import Preset
from llava_perspective.data.rendering.world import Backdrop, Light, Thing, World
from llava_perspective.geometry import Side, alignment_of, in_agent_frame, opposite, side_of

CLEAR_OFFSET, CLEAR_ANGLE = 0.3, 20
"""An object is clearly on a side this many metres, and degrees, from the midplane."""
GAP = 0.01
"""Between things, and from the frame's edge, as a share of the image's width."""
LAYOUT_ATTEMPTS = 1000
PLACE_ATTEMPTS = 20

# (faces away, answer) in Gray-code order: alternating objects then meet each value of each.
CONDITIONS: tuple[tuple[bool, Side], ...] = (
    (True, "left"),
    (True, "right"),
    (False, "right"),
    (False, "left"),
)


@dataclass(frozen=True, eq=False)
class Shot:
    """A world and its camera. The question is on which side of `reference` the `target` is."""

    world: World
    camera: Camera
    reference: Thing
    target: Thing
    azimuth: float

    @property
    def answer(self) -> Side:
        x, _, z = self.target.centre - self.reference.centre
        return side_of(x, z, self.azimuth)


def sample_shot(preset: Preset, seed: int, index: int) -> Shot:
    """Scene `index` of a seed. Any four in a row hold each of `CONDITIONS` once."""
    rng = np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(index,)))
    block, place = divmod(index, len(CONDITIONS))
    faces_away, answer = CONDITIONS[place]
    azimuth = _azimuth(preset, rng, faces_away)
    reference = KINDS[preset.reference](rng).placed(0, 0, azimuth)

    target = preset.objects[(block + place) % len(preset.objects)]
    others = rng.permutation([name for name in preset.objects if name != target])
    names = [target, *others[: rng.integers(*preset.object_count, endpoint=True) - 1]]
    objects = [KINDS[name](rng).placed(0, 0, rng.uniform(0, 360)) for name in names]
    # The second object stands opposite the first, so that the name in the question matters.
    sides: list[Side | None] = [answer, opposite(answer), *[None] * len(objects)]

    for _ in range(LAYOUT_ATTEMPTS):
        camera = _camera(preset, rng, reference)
        things = [reference]
        for thing, side in zip(objects, sides, strict=False):
            if not (placed := _place(thing, side, azimuth, things, camera, preset, rng)):
                break
            things.append(placed)
        else:
            world = World(tuple(things), random_backdrop(rng), random_light(rng))
            return Shot(world, camera, reference, things[1], azimuth)
    raise ValueError(f"The objects of {preset} do not fit in its frame.")


def random_backdrop(rng: Generator) -> Backdrop:
    return Backdrop(
        ground=random_colour(rng, saturation=(0, 0.3), value=(0.55, 0.85)),
        sky=random_colour(rng, saturation=(0, 0.22), value=(0.8, 1)),
        tile_size=rng.uniform(0.5, 1.2),
        tile_turn=rng.uniform(0, 360),
        tile_contrast=rng.uniform(0.02, 0.12),
    )


def random_light(rng: Generator) -> Light:
    """From above and the camera's side, so that what the camera sees is lit."""
    direction = (rng.uniform(-0.9, 0.9), -rng.uniform(0.6, 1.2), -rng.uniform(0.5, 1))
    return Light(direction, ambient=rng.uniform(0.4, 0.6))


def _azimuth(preset: Preset, rng: Generator, faces_away: bool) -> float:
    if rng.random() < preset.side_on_share:
        return float(rng.choice([90, 270]))
    return (
        round((rng.uniform(-preset.turn, preset.turn) + (0 if faces_away else 180)) % 360, 1) % 360
    )


def _camera(preset: Preset, rng: Generator, reference: Thing) -> Camera:
    """A camera that looks along +z, with the whole reference a little off the middle."""
    aspect = math.exp(rng.uniform(*np.log(preset.aspect)))
    width, height = (round(preset.size * min(1, ratio)) for ratio in (aspect, 1 / aspect))
    fill = rng.uniform(*preset.fill)
    span = 2 * -reference.centre[1] / fill
    x, rise = rng.uniform(-0.06, 0.06, size=2) * span
    eye = (x, -rng.uniform(*preset.camera_height), -rng.uniform(*preset.camera_distance))
    target = (x, reference.centre[1] + rise, 0)
    unit = Camera.looking_at(target, eye, width=width, height=height, focal=1)
    (_, top), (_, bottom) = _outline(reference, unit)
    focal = fill * height / (bottom - top)
    return Camera.looking_at(target, eye, width=width, height=height, focal=focal)


def _place(
    thing: Thing,
    side: Side | None,
    azimuth: float,
    present: list[Thing],
    camera: Camera,
    preset: Preset,
    rng: Generator,
) -> Thing | None:
    """The thing, clearly on that side of the reference, in the frame and overlapping nothing."""
    taken = [_outline(other, camera) for other in present]
    spots = (_spot(preset, rng) for _ in itertools.count())
    allowed = (spot for spot in spots if side is None or _clearly_on(side, *spot, azimuth))
    for x, z in itertools.islice(allowed, PLACE_ATTEMPTS):
        if preset.flip_rule_holds and not _flip_rule_holds(x, z, azimuth):
            continue
        placed = thing.placed(x, z)
        if _stands_clear(_outline(placed, camera), taken, camera):
            return placed
    return None


def _spot(preset: Preset, rng: Generator) -> tuple[float, float]:
    distance = rng.uniform(*preset.distance)
    bearing = math.radians(rng.uniform(-preset.bearing, preset.bearing) + 180 * rng.integers(2))
    return distance * math.cos(bearing), distance * math.sin(bearing)


def _clearly_on(side: Side, x: float, z: float, azimuth: float) -> bool:
    margin = max(CLEAR_OFFSET, math.hypot(x, z) * math.sin(math.radians(CLEAR_ANGLE)))
    return side_of(x, z, azimuth) == side and abs(in_agent_frame(x, z, azimuth)[0]) >= margin


def _flip_rule_holds(x: float, z: float, azimuth: float) -> bool:
    seen: Side = "left" if x < 0 else "right"
    return _clearly_on(
        seen if alignment_of(azimuth) == "aligned" else opposite(seen), x, z, azimuth
    )


def _outline(thing: Thing, camera: Camera) -> np.ndarray:
    """[[left, top], [right, bottom]] of a rectangle that holds the thing's picture."""
    pixels, _ = camera.project(thing.outline)
    return np.array([pixels.min(axis=0), pixels.max(axis=0)])


def _stands_clear(outline: np.ndarray, taken: list[np.ndarray], camera: Camera) -> bool:
    low, high = outline[0] - GAP * camera.width, outline[1] + GAP * camera.width
    inside = (low > 0).all() and (high < (camera.width - 1, camera.height - 1)).all()
    return bool(inside) and all(
        (high < other[0]).any() or (low > other[1]).any() for other in taken
    )

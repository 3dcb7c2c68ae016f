"""People with true anatomy: statues and mannequins of one colour, and people in clothes.

Clothes, hair and a face are painted on the body, which swells and is smoothed beneath them.
"""

from functools import cache, partial

import numpy as np
from numpy.random import Generator

from llava_perspective.data.coco_writer import KEYPOINT_NAMES
from llava_perspective.data.rendering import people
from llava_perspective.data.rendering.bodies import Pose, anatomy, posed_body
from llava_perspective.data.rendering.builds import any_colour, pick, shaded
from llava_perspective.data.rendering.figures import SIDES, random_colour
from llava_perspective.data.rendering.meshes import Mesh, vertex_normals
from llava_perspective.data.rendering.world import Colour, Joint, Solid, Thing, box, ellipsoid

MANNEQUIN_SHARE = 0.35


class _Skin:
    """A body's colours, and by how many metres each vertex swells."""

    def __init__(self, colour: Colour) -> None:
        self.colours = np.tile(colour, (len(anatomy().vertices), 1))
        self.swelling = np.zeros(len(self.colours))

    def paint(self, where: np.ndarray, colour: Colour, swelling: float = 0) -> None:
        self.colours[where] = colour
        if swelling:
            self.swelling[where] = swelling


def person(rng: Generator) -> Thing:
    shared, mannequin = anatomy(), rng.random() < MANNEQUIN_SHARE
    vertices = posed_body(rng, _pose(rng))
    tone = any_colour(rng) if mannequin and rng.random() < 0.7 else people.skin_colour(rng)
    skin, hair = _Skin(tone), people.hair_colour(rng)
    has_hair = not mannequin and rng.random() < 0.85
    if not mannequin:
        _dress(rng, skin)
    if rng.random() < (0.3 if mannequin else 0.9):
        _make_up(rng, skin, tone, hair)
    if has_hair:
        skin.paint(_scalp(rng), hair, rng.uniform(0.004, 0.02))
    vertices = _caricature(rng, vertices)
    blur = pick(rng, [0, 0, 3, 12]) if mannequin else 0
    mesh = _finish(rng, vertices, skin, blur)

    places = dict(zip(KEYPOINT_NAMES, shared.keypoints @ mesh.vertices, strict=True))
    joints = {
        name: Joint(at, 0.06 if n < 5 else 0.17) for n, (name, at) in enumerate(places.items())
    }
    solids = [] if mannequin else _carried(rng, mesh.vertices, hair if has_hair else None)
    centre = np.array([0, mesh.vertices[:, 1].min() / 2, 0])
    return Thing("person", tuple(solids), centre, 0.0, joints, mesh)


@cache
def _part(*bones: str) -> np.ndarray:
    return anatomy().moved_by(*bones) > 0.5


def _head() -> np.ndarray:
    return _part("head", "eye")


def _pose(rng: Generator) -> Pose:
    pose = {}
    stride, stance = rng.uniform(-20, 20) * (rng.random() < 0.3), rng.uniform(0, 9)
    for (side, sign), (out, forward, bend) in zip(
        SIDES.items(), people.arm_poses(rng), strict=True
    ):
        out += 6  # clear of the hips
        swing = sign * stride + 3
        hanging = partial(people.hanging, sign)
        pose[side, "arm"] = hanging(out, forward), hanging(out, forward + bend)
        pose[side, "leg"] = hanging(stance, swing), hanging(stance, swing - 7)
    return pose


def _dress(rng: Generator, skin: _Skin) -> None:
    """Heights are down from the hips of the average body, which is 1.6 m tall."""
    across, down, ahead = anatomy().vertices.T
    arms = _part("upperarm", "lowerarm", "wrist", "finger", "metacarpal")
    waist, looseness = rng.uniform(-0.14, -0.02), rng.uniform(0.004, 0.025)
    top, trim = any_colour(rng), any_colour(rng)
    bottom = top if rng.random() < 0.2 else any_colour(rng)
    skin.paint(~arms & (down > waist) & (down < pick(rng, [0.3, 0.78, 0.78])), bottom, looseness)
    shirt = (down <= waist) & (down > -0.5) & ~_head() & ~arms
    shirt |= arms & (abs(across) < pick(rng, [0.2, 0.29, 0.44, 0.44]))
    skin.paint(shirt, top, looseness)
    middle, front = shirt & (abs(across) < rng.uniform(0.02, 0.09)), ahead > 0.02
    trims = [
        middle & front,
        middle & front & (down < -0.38),
        middle & (front == (rng.random() < 0.6)) & (abs(down + 0.3) < 0.07),
        shirt & (np.sin(down * rng.uniform(40, 90)) > 0),
        shirt & (abs(down - waist) < 0.04),
    ]
    if rng.random() < 0.65:
        skin.paint(pick(rng, trims), trim)
    if rng.random() < 0.9:
        skin.paint(down > rng.uniform(0.68, 0.8), any_colour(rng), rng.uniform(0.004, 0.015))


def _about_the_eyes() -> np.ndarray:
    """(3, vertices): metres outward from the nearer eye, down from it, and ahead of it."""
    shared = anatomy()
    across, down, ahead = shared.vertices.T
    return np.stack([abs(across), down, ahead]) - shared.bones["eye.R"][:, None]


def _make_up(rng: Generator, skin: _Skin, tone: Colour, hair: Colour) -> None:
    out, down, ahead = _about_the_eyes()
    face = _head() & (ahead > -0.02)
    skin.paint(face & (np.hypot(out / 1.6, down) < rng.uniform(0.005, 0.011)), shaded(tone, 0.35))
    if rng.random() < 0.7:
        skin.paint(face & (abs(out) < 0.022) & (abs(down + 0.018) < 0.006), hair)
    lips = random_colour(rng, hue=(0, 0.04), saturation=(0.3, 0.7), value=(0.3, 0.8))
    skin.paint(face & (out < -0.005) & (abs(down - 0.068) < 0.009), lips)
    if rng.random() < 0.1:
        skin.paint(_head() & (ahead > -0.05) & (down > 0.08), hair, 0.005)


def _scalp(rng: Generator) -> np.ndarray:
    _, down, ahead = _about_the_eyes()
    brow, nape = rng.uniform(-0.07, -0.03), rng.uniform(0.02, 0.09)
    return _part("head", "neck") & (down < np.interp(ahead, (-0.13, -0.04), (nape, brow)))


def _caricature(rng: Generator, vertices: np.ndarray) -> np.ndarray:
    """Drawn figures are often broader or thinner than people are, and larger in the head."""
    head = anatomy().moved_by("head", "eye")
    neck = vertices[(head > 0.2) & (head < 0.8)].mean(0)
    growth = 0.8 * rng.random() ** 4 - 0.05
    vertices = vertices + growth * head[:, None] * (vertices - neck)
    return vertices * (rng.uniform(0.88, 1.18), 1, rng.uniform(0.88, 1.18))


def _finish(rng: Generator, vertices: np.ndarray, skin: _Skin, blur: int) -> Mesh:
    """`blur` is how often to smooth the whole body, which wears its features away."""
    shared = anatomy()
    for _ in range(blur):
        vertices = shared.neighbours @ vertices
    covered = (skin.swelling > 0)[:, None]
    for _ in range(4 * covered.any()):
        vertices = np.where(covered, shared.neighbours @ vertices, vertices)
    normals = vertex_normals(vertices, shared.faces)
    # Little light reaches a hollow, where a vertex's neighbours lie above it.
    around = shared.neighbours @ (shared.neighbours @ vertices) - vertices
    hollow = (np.einsum("vi,vi->v", around, normals) / 0.0015).clip(0, 1)
    colours = skin.colours * (1 - rng.uniform(0, 0.5) * hollow)[:, None]
    vertices = vertices + normals * (shared.neighbours @ skin.swelling)[:, None]
    gloss = pick(rng, [0, 0, rng.uniform(0.05, 0.4)])
    return Mesh(vertices, normals, colours, shared.faces, gloss)


def _carried(rng: Generator, vertices: np.ndarray, hair: Colour | None) -> list[Solid]:
    """Long hair, a hat and a backpack, or none of them."""
    low, high = vertices[_head()].min(0), vertices[_head()].max(0)
    size = (high[1] - low[1]) / 2.4
    skull = ellipsoid((low + high) / 2, np.multiply(size, (0.8, 1.1, 1)), (0, 0, 0))
    solids = people.hair(rng, skull, size, hair) if hair and rng.random() < 0.3 else []
    if rng.random() < 0.12:
        solids += people.hat(rng, skull, size)
    if rng.random() < 0.08:
        chest = vertices[_part("spine01", "spine02")]
        place = (0, chest[:, 1].mean(), chest[:, 2].min() - 0.04)
        solids.append(pick(rng, [box, ellipsoid])(place, (0.13, 0.18, 0.08), any_colour(rng)))
    return solids

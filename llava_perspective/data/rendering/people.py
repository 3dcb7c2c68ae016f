"""People of many shapes, clothes and poses.

No one feature tells front from back. Feet point forward and elbows bend forward; the head has a
face, a nose or hair, and may have all three; everything else comes and goes.
"""

import math
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from llava_perspective.data.rendering.builds import (
    Build,
    any_colour,
    grown,
    on_surface,
    pick,
    shaded,
)
from llava_perspective.data.rendering.figures import BLACK, SIDES, WHITE, random_colour
from llava_perspective.data.rendering.world import Colour, Joint, Solid, Thing, box, ellipsoid, rod

MANNEQUIN_SHARE = 0.25

# In degrees: how far the upper arm is out from the side, how far forward, and the elbow's bend.
_ARM_POSES = (
    *[((4, 14), (-8, 10), (5, 30))] * 4,  # hanging
    ((20, 55), (-5, 10), (0, 25)),  # spread
    ((75, 95), (-3, 8), (0, 12)),  # straight out
    ((5, 20), (-5, 25), (55, 100)),  # carrying
    ((0, 15), (45, 90), (0, 30)),  # reaching
    ((110, 160), (0, 20), (5, 40)),  # raised
)


@dataclass(frozen=True)
class _Body:
    """Lengths in metres. Heights are up from the ground, and widths are from the middle."""

    build: Build
    head: float
    hip_height: float
    shoulder_height: float
    shoulder_width: float
    hip_width: float
    thickness: float
    limb: float
    skin: Colour
    top: Colour
    bottom: Colour
    shoes: Colour
    mannequin: bool


def person(rng: Generator, build: Build) -> Thing:
    body = _body(rng, build)
    joints: dict[str, Joint] = {}
    solids = [
        *_torso(rng, body),
        *_head(rng, body, joints),
        *_arms(rng, body, joints),
        *_legs(rng, body, joints),
    ]
    centre = np.array([0, -body.shoulder_height / 2 - body.head, 0])
    return Thing("person", tuple(solids), centre, azimuth=0.0, joints=joints)


def skin_colour(rng: Generator) -> Colour:
    return random_colour(rng, hue=(0.04, 0.1), saturation=(0.2, 0.6), value=(0.35, 1))


def _body(rng: Generator, build: Build) -> _Body:
    height, girth = rng.uniform(1.5, 1.9), rng.uniform(0.8, 1.3)
    head = 0.105 + 0.13 * rng.random() ** 2.2
    shoulder_height = height - 2.45 * head
    mannequin = rng.random() < MANNEQUIN_SHARE
    skin = skin_colour(rng)
    if mannequin or rng.random() < 0.1:
        skin = any_colour(rng)
    top, bottom, shoes = (skin if mannequin else any_colour(rng) for _ in range(3))
    return _Body(
        build,
        head,
        hip_height=shoulder_height * rng.uniform(0.52, 0.66),
        shoulder_height=shoulder_height,
        shoulder_width=rng.uniform(0.17, 0.22) * math.sqrt(girth),
        hip_width=rng.uniform(0.14, 0.18) * girth,
        thickness=rng.uniform(0.1, 0.13) * girth,
        limb=rng.uniform(0.038, 0.058) * girth,
        skin=skin,
        top=top,
        bottom=top if rng.random() < 0.15 else bottom,
        shoes=shoes,
        mannequin=mannequin,
    )


def _torso(rng: Generator, body: _Body) -> list[Solid]:
    lump, thickness, hips = body.build.lump, body.thickness, -body.hip_height
    length = body.shoulder_height - body.hip_height
    chest = lump(
        (0, hips - 0.7 * length, 0.012), (body.shoulder_width, 0.42 * length, thickness), body.top
    )
    solids = [
        chest,
        lump(
            (0, hips - 0.36 * length, 0),
            (0.92 * body.hip_width, 0.42 * length, 0.88 * thickness),
            body.top,
        ),
        lump((0, hips, -0.02), (body.hip_width, 0.14, thickness), body.bottom),
        rod(chest.centre, (0, -body.shoulder_height - body.head, 0.01), 0.05, body.skin),
    ]
    if rng.random() < (0.6 if body.mannequin else 0.25):
        size = rng.uniform(0.06, 0.085)
        for sign in SIDES.values():
            breast = on_surface(chest, (sign * 0.7, -0.1, 1)) - (0, 0, 0.03)
            solids += [
                ellipsoid(breast, (0.08, size, size), body.top),
                ellipsoid((sign * 0.07, hips + 0.03, -0.6 * thickness), 0.09, body.bottom),
            ]
    return solids if body.mannequin else solids + _clothes(rng, body, chest)


def _clothes(rng: Generator, body: _Body, chest: Solid) -> list[Solid]:
    colour, solids = any_colour(rng), []
    front, back = on_surface(chest, (0, 0, 1)), on_surface(chest, (0, 0, -1))
    trim = pick(rng, ["open", "tie", "buttons", "print", "back print", "", "", ""])
    if trim == "open":
        solids.append(grown(chest, (0.45, 1, 1), (0, 0.02, 0.025), colour))
    elif trim == "tie":
        solids.append(ellipsoid(front, (0.03, 0.19, 0.025), colour))
    elif trim == "buttons":
        solids += [ellipsoid(on_surface(chest, (0, y, 1)), 0.02, colour) for y in (-1, 0, 1.2)]
    elif trim:
        radii = (*rng.uniform(0.05, 0.1, 2), 0.02)
        solids.append(body.build.lump(front if trim == "print" else back, radii, colour))
    if rng.random() < 0.12:
        radii = (rng.uniform(0.11, 0.16), rng.uniform(0.14, 0.22), rng.uniform(0.06, 0.1))
        backpack = pick(rng, [box, ellipsoid])
        solids.append(backpack(np.add(back, (0, 0.05, -0.04)), radii, any_colour(rng)))
    if rng.random() < 0.15:
        hem = (0, -body.hip_height * rng.uniform(0.45, 0.7), 0)
        skirt = rod((0, -body.hip_height - 0.04, 0), hem, 1.2 * body.hip_width, body.bottom)
        solids.append(grown(skirt, (1, 1, 0.85), (0, 0, 0), body.bottom))
    return solids


def _head(rng: Generator, body: _Body, joints: dict[str, Joint]) -> list[Solid]:
    size, skin = body.head, body.skin
    centre = np.array([0, -body.shoulder_height - 1.35 * size, 0.015])
    skull = body.build.lump(centre, (size * rng.uniform(0.8, 1), 1.1 * size, size), skin)
    has_hair = not body.mannequin and rng.random() < 0.8
    has_face = rng.random() < (0.3 if body.mannequin else 0.85 if has_hair else 1)
    has_nose = rng.random() < 0.7 or not (has_face or has_hair)

    nose = on_surface(skull, (0, 0.12, 1))
    joints["nose"] = Joint(nose, cover=0.06)
    solids = [skull]
    if has_nose:
        reach = rng.uniform(0.18, 0.35) if has_face else rng.uniform(0.3, 0.45)
        solids += [
            ellipsoid(nose, np.multiply(size, (0.16, 0.26, reach)), shaded(skin, 0.88)),
            ellipsoid(np.add(centre, (0, 0.6 * size, 0.38 * size)), 0.58 * size, skin),
        ]
    eye_size, whites = size * rng.uniform(0.1, 0.19), rng.random() < 0.4
    pupil = BLACK if max(skin) > 0.33 or whites else WHITE
    for side, sign in SIDES.items():
        eye, ear = on_surface(skull, (sign * 0.42, -0.18, 1)), on_surface(skull, (sign, 0, 0))
        joints |= {f"{side}_eye": Joint(eye, cover=0.06), f"{side}_ear": Joint(ear, cover=0.05)}
        if has_face and whites:
            solids.append(ellipsoid(eye, np.multiply(eye_size, (1.4, 1.1, 0.6)), WHITE))
        if has_face:
            solids.append(ellipsoid(eye, np.multiply(eye_size, (0.85, 0.85, 0.9)), pupil))
    if has_face and rng.random() < 0.75:
        lips = pick(rng, [BLACK, shaded(skin, 0.55), (0.6, 0.15, 0.15)])
        radii = np.multiply(size, (rng.uniform(0.22, 0.4), 0.08, 0.14))
        solids.append(ellipsoid(on_surface(skull, (0, 0.6, 1)), radii, lips))
    if has_hair:
        solids += hair(rng, skull, size, hair_colour(rng))
    if not body.mannequin and rng.random() < 0.2:
        solids += hat(rng, skull, size)
    return solids


def hair_colour(rng: Generator) -> Colour:
    colour = random_colour(rng, hue=(0.02, 0.13), saturation=(0.2, 0.9), value=(0.05, 0.4))
    return any_colour(rng) if rng.random() < 0.25 else colour


def hair(rng: Generator, skull: Solid, size: float, colour: Colour) -> list[Solid]:
    cover = rng.uniform(0.75, 1.02)
    solids = [grown(skull, (1.1, cover, 1), (0, (cover - 1.15) * size, -0.2 * size), colour)]
    cut = pick(rng, ["long", "tail", "bun", "beard", "", "", ""])
    if cut == "long":
        solids.append(grown(skull, (1.1, 1.3, 0.6), (0, 0.6 * size, -0.7 * size), colour))
    elif cut == "beard":
        solids.append(grown(skull, (0.7, 0.4, 0.6), (0, 0.85 * size, 0.45 * size), colour))
    elif cut:
        drop, length = (0.5, 1) if cut == "tail" else (-0.6, 0.4)
        place = skull.centre + np.multiply(size, (0, drop, -1.25))
        solids.append(ellipsoid(place, np.multiply(size, (0.35, length, 0.35)), colour))
    return solids


def hat(rng: Generator, skull: Solid, size: float) -> list[Solid]:
    """A crown, with a peak in front, a brim all round, or neither."""
    colour, band = any_colour(rng), skull.centre - (0, 0.6 * size, 0)
    crown = grown(skull, (1.18, 0.62, 1.2), (0, -0.85 * size, -0.08 * size), colour)
    peak = ellipsoid(np.add(band, (0, 0, size)), np.multiply(size, (0.75, 0.1, 0.9)), colour)
    brim = ellipsoid(band, np.multiply(size, (1.6, 0.1, 1.6)), colour)
    return [crown, *pick(rng, [[peak], [peak], [brim], []])]


def hanging(sign: int, out: float, forward: float) -> np.ndarray:
    """Straight down, swung out to a side and then forward by these degrees."""
    out, forward = math.radians(out), math.radians(forward)
    level = math.cos(forward)
    return np.array([sign * math.sin(out) * level, math.cos(out) * level, math.sin(forward)])


def arm_poses(rng: Generator) -> list[list[float]]:
    """For each side, the three angles of `_ARM_POSES`."""
    poses = [[rng.uniform(*limits) for limits in pick(rng, _ARM_POSES)] for _ in SIDES]
    return [poses[0], poses[0]] if rng.random() < 0.65 else poses


def _arms(rng: Generator, body: _Body, joints: dict[str, Joint]) -> list[Solid]:
    limb, length = body.build.limb, body.shoulder_height * rng.uniform(0.18, 0.21)
    upper, lower = pick(rng, [(body.top, body.top), (body.top, body.skin), (body.skin, body.skin)])
    poses = arm_poses(rng)
    solids = []
    for (side, sign), (out, forward, bend) in zip(SIDES.items(), poses, strict=True):
        shoulder = np.array([sign * (body.shoulder_width + 0.01), 0.04 - body.shoulder_height, 0])
        elbow = shoulder + length * hanging(sign, out, forward)
        wrist = elbow + 0.95 * length * hanging(sign, out, forward + bend)
        solids += [
            *limb((0, shoulder[1] - 0.03, 0), shoulder, 1.15 * body.limb, body.top),
            *limb(shoulder, elbow, body.limb, upper),
            *limb(elbow, wrist, 0.85 * body.limb, lower),
            ellipsoid(wrist + 0.18 * (wrist - elbow), 1.05 * body.limb, body.skin),
        ]
        points = {"shoulder": shoulder, "elbow": elbow, "wrist": wrist}
        joints |= {f"{side}_{name}": Joint(at, cover=0.14) for name, at in points.items()}
    return solids


def _legs(rng: Generator, body: _Body, joints: dict[str, Joint]) -> list[Solid]:
    stride = rng.uniform(-0.3, 0.3) if rng.random() < 0.3 else 0
    stance, bend = rng.uniform(0, 0.13), rng.uniform(0, 0.08)
    foot = rng.uniform(0.12, 0.18)
    shin = body.skin if rng.random() < 0.25 else body.bottom
    solids = []
    for side, sign in SIDES.items():
        hip = np.array([sign * 0.55 * body.hip_width, -body.hip_height, 0])
        ankle = np.array([hip[0] + sign * stance, -0.08, sign * stride])
        knee = (hip + ankle) / 2 + (0, 0, bend)
        sole = np.add(ankle, (0, 0.035, 0.55 * foot))
        solids += [
            *body.build.limb(hip, knee, 1.5 * body.limb, body.bottom),
            *body.build.limb(knee, ankle, 1.15 * body.limb, shin),
            body.build.lump(sole, (1.25 * body.limb, 0.05, foot), body.shoes),
        ]
        points = {"hip": hip, "knee": knee, "ankle": ankle}
        joints |= {f"{side}_{name}": Joint(at, cover=0.17) for name, at in points.items()}
    return solids

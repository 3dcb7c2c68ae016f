"""What is rendered: things made of solids, standing on a patterned ground under one light.

The world's frame is level, in metres: x to the right, y down, z away. The ground is y = 0, so
everything above it has a negative y. Colours are RGB from 0 to 1.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from llava_perspective.data.rendering.grounds import Pattern, tiles
from llava_perspective.data.rendering.meshes import Mesh
from llava_perspective.data.rendering.shapes import BALL, BOX, CYLINDER, Shape
from llava_perspective.geometry import facing

Colour = tuple[float, float, float]


@dataclass(frozen=True, eq=False)
class Solid:
    """A unit shape whose point p lies at `centre + axes @ p`."""

    shape: Shape
    centre: np.ndarray
    axes: np.ndarray
    colour: Colour


def ellipsoid(centre: ArrayLike, radii: ArrayLike, colour: Colour) -> Solid:
    return Solid(BALL, np.asarray(centre, float), np.eye(3) * np.asarray(radii), colour)


def box(centre: ArrayLike, half_sizes: ArrayLike, colour: Colour) -> Solid:
    return Solid(BOX, np.asarray(centre, float), np.eye(3) * np.asarray(half_sizes), colour)


def rod(start: ArrayLike, end: ArrayLike, radius: float, colour: Colour) -> Solid:
    """A cylinder between two points."""
    half = (np.asarray(end) - np.asarray(start)) / 2
    across = np.linalg.svd(half[None])[2][1:] * radius
    return Solid(
        CYLINDER, np.add(start, half), np.column_stack([across[0], half, across[1]]), colour
    )


def hulls(solids: Sequence[Solid]) -> np.ndarray:
    """(solids, 48, 3) points whose convex hull holds each solid."""
    points = [(solid.axes @ solid.shape.hull).T + solid.centre for solid in solids]
    return np.array(points).reshape(len(solids), 48, 3)


@dataclass(frozen=True, eq=False)
class Joint:
    """A keypoint. It counts as seen through up to `cover` metres of its own thing."""

    position: np.ndarray
    cover: float


@dataclass(frozen=True, eq=False)
class Thing:
    """One labelled object. It is built at the origin, facing +z, and then `placed`."""

    category: str
    solids: tuple[Solid, ...]
    centre: np.ndarray
    azimuth: float | None = None
    """None for a thing with no front."""
    joints: Mapping[str, Joint] = field(default_factory=dict)
    mesh: Mesh | None = None

    @property
    def outline(self) -> np.ndarray:
        """(points, 3), whose convex hull holds it, or very nearly if it has a mesh."""
        corners = hulls(self.solids).reshape(-1, 3)
        return np.concatenate([corners, self.mesh.vertices[::8]]) if self.mesh else corners

    @property
    def colour(self) -> Colour:
        """That of its main part."""
        return tuple(np.median(self.mesh.colours, 0)) if self.mesh else self.solids[0].colour

    @classmethod
    def of(cls, category: str, solids: Iterable[Solid]) -> "Thing":
        """A thing with no front, whose centre is halfway up it, above the origin."""
        parts = tuple(solids)
        return cls(category, parts, np.array([0, hulls(parts)[..., 1].min() / 2, 0]))

    def scaled(self, factor: float) -> "Thing":
        """Grown about the origin."""
        solids = (replace(s, centre=s.centre * factor, axes=s.axes * factor) for s in self.solids)
        joints = {n: Joint(j.position * factor, j.cover * factor) for n, j in self.joints.items()}
        mesh = self.mesh and self.mesh.moved(np.eye(3) * factor)
        return Thing(self.category, tuple(solids), self.centre * factor, self.azimuth, joints, mesh)

    def placed(self, x: float, z: float, turn: float = 0) -> "Thing":
        """Turned about the origin by `turn` degrees of azimuth, then moved over the ground."""
        ahead_x, ahead_z = facing(turn)
        rotation = np.array([[ahead_z, 0, ahead_x], [0, 1, 0], [-ahead_x, 0, ahead_z]])
        shift = np.array([x, 0, z])
        return Thing(
            self.category,
            tuple(
                Solid(part.shape, rotation @ part.centre + shift, rotation @ part.axes, part.colour)
                for part in self.solids
            ),
            rotation @ self.centre + shift,
            None if self.azimuth is None else (self.azimuth + turn) % 360,
            {
                name: replace(joint, position=rotation @ joint.position + shift)
                for name, joint in self.joints.items()
            },
            self.mesh and self.mesh.moved(rotation, shift),
        )


@dataclass(frozen=True)
class Backdrop:
    ground: Colour = (0.62, 0.62, 0.58)
    sky: Colour = (0.8, 0.87, 0.95)
    tile_size: float = 1.0
    tile_turn: float = 0.0
    tile_contrast: float = 0.08
    pattern: Pattern = tiles
    haze_depth: float = 14.0
    """Where the ground has faded halfway into the sky."""


@dataclass(frozen=True)
class Light:
    direction: tuple[float, float, float] = (-0.3, -0.8, -0.5)
    """From the scene toward the light."""
    ambient: float = 0.6
    colour: Colour = (1, 1, 1)
    shadows: Literal["soft", "cast", "none"] = "soft"
    """On the ground: a blur under each thing, or its outline along the light."""


@dataclass(frozen=True, eq=False)
class World:
    things: tuple[Thing, ...]
    backdrop: Backdrop = Backdrop()
    light: Light = Light()

"""A pinhole camera: x right, y down, z forward, with pixel centres at whole numbers."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Camera:
    width: int
    height: int
    fx: float
    fy: float
    cx: float
    cy: float
    world_from_camera: np.ndarray
    """(4, 4), in metres."""

    @classmethod
    def looking_at(
        cls, target: ArrayLike, eye: ArrayLike, *, width: int, height: int, focal: float
    ) -> "Camera":
        """A camera at `eye`, with a level horizon and `target` in the middle of its picture."""
        forward = np.asarray(target, float) - np.asarray(eye)
        forward /= math.hypot(*forward)
        if not (level := math.hypot(forward[0], forward[2])) > 0:
            raise ValueError("A camera that looks straight up or down has no level horizon.")
        right = np.array([forward[2], 0, -forward[0]]) / level
        pose = np.eye(4)
        pose[:3] = np.column_stack([right, np.cross(forward, right), forward, np.asarray(eye)])
        return cls(width, height, focal, focal, (width - 1) / 2, (height - 1) / 2, pose)

    @property
    def eye(self) -> np.ndarray:
        return self.world_from_camera[:3, 3]

    @property
    def rotation(self) -> np.ndarray:
        return self.world_from_camera[:3, :3]

    def project(self, points: ArrayLike) -> tuple[np.ndarray, np.ndarray]:
        """The pixels (..., 2) and depths (...) of world points (..., 3)."""
        local = (np.asarray(points) - self.eye) @ self.rotation
        depth = local[..., 2]
        with np.errstate(divide="ignore", invalid="ignore"):
            pixels = local[..., :2] / depth[..., None] * (self.fx, self.fy) + (self.cx, self.cy)
        return pixels, depth

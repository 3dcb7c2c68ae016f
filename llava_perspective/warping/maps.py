"""Maps that say which point of the source picture each patch of the target view shows."""

from dataclasses import dataclass

import numpy as np

from llava_perspective.warping.arrays import Array, namespace
from llava_perspective.warping.cameras import Camera, patch_centres, transformed
from llava_perspective.warping.raster import cast_rays
from llava_perspective.warping.surfaces import Surface
from llava_perspective.warping.triangles import CPU_PIECE


@dataclass(frozen=True, eq=False)
class WarpMap:
    """On a grid of `patch`-pixel patches, whose centres are at `(i + 0.5) * patch - 0.5`."""

    source_xy: Array  # (rows, columns, 2) float32; NaN where the patch has no source
    patch: int

    @property
    def valid(self) -> Array:
        return namespace(self.source_xy).isfinite(self.source_xy[..., 0])


def backward_map(
    surface: Surface, target_from_source: np.ndarray, patch: int, canvas: Camera | None = None
) -> WarpMap:
    """Follow the ray through each target patch's centre to the surface, and back to the source.

    Both views are in the pixels of `canvas`, by default the picture's own. Given depth as a torch
    tensor, it runs on that tensor's device.
    """
    canvas = canvas or surface.camera
    grid = canvas.patch_grid(patch)
    source_xy, _ = cast_rays(surface.depth, surface.depth_camera, grid, target_from_source, canvas)
    return WarpMap(source_xy, patch)


def forward_map(
    surface: Surface, target_from_source: np.ndarray, patch: int, canvas: Camera | None = None
) -> WarpMap:
    """Send each source patch to the target patch in which its centre lands; the nearest wins."""
    canvas = canvas or surface.camera
    grid = canvas.patch_grid(patch)
    centres = patch_centres(grid.height, grid.width, patch).reshape(-1, 2)
    source_xy = np.full_like(centres, np.nan)
    nearest = np.full(len(centres), np.inf)
    for start in range(0, len(centres), CPU_PIECE):
        xy = centres[start : start + CPU_PIECE]
        points = surface.points_at(surface.camera.project(canvas.unproject(xy)))
        points = transformed(target_from_source, points)
        landing = grid.project(points)
        lands = grid.contains(landing)
        column, row = np.floor(landing[lands] + 0.5).astype(int).T
        cell, distance = row * grid.width + column, points[lands, 2]
        np.minimum.at(nearest, cell, distance)
        won = distance == nearest[cell]
        source_xy[cell[won]] = xy[lands][won]
    return WarpMap(source_xy.reshape(grid.height, grid.width, 2), patch)


def jitter_map(rows: int, columns: int, patch: int, pixels: float, seed: int) -> WarpMap:
    """No motion, but Gaussian noise smoothed over 3 x 3 patches and scaled to at most `pixels`."""
    noise = np.random.default_rng(seed).standard_normal((rows + 2, columns + 2, 2))
    noise = np.lib.stride_tricks.sliding_window_view(noise, (3, 3), axis=(0, 1)).mean((-2, -1))
    noise *= pixels / np.linalg.norm(noise, axis=-1).max()
    return WarpMap(patch_centres(rows, columns, patch) + noise.astype("f4"), patch)

"""Where each ray of a target camera first meets the mesh of a depth map.

The mesh joins each 2 x 2 cell of depth pixels into two triangles. It is never built: one pass over
the depth map finds the few cells whose projection may cover a ray, and only those are rasterised.
"""

import numpy as np

from llava_perspective.warping.arrays import Array, beside, cast, lower_at, namespace, take
from llava_perspective.warping.cameras import Camera
from llava_perspective.warping.triangles import (
    BOX_SLACK,
    CPU_PIECE,
    GPU_PIECE,
    fragments,
    rays_between,
)


def cast_rays(
    depth: Array, source: Camera, target: Camera, target_from_source: np.ndarray, onto: Camera
) -> tuple[Array, Array]:
    """The nearest hit of the ray through each pixel of `target`.

    Returns the hits' pixels in `onto`, a camera at the source's place, as (height, width, 2), and
    their depths in the target as (height, width). A miss has NaN and infinity.
    """
    xp = namespace(depth)
    piece = GPU_PIECE if getattr(depth, "is_cuda", False) else CPU_PIECE
    ray_from_pixel = np.linalg.inv(source.matrix)
    # From (x z, y z, z, 1) of a depth pixel to (u w, v w, w) of a target pixel.
    projection = target.matrix @ target_from_source[:3]
    projection[:, :3] = projection[:, :3] @ ray_from_pixel
    onto_from_source = beside(depth, onto.matrix @ ray_from_pixel)

    nearest = beside(depth, np.full(target.height * target.width, np.inf))
    hits = beside(depth, np.full((len(nearest), 2), np.nan, dtype="f4"))
    with np.errstate(invalid="ignore", divide="ignore", over="ignore"):
        cells = _candidate_cells(depth, projection, target, piece)
        for start in range(0, len(cells), piece // 4):
            vertices = _triangles(depth, cells[start : start + piece // 4])
            projected = beside(depth, projection[:, :3]) @ vertices
            projected += beside(depth, projection[:, 3:])
            for triangle, ray, weights, distance in fragments(
                projected, target.width, target.height, piece
            ):
                lower_at(nearest, ray, distance)
                won = xp.where(distance == nearest[ray])[0]
                point = (take(vertices, triangle[won]) * take(weights, won)[:, None]).sum(0)
                point = onto_from_source @ point
                hits[ray[won]] = cast((point[:2] / point[2]).T, "float32")
    shape = (target.height, target.width)
    return hits.reshape(*shape, 2), nearest.reshape(shape)


def _candidate_cells(depth: Array, projection: np.ndarray, target: Camera, piece: int) -> Array:
    """The flat index of the top left pixel of each cell that may cover a ray."""
    xp = namespace(depth)
    height, width = depth.shape
    by_column = projection[:, :1] * np.arange(width) + projection[:, 2:3]
    by_column = beside(depth, by_column[:, None, :].astype("f4"))
    by_row = beside(depth, (projection[:, 1:2] * np.arange(height))[:, :, None].astype("f4"))
    shift = beside(depth, projection[:, 3:].astype("f4"))

    found = [beside(depth, np.empty(0, dtype=np.int64))]
    rows = max(1, piece // width)
    for top in range(0, height - 1, rows):
        strip = slice(top, top + rows + 1)
        projected = ((by_column + by_row[:, strip]) * depth[strip]).reshape(3, -1)
        projected += shift
        u, v, w = projected
        covers = _spans_a_ray(u / w, width, target.width)
        covers &= _spans_a_ray(v / w, width, target.height)
        if (w <= 0).any():
            least, most = _cell_range(w, width)
            covers = (covers | (least <= 0)) & (most > 0)
        found.append(xp.where(covers)[0] + top * width)
    cells = xp.concatenate(found)
    # Rows were laid end to end, which made a false cell of each row's end and the next one's start.
    return cells[cells % width != width - 1]


def _cell_range(values: Array, width: int) -> tuple[Array, Array]:
    """The least and greatest of each cell's corners, passing over those with no depth."""
    xp = namespace(values)
    least, most = xp.fmin(values[:-width], values[width:]), xp.fmax(values[:-width], values[width:])
    return xp.fmin(least[:-1], least[1:]), xp.fmax(most[:-1], most[1:])


def _spans_a_ray(coordinate: Array, width: int, rays: int) -> Array:
    first, last = rays_between(*_cell_range(coordinate, width), rays, BOX_SLACK)
    return first <= last


def _triangles(depth: Array, cells: Array) -> Array:
    """The cells' triangles that have depth at every corner, as (corner, [x z, y z, z], n)."""
    xp, width = namespace(depth), depth.shape[1]
    corners = beside(depth, np.array([[0, 1], [1, width + 1], [width, width]]))
    pixels = (corners[:, :, None] + cells).reshape(3, -1)
    z = cast(depth.reshape(-1)[pixels], "float64")
    whole = xp.where(xp.isfinite(z.sum(0)))[0]
    pixels, z = take(pixels, whole), take(z, whole)
    row = pixels // width
    return xp.stack([(pixels - row * width) * z, row * z, z], 1)

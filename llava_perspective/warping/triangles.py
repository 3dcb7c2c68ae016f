"""Which triangles each pixel's ray meets.

Triangles stay in homogeneous coordinates (Olano and Greer, 1997), so one that reaches behind the
camera needs no clipping.
"""

from collections.abc import Iterator

import numpy as np

from llava_perspective.warping.arrays import Array, beside, cast, namespace, repeat, take

# Work goes in pieces of about this many elements: they stay in a CPU's cache, and bound the memory.
CPU_PIECE = 1 << 15
GPU_PIECE = 1 << 22
# A ray on an edge or a vertex must hit, whatever the rounding: in barycentric coordinates, and as a
# share of the target's size for bounding boxes, which are first found in single precision.
EDGE_SLACK = 1e-6
BOX_SLACK = 1e-5


def fragments(
    projected: Array, width: int, height: int, piece: int = CPU_PIECE
) -> Iterator[tuple[Array, Array, Array, Array]]:
    """Each meeting of a triangle and a ray: their indices, barycentric weights (3, n), depth.

    `projected` is (corner, [u w, v w, w], triangles), for the pixel (u, v) at depth w.
    """
    xp = namespace(projected)
    u, v, w = projected[:, 0], projected[:, 1], projected[:, 2]
    # A corner's weight over the depth is linear in the ray's (x, y), by Cramer's rule. A ray hits
    # in front of the camera exactly where all three are positive.
    (u1, v1, w1), (u2, v2, w2) = ((u[by], v[by], w[by]) for by in ([1, 2, 0], [2, 0, 1]))
    edges = xp.stack([v1 * w2 - w1 * v2, w1 * u2 - u1 * w2, u1 * v2 - v1 * u2])
    volume = (edges[2] * w).sum(0)
    edges /= volume
    edges += EDGE_SLACK * edges.sum(1)[:, None]
    per_x, per_y, constant = edges
    per_x[per_x == 0] = 1e-200

    # A triangle that passes the camera's plane has a picture without end.
    in_front, heights = (w > 0).all(0), v / w
    least = xp.where(in_front, xp.amin(heights, 0), -np.inf)
    most = xp.where(in_front, xp.amax(heights, 0), np.inf)
    top, bottom = rays_between(least, most, height, BOX_SLACK)
    # Row by row: the slivers across a jump in depth fill next to none of their bounding boxes.
    for triangle, y in _ranges(top, xp.where(volume != 0, bottom, -1), piece):
        slope = take(per_x, triangle)
        at_zero = take(per_y, triangle) * y + take(constant, triangle)
        crossing = -at_zero / slope
        least = xp.amax(xp.where(slope > 0, crossing, -np.inf), 0)
        most = xp.amin(xp.where(slope < 0, crossing, np.inf), 0)
        for span, x in _ranges(*rays_between(least, most, width, 0), piece):
            weights = take(slope, span) * x + take(at_zero, span)
            distance = 1 / weights.sum(0)
            yield triangle[span], y[span] * width + x, weights * distance, distance


def _ranges(first: Array, last: Array, piece: int) -> Iterator[tuple[Array, Array]]:
    """Every i and whole j with first[i] <= j <= last[i], at most `piece` at a time."""
    owners = namespace(first).where(first <= last)[0]
    first, last = cast(first[owners], "int64"), cast(last[owners], "int64")
    counts = last - first + 1
    ends = counts.cumsum(0)
    starts, total = ends - counts, int(counts.sum())
    for start in range(0, total, piece):
        stop = min(start + piece, total)
        within = ends.clip(start, stop) - starts.clip(start, stop)
        place = beside(counts, np.arange(start, stop))
        yield repeat(owners, within), place + repeat(first - starts, within)


def rays_between(least: Array, most: Array, rays: int, slack: float) -> tuple[Array, Array]:
    """The first and last of the whole numbers 0 .. rays - 1 in a range."""
    xp, slack = namespace(least), slack * rays
    return xp.ceil(least - slack).clip(0, rays), xp.floor(most + slack).clip(-1, rays - 1)

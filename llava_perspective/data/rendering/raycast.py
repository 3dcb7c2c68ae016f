"""Render a world from any camera, with NumPy alone.

Rays go through every pixel's centre and corners. Colour is their weighted mean, which smooths
edges for two rays a pixel; depth and ownership come from the centre alone, so they are exact.
Each solid is tested only against the rays in its rectangle of the screen.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
from PIL import Image

from llava_perspective.data.rendering.camera import Camera
from llava_perspective.data.rendering.meshes import Mesh, nearest_hits
from llava_perspective.data.rendering.world import Light, Solid, Thing, World, hulls

SHADOW_DARKNESS = 0.4
MIN_SHADOW_SIZE = 0.07  # metres: smaller solids lie within the shadows of larger ones
SHININESS = 24

Window = tuple[slice, slice, slice]
EVERYWHERE: Window = (slice(None), slice(None), slice(None))


@dataclass(frozen=True, eq=False)
class Frame:
    image: Image.Image
    depth: np.ndarray
    """(height, width) float32: z in metres, and infinity for the sky."""
    owner: np.ndarray
    """(height, width): the index in `world.things` of what each pixel shows, or -1."""


class _Rays:
    """A (2, height + 1, width + 1) grid: pixel centres, then upper left corners.

    Every direction has a z of 1 in the camera's frame, so that a ray's length is its depth.
    """

    def __init__(self, camera: Camera) -> None:
        offsets = np.array([0, -0.5])[:, None, None]
        columns, rows = np.arange(camera.width + 1), np.arange(camera.height + 1)[:, None]
        self.camera = camera
        self.x = ((columns + offsets - camera.cx) / camera.fx).astype(np.float32)
        self.y = ((rows + offsets - camera.cy) / camera.fy).astype(np.float32)

    def directions(self, frame_from_world: np.ndarray, window: Window = EVERYWHERE) -> np.ndarray:
        """(axes, 2, rows, columns) along the rows of `frame_from_world`."""
        matrix = (frame_from_world @ self.camera.rotation).astype(np.float32)
        across, down, forward = matrix.T[..., None, None, None]
        return (across * self.x[..., window[2]] + forward) + down * self.y[:, window[1]]

    def cameras(self) -> Iterator[Camera]:
        """For each of the two grids, the camera whose pixels its rays are."""
        camera = self.camera
        whole = replace(camera, width=camera.width + 1, height=camera.height + 1)
        yield from (whole, replace(whole, cx=camera.cx + 0.5, cy=camera.cy + 0.5))

    def windows(self, points: np.ndarray) -> Iterator[Window]:
        """For each set of (sets, points, 3), the rays that may meet its convex hull."""
        pixels, depth = self.camera.project(points)
        limit = np.array([self.camera.width + 1, self.camera.height + 1])
        ahead = depth > 0
        # A hull that reaches behind the camera has no bounded projection.
        whole = ahead.all(axis=1, keepdims=True)
        low = np.where(whole, pixels.min(axis=1), 0)
        high = np.where(whole, pixels.max(axis=1) + 2, limit * ahead.any(axis=1, keepdims=True))
        for (left, top), (right, bottom) in np.clip(np.stack([low, high], 1), 0, limit).astype(int):
            yield slice(None), slice(top, bottom), slice(left, right)


def render(world: World, camera: Camera) -> Frame:
    rays = _Rays(camera)
    parts = [(index, solid) for index, thing in enumerate(world.things) for solid in thing.solids]
    windows = rays.windows(hulls([solid for _, solid in parts]))
    # A miss is a NaN or an infinity, which loses every comparison of depths.
    with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
        colour, depth = _backdrop(world, rays)
        owner = np.full(depth.shape, -1, np.int32)
        for (index, solid), window in zip(parts, windows, strict=True):
            hit, hit_depth, normals = _cast(solid, rays, window, depth[window])
            depth[window][hit] = hit_depth
            owner[window][hit] = index
            brightness = _brightness(normals, world.light)
            for channel, value in zip(colour, solid.colour, strict=True):
                channel[window][hit] = brightness * value
        for index, thing in enumerate(world.things):
            if thing.mesh is None:
                continue
            for grid, view in enumerate(rays.cameras()):
                pixels, depths, colours = _draw_mesh(thing.mesh, view, world.light, depth[grid])
                at = grid, *np.divmod(pixels, view.width)
                depth[at], owner[at], colour[(slice(None), *at)] = depths, index, colours
    colour *= np.array(world.light.colour, np.float32)[:, None, None, None]
    return Frame(_resolve(colour), depth[0, :-1, :-1], owner[0, :-1, :-1])


def _cast(
    solid: Solid, rays: _Rays, window: Window, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Which rays meet the solid before anything else; their depths, and the normals there."""
    solid_from_world = np.linalg.inv(solid.axes)
    directions = rays.directions(solid_from_world, window)
    # Rays start level with the solid's centre: from the eye, float32 would blur a small solid.
    start = np.float32((solid.centre - rays.camera.eye) @ rays.camera.rotation[:, 2])
    origins = (solid_from_world @ (rays.camera.eye - solid.centre)).astype(np.float32)
    origins = origins[:, None, None, None] + start * directions
    enter, leave = solid.shape.span(origins, directions)
    depth = start + enter
    hit = (enter <= leave) & (depth > 0) & (depth < nearest)
    points = (origins + enter * directions).reshape(3, -1).compress(hit.ravel(), axis=1)
    return hit, depth[hit], solid_from_world.T @ solid.shape.normal(points)


def _draw_mesh(
    mesh: Mesh, camera: Camera, light: Light, nearest: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The pixels that show the mesh before anything else; their depths, and their colours."""
    hits = nearest_hits(mesh.vertices, mesh.faces, camera)
    normals = hits.blend(mesh.normals)
    halfway = np.subtract(light.direction, camera.rotation[:, 2])
    glint = halfway @ normals / np.linalg.norm(normals, axis=0) / np.linalg.norm(halfway)
    colours = hits.blend(mesh.colours) * _brightness(normals, light)
    colours += mesh.gloss * glint.clip(0) ** SHININESS
    seen = hits.depths < nearest.flat[hits.pixels]
    return hits.pixels[seen], hits.depths[seen], colours[:, seen]


def _brightness(normals: np.ndarray, light: Light) -> np.ndarray:
    """Lambert's law, wrapped past the terminator so that unlit faces still differ."""
    lengths = np.sqrt(np.einsum("ij,ij->j", normals, normals)) * math.hypot(*light.direction)
    lit = np.maximum((light.direction @ normals / lengths + 0.4) / 1.4, 0)
    return light.ambient + (1.1 - light.ambient) * lit


def _backdrop(world: World, rays: _Rays) -> tuple[np.ndarray, np.ndarray]:
    """The colour (3, ...) and depth of the ground, which fades into the sky with distance."""
    backdrop, eye = world.backdrop, rays.camera.eye.astype(np.float32)
    across, down, away = rays.directions(np.eye(3))
    depth = -eye[1] / down
    depth[~(depth > 0)] = np.inf
    reach = np.minimum(depth, 1e4)
    x, z = eye[0] + reach * across, eye[2] + reach * away

    turn = math.radians(backdrop.tile_turn)
    cos, sin = math.cos(turn) / backdrop.tile_size, math.sin(turn) / backdrop.tile_size
    tone = 1 - backdrop.tile_contrast * backdrop.pattern(cos * x + sin * z, cos * z - sin * x)
    if world.light.shadows == "soft":
        for thing in world.things:
            _shade_ground(tone, x, z, thing, rays)
    elif world.light.shadows == "cast":
        tone[_cast_shadows(x, z, world, rays)] *= 1 - SHADOW_DARKNESS

    clear = 1 / (1 + np.square(depth / backdrop.haze_depth))
    ground, sky = np.array([backdrop.ground, backdrop.sky], np.float32)[..., None, None, None]
    colour = ground * tone
    colour -= sky
    colour *= clear
    colour += sky
    return colour, depth


def _shade_ground(
    tone: np.ndarray, x: np.ndarray, z: np.ndarray, thing: Thing, rays: _Rays
) -> None:
    """Darken a soft ellipse under a thing."""
    outline = thing.outline * (1, 0, 1)
    low, high = outline.min(axis=0), outline.max(axis=0)
    middle, radii = (low + high) / 2, (high - low) * 0.7
    corners = middle + radii * [(-1, 0, -1), (-1, 0, 1), (1, 0, -1), (1, 0, 1)]
    (window,) = rays.windows(corners[None])
    spread = ((x[window] - middle[0]) / radii[0]) ** 2 + ((z[window] - middle[2]) / radii[2]) ** 2
    tone[window] *= 1 - SHADOW_DARKNESS * np.clip(1.5 * (1 - spread), 0, 1)


def _cast_shadows(x: np.ndarray, z: np.ndarray, world: World, rays: _Rays) -> np.ndarray:
    """Which points of the ground have a solid between them and the light."""
    solids = [solid for thing in world.things for solid in thing.solids]
    solids = [solid for solid in solids if abs(solid.axes).max() > MIN_SHADOW_SIZE]
    toward, corners = np.array(world.light.direction), hulls(solids)
    windows = rays.windows(corners - corners[..., 1:2] / toward[1] * toward)
    shadow = np.zeros(x.shape, bool)
    for solid, window in zip(solids, windows, strict=True):
        inverse = np.linalg.inv(solid.axes)
        vectors = np.array([inverse[:, 0], inverse[:, 2], inverse @ solid.centre, inverse @ toward])
        across, away, centre, direction = vectors.astype(np.float32)[..., None, None, None]
        enter, leave = solid.shape.span(across * x[window] + away * z[window] - centre, direction)
        shadow[window] |= enter <= leave
    for mesh in filter(None, (thing.mesh for thing in world.things)):
        # Flattened onto the ground, a closed surface still covers its shadow with upward faces.
        flat = mesh.vertices - mesh.vertices[:, 1:2] / toward[1] * toward
        for grid, view in zip(shadow, rays.cameras(), strict=True):
            grid.flat[nearest_hits(flat, mesh.faces, view).pixels] = True
    return shadow


def _resolve(colour: np.ndarray) -> Image.Image:
    """Each pixel is half its centre, and an eighth of each corner."""
    centres, corners = colour[:, 0, :-1, :-1], colour[:, 1]
    pairs = corners[:, :-1] + corners[:, 1:]
    pixels = pairs[..., :-1] + pairs[..., 1:]
    pixels += 4 * centres
    pixels *= 255 / 8
    channels = np.minimum(pixels + 0.5, 255).astype(np.uint8)
    return Image.merge("RGB", [Image.fromarray(channel) for channel in channels])

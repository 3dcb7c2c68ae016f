"""Smooth surfaces of many triangles, for what solids cannot shape."""

from dataclasses import dataclass, replace

import numpy as np

from llava_perspective.data.rendering.camera import Camera
from llava_perspective.warping.triangles import fragments


@dataclass(frozen=True, eq=False)
class Mesh:
    """A closed surface. Seen from outside, each face's corners run anticlockwise."""

    vertices: np.ndarray  # (vertices, 3)
    normals: np.ndarray  # (vertices, 3)
    colours: np.ndarray  # (vertices, 3)
    faces: np.ndarray  # (3, faces): indices of vertices
    gloss: float = 0

    def moved(self, matrix: np.ndarray, shift: np.ndarray | float = 0) -> "Mesh":
        """`matrix` turns it, or scales it evenly."""
        return replace(
            self, vertices=self.vertices @ matrix.T + shift, normals=self.normals @ matrix.T
        )


@dataclass(frozen=True)
class Hits:
    pixels: np.ndarray  # flat indices, each once
    depths: np.ndarray
    corners: np.ndarray  # (3, hits): the vertices of the face that is hit
    weights: np.ndarray  # (3, hits)

    def blend(self, values: np.ndarray) -> np.ndarray:
        """(channels, hits), from a value (vertices, channels) for each vertex."""
        return np.einsum("ch,chv->vh", self.weights, values[self.corners])


def vertex_normals(vertices: np.ndarray, faces: np.ndarray) -> np.ndarray:
    first, second, third = vertices[faces]
    areas = np.cross(second - first, third - first)
    sums = np.stack([np.bincount(faces.ravel(), np.tile(a, 3), len(vertices)) for a in areas.T], 1)
    return sums / (np.linalg.norm(sums, axis=1, keepdims=True) + 1e-12)


def nearest_hits(vertices: np.ndarray, faces: np.ndarray, camera: Camera) -> Hits:
    """Where the ray through each pixel first meets a face that is turned toward it."""
    pixels, depth = camera.project(vertices)
    u, v = (axis[faces] for axis in np.ascontiguousarray(pixels.T))
    facing = (u[1] - u[0]) * (v[2] - v[0]) < (v[1] - v[0]) * (u[2] - u[0])
    # Most faces of a distant body fall between the rays.
    for axis in (u, v):
        facing &= np.ceil(axis.min(0)) <= axis.max(0)
    faces = faces[:, facing]
    projected = np.stack([(axis * depth)[faces] for axis in (*pixels.T, 1)], 1)
    none = np.zeros(0, int), np.zeros(0, int), np.zeros((3, 0)), np.zeros(0)
    pieces = zip(none, *fragments(projected, camera.width, camera.height), strict=True)
    face, pixel, weights, depths = (np.concatenate(piece, -1) for piece in pieces)
    nearest = np.full(camera.width * camera.height, np.inf)
    np.minimum.at(nearest, pixel, depths)
    won = np.flatnonzero(depths == nearest[pixel])
    won = won[np.unique(pixel[won], return_index=True)[1]]
    return Hits(pixel[won], depths[won], faces[:, face[won]], weights[:, won])

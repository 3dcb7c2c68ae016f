"""Human bodies of any adult build, from Anny, which is built on MakeHuman's CC0 mesh.

Everything here is in the world's frame: a body stands at the origin and faces +z.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

import numpy as np
from numpy.random import Generator
from scipy import sparse
from scipy.spatial.transform import Rotation

from llava_perspective.data.coco_writer import KEYPOINT_NAMES
from llava_perspective.data.rendering.meshes import vertex_normals
from llava_perspective.errors import UserError

# Anny's bodies have z up and face -y.
WORLD_FROM_ANNY = np.array([[-1.0, 0, 0], [0, 0, -1], [0, -1, 0]])
# Anny's scales run from 0 to 1. A young adult's age is two thirds.
BUILDS = {
    "gender": (0, 1),
    "age": (0.67, 0.95),
    "muscle": (0.2, 1),
    "weight": (0.1, 0.9),
    "height": (0.3, 0.6),
    "proportions": (0, 1),
}
# Each limb's bones, from the trunk outward. The last one only ends the one before.
LIMBS = {"arm": ("upperarm01", "lowerarm01", "wrist"), "leg": ("upperleg01", "lowerleg01", "foot")}

Pose = Mapping[tuple[str, str], tuple[np.ndarray, np.ndarray]]
"""For each ("left", "arm") and so on, the directions of its upper and its lower part."""


@dataclass(frozen=True, eq=False)
class Anatomy:
    """What all bodies share. Places are those of an average body that stands at rest."""

    model: Any
    faces: np.ndarray
    vertices: np.ndarray
    normals: np.ndarray
    bones: dict[str, np.ndarray]
    weights: np.ndarray  # (vertices, bones)
    keypoints: np.ndarray  # (COCO's keypoints, vertices)
    neighbours: Any  # (vertices, vertices), sparse: takes the mean of each one's neighbours

    def moved_by(self, *starts: str) -> np.ndarray:
        """For each vertex, how far it follows the bones whose names start so."""
        return self.weights @ [name.startswith(starts) for name in self.bones]


@cache
def anatomy() -> Anatomy:
    try:
        from anny import Anny, KeypointsRegressor
    except ImportError as error:
        raise UserError(f"Lifelike people need `pip install 'anny>=0.6.2'` ({error}).") from None
    model = Anny(skinning_method="lbs").float()
    rest, faces = model(), model.faces.numpy().T.copy()
    vertices = rest["vertices"][0].numpy() @ WORLD_FROM_ANNY.T
    bones = rest["bone_poses"][0, :, :3, 3].numpy() @ WORLD_FROM_ANNY.T
    edges = sparse.csr_array((np.ones(faces.size), (faces.ravel(), np.roll(faces, 1, 0).ravel())))
    edges += edges.T
    return Anatomy(
        model,
        faces,
        vertices,
        vertex_normals(vertices, faces),
        dict(zip(model.bone_labels, bones, strict=True)),
        model.dense_vertex_bone_weights.numpy().reshape(len(vertices), -1),
        KeypointsRegressor.coco(model, [*KEYPOINT_NAMES]).regression_weights.numpy(),
        sparse.csr_array(edges / edges.sum(1)[:, None]),
    )


def posed_body(rng: Generator, pose: Pose) -> np.ndarray:
    """The (vertices, 3) of a body of random build, with its lowest point on the ground."""
    import torch

    shared = anatomy()
    turns = np.tile(np.eye(4, dtype=np.float32), (len(shared.bones), 1, 1))
    for (side, limb), directions in pose.items():
        names = [f"{bone}.{side[0].upper()}" for bone in LIMBS[limb]]
        at_rest = np.diff([shared.bones[name] for name in names], axis=0)
        so_far = Rotation.identity()
        for name, old, new in zip(names, at_rest, directions, strict=False):
            turn, _ = Rotation.align_vectors([so_far.inv().apply(new)], [old])
            so_far *= turn
            in_anny = WORLD_FROM_ANNY.T @ turn.as_matrix() @ WORLD_FROM_ANNY
            turns[[*shared.bones].index(name), :3, :3] = in_anny
    build = {name: rng.uniform(*limits) for name, limits in BUILDS.items()}
    body = shared.model(pose_parameters=torch.from_numpy(turns)[None], phenotype_kwargs=build)
    vertices = body["vertices"][0].numpy() @ WORLD_FROM_ANNY.T
    return vertices - (0, vertices[:, 1].max(), 0)

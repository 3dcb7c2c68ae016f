import sys
from dataclasses import replace

import numpy as np
import pytest
import trimesh
from hypothesis import given, settings
from hypothesis import strategies as st

from llava_perspective.data.coco import read_coco
from llava_perspective.data.rendering import bodies, lifelike
from llava_perspective.data.rendering.camera import Camera
from llava_perspective.data.rendering.meshes import Mesh, vertex_normals
from llava_perspective.data.rendering.raycast import render
from llava_perspective.data.rendering.world import Light, Thing, World, box, ellipsoid
from llava_perspective.geometry import angle_between

pytestmark = pytest.mark.xdist_group("bodies")
RED = (0.9, 0.2, 0.1)


@settings(max_examples=10)
@given(turn=st.floats(0, 360), height=st.floats(0.3, 4))
def test_a_ball_of_triangles_looks_like_a_solid_one(turn, height):
    sphere = trimesh.creation.icosphere(4, radius=0.5)
    vertices, faces = np.array(sphere.vertices) - (0, 1, 0), np.array(sphere.faces).T
    colours = np.tile(RED, (len(vertices), 1))
    solid = Thing.of("ball", [ellipsoid((0, -1, 0), 0.5, RED)])
    smooth = replace(
        solid, solids=(), mesh=Mesh(vertices, vertex_normals(vertices, faces), colours, faces)
    )
    post = Thing.of("post", [box((0.2, -1, -0.5), (0.05, 1, 0.2), (0, 0, 1))])
    camera = Camera.looking_at((0, -0.5, 0), (0, -height, -4), width=96, height=72, focal=90)
    expected, found = (
        render(World((ball.placed(0.1, 0, turn), post), light=Light(shadows="cast")), camera)
        for ball in (solid, smooth)
    )
    ball = (expected.owner == 0) & (found.owner == 0)
    assert ball.sum() > 150
    assert (expected.owner != found.owner).sum() <= 3
    assert np.median(abs(expected.depth[ball] - found.depth[ball])) < 0.002
    differs = abs(np.asarray(expected.image, int) - np.asarray(found.image, int)).max(2) > 8
    assert differs.sum() <= 10


def test_limbs_point_where_the_pose_says():
    ahead, up = np.array([0, 0, 1.0]), np.array([0, -1.0, 0])
    vertices = bodies.posed_body(np.random.default_rng(0), {("left", "arm"): (ahead, up)})
    shoulder, elbow, wrist = (bodies.anatomy().keypoints @ vertices)[[5, 7, 9]]
    assert shoulder[0] < 0
    for limb, direction in ((elbow - shoulder, ahead), (wrist - elbow, up)):
        assert limb @ direction / np.linalg.norm(limb) > 0.95


@pytest.mark.parametrize("seed", range(6))
def test_a_person_stands_on_the_ground_and_faces_ahead(seed):
    person = lifelike.person(np.random.default_rng(seed))
    at = {name: joint.position for name, joint in person.joints.items()}
    assert abs(person.mesh.vertices[:, 1].max()) < 0.04
    assert 1.3 < -person.mesh.vertices[:, 1].min() < 2.7
    assert at["nose"][2] > at["left_ear"][2]
    assert at["left_hip"][0] < 0 < at["right_hip"][0]


def test_shoulders_in_the_picture_agree_with_the_azimuth(cli, tmp_path):
    cli("data", "scenes", "--preset", "lifelike", "--count", 24, "--size", 128, "--out", tmp_path)
    people = [person for scene in read_coco(tmp_path, "train") for person in scene.people]
    clear = [person for person in people if abs(angle_between(person.azimuth, 0) - 90) > 40]
    assert len(clear) > 5
    for person in clear:
        left, right = person.torso[:2]
        assert (left.x < right.x) == (angle_between(person.azimuth, 0) < 90)


def test_without_the_body_model_the_message_says_how_to_get_it(cli, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "anny", None)
    bodies.anatomy.cache_clear()
    out = tmp_path / "scenes"
    result = cli("data", "scenes", "--preset", "lifelike", "--count", 12, "--out", out, code=2)
    assert "pip install 'anny>=" in result.err
    assert not out.exists()

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from llava_perspective.warping.cameras import Camera, patch_centres, relative
from llava_perspective.warping.fetching import fetch
from llava_perspective.warping.maps import WarpMap, backward_map, forward_map, jitter_map
from llava_perspective.warping.motion import Motion, in_words, simple_move
from llava_perspective.warping.reading import read_pose, read_surface
from llava_perspective.warping.surfaces import Surface

CAMERA = Camera(100, 100, 47.5, 31.5, 96, 64)


def wall(distance=4.0, camera=CAMERA):
    return Surface(np.full((camera.height, camera.width), distance, dtype="f4"), camera)


def camera_at(position=(0, 0, 0), degrees=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3] = Rotation.from_euler("yxz", degrees, degrees=True).as_matrix()
    pose[:3, 3] = position
    return np.linalg.inv(pose)


def rough_surface(seed):
    rng = np.random.default_rng(seed)
    depth = rng.uniform(1, 3, (8, 12)).repeat(8, 0).repeat(8, 1) + rng.normal(0, 0.01, (64, 96))
    depth[rng.random(depth.shape) < 0.03] = np.nan
    return Surface(depth.astype("f4"), CAMERA)


@pytest.fixture(scope="module")
def peer():
    pytest.importorskip("embreex")
    from scripts.benchmarks import warp

    return warp


@pytest.mark.parametrize("patch", [1, 7, 14, 16])
@pytest.mark.parametrize("mapping", [backward_map, forward_map])
def test_with_no_motion_every_patch_is_its_own_source(mapping, patch):
    depth = np.random.default_rng(0).uniform(0.5, 9, (64, 96)).astype("f4")
    warp = mapping(Surface(depth, CAMERA), np.eye(4), patch)
    expected = patch_centres(64 // patch, 96 // patch, patch)
    np.testing.assert_allclose(warp.source_xy, expected, atol=1e-3)


@pytest.mark.parametrize("mapping", [backward_map, forward_map])
def test_a_step_sideways_shifts_a_wall_by_its_disparity(mapping):
    warp = mapping(wall(), camera_at((0.64, 0, 0)), 8)
    expected = patch_centres(8, 12, 8) + np.array([100 * 0.64 / 4, 0])
    expected[:, -2:] = np.nan
    np.testing.assert_allclose(warp.source_xy, expected, atol=1e-3)


@pytest.mark.parametrize("mapping", [backward_map, forward_map])
@pytest.mark.parametrize("step", [-0.16, 0.16])
def test_a_near_post_hides_the_wall_behind_it(mapping, step):
    surface = wall()
    surface.depth[:, 40:56] = 1
    source_x = mapping(surface, camera_at((step, 0, 0)), 1).source_xy[32, :, 0]
    post = np.arange(40, 56)
    np.testing.assert_allclose(source_x[post - round(100 * step)], post, atol=1e-3)


@pytest.mark.parametrize("mapping", [backward_map, forward_map])
@pytest.mark.parametrize("motion", [camera_at((0, 0, 5)), camera_at(degrees=(180, 0, 0))])
def test_a_surface_behind_the_camera_is_not_seen(mapping, motion):
    assert not mapping(wall(), motion, 4).valid.any()


@pytest.mark.parametrize("axis", [0, 1])
def test_what_a_post_hid_is_a_sheet_unless_the_mesh_is_torn(axis):
    surface, step = wall(), np.eye(3)[axis] * 0.16
    surface.depth[24:40, 24:40] = 1
    uncovered = (slice(26, 34), 32)[:: 1 if axis else -1]
    assert backward_map(surface, camera_at(step), 1).valid[uncovered].all()
    torn = backward_map(surface.torn(), camera_at(step), 1).valid
    assert not torn[uncovered].any()
    assert torn.mean() > 0.85


def test_a_triangle_that_reaches_behind_the_camera_is_hit_in_front_only():
    # One cell is the whole wall. The camera stands 10 cm before it, and looks along it.
    surface = Surface(np.full((2, 2), 4, dtype="f4"), CAMERA)
    warp = backward_map(surface, camera_at((0, 0, 3.9), (90, 0, 0)), 4)
    rays = CAMERA.unproject(patch_centres(16, 24, 4))
    reach = 0.1 / -rays[..., 0]
    hits = CAMERA.project(np.stack([reach, reach * rays[..., 1], np.full_like(reach, 4)], -1))
    hits[(reach < 0) | (np.abs(hits - (47.5, 31.5)) > (24, 16)).any(-1)] = np.nan
    assert warp.valid.sum() > 100
    np.testing.assert_allclose(warp.source_xy, hits, atol=1e-3)


@given(
    st.integers(0, 99),
    st.tuples(st.floats(-2, 2), st.floats(-1, 1), st.floats(-1, 3)),
    st.tuples(st.floats(-120, 120), st.floats(-40, 40), st.floats(-180, 180)),
)
def test_any_motion_agrees_with_embree(peer, seed, position, degrees):
    # The offsets keep rays off the mesh's edges, where Embree's single precision decides.
    motion = camera_at(np.add(position, 0.0137), np.add(degrees, 0.173))
    surface = rough_surface(seed)
    ours = backward_map(surface, motion, 4).source_xy
    assert peer.agreement(ours, peer.embree_map(surface, motion, 4)) > 0.99


@pytest.mark.parametrize(("source", "target"), [(450, 850), (850, 500), (0, 300)])
def test_real_frames_agree_with_embree(peer, shared_data, source, target):
    stems = [shared_data / "rgbd_7scenes" / f"frame-{number:06}" for number in (source, target)]
    depth = stems[0].with_suffix(".depth.png")
    surface = read_surface(depth, 1000, (585, 585, 320, 240), (640, 480))
    motion = relative(*(read_pose(stem.with_suffix(".pose.txt")) for stem in stems))
    ours = backward_map(surface, motion, 14)
    assert ours.valid.sum() > 300
    assert peer.agreement(ours.source_xy, peer.embree_map(surface, motion, 14)) > 0.999


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_torch_gives_the_same_map(device):
    import torch

    surface, motion = rough_surface(0), camera_at((1, 0, 1.2), (-50, 5, 10))
    expected = backward_map(surface, motion, 2)
    depth = torch.as_tensor(surface.depth, device=device)
    warp = backward_map(replace(surface, depth=depth), motion, 2)
    assert warp.source_xy.device.type == device
    assert warp.valid.sum() == expected.valid.sum() > 0
    np.testing.assert_allclose(warp.source_xy.cpu(), expected.source_xy, atol=1e-3)


def test_twelve_megapixels_take_less_memory_than_their_depth_map():
    surface = wall(camera=Camera.from_field_of_view(60, (4000, 3000)))
    tracemalloc.start()
    warp = backward_map(surface, simple_move(surface, 30, (0, 0, 0), 0), 16)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert warp.valid.mean() > 0.5
    assert peak < surface.depth.nbytes


def test_nearest_fetches_whole_source_patches_and_adaptive_crops_at_the_point():
    picture = np.arange(1, 8 * 13 + 1).reshape(8, 13, 1)
    source_xy = np.full((2, 3, 2), np.nan)
    source_xy[0, 1] = (8.5, 4.5)
    nearest, adaptive = (
        fetch(picture, WarpMap(source_xy, 4), by) for by in ("nearest", "adaptive")
    )
    assert (nearest[:4, 4:8] == picture[4:8, 8:12]).all()
    assert (adaptive[:4, 4:8] == picture[3:7, 7:11]).all()
    assert nearest.shape == picture.shape
    assert np.count_nonzero(nearest) == np.count_nonzero(adaptive) == 16


def test_jitter_is_smooth_and_reaches_its_maximum():
    offsets = jitter_map(30, 30, 16, 20, seed=0).source_xy - patch_centres(30, 30, 16)
    assert np.linalg.norm(offsets, axis=-1).max() == pytest.approx(20, abs=1e-3)
    assert np.corrcoef(offsets[1:].ravel(), offsets[:-1].ravel())[0, 1] > 0.5


@pytest.mark.parametrize("camera", [CAMERA, replace(CAMERA, fx=-100), replace(CAMERA, fy=-100)])
def test_simple_moves_go_the_way_that_they_say(camera):
    surface, middle = wall(camera=camera), np.array([47.5, 31.5])
    surface.depth[:10] = 1

    def moved(xy, orbit=0, move=(0, 0, 0), turn=0):
        return Motion(surface, simple_move(surface, orbit, move, turn)).moved(xy)

    np.testing.assert_allclose(moved(middle, orbit=30), middle, atol=1e-6)
    assert moved(np.array([47.5, 5]), orbit=10)[0] < 10, "what is near slides to the left"
    np.testing.assert_allclose(moved(middle, move=(0.4, 0.2, 0)), (37.5, 26.5))
    np.testing.assert_allclose(moved(middle, turn=45), (-52.5, 31.5))
    words = in_words(Motion(surface, simple_move(surface, 0, (-1, 0.5, 2), 30)))
    assert "1.00 m left, 0.50 m down, 2.00 m forward, and turns 30 degrees right" in words

import shutil
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

from llava_perspective.errors import UserError
from llava_perspective.evaluation.runs import RUN_FILE, RunInfo
from llava_perspective.files import write_json, write_jsonl
from llava_perspective.formats.questions import Answer, read_gold
from llava_perspective.images import load_image
from llava_perspective.warping.fetching import fetch, warp_pixels
from llava_perspective.warping.maps import backward_map
from llava_perspective.warping.rows import motion_of, oracle_answer
from llava_perspective.warping.sequences import read_sequence
from llava_perspective.workflows.viewbench import build, render_sequences


@pytest.fixture(scope="module")
def sequence(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rendered")
    render_sequences(folder, count=1, frames=6, seed=0, overwrite=False)
    return folder / "scene-0000"


@pytest.fixture(scope="module")
def frames(sequence):
    return read_sequence(sequence, most_frames=99)[0]


@pytest.fixture(scope="module")
def bench(sequence, tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    build([sequence], folder, per_bin=8, frames=99, seed=0)
    return folder


def marker_xs(image):
    red, green, blue = np.asarray(image).astype(int).transpose(2, 0, 1)
    first = (red > 240) & (green < 25) & (blue > 240)
    second = (red < 15) & (abs(green - 224) < 15) & (blue < 15)
    return [np.median(np.nonzero(mask)[1]) if mask.any() else np.nan for mask in (first, second)]


def test_the_pictures_show_what_the_rows_say(bench):
    rows = read_gold(bench / "gold.jsonl")
    assert {row.get("task") for row in rows} == {"text", "shape"}
    for row in rows:
        source = marker_xs(load_image(bench / row.image))
        target = marker_xs(load_image(bench / row.get("target_image")))
        assert abs(target[0] - target[1]) >= 49
        assert (target[0] < target[1]) == (row.answer == "left")
        assert ((source[0] < source[1]) == (row.answer == "left")) == (row.get("order") == "holds")
        assert oracle_answer(row, bench) == row.answer


def test_warped_markers_land_where_the_target_has_them(bench):
    for row in read_gold(bench / "gold.jsonl")[::9]:
        motion = motion_of(row, bench)()
        torn = replace(motion, surface=motion.surface.torn())
        warped = warp_pixels(load_image(bench / row.image), torn, "backward-pixels")
        target = marker_xs(load_image(bench / row.get("target_image")))
        np.testing.assert_allclose(marker_xs(warped), target, atol=30)


def test_object_questions_mark_one_point_in_both_views(bench):
    rows = read_gold(bench / "objects.jsonl")
    assert rows
    for row in rows:
        point = np.array(row.get("markers")[0])
        places = {row.image: point, row.get("target_image"): motion_of(row, bench)().moved(point)}
        assert not row.choices
        for image, (x, y) in places.items():
            colour = load_image(bench / image).getpixel((round(x), round(y)))
            np.testing.assert_allclose(colour, (255, 0, 0), atol=25)


def test_on_real_frames_bins_are_balanced_and_warping_gets_the_order_right(
    cli, shared_data, tmp_path
):
    cli("viewbench", "build", shared_data / "rgbd_7scenes", "--per-bin", 8, "--out", tmp_path)
    rows = read_gold(tmp_path / "gold.jsonl")
    kinds = Counter((r.get("task"), r.get("overlap"), r.get("order"), r.answer) for r in rows)
    assert list(kinds.values()) == [2] * 32
    right = Counter(r.get("overlap") for r in rows if oracle_answer(r, tmp_path) == r.answer)
    assert min(right[name] for name in ("2-5", "5-15", "15-25", "25-35")) / 16 > 0.93

    in_order = 0
    for row in rows:
        motion = motion_of(row, tmp_path)()
        warp = backward_map(motion.surface, motion.target_from_source, 14)
        first, second = marker_xs(
            fetch(np.asarray(load_image(tmp_path / row.image)), warp, "adaptive")
        )
        in_order += first < second if row.answer == "left" else first > second
    assert in_order / len(rows) > 0.85


def test_scannet_has_larger_colour_frames_and_lost_poses(frames, tmp_path):
    for part in ("color", "depth", "pose", "intrinsic"):
        (tmp_path / part).mkdir()
    for number, frame in zip((8, 9, 10, 11), frames, strict=False):
        Image.new("RGB", (1296, 968)).save(tmp_path / f"color/{number}.jpg")
        shutil.copy(frame.depth, tmp_path / f"depth/{number}.png")
        pose = np.full((4, 4), -np.inf) if number == 9 else frame.pose
        np.savetxt(tmp_path / f"pose/{number}.txt", pose)
    matrix = np.eye(4)
    matrix[:3, :3] = frames[0].surface.camera.matrix
    np.savetxt(tmp_path / "intrinsic/intrinsic_depth.txt", matrix)
    found, skipped = read_sequence(tmp_path, most_frames=99)
    assert [frame.name for frame in found] == ["8", "10", "11"]
    assert skipped == {"lost or non-rigid pose": 1}
    assert found[0].surface.camera.size == (1296, 968)
    np.testing.assert_allclose(found[0].surface.depth_camera.matrix, matrix[:3, :3])


def test_stored_intrinsics_belong_to_the_picture_that_is_named(frames, tmp_path):
    for frame in frames[:2]:
        Image.new("RGB", (640, 360)).save(tmp_path / f"{frame.name}.color.png")
        shutil.copy(frame.depth, tmp_path)
        np.savetxt(tmp_path / f"{frame.name}.pose.txt", frame.pose)
    matrix = frames[0].surface.camera.matrix
    np.savetxt(tmp_path / "camera-intrinsics.txt", matrix)
    with pytest.raises(UserError, match="--intrinsics-of"):
        read_sequence(tmp_path, most_frames=2)
    found, _ = read_sequence(tmp_path, most_frames=2, intrinsics_of="depth")
    np.testing.assert_allclose(found[0].surface.depth_camera.matrix, matrix)


def test_a_depth_scale_of_zero_is_refused(sequence):
    with pytest.raises(UserError, match="above 0"):
        read_sequence(sequence, most_frames=2, depth_scale=0)


@pytest.mark.parametrize("place", ["", "frames/kitchen"])
def test_a_benchmark_never_replaces_its_own_sequence(cli, sequence, tmp_path, place):
    copy = shutil.copytree(sequence, tmp_path / "out" / place)
    before = sorted(tmp_path.rglob("*"))
    outcome = cli("viewbench", "build", copy, "--out", tmp_path / "out", "--overwrite", code=2)
    assert "would write over" in outcome.err
    assert sorted(tmp_path.rglob("*")) == before


def test_tum_streams_are_joined_by_time(frames, tmp_path):
    lines = {name: ["\ufeff# timestamp", ""] for name in ("rgb", "depth", "groundtruth")}
    for index, frame in enumerate(frames[:3]):
        time, metres = 1305031100 + index, np.nan_to_num(frame.surface.depth)
        depth = np.rint(np.where(metres < 13, metres, 0) * 5000).astype("u2")
        Image.fromarray(depth).save(tmp_path / f"{index}.png", compress_level=0)
        pose = [*frame.pose[:3, 3], *Rotation.from_matrix(frame.pose[:3, :3]).as_quat()]
        lines["rgb"].append(f"{time} {frame.image}")
        lines["depth"].append(f"{time + 0.01} {index}.png")
        lines["groundtruth"].append(" ".join(map(str, [time - (0.5 if index == 2 else 0), *pose])))
    for name, content in lines.items():
        (tmp_path / f"{name}.txt").write_bytes("\r\n".join(content).encode())
    found, skipped = read_sequence(tmp_path, most_frames=99, intrinsics=(585, 585, 319.5, 239.5))
    assert skipped == {"no pose": 1}
    np.testing.assert_allclose(found[1].pose, frames[1].pose, atol=1e-9)
    np.testing.assert_allclose(found[1].surface.depth[400], frames[1].surface.depth[400], atol=1e-3)


@pytest.mark.parametrize("real", [False, True])
def test_world_to_camera_poses_are_caught_in_a_sequence(cli, sequence, tmp_path, request, real):
    source = request.getfixturevalue("shared_data") / "rgbd_7scenes" if real else sequence
    folder = tmp_path / "inverted"
    folder.mkdir()
    for path in source.iterdir():
        if path.name.endswith(".pose.txt"):
            np.savetxt(folder / path.name, np.linalg.inv(np.loadtxt(path)))
        else:
            (folder / path.name).symlink_to(path)
    error = cli("viewbench", "build", folder, "--out", tmp_path / "out", code=2).err
    assert "pass --world-to-camera" in error
    assert not (tmp_path / "out").exists()
    found, _ = read_sequence(folder, most_frames=99, world_to_camera=True)
    np.testing.assert_allclose(
        found[0].pose, np.loadtxt(source / "frame-000000.pose.txt"), atol=1e-6
    )


def test_the_filter_keeps_right_answers_and_balances_them_again(cli, bench, tmp_path):
    rows = read_gold(shutil.copy(bench / "gold.jsonl", tmp_path / "gold.jsonl"))
    answers = [Answer(question_id=row.question_id, text=row.answer) for row in rows]
    answers[0] = Answer(question_id=rows[0].question_id, text="no idea")
    write_jsonl(tmp_path / "answers.jsonl", answers)
    command = ("viewbench", "filter", tmp_path, "--out", tmp_path / "kept.jsonl")
    write_json(tmp_path / RUN_FILE, RunInfo(model="m", benchmark="b", warp="adaptive"))
    assert "--warp target" in cli(*command, code=2).err
    write_json(tmp_path / RUN_FILE, RunInfo(model="m", benchmark="b", warp="target"))
    cli(*command)
    kept = read_gold(tmp_path / "kept.jsonl")
    assert rows[0] not in kept
    assert (
        list(Counter((r.get("order"), r.answer) for r in kept).values()) == [len(rows) / 4 - 1] * 4
    )


def test_estimated_depth_and_poses_come_from_files_named_for_the_frames(cli, bench, tmp_path):
    out = tmp_path / "gold.jsonl"
    command = ("viewbench", "estimated", bench / "gold.jsonl", "--out", out)
    assert "no file for the frame" in cli(*command, "--depth", tmp_path, code=2).err
    for frame in (bench / "frames").iterdir():
        np.save(tmp_path / f"{frame.stem}.npy", np.full((20, 20), 7.0))
        np.savetxt(tmp_path / f"{frame.stem}.txt", np.eye(4))
    (tmp_path / "depth").mkdir()
    for path in tmp_path.glob("*.npy"):
        path.rename(tmp_path / "depth" / path.name)
    cli(*command, "--depth", tmp_path / "depth", "--poses", tmp_path)
    for row in read_gold(out):
        assert (motion_of(row, bench)().surface.depth == 7).all()
        assert (oracle_answer(row, bench) == row.answer) == (row.get("order") == "holds")


def test_two_builds_are_never_taken_for_one_benchmark(cli, bench, sequence, tmp_path):
    build([sequence], tmp_path / "other", per_bin=8, frames=99, seed=1)
    for name, folder in (("a", bench), ("b", tmp_path / "other")):
        answers = (
            Answer(question_id=row.question_id, text="left")
            for row in read_gold(folder / "gold.jsonl")
        )
        write_jsonl(tmp_path / name / "answers.jsonl", answers)
        shutil.copy(folder / "gold.jsonl", tmp_path / name)
    assert "not the same question" in cli("compare", tmp_path / "a", tmp_path / "b", code=2).err

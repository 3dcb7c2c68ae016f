import json
from collections import Counter

import numpy as np
import pytest
from PIL import Image
from pycocotools.coco import COCO
from scipy.stats import ks_2samp

from llava_perspective.data.coco import read_coco
from llava_perspective.data.rendering.presets import PRESETS
from llava_perspective.data.rendering.sampling import sample_shot
from llava_perspective.formats.questions import read_gold
from llava_perspective.geometry import alignment_of, angle_between, in_agent_frame, side_of
from llava_perspective.workflows.scenes import render_scenes


@pytest.fixture(scope="module")
def rendered(tmp_path_factory):
    folders = {preset: tmp_path_factory.mktemp(preset) for preset in PRESETS}
    for preset, folder in folders.items():
        render_scenes(24, 3, folder, preset=preset)
    return folders


def questions(folder):
    """Each gold row, with its scene, reference and object as the annotations give them."""
    for row, scene in zip(
        read_gold(folder / "gold.jsonl"), read_coco(folder, "train"), strict=True
    ):
        named = {instance.name: instance for instance in scene.instances}
        assert row.image == scene.file_name and len(named) == len(scene.instances)
        yield row, scene, named[row.reference], named[row.object]


@pytest.mark.parametrize("preset", PRESETS)
def test_answers_are_the_3d_truth_by_a_margin(rendered, preset):
    for row, scene, reference, target in questions(rendered[preset]):
        x, _, z = np.subtract(target.position, reference.position)
        assert row.answer == side_of(x, z, reference.azimuth)
        assert abs(in_agent_frame(x, z, reference.azimuth)[0]) > 0.29
        assert (row.angle, row.alignment) == (reference.azimuth, alignment_of(reference.azimuth))
        assert Image.open(rendered[preset] / "train" / row.image).size == scene.size
        for thing in scene.instances:
            assert not any(thing.box.overlap(o.box) for o in scene.instances if o is not thing)


def test_demo_scenes_can_be_answered_from_the_picture_by_the_flip_rule(rendered):
    for row, scene, person, target in questions(rendered["demo"]):
        left, right, *_ = person.torso
        faces_away, on_the_left = left.x < right.x, target.box.centre[0] < person.box.centre[0]
        assert row.alignment == ("aligned" if faces_away else "unaligned")
        assert row.answer == ("left" if faces_away == on_the_left else "right")
        assert row.get("viewer_side") == ("left" if on_the_left else "right")
        assert row.get("joints_xy")[0] == [round(left.x * 336 / 256), round(left.y * 336 / 256)]
        assert sorted(scene.instances, key=lambda thing: thing.box.x)[1] is person
        assert 0.55 < person.box.height / 256 < 0.72


def test_every_run_is_balanced(rendered):
    gold = read_gold(rendered["demo"] / "gold.jsonl")
    for start in range(len(gold) - 8):
        assert len({(row.alignment, row.answer) for row in gold[start : start + 4]}) == 4
        assert len({(r.alignment, r.answer, r.object) for r in gold[start : start + 8]}) == 8


def test_pycocotools_loads_both_files_and_their_ids_agree(rendered):
    folder = rendered["demo"] / "annotations"
    boxes = COCO(folder / "instances_train.json")
    people = COCO(folder / "person_keypoints_train.json")
    assert len(boxes.anns) == 3 * len(people.anns) == 72
    assert people.cats[1]["keypoints"][:3] == ["nose", "left_eye", "right_eye"]
    for key, person in people.anns.items():
        assert boxes.anns[key].items() <= person.items()
        x, y, width, height = person["bbox"]
        points = np.reshape(person["keypoints"], (17, 3))
        assert ((points[:, :2] > (x, y)) & (points[:, :2] < (x + width, y + height))).all()
        assert points[0, 2] == (2 if alignment_of(person["azimuth"]) == "unaligned" else 1)


def test_a_mirror_image_is_as_likely():
    shots = [sample_shot(PRESETS["demo"], 0, index) for index in range(200)]
    signed = {
        "turn": [np.sin(np.radians(shot.azimuth)) for shot in shots],
        "camera": [shot.camera.eye[0] for shot in shots],
        "light": [shot.world.light.direction[0] for shot in shots],
        "cube": [t.centre[0] for shot in shots for t in shot.world.things if t.category == "cube"],
    }
    for name, values in signed.items():
        assert ks_2samp(values[:100], np.negative(values[100:])).pvalue > 0.01, name
    assert max(min(angle_between(s.azimuth, end) for end in (0, 180)) for s in shots) <= 60


def test_circle_scenes_go_where_the_flip_rule_fails():
    shots = [sample_shot(PRESETS["circle"], 0, index) for index in range(60)]
    assert len(Counter(alignment_of(shot.azimuth) for shot in shots)) == 3
    aligned = [shot for shot in shots if alignment_of(shot.azimuth) == "aligned"]
    assert any((shot.target.centre[0] < 0) != (shot.answer == "left") for shot in aligned)


def test_a_scene_depends_on_its_seed_and_number_alone(cli, rendered, tmp_path):
    def pictures(folder):
        return [path.read_bytes() for path in sorted((folder / "train").iterdir())]

    cli("data", "scenes", "--count", 3, "--seed", 3, "--out", tmp_path)
    assert pictures(tmp_path) == pictures(rendered["demo"])[:3]
    assert "--overwrite" in cli("data", "scenes", "--count", 3, "--out", tmp_path, code=2).err
    cli("data", "scenes", "--count", 3, "--seed", 4, "--out", tmp_path, "--overwrite")
    assert len(set(pictures(tmp_path)) - set(pictures(rendered["demo"]))) == 3


def test_size_sets_the_longer_side(cli, tmp_path):
    cli("data", "scenes", "--count", 2, "--size", 64, "--out", tmp_path)
    images = json.loads((tmp_path / "annotations/instances_train.json").read_text())["images"]
    assert {(image["width"], image["height"]) for image in images} == {(64, 64)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--count 0", "--count is 0"),
        ("--count 1 --seed -1", "--seed is -1"),
        ("--count 1 --size 100000", "--size is 100000"),
        ("--count 1 --preset circl", "Did you mean 'circle'"),
    ],
)
def test_bad_options_are_refused(cli, tmp_path, options, message):
    assert message in cli("data", "scenes", *options.split(), "--out", tmp_path / "o", code=2).err
    assert not any(tmp_path.iterdir())


def test_several_workers_write_what_one_does(tmp_path, monkeypatch):
    render_scenes(4, 3, tmp_path / "one", preset="varied", size=64)
    monkeypatch.setattr("llava_perspective.workflows.scenes.SCENES_PER_WORKER", 1)
    monkeypatch.setattr("joblib.cpu_count", lambda: 2)
    render_scenes(4, 3, tmp_path / "two", preset="varied", size=64)
    one, two = (
        {path.name: path.read_bytes() for path in (tmp_path / name).rglob("*.*")}
        for name in ("one", "two")
    )
    assert len(one) == 7
    assert one == two

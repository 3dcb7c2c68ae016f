import dataclasses
import json
import math
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from llava_perspective.data.coco import read_coco
from llava_perspective.data.recipe import load_recipe
from llava_perspective.data.rendering.staging import CONDITIONS, stagings
from llava_perspective.data.rendering.styles import STYLES
from llava_perspective.data.spatial.questions import spatial_questions
from llava_perspective.data.spatial.truth import bearing_of, clear_answer
from llava_perspective.evaluation.asking import question_for, question_text
from llava_perspective.evaluation.benchmarks import load_benchmark
from llava_perspective.evaluation.diagnosis import diagnose
from llava_perspective.evaluation.reading import read_choice
from llava_perspective.formats.dataset import read_items
from llava_perspective.formats.questions import GoldRow, read_gold
from llava_perspective.geometry import in_agent_frame
from llava_perspective.prompts import question_of
from llava_perspective.scene import mirror
from llava_perspective.tokens.scene3d import SCENE3D, Located, conclude, direction_bin
from llava_perspective.workflows.build import build
from llava_perspective.workflows.scenes import render_scenes

RECIPE = load_recipe("scene3d")
metres = st.floats(-5, 5)


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("varied")
    render_scenes(len(CONDITIONS), 5, folder, preset="varied", size=128)
    return folder


def answers_of(scene):
    return {q.text: q.answer for q in spatial_questions(scene, RECIPE, Counter())}


def photograph(folder, **cup):
    """A person 4 m away in profile, who faces the image's left, and a cup straight beyond."""
    (folder / "a").mkdir()
    (folder / "annotations").mkdir()
    Image.new("RGB", (400, 300)).save(folder / "a/1.png")
    person = {"bbox": [170, 50, 60, 200], "azimuth": 92, "azimuth_confidence": 0.9, "depth": 4}
    things = [person, {"bbox": [190, 20, 20, 20]} | cup]
    document = {
        "images": [{"id": 1, "file_name": "1.png", "width": 400, "height": 300}],
        "categories": [{"id": 0, "name": "person"}, {"id": 1, "name": "cup"}],
        "annotations": [{"image_id": 1, "category_id": n} | t for n, t in enumerate(things)],
    }
    (folder / "annotations/instances_a.json").write_text(json.dumps(document))
    return read_coco(folder, "a")[0]


@given(st.sampled_from(["side", "front", "sight"]), st.floats(0, 360), metres, metres)
def test_a_clear_answer_is_true_and_survives_binning(kind, azimuth, x, z):
    left, ahead = in_agent_frame(x, z, azimuth)
    off_axis = math.degrees(math.atan2(abs(left), ahead))
    truth = {
        "side": "left" if left > 0 else "right",
        "front": "in front" if ahead > 0 else "behind",
        "sight": "yes" if off_axis < 75 else "no",
    }[kind]
    reference = Located("person", (0, 0), direction_bin(azimuth))
    target = Located("cube", (0, 0), bearing=direction_bin(bearing_of((x, z))))
    if answer := clear_answer(kind, azimuth, (x, z), []):
        assert answer == truth == conclude(kind, [reference, target])


def test_close_calls_and_blocked_views_are_not_asked():
    assert clear_answer("side", 0, (-0.2, 2), []) is None
    assert clear_answer("side", 45, (0.3, -1), []) is None
    assert clear_answer("side", 50, (0.05, -1), []) == "left"  # on the image's right, and aligned
    assert clear_answer("distance", 0, (1, 0), [(0, 1.2)]) is None
    assert clear_answer("distance", 0, (1, 0), [(0, 2)]) == "nearer"
    assert clear_answer("sight", 0, (0, 2), [(0, 3)]) == "yes"
    assert clear_answer("sight", 0, (0, 2), [(0.1, 1)]) is None


def test_gold_rows_are_balanced_and_agree_with_the_annotations(scenes):
    gold = read_gold(scenes / "gold.jsonl")
    cells = Counter((row.alignment, row.answer) for row in gold)
    assert len(cells) == 24
    assert all(
        n == (3 if a in ("left", "right", "in front", "behind") else 1)
        for (_, a), n in cells.items()
    )
    assert {row.get("reference_kind") for row in gold} == {
        "person",
        "furniture",
        "animal",
        "vehicle",
    }
    for row, scene in zip(gold, read_coco(scenes, "train"), strict=True):
        assert answers_of(scene)[row.text] == row.answer


def test_a_mirror_swaps_left_and_right_and_nothing_else(scenes):
    swap = {"left": "right", "right": "left"}
    for scene in read_coco(scenes, "train"):
        expected = {text: swap.get(answer, answer) for text, answer in answers_of(scene).items()}
        assert answers_of(mirror(scene)) == expected


@pytest.mark.parametrize("preset", ["varied", "lifelike"])
def test_the_held_out_preset_shares_no_style_with_training(preset):
    varied, held_out = dataclasses.replace(STYLES[preset], lifelike=0), STYLES["held_out"]
    assert not set(varied.builds) & set(held_out.builds)
    assert not set(varied.patterns) & set(held_out.patterns)
    for index in range(12):
        one, other = (next(stagings(style, 0, index)) for style in (varied, held_out))
        assert one.world.light.direction[1] < other.world.light.direction[1]
        assert one.azimuth != other.azimuth


@pytest.mark.parametrize("recipe", ["scene3d", "scene3d_text"])
def test_a_data_set_is_balanced_and_the_scorer_reads_its_answers(cli, scenes, tmp_path, recipe):
    cli("data", "build", recipe, "--coco", scenes, "--split", "train", "--out", tmp_path)
    summary = json.loads(cli("data", "check", tmp_path, "--json", "--count", 2).out)
    assert summary["balance"]["aligned"] == summary["balance"]["unaligned"]
    assert all(summary["blind"][f"always {a}"] == 0.5 for a in summary["balance"]["side-on"])
    targets = {
        (item.image, item.conversations[0].value): item.conversations[1].value
        for item in read_items(tmp_path / "train.json")
    }
    read = set()
    for row in read_gold(scenes / "gold.jsonl"):
        for style in ("direct", "cot"):
            if target := targets.get((row.image, f"<image>\n{question_for(row, style).text}")):
                assert read_choice(row, target) == row.answer
                read.add(row.get("question_kind"))
        if target:
            found = diagnose(row, target, row.answer)
            assert (found.scheme.name, found.answer_follows) == (recipe, True)
            assert found.angle_error <= 15
            assert read_choice(row, target.partition(" Therefore")[0]) is None
    assert len(read) == 4


def test_the_controls_differ_only_in_what_they_leave_out(scenes, tmp_path):
    recipes = ("scene3d", "scene3d_flat", "scene3d_text", "scene3d_direct")
    schedules = [build(name, scenes, "train", tmp_path / name).schedule for name in recipes]
    items = [read_items(tmp_path / name / "train.json") for name in recipes]
    assert len({tuple(item for item in own if item.stage == "direct") for own in items}) == 1
    assert sum(schedules[0]) / len(schedules[0]) == pytest.approx(schedules[1][0])


def test_check_stops_at_a_wrong_subtraction(cli, scenes, tmp_path):
    build("scene3d", scenes, "train", tmp_path)
    path = tmp_path / "train.json"
    path.write_text(path.read_text().replace("<OWN_BEARING_3>", "<OWN_BEARING_2>"))
    assert "does not follow" in cli("data", "check", tmp_path, code=2).err


@pytest.mark.parametrize(("facing", "cause"), [(2, "reasoning"), (8, "seeing"), (5, "seeing")])
def test_a_wrong_answer_is_put_down_to_its_cause(facing, cause):
    row = GoldRow(question_id=1, answer="left", angle=80, alignment="side-on")
    things = Located("person", (9, 9), facing), Located("cube", (9, 99), bearing=5)
    assert diagnose(row, SCENE3D.write(things), "right").cause == cause


def test_a_photograph_is_asked_about_side_on(tmp_path):
    asked = answers_of(photograph(tmp_path, depth=6))
    assert asked == {question_of("side", "person", "cup"): "right"}


@pytest.mark.parametrize("cup", [{"depth": 4.35}, {"depth": 0.9, "depth_is_relative": True}, {}])
def test_a_depth_that_may_be_wrong_gives_no_question(tmp_path, cup):
    assert answers_of(photograph(tmp_path, **cup)) == {}


def test_a_folder_with_no_depth_is_told_how_to_get_it(cli, tmp_path):
    photograph(tmp_path)
    path = tmp_path / "annotations/instances_a.json"
    path.write_text(path.read_text().replace(', "depth": 4', ""))
    options = ("--coco", tmp_path, "--split", "a", "--out", tmp_path / "out")
    assert "annotate depth" in cli("data", "build", "scene3d", *options, code=2).err


def test_the_benchmark_is_worded_as_training_is(shared_data):
    gold = load_benchmark("perspective_taking", shared_data / "perspective_taking").gold
    for group, kind in (("level1", "front"), ("level2_spatial", "side")):
        texts = {question_text(row) for row in gold if row.get("group") == group}
        assert texts == {question_of(kind, "person", "cube")}

import re
import runpy

import pytest

from llava_perspective.files import bundled, write_jsonl
from llava_perspective.formats.checkpoint import read_info
from llava_perspective.formats.questions import Answer, GoldRow, write_gold
from llava_perspective.workflows.train_config import read_config
from tests.training import run

FOLDER = bundled("scripts") / "scene3d"


@pytest.mark.parametrize("name", ["smolvlm", "llava_13b"])
def test_a_config_is_one_that_train_reads(name):
    assert read_config(FOLDER / f"{name}.yaml").image_fit == "squash"


def test_each_run_is_paired_with_the_first_recipes_of_its_seed(tmp_path, capsys):
    right = {"scene3d/cot/0": 10, "scene3d/cot/1": 8, "text/cot/0": 4, "text/cot/1": 8}
    for name, count in right.items():
        folder = tmp_path / "varied" / name
        folder.mkdir(parents=True)
        gold = (GoldRow(question_id=n, answer="left", angle=90) for n in range(10))
        answers = (Answer(question_id=n, text="left" if n < count else "right") for n in range(10))
        write_gold(folder / "gold.jsonl", gold)
        write_jsonl(folder / "answers.jsonl", answers)
    main = runpy.run_path(str(FOLDER / "paired_tests.py"))["main"]
    main([str(tmp_path / "varied" / name) for name in right])
    table = capsys.readouterr().out
    assert "| scene3d, cot | +0/-6 | 0.031 |" in table
    assert "| scene3d, cot | +0/-0 | 1 |" in table
    assert "| text | cot | mean | **60.0%**, seeds from 40.0% to 80.0% |" in table


@pytest.fixture
def script(tiny, tmp_path):
    def call(name, **changes):
        settings = {"MODEL": tiny("smolvlm"), "SCENES": 8, "TEST_SCENES": 2, "STEPS": 2}
        settings |= {"GROUND_SCENES": 4, "GROUND_LAYERS": 1, "LANGUAGE_LAYERS": 1, "MLP_WIDTH": 8}
        settings |= {"IMAGE_SIZE": 64, "MAX_NEW_TOKENS": 4, "TESTS": "held_out", "PROMPTS": "cot"}
        variables = {key: str(value) for key, value in (settings | changes).items()}
        return run("bash", FOLDER.parent / name, tmp_path / "my run", **variables)

    return call


@pytest.mark.xdist_group("bodies")
def test_the_training_script_goes_from_nothing_to_a_report(script, tmp_path):
    script("train_scene3d.sh")
    info = read_info(tmp_path / "my run" / "checkpoint")
    assert (info.scheme, info.run["soft_targets"]) == ("scene3d", 6)
    assert len(info.fingerprints) > 4
    assert info.grounded
    assert (tmp_path / "my run" / "report.html").is_file()
    with pytest.raises(AssertionError, match="other scenes than 8 of varied"):
        script("train_scene3d.sh", PRESET="varied")


def test_the_comparison_trains_tokens_and_text_alike_and_pairs_them(script, tmp_path):
    recipes = ("scene3d", "scene3d_text")
    settings = {"RECIPES": " ".join(recipes), "SEEDS": 1, "GROUND_SCENES": 0, "PRESET": "varied"}
    printed = script("compare_scene3d.sh", **settings)
    tokens, text = (read_info(tmp_path / "my run/checkpoints" / f"{r}-1").run for r in recipes)
    assert {key for key in tokens if tokens[key] != text[key]} == {"data", "trained_parameters"}
    assert re.search(r"\| scene3d_text \| cot \| 1 \|.*\| scene3d, cot \| \+\d/-\d", printed.stdout)


def test_ablations_run_side_by_side_and_each_changes_one_thing(script, tmp_path):
    arms = ("default", "plain_rows", "hard_targets")
    settings = {"SEEDS": 0, "GROUND_SCENES": 0, "PRESET": "varied", "JOBS": 2}
    printed = script("ablate_scene3d.sh", ARMS=" ".join(arms), **settings)
    default, *others = (read_info(tmp_path / "my run/checkpoints" / f"{a}-0").run for a in arms)
    changed = [{key for key in default if default[key] != run.get(key)} for run in others]
    assert changed == [{"trained_parameters"}, {"soft_targets"}]
    assert printed.stdout.count("| default, cot |") == 2
    with pytest.raises(AssertionError, match="steps 2 -> 3"):  # a job that fails ends the script
        script("ablate_scene3d.sh", ARMS="default", **settings, STEPS=3)

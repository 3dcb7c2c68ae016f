import shutil

import pytest

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import read_info
from llava_perspective.formats.questions import read_gold
from llava_perspective.workflows.scenes import render_scenes
from scripts.photographs import cross_validate


def test_each_image_is_asked_about_once_by_a_model_that_never_saw_it(tiny, tmp_path, capsys):
    coco, out, barred = tmp_path / "coco", tmp_path / "out", tmp_path / "barred"
    render_scenes(9, 0, coco, size=128)
    barred.mkdir()
    first, *others = sorted((coco / "train").iterdir())
    shutil.copy(first, barred / "renamed.jpg")
    small = {"model": str(tiny("smolvlm")), "steps": 4, "image_size": 64, "max_new_tokens": 2}
    cross_validate.main(coco, split="train", out=out, exclude=(barred,), **small)
    asked = []
    for fold in (out / "0", out / "1"):
        images = {row.image for row in read_gold(fold / "tuned-cot" / "gold.jsonl")}
        assert not (images | {first.name}) & set(read_info(fold / "checkpoint").fingerprints)
        asked += images
    assert len(asked) == len(set(asked)) > 4
    assert set(asked) <= {path.name for path in others}
    assert "# tuned, cot" in capsys.readouterr().out


def test_a_grounded_base_has_seen_no_image_that_a_fold_asks_about(tiny, tmp_path):
    coco, out, settings = tmp_path / "coco", tmp_path / "out", tmp_path / "grounding.yaml"
    render_scenes(16, 0, coco, size=128, preset="circle")  # side-on views have no question
    settings.write_text("layers: 1\nepochs: 1\n")
    small = {"model": str(tiny("smolvlm")), "steps": 2, "image_size": 64, "max_new_tokens": 2}
    recipe = cross_validate.RECIPE.with_name("rotation.yaml")
    cross_validate.main(coco, split="train", out=out, recipe=recipe, grounding=settings, **small)
    seen = set(read_info(out / "grounded").fingerprints)
    asked = {row.image for fold in "01" for row in read_gold(out / fold / "tuned-cot/gold.jsonl")}
    assert seen == {path.name for path in (coco / "train").iterdir()} - asked
    assert read_info(out / "0" / "checkpoint").grounded


def test_a_misspelt_setting_of_grounding_is_refused(tmp_path):
    coco, settings = tmp_path / "coco", tmp_path / "grounding.yaml"
    render_scenes(4, 0, coco, size=128)
    settings.write_text("epoch: 4\n")
    with pytest.raises(UserError, match="'epochs'"):
        cross_validate.main(coco, split="train", out=tmp_path / "out", grounding=settings)

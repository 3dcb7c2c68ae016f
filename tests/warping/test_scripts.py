import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from llava_perspective.evaluation.runs import RUN_FILE, RunInfo
from llava_perspective.files import write_json, write_jsonl
from llava_perspective.formats.dataset import read_items
from llava_perspective.formats.questions import Answer, GoldRow, read_gold, write_gold
from llava_perspective.hosts import load_host
from llava_perspective.images import load_image
from llava_perspective.warping.fetching import warp_pixels
from llava_perspective.warping.rows import motion_of
from scripts.viewbench import experiment, jitter, judge, occlusion
from tests.tiny import make_tokenizer


def printed(capsys):
    return [json.loads(line) for line in capsys.readouterr().out.splitlines()]


def test_the_ball_is_hidden_after_warping_exactly_where_the_answer_is_no(tmp_path):
    def shows_ball(image):
        red, green, blue = np.asarray(image).astype(int).transpose(2, 0, 1)
        return ((red > 100) & (green < 30) & (blue < 30)).sum() > 500

    occlusion.main(out=tmp_path, scenes=1)
    rows = read_gold(tmp_path / "gold.jsonl")
    assert [row.answer for row in rows] == ["no", "yes"]
    for row in rows:
        source, target = (load_image(tmp_path / row.get(c)) for c in ("image", "target_image"))
        warped = warp_pixels(source, motion_of(row, tmp_path)(), "backward-pixels")
        assert shows_ball(source)
        assert shows_ball(target) == shows_ball(warped) == (row.answer == "yes")


def test_jitter_changes_nothing_at_zero_and_reports_each_setting(tiny, tmp_path, capsys):
    image = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(64, 96, 3), dtype="u1")).save(
        image
    )
    host = load_host(tiny("llava"))
    plain = host.prepare(load_image(image)).values
    for unit in jitter.UNITS:
        assert torch.equal(jitter.Jittered(image, unit, 0, 0).pixels(host).values, plain)
        assert not torch.equal(jitter.Jittered(image, unit, 5, 0).pixels(host).values, plain)
    row = GoldRow(question_id=1, image=image.name, text="Left or right?", answer="left")
    write_gold(tmp_path / "gold.jsonl", [row])
    jitter.main(
        tiny("llava"), tmp_path / "gold.jsonl", images=tmp_path, most=(5,), max_new_tokens=1
    )
    lines = [(line["unit"], line["most"], line["n"]) for line in printed(capsys)]
    assert lines == [("patches", 5, 1), ("pixels", 5, 1)]


@pytest.mark.parametrize(
    ("reply", "rating"),
    [
        ("7", 7),
        ("Rating: 10/10", 10),
        ("On a scale of 1 to 10, 3.", 3),
        ("8.5 out of 10", 8.5),
        ("4 or 5", None),
        ("42", None),
        ("Good", None),
    ],
)
def test_a_judges_reply_is_one_rating_or_none(reply, rating):
    assert judge.rating_in(reply) == rating


def test_the_judge_rates_each_description_of_a_run(tmp_path, capsys):
    tokenizer = make_tokenizer("</s>")
    tokenizer.chat_template = "{{ messages[0].content }}"
    shape = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "n_head": 1}
    config = transformers.GPT2Config(
        vocab_size=len(tokenizer), bos_token_id=0, eos_token_id=0, **shape
    )
    model = transformers.GPT2LMHeadModel(config)
    # It says "7", and stops.
    seven = tokenizer.convert_tokens_to_ids("7")
    model.generation_config.update(sequence_bias=[[[seven], 99.0]], eos_token_id=seven)
    for part in (model, tokenizer):
        part.save_pretrained(tmp_path / "judge")
    for method in ("target", "nearest"):
        rows = [GoldRow(question_id=n, image="a.png", text="What?", choices=()) for n in (1, 2)]
        write_gold(tmp_path / method / "gold.jsonl", rows)
        answers = [Answer(question_id=n, text="A mug. " * n) for n in (1, 2)]
        write_jsonl(tmp_path / method / "answers.jsonl", answers)
        write_json(tmp_path / method / RUN_FILE, RunInfo(model="m", benchmark="b", warp=method))
    judge.main(str(tmp_path / "judge"), tmp_path / "target", [tmp_path / "nearest"])
    (line,) = printed(capsys)
    assert (line["mean"], line["n"], line["unrated"]) == (7, 2, 0)


def test_the_experiment_tunes_on_true_labels_and_holds_photographs_out(tmp_path, monkeypatch):
    monkeypatch.setattr(experiment, "HELD_OUT_IMAGES", 4)
    for index in range(32):
        Image.new("RGB", (8, 6), "red" if index < 16 else "blue").save(tmp_path / f"{index:02}.png")
    experiment.write_marker_data(tmp_path, tmp_path / "data", 8)
    items = read_items(tmp_path / "data/train.json")
    for side, columns in zip(items[::2], items[1::2], strict=True):
        first, second = columns.conversations[1].value
        assert first == second or (first < second) == (side.conversations[1].value == "left")
        red, _, blue = np.asarray(load_image(tmp_path / "data/pictures" / side.image)).T
        assert not ((red > 200) & (blue < 30)).any()


@pytest.mark.parametrize("scale", [1000, 5000])
def test_noisy_depth_is_in_metres_whatever_the_sequences_unit(tmp_path, scale):
    (tmp_path / "depth").mkdir()
    Image.fromarray(np.full((256, 256), 2 * scale, "u2")).save(tmp_path / "depth/frame.png")
    row = GoldRow(question_id=1, answer="left", extra={"depth_scale": scale})
    write_gold(tmp_path / "gold.jsonl", [row])
    experiment.write_noisy_depth(tmp_path, tmp_path / "noisy")
    assert np.load(tmp_path / "noisy/frame.npy").mean() == pytest.approx(2, abs=0.1)

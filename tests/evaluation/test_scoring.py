import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from llava_perspective.evaluation.runs import load_run
from llava_perspective.evaluation.statistics import mcnemar, wilson
from llava_perspective.evaluation.summary import describe_runs
from llava_perspective.files import write_json, write_jsonl

GOLD = [
    {"question_id": 0, "answer": "left", "angle": 0, "room": "hall"},
    {"question_id": 1, "answer": "left", "angle": 180, "room": "hall"},
    {"question_id": 2, "answer": "left", "angle": 180, "room": "yard"},
    {"question_id": 3, "answer": "right", "angle": 90, "room": "yard"},
    {"question_id": 4, "text": "Describe it.", "choices": []},
]
TEXTS = {"3": "no idea", "1": "right", "0": "left", "2": "left", "4": "a cube"}


def write_run(folder, texts, gold=GOLD):
    write_jsonl(folder / "gold.jsonl", gold)
    answers = [{"question_id": key, "text": text} for key, text in texts]
    write_jsonl(folder / "answers.jsonl", answers)
    return folder / "gold.jsonl", folder / "answers.jsonl"


def counts(tally):
    return tally.get("correct", tally.get("count")), tally["n"]


def test_every_figure_of_a_small_run(cli, tmp_path):
    files = write_run(tmp_path, TEXTS.items())
    score = json.loads(cli("score", *files, "--by", "room", "--json").out)
    groups = {name: counts(score[name]) for name in ("total", "aligned", "unaligned", "side-on")}
    assert groups == {"total": (2, 4), "aligned": (1, 1), "unaligned": (1, 2), "side-on": (0, 1)}
    assert (score["unanswered"], score["open_ended"], score["seen_in_training"]) == (1, 1, None)
    assert score["balanced_accuracy"] == pytest.approx((2 / 3 + 0) / 2)
    assert score["alignment_balanced_accuracy"] == 0.75
    assert counts(score["egocentric_errors"]) == (1, 1)
    assert list(score["by"]["angle"]) == ["0", "90", "180"]
    assert counts(score["by"]["room"]["yard"]) == (1, 2)
    baselines = [counts(score["baselines"][name]) for name in ("majority", "camera", "flip")]
    assert baselines == [(3, 4), (1, 3), (2, 3)]
    assert "50.0%        2/4  95% CI 15.0% to 85.0%" in cli("score", *files).out


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (list(TEXTS.items())[1:], "no answer to question_id 3"),
        ([*TEXTS.items(), (99, "left")], "answers question_id 99"),
        ([*TEXTS.items(), (2, "left")], "repeats question_id 2"),
    ],
)
def test_a_missing_unknown_or_repeated_id_is_named(cli, tmp_path, texts, message):
    assert message in cli("score", *write_run(tmp_path, texts), code=2).err


def test_where_narrows_and_needs_only_those_answers(cli, tmp_path):
    files = write_run(tmp_path, [(1, "left")])
    printed = cli("score", *files, "--where", "Room=HALL", "--where", "angle=180.0", "--json")
    assert counts(json.loads(printed.out)["total"]) == (1, 1)
    assert "Did you mean 'room'?" in cli("score", *files, "--where", "rom=hall", code=2).err
    assert "hall, null, yard" in cli("score", *files, "--where", "room=attic", code=2).err


@pytest.mark.parametrize(
    ("original", "mirror", "consistent"),
    [("left", "right", 1), ("right", "left", 1), ("left", "left", 0), ("?", "?", 0)],
)
def test_a_consistent_model_changes_sides_in_a_mirror(cli, tmp_path, original, mirror, consistent):
    gold = [
        {"question_id": "a", "answer": "left"},
        {"question_id": "a-flip", "answer": "right", "flipped": True},
    ]
    files = write_run(tmp_path, [("a", original), ("a-flip", mirror)], gold)
    score = json.loads(cli("score", *files, "--json").out)
    assert counts(score["mirror_consistency"]) == (consistent, 1)


def test_a_folder_of_gold_and_answers_alone_is_a_run(tmp_path):
    write_run(tmp_path / "mine", TEXTS.items())
    run = load_run(tmp_path / "mine")
    assert run.info.model == str((tmp_path / "mine").resolve())  # another "mine" is another model
    assert describe_runs({"mine": run.score()}).splitlines() == [
        "      aligned  unaligned   total",
        "mine   100.0%      50.0%   50.0%        2/4  95% CI 15.0% to 85.0%",
    ]


def test_runs_are_compared_on_what_neither_trained_on(cli, tmp_path):
    write_run(tmp_path / "a", TEXTS.items())
    write_run(tmp_path / "b", (TEXTS | {"1": "left", "3": "right"}).items())
    write_json(tmp_path / "b" / "score.json", {"seen_in_training": 1, "seen_ids": [3]})
    result = json.loads(cli("compare", tmp_path / "a", tmp_path / "b", "--json").out)
    assert (counts(result["first"]), counts(result["second"])) == ((2, 3), (3, 3))
    assert (result["only_second"], result["seen_in_training"]) == (1, 1)


def test_runs_of_two_benchmarks_with_the_same_ids_are_not_compared(cli, tmp_path):
    write_run(tmp_path / "a", TEXTS.items())
    write_run(tmp_path / "b", TEXTS.items(), [row | {"image": "other.png"} for row in GOLD])
    assert "not the same question" in cli("compare", tmp_path / "a", tmp_path / "b", code=2).err


@given(st.integers(0, 700), st.integers(1, 700))
def test_the_statistics_agree_with_scipy(first, second):
    oracle = binomtest(first, first + second)
    assert mcnemar(first, second) == pytest.approx(oracle.pvalue, rel=1e-6)
    assert wilson(first, first + second) == pytest.approx(oracle.proportion_ci(method="wilson"))

import pytest

from llava_perspective.data.recipe import load_recipe
from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import read_items
from llava_perspective.formats.tables import read_table
from llava_perspective.workflows.train_config import TrainConfig, read_config


@pytest.fixture
def saved(tmp_path):
    def save(name, text):
        (tmp_path / name).write_bytes(text.encode())
        return tmp_path / name

    return save


def test_yaml_keys_and_keywords_may_be_in_any_case(saved):
    config = read_config(saved("a.yaml", "Max_Steps: 3\r\nimage_fit: SQUASH\r\nreport_to: Mine"))
    assert config == TrainConfig(max_steps=3, image_fit="squash", report_to="Mine")
    recipe = load_recipe(saved("b.yaml", "Extends: rotation\nCounts: {COT: All}"))
    assert (recipe.scheme, recipe.counts.cot) == ("rotation", "all")


def test_a_key_given_in_two_cases_is_refused(saved):
    with pytest.raises(UserError, match="Seed"):
        read_config(saved("a.yaml", "seed: 1\nSeed: 2"))


def test_a_speaker_may_be_in_any_case(saved):
    text = '[{"conversations": [{"from": "Human", "value": "A"}, {"from": " GPT", "value": "B"}]}]'
    (item,) = read_items(saved("a.json", text))
    assert [(t.speaker, t.value) for t in item.conversations] == [("human", "A"), ("gpt", "B")]


@pytest.mark.parametrize(
    ("name", "text", "complaint"),
    [
        ("a.json", '[\n{"id": NaN}]', "a.json, line 2: .* at 'NaN}]'"),
        ("a.jsonl", '\n\n{"id": NaN}', "a.jsonl, line 3: .* at 'NaN}'"),
        ("a.json", " \n", "a.json is empty"),
    ],
)
def test_broken_json_is_quoted_where_it_breaks(name, text, complaint, saved):
    with pytest.raises(UserError, match=complaint):
        read_items(saved(name, text))


def test_excels_separator_hint_is_passed_over(saved):
    (row,) = read_table(saved("a.csv", "sep=;\r\nid;azimuth\r\n7;1,5\r\n"))
    assert row.cells == {"id": "7", "azimuth": "1,5"}
    assert row.place.endswith("line 3")

import pytest
import torch

from llava_perspective import add_tokens
from llava_perspective.hosts import load_host
from llava_perspective.modeling.decoding import Prompt
from llava_perspective.modeling.rows import matrices
from llava_perspective.tokens.rotation import ROTATION
from tests.logits import next_logits
from tests.tiny import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_adding_tokens_never_shrinks_a_matrix_or_changes_an_old_logit(family, tiny, tiny_data):
    host = load_host(tiny(family))
    prompts, old = [Prompt(tiny_data / "images" / "wide.png", "which side")], len(host.tokenizer)
    before, rows = next_logits(host, prompts), [each.clone() for each in matrices(host.model)]
    ids = add_tokens(host.model, host.tokenizer, "rotation")

    assert ids == list(range(old, old + 702))
    assert [len(m) for m in matrices(host.model)] == [max(len(r), old + 702) for r in rows]
    torch.testing.assert_close(next_logits(host, prompts)[:, :old], before[:, :old])
    for matrix, earlier in zip(matrices(host.model), rows, strict=True):
        spare = earlier[old : old + 702]  # a padded matrix's unused rows are started afresh
        assert (matrix[old : old + len(spare)] != spare).any(1).all()
    text = "left <OBJECT_START><OBJ_TOY><X_1><Y_335><OBJECT_END>"
    assert host.detokenize(host.tokenizer(text).input_ids) == text


def test_tokens_that_exist_keep_their_ids_and_rows(tiny):
    host = load_host(tiny("smolvlm"))
    first = add_tokens(host.model, host.tokenizer, "rotation")
    with torch.no_grad():
        matrices(host.model)[0][first] += 1
    trained, size = matrices(host.model)[0][first].clone(), len(host.tokenizer)
    assert add_tokens(host.model, host.tokenizer, "rotation") == first
    add_tokens(host.model, host.tokenizer, "embodiment_coco")
    assert len(host.tokenizer) == size + 20  # the coordinates are shared
    assert host.tokenizer.convert_tokens_to_ids(ROTATION.vocabulary) == first
    assert torch.equal(matrices(host.model)[0][first], trained)


def test_a_text_control_leaves_the_tokenizer_alone(tiny):
    host = load_host(tiny("smolvlm"))
    before = host.tokenizer.get_vocab()
    assert add_tokens(host.model, host.tokenizer, "rotation_text") == []
    assert host.tokenizer.get_vocab() == before


def test_neighbouring_coordinates_start_near_each_other(tiny):
    host = load_host(tiny("smolvlm"))
    add_tokens(host.model, host.tokenizer, "rotation")
    ids = host.tokenizer.convert_tokens_to_ids(["<X_100>", "<X_102>", "<X_130>", "<X_300>"])
    rows = matrices(host.model)[0][ids]
    near, middle, far = (rows[1:] - rows[0]).norm(dim=1).tolist()
    assert 0 < near < middle < far

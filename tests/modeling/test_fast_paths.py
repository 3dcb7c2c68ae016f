"""Each fast path against the stock model, fed by its own processor, one sequence at a time."""

import pytest
import torch

from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import Item, Turn
from llava_perspective.hosts import load_host
from llava_perspective.images import load_image
from llava_perspective.modeling.batches import collate
from llava_perspective.modeling.decoding import Prompt, generate
from llava_perspective.modeling.examples import make_examples, read_training_data
from llava_perspective.modeling.features import FeatureCache
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.rows import grow_vocabulary, matrices
from llava_perspective.tokens.rotation import ROTATION
from tests.logits import next_logits
from tests.stock import stock_answer, stock_logits
from tests.tiny import FAMILIES, needs_current_libraries


@pytest.fixture(params=FAMILIES)
def host(request, tiny):
    host = load_host(tiny(request.param))
    grow_vocabulary(host.model, host.tokenizer, ROTATION)
    return host


@pytest.fixture
def data(tiny_data):
    data = read_training_data(tiny_data / "train.json")
    talk = [("human", "<image>\nwhich side"), ("gpt", "left"), ("human", "the cube"), ("gpt", "is")]
    data.items.append(Item(image="wide.png", conversations=tuple(Turn(*turn) for turn in talk)))
    return data


def prompts_of(data):
    return [
        Prompt(
            item.image and data.image_folder / item.image,
            item.conversations[0].value.split("\n")[-1],
        )
        for item in data.items
    ]


def stock_loss(host, examples):
    total = 0
    for example in examples:
        images = [load_image(example.image)] if example.image else []
        loss = host.model(**host.stock_inputs([example.text], images)).loss
        total = total + loss * example.text.labelled.sum()
    return total


def assert_same_loss_and_gradients(host, data, tmp_path):
    examples = make_examples(host, data, 1024)
    host.model.requires_grad_(True)
    trained = [*host.projector.parameters(), *host.decoder.layers.parameters()]
    expected = stock_loss(host, examples)
    *wanted, row_gradients = torch.autograd.grad(expected, [*trained, matrices(host.model)[0]])

    learner = Learner(host, host.model, ROTATION, whole_embeddings=False)
    learner.cache = FeatureCache(tmp_path, 1 << 30, {example.image for example in examples})
    for images_to_encode in (3, 0):
        batch = collate(examples, host, learner.cache)
        assert len(batch.pixels) == images_to_encode
        loss = learner(batch)
        *found, own = torch.autograd.grad(loss, [*trained, learner.rows.own])
        torch.testing.assert_close(loss, expected.float(), rtol=1e-5, atol=0)
        torch.testing.assert_close(found, wanted, rtol=1e-3, atol=2e-3)
        torch.testing.assert_close(own[0], row_gradients[learner.rows.ids], rtol=1e-3, atol=2e-3)
    return batch


def test_shared_prefixes_and_cached_features_give_the_stock_loss_and_gradients(
    host, data, tmp_path
):
    batch = assert_same_loss_and_gradients(host, data, tmp_path)
    image_tokens = sum(layout.tokens for layout in batch.layouts.values())
    assert (batch.packed.ids < 0).sum() == image_tokens  # each image is run once


@needs_current_libraries
def test_eager_attention_shares_exactly_too(host, data, tmp_path):
    host.decoder.config._attn_implementation = "eager"
    assert not assert_same_loss_and_gradients(host, data, tmp_path).packed.plain


def test_prompts_give_the_stock_logits(host, data):
    prompts = prompts_of(data)
    expected = torch.stack([stock_logits(host, prompt) for prompt in prompts])
    torch.testing.assert_close(next_logits(host, prompts), expected, rtol=1e-4, atol=1e-4)


def test_batched_answers_equal_the_stock_models_one_at_a_time(host, data, monkeypatch):
    monkeypatch.setattr("llava_perspective.modeling.keys.SPARE_COLUMNS", 4)  # so that it grows
    prompts = prompts_of(data)
    # Many stop tokens make the random answers end at different steps, so that rows are dropped.
    host.stop_ids = frozenset(range(5, len(host.tokenizer), 7))
    expected = [stock_answer(host, prompt, 10) for prompt in prompts]
    for batch_size in (1, 2, 32):
        replies = dict(generate(host, prompts, 10, batch_size))
        assert [replies[index].text for index in range(len(prompts))] == expected
    assert len({len(text) for text in expected}) > 1


def test_batches_shrink_until_they_fit_the_memory(tiny, data):
    host, prompts = load_host(tiny("upstream")), prompts_of(data)
    expected, room = dict(generate(host, prompts, 4)), 1

    def overflow(_, inputs):
        if len(inputs[0]) > room:
            raise torch.cuda.OutOfMemoryError

    host.projector.register_forward_pre_hook(overflow)
    assert dict(generate(host, prompts, 4)) == expected
    room = 0
    with pytest.raises(UserError, match="even one question"):
        dict(generate(host, prompts, 4))


@needs_current_libraries
def test_cudnn_attention_is_off_only_while_we_answer(tiny, data):
    host, seen = load_host(tiny("upstream")), set()
    enabled = torch.backends.cuda.cudnn_sdp_enabled
    host.decoder.register_forward_pre_hook(lambda *_: seen.add(enabled()))
    for _ in generate(host, prompts_of(data), 2, batch_size=4):
        assert enabled()
    assert seen == {False}


def test_an_overflow_is_not_passed_off_as_an_answer(tiny, data):
    host = load_host(tiny("upstream"))
    next(host.projector.parameters()).data.fill_(torch.inf)
    with pytest.raises(UserError, match="NaN or infinity"):
        dict(generate(host, prompts_of(data), 4))


def test_a_sliding_window_takes_the_plain_path(tiny, data, tmp_path):
    host = load_host(tiny("llava_onevision"))
    grow_vocabulary(host.model, host.tokenizer, ROTATION)
    config = host.decoder.config
    config.use_sliding_window, config.sliding_window = True, 12
    config.layer_types = ["sliding_attention"] * config.num_hidden_layers
    host.decoder.has_sliding_layers = True
    assert assert_same_loss_and_gradients(host, data, tmp_path).packed.plain
    prompts = prompts_of(data)[:3]
    answers = [reply.text for _, reply in generate(host, prompts, 6)]
    assert answers == [stock_answer(host, prompt, 6) for prompt in prompts]


def test_only_answers_and_their_ends_carry_loss(host, data):
    for item, example in zip(data.items, make_examples(host, data, 1024), strict=True):
        labels = example.text.ids[example.text.labelled].tolist()
        answers = [turn.value for turn in item.conversations[1::2]]
        assert host.detokenize(labels).replace(" ", "") == "".join(answers).replace(" ", "")
        assert labels[-1] in host.stop_ids
        assert sum(label in host.stop_ids for label in labels) == len(answers)
        prompt = host.tokenize(item.conversations[:1], bool(item.image)).ids
        assert example.text.ids[: example.text.labelled.argmax()].tolist() == prompt.tolist()

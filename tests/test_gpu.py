"""`make test-gpu`: what one GPU computes, beside the CPU and beside the stock loop."""

import json
import sys
from unittest import mock

import numpy as np
import pytest
import torch

from llava_perspective.hosts import load_host
from llava_perspective.hosts.upstream.evaluation import run_module
from llava_perspective.modeling.decoding import Prompt, beam_search, generate
from llava_perspective.modeling.warped import WarpedPixels, WarpedTokens
from llava_perspective.warping.cameras import Camera
from llava_perspective.warping.motion import Motion, simple_move
from llava_perspective.warping.surfaces import Surface
from llava_perspective.workflows.export import export
from llava_perspective.workflows.scenes import render_scenes
from tests.logits import next_logits
from tests.tiny import FAMILIES, HOSTS, PICTURES, make_data, make_items
from tests.training import (
    LAUNCHER,
    as_flags,
    fit,
    free_port,
    losses,
    run,
    train_flags,
    upstream_flags,
)

pytestmark = pytest.mark.gpu
ITEMS = make_items()[:9]


@pytest.fixture(autouse=True)
def exact_float32():
    assert torch.cuda.is_available()
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        yield


@pytest.fixture
def data(tmp_path):
    return make_data(tmp_path / "data", ITEMS, schedule=(1 / 3,))


def on_the_cpu():
    return mock.patch("torch.cuda.is_available", return_value=False)


def prompts_of(data):
    asked = [(item.image, item.conversations[0].value.split("\n")[-1]) for item in ITEMS]
    return [Prompt(data / "images" / image, text) for image, text in asked]


def assert_memorised(model, data, **options):
    host = load_host(model, **options)
    assert host.device.type == "cuda"
    replies = dict(generate(host, prompts_of(data)))
    answers = [replies[index].text for index in range(len(ITEMS))]
    assert answers == [item.conversations[1].value for item in ITEMS]


def warped_prompts(data):
    image, size = data / "images" / "wide.png", PICTURES["wide.png"][0]
    wall = Surface(np.full(size[::-1], 2, dtype="f4"), Camera.from_field_of_view(60, size))
    motion = Motion(wall, simple_move(wall, 20, (0.5, 0, 0), 0))
    views = [WarpedTokens(image, lambda: motion, by) for by in ("adaptive", "nearest")]
    views += [WarpedPixels(image, lambda: motion, "backward-pixels")]
    return [Prompt(view, "which side") for view in views]


@pytest.mark.parametrize("family", FAMILIES)
def test_logits_and_answers_are_the_cpus(family, tiny, data):
    host = load_host(tiny(family), precision="float32")
    prompts = prompts_of(data) + warped_prompts(data)
    with on_the_cpu():
        reference = load_host(tiny(family))
    assert (host.device.type, reference.device.type) == ("cuda", "cpu")
    expected = next_logits(reference, prompts)
    torch.testing.assert_close(next_logits(host, prompts).cpu(), expected, rtol=1e-3, atol=1e-3)
    assert dict(generate(host, prompts, 8)) == dict(generate(reference, prompts, 8))
    assert beam_search(host, prompts[0], 4, 2) == beam_search(reference, prompts[0], 4, 2)
    for precision in ("bfloat16", "float16"):
        found = next_logits(load_host(tiny(family), precision=precision), prompts).cpu()
        assert (found - expected).norm() < 0.05 * expected.norm()


@pytest.mark.parametrize("family", HOSTS)
def test_training_takes_the_cpus_steps(family, tiny, data, tmp_path):
    exact = {"bf16": False} if family == "upstream" else {"precision": "float32"}
    for name, visible in (("gpu", {}), ("cpu", {"CUDA_VISIBLE_DEVICES": ""})):
        run(*command(family, tiny(family), data, tmp_path / name, 10, **exact), **visible)
    assert losses(tmp_path / "gpu") == pytest.approx(losses(tmp_path / "cpu"), rel=5e-3)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_model_memorises_in_bfloat16_and_so_does_its_export(family, tiny, data, tmp_path):
    assert fit(family, tiny(family), data, tmp_path / "out", 150, 9).host.device.type == "cuda"
    assert_memorised(tmp_path / "out", data)
    assert_memorised(export(tmp_path / "out", tmp_path / "llava"), data)


@pytest.mark.parametrize("bits", [4, 8, 16])
@pytest.mark.parametrize("family", HOSTS)
def test_a_quantised_or_float16_model_memorises(family, bits, tiny, data, tmp_path):
    half = {"fp16": True} if family == "upstream" else {"precision": "float16"}
    fit(family, tiny(family), data, tmp_path / "out", 150, 9, bits=bits, **half if bits > 8 else {})
    assert_memorised(tmp_path / "out", data)


def command(family, model, data, out, steps, **more):
    if family == "upstream":
        flags = upstream_flags(model, data, out, steps, 9, **more)
        return [sys.executable, "-m", "llava_perspective.finetune", *flags]
    flags = train_flags(model, data, out, steps, 9, **more)
    return [sys.executable, "-m", "llava_perspective", *flags]


@pytest.mark.parametrize("zero", ["zero2", "zero3"])
@pytest.mark.parametrize("family", ["upstream", "llava"])
def test_a_model_memorises_under_deepspeed(family, zero, tiny, data, tmp_path):
    out = tmp_path / "out"
    more = {"deepspeed": zero, "gradient_checkpointing": True, "save_steps": 100}
    flags = command(family, tiny(family), data, out, 150, **more)[3:]
    program = [LAUNCHER] if family == "upstream" else ["--module", "llava_perspective"]
    run("deepspeed", "--num_gpus", 1, "--master_port", free_port(), *program, *flags)
    assert_memorised(out, data)


def test_upstreams_own_loop_gives_our_answers(tiny, data, tmp_path):
    fit("upstream", tiny("upstream"), data, tmp_path / "out", 150, 9)
    rows = [
        {"question_id": index, "image": str(prompt.image), "text": prompt.text}
        for index, prompt in enumerate(prompts_of(data))
    ]
    (tmp_path / "questions.jsonl").write_text("\n".join(map(json.dumps, rows)))
    files = {"question-file": tmp_path / "questions.jsonl", "answers-file": tmp_path / "a.jsonl"}
    flags = as_flags(**files, **{"model-path": tmp_path / "out", "temperature": 0})
    run_module("llava.eval.model_vqa", flags)
    answers = [json.loads(line)["text"] for line in files["answers-file"].read_text().splitlines()]
    assert answers == [item.conversations[1].value for item in ITEMS]


def test_a_grounded_model_trains_with_soft_targets_and_is_analysed(cli, tiny, tmp_path):
    scenes, base, built, out = (tmp_path / name for name in ("scenes", "base", "built", "out"))
    render_scenes(48, 0, scenes, preset="varied", size=96)
    source = as_flags(coco=scenes, split="train")
    shape = as_flags(layers=1, image_size=64, mlp_width=32, language_layers=1)
    cli("ground", "--model", tiny("smolvlm"), *source, *shape, "--out", base)
    cli("data", "build", "scene3d", *source, "--out", built)
    fit("smolvlm", base, built, out, 40, 8, soft_targets=6)
    assert losses(out)[-1] < 0.8 * losses(out)[0]

    stimuli = as_flags(gold=scenes / "gold.jsonl", images=scenes / "train", permutations=20)
    cli("analyze", out, *stimuli, "--out", tmp_path / "gpu")
    with on_the_cpu():
        cli("analyze", out, *stimuli, "--out", tmp_path / "cpu")
    found, expected = (
        np.load(tmp_path / side / "out" / "projector.npy") for side in ("gpu", "cpu")
    )
    assert np.linalg.norm(found - expected) < 0.05 * np.linalg.norm(expected)

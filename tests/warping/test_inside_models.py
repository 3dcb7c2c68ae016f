import json

import numpy as np
import pytest
import torch
import transformers
from PIL import Image

from llava_perspective.errors import UserError
from llava_perspective.hosts import load_host
from llava_perspective.modeling.decoding import Prompt
from llava_perspective.modeling.host import Pixels
from llava_perspective.modeling.warped import WarpedPixels, WarpedTokens
from llava_perspective.warping.cameras import Camera
from llava_perspective.warping.methods import METHODS
from llava_perspective.warping.motion import Motion, simple_move
from llava_perspective.warping.surfaces import Surface
from llava_perspective.warping.viewpoint import Viewpoint
from llava_perspective.workflows.warped import viewpoint_prompt
from tests.logits import next_logits
from tests.stock import stock_logits
from tests.tiny import FAMILIES

QUESTION = "Is it left or right?"


@pytest.fixture(scope="module", params=FAMILIES)
def host(request, tiny):
    return load_host(tiny(request.param))


def ramp(size, shift=(0, 0)):
    """A picture whose red is x and whose green is y."""
    x, y = np.meshgrid(np.arange(size[0]) + shift[0], np.arange(size[1]) + shift[1])
    return Image.fromarray(np.dstack([x, y, 0 * x]).clip(0, 255).astype("u1"))


def step_before_a_wall(size, shift):
    """The motion that slides the picture by `shift` pixels. Its depth map is of half the size."""
    camera = Camera(100, 100, size[0] / 2, size[1] / 2, *size)
    surface = Surface(np.full((size[1] // 2, size[0] // 2), 2, dtype="f4"), camera)
    return lambda: Motion(surface, simple_move(surface, 0, (shift[0] / 50, shift[1] / 50, 0), 0))


@pytest.mark.parametrize("size", [(150, 70), (90, 130)])
def test_with_no_motion_every_method_gives_the_plain_logits(host, tmp_path, size):
    image = tmp_path / "noise.png"
    Image.fromarray(np.random.default_rng(0).integers(256, size=(*size[::-1], 3), dtype="u1")).save(
        image
    )
    depth = np.random.default_rng(0).uniform(1, 5, size[::-1]).astype("f4")
    still = Motion(Surface(depth, Camera.from_field_of_view(60, size)), np.eye(4))
    views = [
        WarpedTokens(image, lambda: still, by) for by in ("adaptive", "nearest", "forward-tokens")
    ]
    views += [
        WarpedPixels(image, lambda: still, by) for by in ("backward-pixels", "forward-pixels")
    ]
    logits = next_logits(host, [Prompt(view, QUESTION) for view in views])
    plain = stock_logits(host, Prompt(image, QUESTION))
    torch.testing.assert_close(logits, plain.expand_as(logits), atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(("size", "shift"), [((240, 170), (70, -20)), ((170, 240), (-30, 90))])
def test_depth_follows_the_picture_through_the_models_resizing(host, tmp_path, size, shift):
    ramp(size).save(tmp_path / "ramp.png")
    warped = WarpedTokens(tmp_path / "ramp.png", step_before_a_wall(size, shift)).pixels(host)
    expected, patch = host.prepare(ramp(size, shift)).values, host.patch_size
    per_level = (host.prepare(Image.new("RGB", size, "white")).values - expected).max() / 255

    checked = 0
    for tile, row, column in np.ndindex(*warped.valid.shape):
        left, top, right, bottom = warped.layout.boxes[tile]
        scale = np.divide(size, (right - left, bottom - top))
        centre = (np.array([column, row]) * patch + patch // 2 - (left, top)) * scale
        if ((centre < scale) | (centre > size - scale)).any():
            continue  # padding
        source = centre + shift
        if ((source < -scale) | (source > size + scale)).any():
            assert not warped.valid[tile, row, column]
        elif ((source > 2 * scale) & (source < size - 2 * scale)).all():
            at = (tile, slice(2), row * patch + patch // 2, column * patch + patch // 2)
            assert warped.valid[tile, row, column]
            assert (warped.values[at] - expected[at]).abs().max() < (scale.max() + 2) * per_level
            checked += 1
    assert checked > 2


class Fixed:
    def __init__(self, pixels):
        self.pixels = lambda host: pixels


def test_what_has_no_source_does_not_reach_the_answer(host, tmp_path):
    ramp((120, 120)).save(tmp_path / "ramp.png")
    pixels = WarpedTokens(tmp_path / "ramp.png", step_before_a_wall((120, 120), (70, 0))).pixels(
        host
    )
    cell = host.patch_size * host.merge
    empty = torch.nn.functional.max_pool2d(pixels.valid.float(), host.merge) == 0
    empty = empty.repeat_interleave(cell, 1).repeat_interleave(cell, 2)[:, None]
    assert 0 < host.shown(pixels).sum() < pixels.layout.tokens
    scribbled = Pixels(pixels.values + 3 * empty, pixels.layout, pixels.valid)
    unmasked = Pixels(pixels.values, pixels.layout)
    logits = next_logits(host, [Prompt(Fixed(p), QUESTION) for p in (pixels, scribbled, unmasked)])
    assert not torch.allclose(logits[0], logits[2], atol=1e-6)
    if host.family != "qwen2_5_vl":  # whose tower takes no mask
        torch.testing.assert_close(logits[0], logits[1])


@pytest.fixture
def room(tmp_path):
    ramp((96, 64)).save(tmp_path / "room.png")
    np.save(tmp_path / "depth.npy", np.full((64, 96), 2.0))
    (tmp_path / "pose.txt").write_text("0.5 0 0 0 0 0 1")
    return tmp_path / "room.png"


def test_eval_runs_every_method_from_a_gold_file(cli, tiny, room, tmp_path):
    row = {"question_id": 1, "image": room.name, "text": QUESTION, "answer": "left"}
    row |= {"depth": "depth.npy", "intrinsics": [80, 80, 48, 32], "target_pose": "pose.txt"}
    row |= {"source_pose": np.eye(4).tolist(), "target_image": room.name}
    (tmp_path / "gold.jsonl").write_text(json.dumps(row | {"markers": [[40, 9], [70, 9]]}))
    command = ("eval", tiny("smolvlm"), tmp_path / "gold.jsonl", "--images", tmp_path)
    for method in METHODS:
        cli(*command, "--warp", method, "--max-new-tokens", 1, "--out", tmp_path / method)
        assert ("0.50 m right" in (tmp_path / method / "questions.jsonl").read_text()) == (
            method == "words"
        )
    assert json.loads((tmp_path / "oracle/score.json").read_text())["total"]["correct"] == 1

    (tmp_path / "gold.jsonl").write_text(json.dumps(row | {"target_pose": [0] * 12}))
    error = cli(*command, "--warp", "nearest", "--out", tmp_path / "bad", code=2).err
    assert "target_pose of question 1 is no rigid motion" in error


def test_a_move_and_the_same_pose_give_the_same_view(tiny, room, tmp_path):
    host, given = load_host(tiny("smolvlm")), {"depth": tmp_path / "depth.npy", "fov": 60}
    viewpoints = (
        Viewpoint(move="0.5,0,0", **given),
        Viewpoint(target_pose=tmp_path / "pose.txt", **given),
    )
    prompts = [viewpoint_prompt(room, QUESTION, viewpoint) for viewpoint in viewpoints]
    moved, posed, plain = next_logits(host, [*prompts, Prompt(room, QUESTION)])
    torch.testing.assert_close(moved, posed)
    assert not torch.allclose(moved, plain)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ("--depth {} --fov 60", "--orbit"),
        ("--depth {} --orbit 30", "--fov"),
        ("--fov 60 --orbit -30", "--depth-model"),
        ("--depth {} --fov 60 --move -1,0", "RIGHT,DOWN,FORWARD"),
        ("--depth {} --fov 60 --turn 180", "Nothing of"),
    ],
)
def test_ask_says_what_is_missing_before_it_loads_a_model(cli, room, options, remedy):
    options = [word.format(room.with_name("depth.npy")) for word in options.split()]
    assert remedy in cli("ask", "no-such-model", room, QUESTION, *options, code=2).err


@pytest.mark.parametrize("kind", ["metric", "relative"])
def test_ask_estimates_depth_with_a_named_model(cli, tiny, room, tmp_path, kind):
    backbone = transformers.Dinov2Config(
        hidden_size=16,
        num_hidden_layers=4,
        num_attention_heads=2,
        out_indices=[1, 2, 3, 4],
        reshape_hidden_states=False,
    )
    config = transformers.DepthAnythingConfig(
        backbone_config=backbone,
        reassemble_hidden_size=16,
        neck_hidden_sizes=[8] * 4,
        fusion_hidden_size=8,
        depth_estimation_type=kind,
        max_depth=20,
    )
    model = tmp_path / "estimator"
    transformers.DepthAnythingForDepthEstimation(config).save_pretrained(model)
    transformers.DPTImageProcessor(size={"height": 56, "width": 56}).save_pretrained(model)
    options = ("--depth-model", model, "--fov", 60, "--orbit", 30, "--max-new-tokens", 1)
    outcome = cli("ask", tiny("smolvlm"), room, QUESTION, *options)
    assert ("relative depth" in outcome.err) == (kind == "relative")

    step = Viewpoint(move="1,0,0", depth_model=str(model), fov=60)
    if kind == "relative":
        with pytest.raises(UserError, match="metric depth model"):
            viewpoint_prompt(room, QUESTION, step)
    else:
        depth = viewpoint_prompt(room, QUESTION, step).image.motion().surface.depth
        np.testing.assert_allclose(depth, np.full((64, 96), 10), atol=0.5)

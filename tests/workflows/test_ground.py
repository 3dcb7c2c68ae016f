import math
import shutil
from functools import partial
from unittest import mock

import pytest
import torch
from safetensors.torch import load_file

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import read_info
from llava_perspective.hosts import load_host
from llava_perspective.hosts.narrowing import narrow_mlps
from llava_perspective.hosts.shallow import ShallowTower
from llava_perspective.images import load_image
from llava_perspective.modeling.grounding import votes
from llava_perspective.modeling.grounding.fitting import Fitting, GroundConfig
from llava_perspective.scene import Box, Instance, Scene, mirror
from llava_perspective.workflows.scenes import render_scenes
from tests.training import as_flags, fit

PERSON = Instance("1", "person", "person", Box(0, 0, 30, 50), azimuth=90, position=(0, 0, 5))
CUBE = Instance("2", "cube", "shape", Box(150, 75, 50, 25), position=(1, 0, 6))
SCENE = Scene("1", "a.png", (200, 100), (CUBE, PERSON))
NAMES = {"cube": 0, "person": 1}


@pytest.fixture(scope="module")
def scenes(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scenes") / "coco"
    render_scenes(6, 0, folder, preset="varied", size=96)
    return folder


@pytest.fixture
def ground(cli, tiny, scenes):
    def run(out, *more, code=0, **changes):
        settings = {"model": tiny("smolvlm"), "coco": scenes, "split": "train", "out": out}
        settings |= {"layers": 1, "image_size": 64, "batch_size": 3, "epochs": 2}
        return cli("ground", *as_flags(**settings | changes), *more, code=code)

    return run


def test_the_truth_is_each_boxs_cover_and_the_angles_from_the_reference():
    truth = votes.truth_of(SCENE, NAMES, 4)
    cube, person = truth.cover.view(2, 4, 4)
    assert cube.nonzero().tolist() == [[3, 3]]
    assert person[:2, 0].tolist() == pytest.approx([0.6, 0.6])
    assert person.sum() == pytest.approx(1.2)
    assert truth.angles.isnan().tolist() == [[True, False, False, False], [False, True, True, True]]
    # Beyond the person and to the image's right, where 0 is away and 90 the image's left.
    assert math.degrees(truth.angles[0, 1]) % 360 == pytest.approx(315)
    mirrored = votes.truth_of(mirror(SCENE), NAMES, 4)
    assert torch.allclose(mirrored.cover.view(2, 4, 4), truth.cover.view(2, 4, 4).flip(2))
    assert mirrored.angles[1, 0].rad2deg() == pytest.approx(270)


def test_votes_that_lower_the_loss_name_the_things_and_give_their_angles():
    truth, patches = votes.truth_of(SCENE, NAMES, 4), torch.arange(16)
    cast = torch.zeros(16, votes.channel_count([*NAMES]), requires_grad=True)
    optimizer = torch.optim.Adam([cast], 0.05)
    for _ in range(150):
        optimizer.zero_grad()
        loss, errors = votes.loss_of(cast, patches, truth)
        loss.backward()
        optimizer.step()
    assert errors.nan_to_num().max() < 2
    assert (cast[:, 0] > 0.3).nonzero().flatten().tolist() == [15]
    assert (cast[:, votes.PLACE_TERMS] > 0.3).nonzero().flatten().tolist() == [0, 4]


def test_an_image_with_nothing_large_enough_to_see_teaches_silence():
    speck = Instance("1", "cube", "shape", Box(0, 0, 1, 1))
    truth = votes.truth_of(Scene("1", "a.png", (200, 100), (speck,)), NAMES, 4)
    quiet = torch.zeros(16, votes.channel_count([*NAMES]))
    assert votes.loss_of(quiet, torch.arange(16), truth)[0] == 0
    assert votes.loss_of(quiet + 1, torch.arange(16), truth)[0] > 0


def test_the_stock_model_sums_each_tokens_votes(tiny, scenes):
    host = load_host(tiny("smolvlm"), precision="float32")
    tower = ShallowTower(host, layers=1, channels=3)
    torch.nn.init.normal_(tower.head.weight)
    pixels = host.prepare(load_image(next((scenes / "train").iterdir())))
    tower.standardise(pixels.values)
    directions, background = torch.randn(3, 64), torch.randn(64)
    tower.install(directions, background)
    summed = tower(pixels.values, torch.arange(64)[None]).view(4, 2, 4, 2, 3).sum((1, 3))
    (tokens,) = host.project(host.encode([pixels]), [pixels.layout])
    assert torch.allclose(tokens, summed.view(16, 3) @ directions + background, atol=1e-3)


def test_chosen_patches_vote_as_in_the_stock_tower_without_the_rest(tiny):
    host = load_host(tiny("smolvlm"), precision="float32")
    torch.manual_seed(0)
    tower = ShallowTower(host, layers=1, channels=3)
    torch.nn.init.normal_(tower.head.weight)
    images, patches = torch.randn(2, 3, 64, 64), torch.rand(2, 64).topk(9).indices
    everything = host.tower.embeddings(images, torch.ones(2, 8, 8, dtype=torch.bool))
    chosen = host.tower.encoder(inputs_embeds=everything.take_along_dim(patches[..., None], 1))
    expected = tower.head(host.tower.post_layernorm(chosen.last_hidden_state))
    assert torch.allclose(tower(images, patches), expected, atol=1e-4)


def test_narrowing_loses_nothing_that_the_kept_units_can_say(tiny):
    host = load_host(tiny("smolvlm"), precision="float32")
    torch.manual_seed(0)
    half = host.tower.config.intermediate_size // 2
    mlp, outputs = host.tower.encoder.layers[0].mlp, []
    mlp.register_forward_hook(lambda _, inputs, output: outputs.append(output))
    with torch.no_grad():
        # Each even unit has a quiet twin, which gives a fifth of the output.
        mlp.fc1.weight[1::2] = mlp.fc1.weight[::2].normal_(std=0.3)
        mlp.fc2.weight[:, 1::2] = mlp.fc2.weight[:, ::2].normal_() / 4
        sample, unseen = torch.randn(2, 8, 3, 64, 64)
        host.tower(unseen)
        narrow_mlps(host, sample, half)
        host.tower(unseen)
    assert (outputs[-1] - outputs[0]).norm() < 0.01 * outputs[0].norm()
    assert {layer.mlp.fc1.weight.shape[0] for layer in host.tower.encoder.layers} == {half}


def test_a_stopped_run_resumes_to_the_same_model(ground, tmp_path, monkeypatch):
    ground = partial(ground, mlp_width=8)
    monkeypatch.setattr("llava_perspective.workflows.ground.SAVE_SECONDS", 0)
    ground(tmp_path / "whole")
    batch = Fitting.batch

    def stop_at_the_third(fitting, step):
        if step == 2:
            raise KeyboardInterrupt
        return batch(fitting, step)

    with mock.patch.object(Fitting, "batch", stop_at_the_third):
        ground(tmp_path / "stopped", code=130)
    assert read_info(tmp_path / "stopped") is None
    with pytest.raises(UserError, match="only to resume"):
        load_host(tmp_path / "stopped" / "checkpoint-2")
    assert "other settings (seed 0 -> 1)" in ground(tmp_path / "stopped", seed=1, code=2).err
    assert "Resuming from" in ground(tmp_path / "stopped").err
    whole, resumed = (load_file(tmp_path / n / "model.safetensors") for n in ("whole", "stopped"))
    assert all(torch.equal(whole[name], resumed[name]) for name in whole)
    assert not list((tmp_path / "stopped").glob("checkpoint-*"))
    assert "finished" in ground(tmp_path / "stopped").err
    assert load_host(tmp_path / "stopped").tower.encoder.layers[0].mlp.fc1.out_features == 8


def test_a_checkpoint_knows_its_grounded_base(ground, cli, tiny, tiny_data, tmp_path):
    ground(tmp_path / "base")
    learner = fit("smolvlm", tmp_path / "base", tiny_data, tmp_path / "tuned")
    assert learner.update.on_output
    features = torch.randn(1, 64, 32)
    with torch.no_grad():
        trained, loaded, base = (
            host.projector(features)
            for host in (learner.host, *(load_host(tmp_path / n) for n in ("tuned", "base")))
        )
    assert torch.allclose(trained, loaded, atol=1e-5)
    assert not torch.allclose(trained, base, atol=1e-4)
    info = read_info(tmp_path / "tuned")
    assert "person" in info.grounded
    assert sum(name.startswith("base:") for name in info.fingerprints) == 6
    cli("export", tmp_path / "tuned", "--out", tmp_path / "merged")
    assert "sees only these things" in (tmp_path / "merged" / "README.md").read_text()
    ground(tmp_path / "base", "--overwrite", seed=1, learning_rate=0.01)
    for other in (tmp_path / "base", tiny("smolvlm")):
        with pytest.raises(UserError, match=r"another model \(tower"):
            load_host(tmp_path / "tuned", base=str(other))
    shutil.rmtree(tmp_path / "base")
    assert len(load_host(tmp_path / "merged").tower.encoder.layers) == 1


def test_what_cannot_be_grounded_is_refused(ground, tiny, scenes, tmp_path):
    out = tmp_path / "out"
    assert "has 2 layers" in ground(out, layers=3, code=2).err
    assert "9999 cannot be kept" in ground(out, mlp_width=9999, code=2).err
    assert "out of range" in ground(out, epochs=0, code=2).err
    assert "Only SmolVLM" in ground(out, model=tiny("llava"), code=2).err
    assert "6 image excluded" in ground(out, exclude=scenes / "train", code=2).err
    assert "holds the base model" in ground(tiny("smolvlm"), "--overwrite", code=2).err
    assert not out.exists()


def test_without_whitening_a_grounded_projector_is_left_alone(ground, tiny_data, tmp_path):
    ground(tmp_path / "base")
    settings = {"whiten": False, "projector_lr": None}
    learner = fit("smolvlm", tmp_path / "base", tiny_data, tmp_path / "tuned", **settings)
    assert not any(weight.requires_grad for weight in learner.host.projector.parameters())


def test_a_grounded_model_is_never_taken_for_the_published_one(ground, tiny, tiny_data, tmp_path):
    base = tmp_path / "base"
    ground(base)
    fit("smolvlm", tiny("smolvlm"), tiny_data, tmp_path / "plain")
    with pytest.raises(UserError, match="another, grounded tower"):
        load_host(tmp_path / "plain", base=str(base))
    with pytest.raises(UserError, match="trained at 64 pixels"):
        fit("smolvlm", base, tiny_data, tmp_path / "small", image_size=32)
    bare = shutil.copytree(base, tmp_path / "bare")
    for name in ("perspective.json", "training.json"):
        (bare / name).unlink()
    with pytest.raises(UserError, match="Give it as a local folder"):
        fit("smolvlm", bare, tiny_data, tmp_path / "blind")
    with pytest.raises(UserError, match="another, grounded tower"):
        load_host(tmp_path / "plain", base=str(bare))
    with mock.patch.object(Fitting, "batch", side_effect=KeyboardInterrupt):
        ground(base, "--overwrite", code=130)
    with pytest.raises(UserError, match="not finished"):
        load_host(base)


def test_a_language_model_keeps_only_its_first_layers(ground, tiny, tiny_data, tmp_path):
    ground(tmp_path / "base", language_layers=1)
    fit("smolvlm", tmp_path / "base", tiny_data, tmp_path / "tuned")
    assert len(load_host(tmp_path / "tuned").decoder.layers) == 1
    (kept,), whole = (
        load_host(each).decoder.layers for each in (tmp_path / "base", tiny("smolvlm"))
    )
    torch.testing.assert_close(kept.state_dict(), whole[0].state_dict())
    assert "language model has 2 layers" in ground(tmp_path / "o", language_layers=3, code=2).err


def test_a_step_runs_as_many_patches_as_asked_and_most_from_the_boxes(tiny, scenes):
    host = load_host(tiny("smolvlm"), precision="float32")
    tower = ShallowTower(host, layers=1, channels=3)
    config = GroundConfig(patches=8)
    fitting = Fitting(host, tower, [SCENE], scenes, [*NAMES], config, torch.float32)
    truth = votes.truth_of(SCENE, NAMES, fitting.side)
    chosen = fitting._choose_patches([truth] * 20)
    assert chosen.shape == (20, 8)
    assert (truth.cover.sum(0)[chosen] > 0).float().mean() > 0.9

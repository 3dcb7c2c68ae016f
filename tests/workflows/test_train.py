import io
import json
import pickle
import runpy
import shutil
import sys

import pytest
import torch
from safetensors.torch import load_file

import llava_perspective
from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import read_info
from llava_perspective.formats.dataset import ITEMS_FILE
from llava_perspective.hosts import load_host
from llava_perspective.modeling.batches import collate
from llava_perspective.modeling.decoding import Prompt
from llava_perspective.modeling.examples import make_examples, read_training_data
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.rows import matrices
from llava_perspective.workflows.export import export
from tests.logits import next_logits
from tests.tiny import FAMILIES, HOSTS, item, make_data, make_items, needs_current_libraries
from tests.training import ROOT, fit, train_flags, weights

on_both_hosts = pytest.mark.parametrize("family", HOSTS)


@on_both_hosts
@pytest.mark.parametrize(
    ("bad", "complaint"),
    [
        (item("odd", "wide.png", "pose", "<POSE_START><X_1>"), "'odd'.*unknown token <POSE_START>"),
        (item("odd", "wide.png", "pose", "<X_336>"), "'odd'.*unknown token <X_336>"),
        (item("odd", "wide.png", "pose", " "), "'odd'.*an answer is empty"),
        (item("odd", "wide.png", "pose", "x y " * 3000), "'odd'.*would cut its target"),
        (item("odd", "gone.png", "pose", "left"), "'odd'.*gone.png does not exist"),
        (item("odd", "wide.png", "<image>", "left"), "'odd'.*2 <image> and 1 image"),
        (None, "is empty"),
    ],
)
def test_bad_data_is_refused_before_the_first_step(family, bad, complaint, tiny, tmp_path):
    data = make_data(tmp_path / "data", [*make_items(), bad] if bad else [])
    with pytest.raises(UserError, match=complaint):
        fit(family, tiny(family), data, tmp_path / "out")
    assert not list((tmp_path / "out").glob("*"))


def test_a_template_that_masks_the_whole_target_is_refused(tiny, tiny_data, tmp_path):
    with pytest.raises(UserError, match=r"item 'wide.png-atomic'.*whole target is masked"):
        fit("upstream", tiny("upstream"), tiny_data, tmp_path, version="mpt")


@on_both_hosts
def test_tokens_with_no_manifest_need_their_scheme_named(family, tiny, tmp_path):
    data = make_data(tmp_path / "images-too")
    (data / "manifest.json").unlink()
    with pytest.raises(UserError, match="unknown token <OBJECT_START>"):
        fit(family, tiny(family), data, tmp_path / "out")


@on_both_hosts
def test_the_paper_preset_squashes_and_trains_every_row(family, tiny, tmp_path):
    family = "llava" if family == "smolvlm" else family
    learner = fit(
        family, tiny(family), make_data(tmp_path / "data", preset="paper"), tmp_path / "out", 3
    )
    info, base, loaded = (
        read_info(tmp_path / "out"),
        load_host(tiny(family)),
        load_host(tmp_path / "out"),
    )
    assert (info.preset, info.geometry.fit, loaded.geometry.fit) == ("paper", "squash", "squash")
    old = len(base.tokenizer)
    for before, trained, after in zip(
        *(matrices(h.model) for h in (base, learner.host, loaded)), strict=True
    ):
        assert torch.equal(trained, after)
        assert not torch.equal(before[:old], after[:old])


@on_both_hosts
def test_accumulating_and_checkpointing_gradients_change_nothing(family, tiny, tiny_data, tmp_path):
    name = "gradient_accumulation_steps" if family == "upstream" else "gradient_accumulation"
    fit(family, tiny(family), tiny_data, tmp_path / "whole", 4, 4)
    fit(
        family,
        tiny(family),
        tiny_data,
        tmp_path / "split",
        4,
        1,
        gradient_checkpointing=True,
        **{name: 4},
    )
    torch.testing.assert_close(
        weights(tmp_path / "split"), weights(tmp_path / "whole"), atol=5e-4, rtol=0
    )


@on_both_hosts
def test_a_folder_is_never_overwritten_by_another_run(family, tiny, tiny_data, tmp_path):
    fit(family, tiny(family), tiny_data, tmp_path / "out")
    written = (tmp_path / "out" / "perspective.safetensors").stat().st_mtime_ns
    fit(family, tiny(family), tiny_data, tmp_path / "out")  # the same run is done already
    with pytest.raises(UserError, match=r"other settings \(steps 2 -> 3"):
        fit(family, tiny(family), tiny_data, tmp_path / "out", steps=3)
    assert (tmp_path / "out" / "perspective.safetensors").stat().st_mtime_ns == written
    with pytest.raises(UserError, match="already holds"):
        fit(family, tiny(family), tiny_data, tiny(family))
    with pytest.raises(UserError, match="already holds"):
        fit(family, tiny(family), tiny_data, tiny_data)


@on_both_hosts
def test_another_base_or_vocabulary_is_refused_naming_both(family, tiny, tiny_data, tmp_path):
    fit(family, tiny(family), tiny_data, tmp_path / "out")
    both = f"trained on {tiny(family)} .*and {{}} is another model \\({{}}"
    with pytest.raises(UserError, match=both.format(tiny(family, 1), "embeddings")):
        llava_perspective.load(tmp_path / "out", base=str(tiny(family, 1)))
    moved = shutil.copytree(tiny(family), tmp_path / "moved")
    tokenizer = llava_perspective.load(tmp_path / "out", base=str(moved)).host.tokenizer
    tokenizer.save_pretrained(moved)
    with pytest.raises(UserError, match=both.format(moved, "vocabulary")):
        llava_perspective.load(tmp_path / "out", base=str(moved))


@on_both_hosts
def test_a_damaged_or_later_checkpoint_is_refused(family, tiny, tiny_data, tmp_path):
    fit(family, tiny(family), tiny_data, tmp_path)
    (tmp_path / "adapter_config.json").unlink()
    with pytest.raises(UserError, match=r"adapter_config\.json"):
        load_host(tmp_path)
    (tmp_path / "perspective.safetensors").write_bytes(b"cut short")
    with pytest.raises(UserError, match="missing or damaged"):
        load_host(tmp_path)
    (tmp_path / "perspective.json").write_text('{"format_version": 2}')
    with pytest.raises(UserError, match="format version 2"):
        load_host(tmp_path)
    (tmp_path / "perspective.json").unlink()
    with pytest.raises(UserError, match="not finished"):
        load_host(tmp_path)


@on_both_hosts
def test_training_goes_on_from_an_export_and_remembers_its_images(
    family, tiny, tiny_data, tmp_path
):
    fit(family, tiny(family), tiny_data, tmp_path / "first", steps=3)
    with pytest.raises(UserError, match="Export it first"):
        fit(family, tmp_path / "first", tiny_data, tmp_path / "second")
    export(tmp_path / "first", tmp_path / "merged")
    data = make_data(tmp_path / "data", make_items()[:1])
    fit(family, tmp_path / "merged", data, tmp_path / "second")
    assert len(set(read_info(tmp_path / "second").fingerprints.values())) == 3
    assert len(load_host(tmp_path / "second").tokenizer) == len(
        load_host(tmp_path / "first").tokenizer
    )


@needs_current_libraries
@on_both_hosts
def test_a_four_bit_base_trains_and_reloads(family, tiny, tiny_data, tmp_path):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    learner = fit(family, tiny(family), tiny_data, tmp_path / "out", steps=12, bits=4).eval()
    assert isinstance(
        learner.host.decoder.layers[0].mlp.up_proj.base_layer, bitsandbytes.nn.Linear4bit
    )
    history = json.loads((tmp_path / "out" / "trainer_state.json").read_text())["log_history"]
    losses = [entry["loss"] for entry in history if "loss" in entry]
    assert losses[-1] < losses[0]
    prompts, old = (
        [Prompt(tiny_data / "images" / "tall.png", "which side")],
        int(learner.rows.ids[0]),
    )
    reloaded = next_logits(load_host(tmp_path / "out"), prompts)
    torch.testing.assert_close(
        reloaded[:, :old], next_logits(learner.host, prompts)[:, :old], atol=1e-3, rtol=0
    )
    merged = load_file(export(tmp_path / "out", tmp_path / "llava") / "model.safetensors")
    assert all(tensor.is_floating_point() for tensor in merged.values())


@needs_current_libraries
def test_the_commands_train_and_answer(cli, tiny, tiny_data, tmp_path):
    flags = train_flags(tiny("smolvlm"), tiny_data, tmp_path / "out", 3, 4)
    assert cli(*flags, "--image-size", 32).out == f"{tmp_path / 'out'}\n"
    assert read_info(tmp_path / "out").geometry.size == 32
    assert "other settings" in cli(*flags, code=2).err
    cli(*flags, "--overwrite")
    image = tiny_data / "images" / "wide.png"
    answer = llava_perspective.load(tmp_path / "out").ask(image, "which side", max_new_tokens=5)
    assert (
        cli("ask", tmp_path / "out", image, "which side", "--max-new-tokens", 5).out
        == f"{answer}\n"
    )
    assert (
        "trained at 64" in cli("ask", tmp_path / "out", image, "?", "--image-size", 32, code=2).err
    )


@pytest.mark.parametrize(
    ("flags", "complaint"),
    [
        (["--epochs", 0], "epochs"),
        (["--model", "tower"], "docs/porting.md"),
        (["--config", "typo"], "'batch_size'"),
    ],
)
def test_a_mistake_in_the_command_gets_one_message(
    flags, complaint, cli, tiny, tiny_data, tmp_path
):
    (tmp_path / "typo.yaml").write_text("batchsize: 4")
    names = {"tower": tiny("upstream") / "clip", "typo": tmp_path / "typo.yaml"}
    flags = [names.get(flag, flag) for flag in flags]
    assert (
        complaint
        in cli("train", "--data", tiny_data, "--out", tmp_path / "out", *flags, code=2).err
    )


@needs_current_libraries
@pytest.mark.parametrize("family", ["smolvlm", "qwen2_5_vl"])
def test_the_example_trains_in_a_users_own_trainer(family, tiny, tiny_data, tmp_path, monkeypatch):
    monkeypatch.setattr(
        sys, "argv", ["", *map(str, (tiny(family), tiny_data, tiny_data / "images", tmp_path))]
    )
    script = runpy.run_path(ROOT / "examples" / "own_trainer.py")
    assert script["trainer"].state.global_step == 10
    saved, base = load_host(tmp_path), load_host(tiny(family))
    ids = llava_perspective.add_tokens(base.model, base.tokenizer, "rotation")
    assert saved.tokenizer.get_vocab() == base.tokenizer.get_vocab()
    assert not torch.equal(matrices(saved.model)[0][ids[0]], matrices(base.model)[0][ids[0]])


@pytest.mark.parametrize("family", [family for family in FAMILIES if family != "upstream"])
def test_a_collator_reaches_a_worker_without_the_model(family, tiny, tiny_data):
    class Weightless(pickle.Pickler):
        def persistent_id(self, part):
            assert not isinstance(part, torch.nn.Module | torch.nn.Parameter)

    host, items = load_host(tiny(family)), llava_perspective.read_items(tiny_data / "train.json")
    llava_perspective.add_tokens(host.model, host.tokenizer, "rotation")
    collator = llava_perspective.Collator(host.model, host.processor, tiny_data / "images")
    Weightless(sent := io.BytesIO()).dump(collator)
    torch.testing.assert_close(pickle.loads(sent.getvalue())(items), collator(items))


@needs_current_libraries
def test_the_sampler_and_collator_work_in_trl(tiny, tiny_data, tmp_path):
    trl, datasets = pytest.importorskip("trl"), pytest.importorskip("datasets")
    host, items = load_host(tiny("smolvlm")), llava_perspective.read_items(tiny_data / "train.json")
    llava_perspective.add_tokens(host.model, host.tokenizer, "rotation")
    collator = llava_perspective.Collator(host.model, host.processor, tiny_data / "images")
    before = host.model(**collator(items)).loss.item()

    class CurriculumTrainer(trl.SFTTrainer):
        def _get_train_sampler(self, *_):
            return llava_perspective.CurriculumSampler(self, items)

    settings = {"dataset_kwargs": {"skip_prepare_dataset": True}, "remove_unused_columns": False}
    CurriculumTrainer(
        host.model,
        trl.SFTConfig(
            tmp_path, max_steps=10, learning_rate=1e-3, bf16=False, use_cpu=True, **settings
        ),
        data_collator=lambda rows: collator([items[row["index"]] for row in rows]),
        train_dataset=datasets.Dataset.from_dict({"index": range(len(items))}),
        processing_class=host.processor,
    ).train()
    assert host.model(**collator(items)).loss.item() < before - 0.5


def test_a_launch_under_fsdp_is_refused(cli, tiny, tiny_data, tmp_path, monkeypatch):
    monkeypatch.setenv("ACCELERATE_USE_FSDP", "true")
    flags = train_flags(tiny("upstream"), tiny_data, tmp_path / "out", 1, 2)
    assert "--deepspeed zero3" in cli(*flags, code=2).err


@needs_current_libraries
def test_the_rows_of_words_in_answers_can_train_and_no_others(tiny, tiny_data, tmp_path):
    learner = fit("smolvlm", tiny("smolvlm"), tiny_data, tmp_path, 4, train_embeddings="used")
    base, loaded = load_host(tiny("smolvlm")), load_host(tmp_path)
    before, after = (matrices(host.model)[-1][: len(base.tokenizer)] for host in (base, loaded))
    changed = set((before != after).any(1).nonzero().flatten().tolist())
    left, asked = (base.tokenizer.encode(w, add_special_tokens=False) for w in ("left", "?"))
    assert {*left, base.tokenizer.convert_tokens_to_ids(base.chat.stop)} <= changed
    assert not set(asked) & changed
    assert torch.equal(matrices(loaded.model)[-1][learner.rows.ids], learner.rows()[-1])


@needs_current_libraries
@pytest.mark.parametrize("sigma", [0, 4])
def test_a_closed_vocabulary_trains_on_the_loss_that_its_checkpoint_has(
    sigma, tiny, tiny_data, tmp_path
):
    more = {"train_embeddings": "only", "soft_targets": sigma}
    learner = fit("smolvlm", tiny("smolvlm"), tiny_data, tmp_path, 4, **more)
    loaded = load_host(tmp_path)
    written = matrices(loaded.model)[-1].any(1).nonzero().flatten()
    assert written.tolist() == sorted(learner.rows.ids.tolist())
    assert len(written) < len(loaded.tokenizer)

    plain = Learner(loaded, loaded.model, None, whole_embeddings=False)
    plain.soft_targets, learner.cache = learner.soft_targets, None
    batch = collate(make_examples(loaded, read_training_data(tiny_data / ITEMS_FILE), 1024), loaded)
    torch.testing.assert_close(learner(batch), plain(batch), rtol=1e-4, atol=0)


@needs_current_libraries
def test_a_head_that_is_the_embeddings_cannot_be_closed(tiny, tiny_data, tmp_path):
    with pytest.raises(UserError, match="Choose `used`"):
        fit(
            "llava_onevision", tiny("llava_onevision"), tiny_data, tmp_path, train_embeddings="only"
        )


@needs_current_libraries
@pytest.mark.parametrize(
    ("also", "prompt"), [("cot", "cot"), ("direct", "direct"), (None, "direct")]
)
def test_a_checkpoint_is_asked_as_it_was_taught(also, prompt, cli, tiny, tmp_path):
    items = [each for each in make_items() if each.stage in ("atomic", "cot", also)]
    data, tuned, gold = make_data(tmp_path / "data", items), tmp_path / "tuned", tmp_path / "g.csv"
    fit("smolvlm", tiny("smolvlm"), data, tuned)
    gold.write_text("question_id,image,reference,object,answer\n1,wide.png,person,cup,left\n")

    def asked(name, *command):
        cli(*command, gold, "--images", data / "images", "--out", tmp_path / name)
        return json.loads((tmp_path / name / "run.json").read_text())["prompt"]

    assert asked("a", "eval", "--max-new-tokens", 2, tuned) == prompt
    assert asked("b", "questions", "--model", export(tuned, tmp_path / "merged")) == prompt
    assert asked("c", "questions", "--model", tuned, "--prompt", "direct") == "direct"

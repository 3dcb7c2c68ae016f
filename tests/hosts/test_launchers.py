"""Two CPU ranks under the real launchers."""

import json
from pathlib import Path

import pytest
import torch

from llava_perspective.formats.checkpoint import read_info
from llava_perspective.hosts import load_host
from tests.tiny import needs_current_libraries
from tests.training import (
    LAUNCHER,
    ROOT,
    as_flags,
    fit,
    losses,
    run,
    train_flags,
    two_ranks,
    upstream_flags,
    weights,
)

pytestmark = [needs_current_libraries]  # the pinned DeepSpeed cannot run on a CPU
STEPS = 10


def drawn(checkpoint):
    return json.loads((checkpoint / "curriculum.json").read_text())


@pytest.mark.parametrize(
    ("family", "launcher", "zero"),
    [
        ("upstream", "deepspeed", "zero3"),
        ("upstream", "deepspeed", "zero2"),
        ("llava_next", "deepspeed", "zero3"),
        ("qwen2_5_vl", "accelerate", None),
    ],
)
def test_two_ranks_train_as_one_does_with_the_same_global_batch(
    family, launcher, zero, tiny, tiny_data, tmp_path
):
    """With one item to a batch, some batches have no image and some have only a cached one."""
    one, two = tmp_path / "one", tmp_path / "two"
    fit(
        family,
        tiny(family),
        tiny_data,
        one,
        STEPS,
        4,
        **({"whiten": False} if family == "llava_next" else {}),
    )
    if family == "upstream":
        more = {"gradient_accumulation_steps": 2, "gradient_checkpointing": True}
        more |= {} if zero == "zero3" else {"deepspeed": zero}  # ZeRO-3 is the default
        command = [LAUNCHER, *upstream_flags(tiny(family), tiny_data, two, STEPS, 1, **more)]
    else:
        flags = train_flags(
            tiny(family), tiny_data, two, STEPS, 1, gradient_accumulation=2, deepspeed=zero
        )
        command = ["--module", "llava_perspective", *flags]
    run(*two_ranks(launcher), *command)
    assert losses(two) == pytest.approx(losses(one), rel=2e-3)
    assert drawn(two) == drawn(one)
    saved = weights(two)
    assert {name: t.shape for name, t in saved.items()} == {
        n: t.shape for n, t in weights(one).items()
    }
    for name, tensor in weights(one).items():
        assert (saved[name] - tensor).float().abs().mean() < 2e-4, name
    assert len(load_host(two).tokenizer) == len(load_host(one).tokenizer)


@pytest.mark.parametrize(
    ("family", "launcher"), [("upstream", "deepspeed"), ("smolvlm", "torchrun")]
)
def test_a_killed_run_resumes_to_the_weights_of_an_unbroken_one(
    family, launcher, tiny, tiny_data, tmp_path
):
    """An epoch has two steps, so the snapshots at steps 3 and 9 are in the middle of one."""
    module = "llava_perspective.finetune" if family == "upstream" else "llava_perspective"
    make_flags = upstream_flags if family == "upstream" else train_flags

    def launch(out, kill="compute_loss:-1"):
        flags = make_flags(tiny(family), tiny_data, out, STEPS, 1, save_steps=3, lora_dropout=0.1)
        script = Path(__file__).with_name("killed.py")
        return run(
            *two_ranks(launcher),
            script,
            *flags,
            succeeds=kill.endswith("-1"),
            KILL=kill,
            MODULE=module,
        )

    out = tmp_path / "killed"
    launch(tmp_path / "unbroken")
    launch(out, "compute_loss:5")
    assert read_info(out) is None
    assert "checkpoint-3" in launch(out, "_save_rng_state:6").stderr
    assert (out / "checkpoint-6" / "perspective.safetensors").exists()  # half saved
    assert f"Resuming from {out / 'checkpoint-3'}" in launch(out).stderr
    torch.testing.assert_close(weights(out), weights(tmp_path / "unbroken"), atol=1e-6, rtol=0)
    assert drawn(out) == drawn(tmp_path / "unbroken")


def test_photographs_go_through_upstreams_own_launch_to_a_score(cli, shared_data, tmp_path):
    """The flags of upstream's finetune_task_lora.sh, with a tiny model and rates that suit it."""
    from scripts.make_tiny_llava import make_tiny_llava

    coco, benchmark, model = (
        shared_data / "coco_val_single",
        shared_data / "coco_val_benchmark",
        tmp_path / "attempt",
    )
    data, out, answers = tmp_path / "data", tmp_path / "out", tmp_path / "answers.jsonl"
    make_tiny_llava(model, image_size=56)
    cli("data", "build", "embodiment_coco", "--coco", coco, "--split", "val2017", "--out", data)
    flags = f"""--lora_enable True --lora_r 128 --lora_alpha 256 --mm_projector_lr 2e-5
        --deepspeed {ROOT}/scripts/zero2.json --model_name_or_path {model} --version v1
        --data_path {data}/train.json --image_folder {coco}/val2017 --vision_tower {model}/clip
        --mm_projector_type mlp2x_gelu --mm_vision_select_layer -2 --mm_use_im_start_end False
        --mm_use_im_patch_token False --image_aspect_ratio pad --group_by_modality_length True
        --bf16 True --output_dir {out} --num_train_epochs 5 --per_device_train_batch_size 4
        --per_device_eval_batch_size 4 --gradient_accumulation_steps 1 --evaluation_strategy no
        --save_strategy steps --save_steps 50000 --save_total_limit 1 --learning_rate 3e-3
        --weight_decay 0. --warmup_ratio 0.03 --lr_scheduler_type cosine --logging_steps 1
        --tf32 True --model_max_length 2048 --gradient_checkpointing True --dataloader_num_workers 1
        --lazy_preprocess True --report_to wandb"""
    run(*two_ranks("deepspeed"), LAUNCHER, *flags.split(), WANDB_MODE="disabled")
    assert len(drawn(out)) == 10
    for stage in drawn(out):
        total = stage["atomic"] + stage["cot"] + stage["direct"]
        assert total == 56
        assert abs(stage["atomic"] - total * (11 - stage["stage"]) / 10) <= 1

    from llava_perspective import model_vqa

    images = benchmark / "images"
    cli(
        "questions",
        benchmark / "gold.jsonl",
        "--images",
        images,
        "--prompt",
        "cot",
        "--out",
        tmp_path / "asked",
    )
    files = {"question-file": tmp_path / "asked" / "questions.jsonl", "answers-file": answers}
    model_vqa.main(
        as_flags(**files, **{"model-path": out, "image-folder": images, "max_new_tokens": 80})
    )
    assert answers.read_text().count("<POSE_START><SHOULDER_L><X_") > 22
    score = json.loads(cli("score", benchmark / "gold.jsonl", answers, "--json").out)
    assert score["total"]["n"] == 45

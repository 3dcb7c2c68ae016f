"""Upstream's training flags: our defaults under them, and their old names on new libraries."""

import argparse
import dataclasses
import importlib.util
import logging
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
import transformers

from llava_perspective.errors import UserError
from llava_perspective.hardware import pick_device, pick_dtype
from llava_perspective.hosts.loading import portable, read_config, stored_dtype
from llava_perspective.hosts.upstream.host import conversation, own_template
from llava_perspective.modeling.examples import TrainingData, read_training_data
from llava_perspective.modeling.features import CACHE_GIB
from llava_perspective.modeling.launch import deepspeed_config, hardware_arguments, prepare_process

logger = logging.getLogger(__name__)

PAPER = {
    "lora_enable": True,
    "lora_r": 128,
    "lora_alpha": 256,
    "learning_rate": 1e-4,
    "mm_projector_lr": 2e-5,
    "lr_scheduler_type": "cosine",
    "warmup_ratio": 0.03,
    "num_train_epochs": 10,
    "per_device_train_batch_size": 16,
    "gradient_checkpointing": True,
}
HOUSEKEEPING = {"logging_steps": 1, "report_to": "none"}
SAVE_FLAGS = {"save_strategy", "save_steps", "save_total_limit"}
# Upstream's own defaults for these would overwrite the model's, so they come from its config.
FROM_CONFIG = (
    *("mm_vision_select_layer", "mm_vision_select_feature", "mm_projector_type"),
    *("mm_patch_merge_type", "mm_use_im_start_end"),
)
# Flags that transformers has renamed, or (None) dropped with no effect on a run.
RENAMED = {
    "evaluation_strategy": "eval_strategy",
    "warmup_ratio": "warmup_steps",
    "no_cuda": "use_cpu",
    **dict.fromkeys(("group_by_length", "overwrite_output_dir", "logging_dir", "save_safetensors")),
}


@dataclass
class PerspectiveArguments:
    train_embeddings: str | None = field(
        default=None,
        metadata={"choices": ["new", "all"], "help": "The new rows, or the whole matrix and head."},
    )
    rows_lr: float | None = field(default=None, metadata={"help": "Default: --learning_rate."})
    perspective_scheme: str | None = field(
        default=None, metadata={"help": "The token scheme, for data with no manifest.json."}
    )
    feature_cache_gib: float = field(default=CACHE_GIB, metadata={"help": "Disk for each rank."})
    restart: bool = field(default=False, metadata={"help": "Overwrite the run in --output_dir."})


@dataclass(frozen=True)
class Launch:
    model: Any  # upstream's ModelArguments, DataArguments and TrainingArguments
    data: Any
    training: Any
    ours: PerspectiveArguments
    config: dict[str, Any]  # the base model's
    dataset: TrainingData
    dtype: torch.dtype
    own_saving: bool  # the user's flags say when snapshots are saved, and which are kept


def parse(train: Any, argv: Sequence[str]) -> Launch:
    """Read `argv` with the argument classes of upstream's module `train`."""
    classes = (train.ModelArguments, train.DataArguments, train.TrainingArguments)
    known = {each.name for kind in classes for each in dataclasses.fields(kind)}
    optional = {"help": argparse.SUPPRESS, "nargs": "?", "const": "True"}
    parser = transformers.HfArgumentParser((*classes, PerspectiveArguments), allow_abbrev=False)
    for old in RENAMED.keys() - known:
        parser.add_argument(f"--{old}", **optional)
    # With no defaults, the namespace holds just what the user gave.
    for action in parser._actions:
        action.default = argparse.SUPPRESS
    given = vars(parser.parse_args(argv))
    for name in ("model_name_or_path", "data_path", "output_dir"):
        if name not in given:
            raise UserError(f"--{name} is required.")

    dataset = read_training_data(
        Path(given["data_path"]),
        Path(given["image_folder"]) if "image_folder" in given else None,
        given.get("perspective_scheme"),
    )
    config = read_config(given["model_name_or_path"])
    dtype = _dtype(given, config)
    flags = _renamed(PAPER | HOUSEKEEPING, known) | _defaults(given, config, dataset, dtype)
    flags |= _renamed(given, known)
    _settle(flags, config)
    prepare_process(flags["deepspeed"], fsdp=bool(flags.get("fsdp")))
    model, data, training, ours = parser.parse_dict(flags)
    return Launch(
        model, data, training, ours, config, dataset, dtype, bool(SAVE_FLAGS & given.keys())
    )


def _dtype(given: dict[str, Any], config: dict[str, Any]) -> torch.dtype:
    if "bf16" in given or "fp16" in given:
        half = torch.bfloat16 if given.get("bf16") else torch.float16
        return half if given.get("bf16") or given.get("fp16") else torch.float32
    return pick_dtype("auto", pick_device(), stored_dtype(config))


def _defaults(
    given: dict[str, Any], config: dict[str, Any], dataset: TrainingData, dtype: torch.dtype
) -> dict[str, Any]:
    # Only DeepSpeed's own launcher passes --local_rank. ZeRO-3 cannot shard quantised weights.
    stage = "zero3" if given.get("bits", 16) == 16 else "zero2"
    return {
        **{name: config[name] for name in FROM_CONFIG if name in config},
        **hardware_arguments(dtype),
        **({} if SAVE_FLAGS & given.keys() else {"save_strategy": "no", "save_total_limit": 1}),
        # Upstream asks for the unfused AdamW, where transformers would now choose the fused one.
        "optim": transformers.TrainingArguments.optim,
        "vision_tower": config.get("mm_vision_tower"),
        "version": own_template(config),
        "image_aspect_ratio": "squash" if dataset.preset == "paper" else "pad",
        "model_max_length": config.get("max_position_embeddings", 2048),
        "deepspeed": stage if "local_rank" in given else None,
        "dataloader_num_workers": 4 if torch.cuda.is_available() else 0,
    }


def _renamed(flags: dict[str, Any], known: set[str]) -> dict[str, Any]:
    current = {name: value for name, value in flags.items() if name in known or name not in RENAMED}
    for old in flags.keys() - current.keys():
        value = flags[old]
        if old == "warmup_ratio":
            current.setdefault("warmup_steps", float(value))
        elif old == "no_cuda":
            current["use_cpu"] = transformers.hf_argparser.string_to_bool(value)
        elif new := RENAMED[old]:
            current[new] = value
    return current


def _settle(flags: dict[str, Any], config: dict[str, Any]) -> None:
    """Refuse what would train wrongly, and drop what cannot matter."""
    name = flags["model_name_or_path"]
    if not flags["vision_tower"]:
        raise UserError(
            f"{name} is not an upstream LLaVA model: its config names no mm_vision_tower. Pass "
            "--vision_tower, or use `llava-perspective train` for a model in transformers' layout."
        )
    conversation(flags["version"])  # upstream would silently take another
    if flags["image_aspect_ratio"] == "square":
        logger.warning(
            "Upstream's 'square' crops. The tokens span the whole image, so it is squashed."
        )
        flags["image_aspect_ratio"] = "squash"
    if flags["image_aspect_ratio"] not in ("pad", "squash"):
        raise UserError(
            f"--image_aspect_ratio is pad or squash, not {flags['image_aspect_ratio']}."
        )
    if flags.get("mm_use_im_start_end", False) != config.get("mm_use_im_start_end", False):
        raise UserError(f"--mm_use_im_start_end must be as {name} was trained. Leave the flag out.")
    if flags.get("eval_strategy", flags.get("evaluation_strategy", "no")) != "no":
        raise UserError("Upstream's train() has no evaluation set: use --evaluation_strategy no.")
    if "wandb" in flags["report_to"] and importlib.util.find_spec("wandb") is None:
        logger.warning("wandb is not installed. The losses are kept in trainer_state.json.")
        flags["report_to"] = "none"
    if not torch.cuda.is_available():
        flags.pop("tf32", None)
    flags["mm_use_im_patch_token"] = False  # a token that nothing uses, added after LoRA is on
    flags["vision_tower"] = portable(flags["vision_tower"])
    flags["deepspeed"] = deepspeed_config(flags["deepspeed"])

"""`train`: fine-tune a model of any family on a data set, with the transformers Trainer."""

import math
from functools import cache, partial
from pathlib import Path
from typing import Any

import torch
from peft import LoraConfig, get_peft_model
from transformers import TrainingArguments, set_seed

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import GROUNDED_KEY, INFO_FILE, read_info
from llava_perspective.formats.dataset import ITEMS_FILE
from llava_perspective.hardware import loader_workers, pick_device, pick_dtype
from llava_perspective.hosts.loading import (
    describe_base,
    is_small,
    load_base,
    paper_fit,
    quantization_for,
    read_config,
    require_size,
    stored_dtype,
)
from llava_perspective.modeling.examples import (
    answer_words,
    check_items,
    make_examples,
    read_training_data,
)
from llava_perspective.modeling.host import Host
from llava_perspective.modeling.launch import deepspeed_config, hardware_arguments, prepare_process
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.rows import grow_vocabulary
from llava_perspective.modeling.sharding import is_sharded
from llava_perspective.modeling.soft_targets import SoftTargets
from llava_perspective.modeling.trainer import PerspectiveTrainer, Plan
from llava_perspective.modeling.whitening import WhitenedUpdate
from llava_perspective.workflows.train_config import TrainConfig, with_defaults

DECAY_SHARE = 0.4  # of the run, at its end, under the scheduler `hold_then_decay`


def train(
    model: str | Path,
    data: Path,
    out: Path,
    config: TrainConfig | None = None,
    *,
    images: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Train into the checkpoint `out`. The same call again resumes a run that was killed."""
    make_trainer(model, data, out, config or TrainConfig(), images, overwrite).fit()


def make_trainer(
    model: str | Path,
    data: Path,
    out: Path,
    config: TrainConfig,
    images: Path | None = None,
    overwrite: bool = False,
) -> PerspectiveTrainer:
    dataset = read_training_data(
        data / ITEMS_FILE if data.is_dir() else data, images, config.scheme
    )
    as_in_paper = dataset.preset == "paper"
    device, described = pick_device(), read_config(str(model))
    grounded = earlier.grounded if (earlier := read_info(model)) else []
    if earlier and grounded:
        require_size(model, earlier, config.image_size)
    elif described.get(GROUNDED_KEY):
        raise UserError(f"{model} is grounded. Give it as a local folder, with its {INFO_FILE}.")
    dtype = pick_dtype(config.precision, device, stored_dtype(described))
    # ZeRO-3 shards a model as it loads, provided that the arguments exist by then.
    args = _arguments(config, out, dtype)

    quantization = quantization_for(config.bits)
    host = load_base(
        str(model),
        dtype,
        device if quantization else None,
        fit=config.image_fit or (paper_fit(str(model)) if as_in_paper else None),
        size=config.image_size,
        quantization=quantization,
    )
    base = describe_base(host, str(model), quantization)
    if dataset.scheme:
        grow_vocabulary(host.model, host.tokenizer, dataset.scheme)
    check_items(dataset, host.tokenizer.get_vocab())

    settings = with_defaults(config, is_small(described), bool(grounded))
    set_seed(config.seed)  # only now, as a sharded model draws other numbers while it loads
    adapted = _add_lora(host, settings)
    rows = config.train_embeddings or ("all" if as_in_paper else "new")
    max_length = config.max_length or host.decoder.config.max_position_embeddings
    examples = cache(partial(make_examples, host, dataset, max_length))
    words = answer_words(examples() if rows in ("used", "only") else ())
    learner = Learner(host, adapted, dataset.scheme, rows == "all", words, closed=rows == "only")
    if config.soft_targets and dataset.scheme and dataset.scheme.vocabulary:
        learner.soft_targets = SoftTargets(host.tokenizer, config.soft_targets)
    has_images = any(item.image for item in dataset.items)
    sharded = is_sharded(next(host.tower.parameters()))  # such a tower cannot run before training
    if sharded and config.whiten:
        raise UserError("ZeRO-3 cannot whiten features. Use zero2, or leave `whiten` out.")
    if settings.whiten and settings.projector_lr > 0 and has_images and not sharded:
        learner.update = WhitenedUpdate(host, on_output=bool(grounded))
    elif grounded and config.projector_lr is None:
        host.projector.requires_grad_(False)  # trained whole at that rate, it would forget
    plan = Plan(
        data=dataset,
        base=base,
        examples=examples,
        projector_lr=settings.projector_lr,
        rows_lr=settings.rows_lr,
        grounded=grounded,
        cache_gib=config.cache_gib,
        save_minutes=config.save_minutes,
        keep_snapshots=False,
        overwrite=overwrite,
    )
    args.learning_rate, args.adam_beta2 = settings.learning_rate, settings.adam_beta2
    if settings.gradient_checkpointing:
        learner.activation_checkpointing_enable()
    trainer = PerspectiveTrainer(learner, args, plan)
    if settings.scheduler == "hold_then_decay":
        decay = math.ceil(DECAY_SHARE * trainer.sampler.steps)
        args.lr_scheduler_type = "warmup_stable_decay"
        args.lr_scheduler_kwargs = {"num_decay_steps": decay, "decay_type": "linear"}
    return trainer


def _arguments(config: TrainConfig, out: Path, dtype: torch.dtype) -> Any:
    prepare_process(config.deepspeed)
    workers = loader_workers(pick_device())
    return TrainingArguments(
        output_dir=str(out),
        num_train_epochs=config.epochs,
        max_steps=config.max_steps or -1,
        per_device_train_batch_size=config.batch_size,
        gradient_accumulation_steps=config.gradient_accumulation,
        lr_scheduler_type="cosine",
        warmup_steps=config.warmup,
        logging_steps=5,
        save_strategy="steps" if config.save_steps else "no",
        save_steps=config.save_steps or 0,
        save_total_limit=1,
        dataloader_num_workers=workers if config.workers is None else config.workers,
        deepspeed=deepspeed_config(config.deepspeed),
        report_to=config.report_to,
        seed=config.seed,
        **hardware_arguments(dtype),
    )


def _add_lora(host: Host, settings: Any) -> Any:
    """On every projection of the language model. The tower's have the same short names."""
    inside = next(name for name, module in host.model.named_modules() if module is host.decoder)
    lora = LoraConfig(
        r=settings.lora_rank,
        lora_alpha=settings.lora_alpha or 2 * settings.lora_rank,
        lora_dropout=settings.lora_dropout,
        target_modules=rf"{inside}\.layers\..*_proj",
    )
    adapted = get_peft_model(host.model, lora)
    host.projector.requires_grad_(settings.projector_lr > 0)
    return adapted

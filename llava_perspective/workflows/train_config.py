"""The settings of `train`. One record serves the YAML file, the flags and Python callers."""

from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta

from llava_perspective.files import read_yaml
from llava_perspective.formats.checkpoint import Fit, Precision
from llava_perspective.formats.settings import Count, NotNegative, Positive, Seed, with_flags

DEFAULT_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"

Embeddings = Literal["new", "used", "only", "all"]  # whose rows train


class TrainConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """What is None is chosen from the model, the data or the hardware."""

    epochs: Positive = 10
    max_steps: Count | None = None
    batch_size: Count = 16  # for each device
    gradient_accumulation: Count = 1
    image_size: Count | None = None
    image_fit: Fit | None = None
    max_length: Count | None = None
    scheme: str | None = None
    train_embeddings: Embeddings | None = None
    lora_rank: Count | None = None
    lora_alpha: Positive | None = None
    lora_dropout: Annotated[float, Meta(ge=0, lt=1)] | None = None
    learning_rate: Positive | None = None
    projector_lr: NotNegative | None = None
    rows_lr: NotNegative | None = None
    soft_targets: NotNegative = 0
    whiten: bool | None = None
    scheduler: Literal["cosine", "hold_then_decay"] | None = None
    adam_beta2: Annotated[float, Meta(gt=0, lt=1)] | None = None
    warmup: Annotated[float, Meta(ge=0, lt=1)] = 0.03
    gradient_checkpointing: bool | None = None
    precision: Precision = "auto"
    bits: Literal[4, 8, 16] = 16
    deepspeed: str | None = None
    cache_gib: NotNegative = 32
    workers: Annotated[int, Meta(ge=0)] | None = None
    save_steps: Count | None = None
    save_minutes: Positive = 5
    report_to: str = "none"
    seed: Seed = 0


# The paper's rates suit a large model and a long run. A small one needs higher rates, above all
# for its projector.
FOR_SMALL_MODELS = {
    "lora_rank": 16,
    "lora_dropout": 0.0,
    "gradient_checkpointing": False,
    "learning_rate": 5e-4,
    "projector_lr": 1e-3,
    "rows_lr": 1e-3,
    "whiten": True,
    "scheduler": "hold_then_decay",
    "adam_beta2": 0.98,
}
# On a grounded base the language model has only to read what it is told, and bears higher rates.
FOR_GROUNDED_MODELS = FOR_SMALL_MODELS | {
    "learning_rate": 1.5e-3,
    "projector_lr": 6e-3,
}
FOR_LARGE_MODELS = {
    "lora_rank": 128,
    "lora_dropout": 0.05,
    "gradient_checkpointing": True,
    "learning_rate": 1e-4,
    "projector_lr": 2e-5,
    "rows_lr": 1e-4,
    "whiten": False,
    "scheduler": "cosine",
    "adam_beta2": 0.999,
}


def read_config(path: Path | None, **flags: Any) -> TrainConfig:
    """The file's settings, under the flags that were given."""
    return with_flags(read_yaml(path, TrainConfig) if path else TrainConfig(), **flags)


def with_defaults(config: TrainConfig, small_model: bool, grounded: bool) -> Any:
    """The config with what was left open settled for a model of this size."""
    for_small = FOR_GROUNDED_MODELS if grounded else FOR_SMALL_MODELS
    defaults = for_small if small_model else FOR_LARGE_MODELS
    left_open = {name: value for name, value in defaults.items() if getattr(config, name) is None}
    return msgspec.structs.replace(config, **left_open)

"""`train`."""

import os
from pathlib import Path
from typing import Literal

from llava_perspective.formats.checkpoint import Precision
from llava_perspective.workflows.train_config import DEFAULT_MODEL, Embeddings, read_config


def train(
    *,
    data: Path,
    out: Path,
    model: str = DEFAULT_MODEL,
    images: Path | None = None,
    config: Path | None = None,
    epochs: float | None = None,
    max_steps: int | None = None,
    batch_size: int | None = None,
    image_size: int | None = None,
    learning_rate: float | None = None,
    soft_targets: float | None = None,
    train_embeddings: Embeddings | None = None,
    precision: Precision | None = None,
    bits: Literal[4, 8, 16] | None = None,
    deepspeed: str | None = None,
    save_steps: int | None = None,
    seed: int | None = None,
    overwrite: bool = False,
) -> None:
    """Fine-tune a model. The same command again resumes a run that was killed.

    Parameters
    ----------
    data
        A folder from `data build`, or a file of LLaVA items.
    out
        The checkpoint's folder.
    model
        A hub name or a folder.
    images
        The image folder, if it is not where the manifest says.
    config
        A YAML file with any setting in docs/training.md. Flags take precedence.
    epochs
        10 unless given. The curriculum spans them, however many they are.
    max_steps
        The number of steps, in place of epochs.
    batch_size
        Items in a step on each device: 16 unless given.
    image_size
        The side of the image in pixels, for SmolVLM and Qwen.
    learning_rate
        The adapter's. It is chosen by the model's size unless given.
    soft_targets
        Spread each coordinate's label over a Gaussian this many bins wide.
    train_embeddings
        The new rows, those of every token used in an answer, or all as in the paper.
        `only` is a faster `used`, whose model can write no other token.
    precision
        The fastest that the hardware has, unless given.
    bits
        4 or 8 to quantise the frozen language model (QLoRA).
    deepspeed
        A DeepSpeed config, or `zero2` or `zero3`.
    save_steps
        Save a snapshot this often, as well as every five minutes.
    seed
        For the order of the items and the adapter's first weights.
    overwrite
        Start afresh, even if the folder holds another run.
    """
    settings = read_config(
        config,
        epochs=epochs,
        max_steps=max_steps,
        batch_size=batch_size,
        image_size=image_size,
        learning_rate=learning_rate,
        soft_targets=soft_targets,
        train_embeddings=train_embeddings,
        precision=precision,
        bits=bits,
        deepspeed=deepspeed,
        save_steps=save_steps,
        seed=seed,
    )
    from llava_perspective.workflows.train import train as run

    run(model, data, out, settings, images=images, overwrite=overwrite)
    if os.environ.get("RANK", "0") == "0":
        print(out)

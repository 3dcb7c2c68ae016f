"""Our `model_vqa` against upstream's own loop: the same checkpoint, questions and precision.

Random weights would never end an answer, so the model is first taught to answer as ours do.
"""

import functools
import tempfile
from pathlib import Path
from typing import Any

import torch
from benchmarks.timing import Figures, in_subprocess, measured, side_by_side
from benchmarks.workloads import (
    SCALE,
    command_line,
    import_libraries,
    llava_shape,
    scene_items,
    without_stages,
    write_items,
)

from llava_perspective.files import write_jsonl
from llava_perspective.formats.questions import Question, read_answers
from llava_perspective.hardware import without_cudnn_attention
from llava_perspective.hosts.upstream.evaluation import run_module
from llava_perspective.hosts.upstream.training import finetune
from llava_perspective.workflows.answer import answer_file

IMAGES, TAUGHT_IMAGES, TAUGHT_EPOCHS = 8 * SCALE, 2, 16
PRECISION: Any = "float16" if torch.cuda.is_available() else "float32"  # as upstream's loop runs


def run(repeats: int = 2) -> dict[str, Any]:
    """Two direct and two chain-of-thought questions about each image."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scenes = [[i for i in own if i.stage != "atomic"] for own in scene_items(folder, IMAGES)]
        taught = without_stages([item for own in scenes[:TAUGHT_IMAGES] for item in own])
        in_subprocess(_teach, folder, write_items(folder / "items.json", taught))
        questions = [
            Question(
                item.id, str(item.image), item.conversations[0].value.removeprefix("<image>\n")
            )
            for own in scenes
            for item in own
        ]
        write_jsonl(folder / "questions.jsonl", questions)
        result = side_by_side(
            functools.partial(_ours, folder), functools.partial(_peer, folder), repeats
        )
        ours, theirs = (read_answers(folder / f"{side}.jsonl") for side in ("ours", "peer"))
    return {
        "peer": "upstream's model_vqa",
        "questions": len(questions),
        "images": IMAGES,
        "precision": PRECISION,
        "mean_characters": round(sum(len(answer.text) for answer in ours) / len(ours)),
        "same_answers": sum(a.text == b.text for a, b in zip(ours, theirs, strict=True)),
        **result,
    }


def _teach(folder: Path, items: Path) -> None:
    flags = {
        "model_name_or_path": llava_shape(folder, torch.bfloat16, 1024, 4),
        "data_path": items,
        "output_dir": folder / "checkpoint",
        "num_train_epochs": TAUGHT_EPOCHS,
        "per_device_train_batch_size": 4,
        "learning_rate": 1e-3,
        "lora_r": 16,
        "lora_alpha": 32,
        "gradient_checkpointing": torch.cuda.is_available(),
    }
    finetune(command_line(flags))


def _ours(folder: Path) -> Figures:
    import_libraries()
    with measured() as figures:
        files = folder / "questions.jsonl", Path("/"), folder / "ours.jsonl"
        answer_file(folder / "checkpoint", *files, precision=PRECISION)
    return figures


@without_cudnn_attention()
def _peer(folder: Path) -> Figures:
    import_libraries()
    flags = {
        "model-path": folder / "checkpoint",
        "question-file": folder / "questions.jsonl",
        "answers-file": folder / "peer.jsonl",
        "temperature": 0,
    }
    with measured() as figures:
        run_module("llava.eval.model_vqa", command_line(flags))
    return figures

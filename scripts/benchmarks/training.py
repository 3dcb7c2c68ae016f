"""Training, against TRL's SFTTrainer and upstream's own `train()`.

The peer is given our items in our order, with the same adapter, rates, precision and threads, and
no gradient checkpointing where memory allows. Loading and saving count for both; imports do not.
"""

import functools
import json
import statistics
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from benchmarks.timing import Figures, in_subprocess, measured, side_by_side
from benchmarks.workloads import (
    SCALE,
    command_line,
    import_libraries,
    llava_shape,
    scene_items,
    with_tokens,
    without_stages,
    write_items,
)

from llava_perspective.curriculum import draw, steps_per_epoch
from llava_perspective.formats.dataset import PAPER_SCHEDULE, Item, Turn, read_items
from llava_perspective.hardware import (
    eager_attention_is_faster,
    fastest_dtype,
    pick_device,
    without_cudnn_attention,
)
from llava_perspective.modeling.launch import hardware_arguments
from llava_perspective.workflows.train_config import DEFAULT_MODEL, TrainConfig

RATE, SEED = 1e-4, 0
ON_GPU = torch.cuda.is_available()
DTYPE = fastest_dtype(pick_device())
ATTENTION = "eager" if eager_attention_is_faster(pick_device(), DTYPE) else "sdpa"

Workload = Callable[[Path], list[Item]]  # it writes its images to the folder


def several_questions(repeats: int = 2) -> dict[str, Any]:
    """Ten epochs over images with five items each."""
    return _compare(_several(4 * SCALE, 5), epochs=10, batch=10, repeats=repeats, llava=False)


def paper_mix(repeats: int = 2) -> dict[str, Any]:
    return _compare(_as_in_paper(16 * SCALE), epochs=10, batch=4, repeats=repeats, llava=False)


def llava_several_questions(repeats: int = 2) -> dict[str, Any]:
    """One epoch, so that the gain is the shared prefix's and not the cache's."""
    return _compare(_several(4 * SCALE, 6), epochs=1, batch=6, repeats=repeats, llava=True)


def llava_paper_mix(repeats: int = 2) -> dict[str, Any]:
    """One epoch of ten stages."""
    return _compare(_as_in_paper(20 * SCALE), epochs=1, batch=2, repeats=repeats, llava=True)


def _several(images: int, questions: int) -> Workload:
    def make(folder: Path) -> list[Item]:
        scenes = scene_items(folder, images)
        # A sixth question is a chain of thought asked in other words.
        return without_stages(
            [item for own in scenes for item in [*own, _reworded(own)][:questions]]
        )

    return make


def _reworded(items: list[Item]) -> Item:
    chain = next(item for item in items if item.stage == "cot")
    question, answer = chain.conversations
    words = question.value.replace("From the", "Think: from the")
    return Item(
        id=f"{chain.id}-again",
        image=chain.image,
        conversations=(Turn("human", words), answer),
    )


def _as_in_paper(images: int) -> Workload:
    """An atomic item for each image, and small pools of reasoning items that repeat.

    Among the paper's 18,000 images the two seldom meet in a step, so here they never share one.
    """

    def make(folder: Path) -> list[Item]:
        scenes = scene_items(folder, images + images // 4)
        first = [{item.stage: item for item in reversed(own)} for own in scenes]
        reasoning = [own[stage] for own in first[images:] for stage in ("cot", "direct")]
        return [own["atomic"] for own in first[:images]] + reasoning

    return make


def _compare(
    make: Workload, *, epochs: int, batch: int, repeats: int, llava: bool
) -> dict[str, Any]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        items = make(folder)
        steps = epochs * steps_per_epoch(items, batch)
        order = draw(items, PAPER_SCHEDULE, steps=steps, batch_size=batch, seed=SEED)
        data = write_items(folder / "items.json", items)
        in_order = write_items(folder / "in_order.json", [items[index] for index in order])
        if llava:
            model = in_subprocess(llava_shape, folder, DTYPE, 4096, 2)
        else:
            model = in_subprocess(with_tokens, DEFAULT_MODEL, folder / "smolvlm", DTYPE)
        ours, peer = (_our_launcher, _upstream) if llava else (_our_train, _trl)
        result = side_by_side(
            functools.partial(ours, model, data, epochs, batch),
            functools.partial(peer, model, in_order, batch),
            repeats,
        )
    return {
        "peer": "upstream's train()" if llava else "TRL's SFTTrainer",
        "samples": len(order),
        "images": len({item.image for item in items}),
        "precision": str(DTYPE).removeprefix("torch."),
        **result,
    }


def _logged(history: list[dict[str, float]]) -> Figures:
    """The mean loss, and the seconds of the training loop alone."""
    losses = [entry["loss"] for entry in history if "loss" in entry]
    return {"mean_loss": statistics.mean(losses), "loop_s": history[-1]["train_runtime"]}


def _saved_history(folder: str) -> list[dict[str, float]]:
    return json.loads(Path(folder, "trainer_state.json").read_text())["log_history"]


def _our_train(model: Path, data: Path, epochs: int, batch: int) -> Figures:
    from llava_perspective.workflows.train import train

    rates: dict[str, Any] = {"learning_rate": RATE, "projector_lr": RATE, "scheduler": "cosine"}
    config = TrainConfig(
        epochs=epochs, batch_size=batch, warmup=0, whiten=False, seed=SEED, **rates
    )
    import_libraries()
    with tempfile.TemporaryDirectory() as out:
        with measured() as figures:
            train(model, data, Path(out), config)
        return figures | _logged(_saved_history(out))


@without_cudnn_attention()
def _trl(model: Path, data: Path, batch: int) -> Figures:
    import datasets
    from peft import LoraConfig
    from transformers import AutoProcessor, Idefics3ForConditionalGeneration
    from trl import SFTConfig, SFTTrainer

    def row(item: Item) -> dict[str, Any]:
        question, answer = (turn.value.removeprefix("<image>\n") for turn in item.conversations)
        return {
            "images": [item.image],
            "prompt": [{"role": "user", "content": question}],
            "completion": [{"role": "assistant", "content": answer}],
        }

    import_libraries()
    with tempfile.TemporaryDirectory() as out, measured() as figures:
        processor = AutoProcessor.from_pretrained(model)  # image splitting is off in it
        # We put no loss on the line break after the answer's end, so neither does the peer.
        processor.chat_template = processor.chat_template.replace(
            "<end_of_utterance>\n", "<end_of_utterance>{{ '\\n' if message.role == 'user' }}"
        )
        rows = datasets.Dataset.from_list([row(item) for item in read_items(data)])
        trainer = SFTTrainer(
            Idefics3ForConditionalGeneration.from_pretrained(
                model, dtype=DTYPE, attn_implementation={"text_config": ATTENTION}
            ),
            SFTConfig(
                out,
                num_train_epochs=1,
                per_device_train_batch_size=batch,
                train_sampling_strategy="sequential",
                learning_rate=RATE,
                lr_scheduler_type="cosine",
                adam_beta2=0.98,
                activation_checkpointing=False,
                max_length=None,
                dataloader_num_workers=4 * ON_GPU,
                logging_steps=5,
                save_strategy="no",
                report_to="none",
                **hardware_arguments(DTYPE),
            ),
            train_dataset=rows.cast_column("images", datasets.List(datasets.Image())),
            processing_class=processor,
            peft_config=LoraConfig(
                r=16,
                lora_alpha=32,
                target_modules=r"model\.text_model\.layers\..*_proj",
                modules_to_save=["connector"],
            ),
        )
        trainer.train()
        trainer.save_model()
    return figures | _logged(trainer.state.log_history)


def _llava_flags(model: Path, data: Path, epochs: int, batch: int, out: str) -> list[str]:
    config = json.loads((model / "config.json").read_text())
    flags = {
        "model_name_or_path": model,
        "data_path": data,
        "image_folder": "/",
        "output_dir": out,
        "num_train_epochs": epochs,
        "per_device_train_batch_size": batch,
        "vision_tower": config["mm_vision_tower"],
        "mm_vision_select_layer": -2,
        "mm_projector_type": "mlp2x_gelu",
        "mm_use_im_patch_token": False,
        "version": "v1",
        "image_aspect_ratio": "pad",
        "model_max_length": 2048,
        "lora_enable": True,
        "lora_r": 128,
        "lora_alpha": 256,
        "lora_dropout": 0.0,
        "learning_rate": RATE,
        "mm_projector_lr": RATE,
        "lr_scheduler_type": "cosine",
        "warmup_steps": 0,
        "optim": "adamw_torch_fused",
        "gradient_checkpointing": ON_GPU,
        "dataloader_num_workers": 4 * ON_GPU,
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "seed": SEED,
        **hardware_arguments(DTYPE),
    }
    return command_line(flags)


def _our_launcher(model: Path, data: Path, epochs: int, batch: int) -> Figures:
    from llava_perspective.hosts.upstream.training import finetune

    import_libraries()
    with tempfile.TemporaryDirectory() as out:
        with measured() as figures:
            finetune(_llava_flags(model, data, epochs, batch, out))
        return figures | _logged(_saved_history(out))


@without_cudnn_attention()
def _upstream(model: Path, data: Path, batch: int) -> Figures:
    """Upstream's data set, model, loss and saving, with just enough mended for it to start."""
    import transformers

    from llava_perspective.hosts.upstream.compat import import_upstream, load_tokenizer
    from llava_perspective.hosts.upstream.training import tower_in

    import_libraries()
    train = import_upstream("llava.train.train")

    class Trainer(train.LLaVATrainer):  # type: ignore[name-defined]
        def __init__(self, tokenizer: Any, **options: Any) -> None:
            super().__init__(**options)

        def _get_train_sampler(self, *_: Any) -> Any:
            return torch.utils.data.SequentialSampler(self.train_dataset)

    attention = "flash_attention_2" if transformers.utils.is_flash_attn_2_available() else ATTENTION
    with (
        tempfile.TemporaryDirectory() as out,
        mock.patch.object(sys, "argv", ["train", *_llava_flags(model, data, 1, batch, out)]),
        mock.patch.object(train, "LLaVATrainer", Trainer),
        mock.patch.object(transformers.AutoTokenizer, "from_pretrained", load_tokenizer),
        tower_in(DTYPE),
    ):
        with measured() as figures:
            train.train(attention)
        return figures | _logged(_saved_history(out))

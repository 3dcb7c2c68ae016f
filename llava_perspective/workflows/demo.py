"""`demo`: the whole job on rendered scenes, small enough for two CPU cores."""

import gc
import logging
from dataclasses import dataclass, field
from pathlib import Path

import msgspec

from llava_perspective.evaluation.scoring import Score
from llava_perspective.files import read_json, require_vacant, write_json
from llava_perspective.hosts import load_host
from llava_perspective.workflows.build import build
from llava_perspective.workflows.evaluate import evaluate
from llava_perspective.workflows.report import report
from llava_perspective.workflows.scenes import render_scenes
from llava_perspective.workflows.train import train
from llava_perspective.workflows.train_config import DEFAULT_MODEL, TrainConfig

logger = logging.getLogger(__name__)

# Scenes take seeds from here on, so that those a user renders with a small seed are unseen.
FIRST_SCENE_SEED = 1_000_000


@dataclass(frozen=True)
class Demo:
    model: str = DEFAULT_MODEL
    training_scenes: int = 720
    test_scenes: int = 160
    training: TrainConfig = field(default=TrainConfig(epochs=5, batch_size=12, image_size=256))


@dataclass(frozen=True)
class _Settings:
    seed: int
    plan: Demo


def demo(
    out: Path, seed: int = 0, overwrite: bool = False, plan: Demo | None = None
) -> dict[str, Score]:
    """The scores of `base`, `direct` and `cot`. The same call again goes on where it stopped."""
    plan = plan or Demo()
    settings = _Settings(seed, plan)
    if not ((out / "demo.json").is_file() and read_json(out / "demo.json", _Settings) == settings):
        require_vacant(out, overwrite)
    write_json(out / "demo.json", settings)
    scenes, unseen, data, checkpoint = (out / n for n in ("scenes", "unseen", "data", "checkpoint"))

    logger.info("[1/5] Rendering scenes.")
    for offset, (folder, count) in enumerate(
        {scenes: plan.training_scenes, unseen: plan.test_scenes}.items()
    ):
        if overwrite or not folder.exists():
            render_scenes(count, FIRST_SCENE_SEED + 2 * seed + offset, folder, overwrite=overwrite)
    logger.info("[2/5] Building the training data.")
    if overwrite or not data.exists():
        build("demo", scenes, "train", data, seed=seed, overwrite=overwrite)

    logger.info("[3/5] Fine-tuning %s.", plan.model)
    config = msgspec.structs.replace(plan.training, seed=seed)
    train(plan.model, data, checkpoint, config, overwrite=overwrite)
    gc.collect()

    logger.info("[4/5] Asking about %d unseen scenes, before and after.", plan.test_scenes)
    size, scores = config.image_size, {}
    questions = unseen / "gold.jsonl", unseen / "train"
    scores["base"] = evaluate(
        plan.model, *questions, out / "base", image_size=size, overwrite=overwrite
    )
    host = load_host(checkpoint)
    for style in ("direct", "cot"):
        scores[style] = evaluate(
            checkpoint, *questions, out / style, style, host=host, overwrite=overwrite
        )

    logger.info("[5/5] Writing the report.")
    write_json(out / "results.json", scores)
    report(
        [out / name for name in scores],
        out / "report.html",
        names=["Before", "After", "After"],
        title="Left or right, from their point of view",
        overwrite=True,
    )
    return scores

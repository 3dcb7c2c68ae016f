"""Accuracy on real photographs: fine-tune on some of a COCO folder, and ask about the rest.

    python scripts/photographs/cross_validate.py COCO --split val2017 --exclude DIR --out DIR

Each image that has a question is asked about in one fold, and trained on in the others. The same
command resumes.
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path

from cyclopts import run

from llava_perspective.cli.console import entry_point
from llava_perspective.data.inspection import Inspector
from llava_perspective.evaluation.benchmarks import load_benchmark
from llava_perspective.evaluation.runs import load_run
from llava_perspective.evaluation.scoring import score
from llava_perspective.evaluation.summary import describe_score
from llava_perspective.evaluation.verdicts import Verdict
from llava_perspective.files import output_folder
from llava_perspective.formats.dataset import MANIFEST_FILE
from llava_perspective.hosts import load_host
from llava_perspective.prompts import Style
from llava_perspective.workflows.build import build
from llava_perspective.workflows.evaluate import evaluate
from llava_perspective.workflows.train import train
from llava_perspective.workflows.train_config import DEFAULT_MODEL, TrainConfig

RECIPE = Path(__file__).with_name("recipe.yaml")
PROMPTS: dict[str, list[Style]] = {"base": ["direct"], "tuned": ["direct", "cot"]}


def main(
    coco: Path,
    *,
    split: str,
    out: Path,
    exclude: tuple[Path, ...] = (),
    model: str = DEFAULT_MODEL,
    recipe: Path = RECIPE,
    folds: int = 2,
    steps: int = 200,
    image_size: int = 256,
    max_new_tokens: int = 64,
) -> None:
    """Print the scores of the base model and of the folds' models, pooled over the folds.

    Parameters
    ----------
    exclude
        A folder of images that are neither trained on nor asked about.
    """
    benchmark = load_benchmark("coco_val", coco, split=split)
    names = sorted({row.image for row in benchmark.gold})
    faults = Inspector(exclude).faults([(benchmark.images / name, None) for name in names])
    names = [name for name, fault in zip(names, faults, strict=True) if not fault]
    pooled: dict[str, list[Verdict]] = defaultdict(list)
    for fold in range(folds):
        held_out, data, tuned = (out / str(fold) / n for n in ("held-out", "data", "checkpoint"))
        asked = set(names[fold::folds])
        if not (data / MANIFEST_FILE).is_file():
            with output_folder(held_out, overwrite=True) as folder:
                for number, name in enumerate(sorted(asked)):
                    link = folder / f"{number}{Path(name).suffix}"
                    link.symlink_to((benchmark.images / name).resolve())
            build(recipe, coco, split, data, exclude=[*exclude, held_out])
        train(model, data, tuned, TrainConfig(max_steps=steps, image_size=image_size))
        part = replace(benchmark, gold=[row for row in benchmark.gold if row.image in asked])
        for title, path in (("base", model), ("tuned", tuned)):
            host = load_host(path, image_size)
            for prompt in PROMPTS[title]:
                results = out / str(fold) / f"{title}-{prompt}"
                evaluate(
                    path,
                    part,
                    None,
                    results,
                    prompt,
                    host=host,
                    image_size=image_size,
                    max_new_tokens=max_new_tokens,
                )
                pooled[f"{title}, {prompt}"] += load_run(results).verdicts
    print(f"{len(names)} images in {folds} folds.")
    for title, verdicts in pooled.items():
        print(f"\n# {title}\n{describe_score(score(verdicts, checked=True))}")


if __name__ == "__main__":
    with entry_point():
        run(main)

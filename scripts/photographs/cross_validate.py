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
from llava_perspective.files import output_folder, read_yaml
from llava_perspective.formats.dataset import MANIFEST_FILE
from llava_perspective.formats.settings import with_flags
from llava_perspective.hosts import load_host
from llava_perspective.modeling.grounding.fitting import GroundConfig
from llava_perspective.prompts import Style
from llava_perspective.workflows.build import build
from llava_perspective.workflows.evaluate import evaluate
from llava_perspective.workflows.ground import ground
from llava_perspective.workflows.train import train
from llava_perspective.workflows.train_config import DEFAULT_MODEL, read_config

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
    config: Path | None = None,
    grounding: Path | None = None,
) -> None:
    """Print the scores of the base model and of the folds' models, pooled over the folds.

    Parameters
    ----------
    exclude
        A folder of images that are neither trained on nor asked about.
    config
        A YAML file of settings for `train`.
    grounding
        A YAML file of settings for `ground`. The folds then start from a model that is grounded on
        the images that none of them asks about.
    """
    benchmark = load_benchmark("coco_val", coco, split=split)
    names = sorted({row.image for row in benchmark.gold})
    faults = Inspector(exclude).faults([(benchmark.images / name, None) for name in names])
    names = [name for name, fault in zip(names, faults, strict=True) if not fault]
    start = model
    if grounding:
        start = str(out / "grounded")
        unseen = _link(names, benchmark.images, out / "asked")
        settings = with_flags(read_yaml(grounding, GroundConfig), image_size=image_size)
        ground(model, coco, split, Path(start), settings, exclude=[*exclude, unseen])
    pooled: dict[str, list[Verdict]] = defaultdict(list)
    for fold in range(folds):
        held_out, data, tuned = (out / str(fold) / n for n in ("held-out", "data", "checkpoint"))
        asked = set(names[fold::folds])
        if not (data / MANIFEST_FILE).is_file():
            unseen = _link(sorted(asked), benchmark.images, held_out)
            build(recipe, coco, split, data, exclude=[*exclude, unseen])
        train(start, data, tuned, read_config(config, max_steps=steps, image_size=image_size))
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


def _link(names: list[str], images: Path, out: Path) -> Path:
    """A folder of just those images."""
    with output_folder(out, overwrite=True) as folder:
        for number, name in enumerate(names):
            (folder / f"{number}{Path(name).suffix}").symlink_to((images / name).resolve())
    return out


if __name__ == "__main__":
    with entry_point():
        run(main)

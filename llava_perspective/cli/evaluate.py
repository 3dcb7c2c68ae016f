"""`eval` and `questions`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
from cyclopts import App, Parameter
from cyclopts.types import PositiveInt

from llava_perspective.prompts import Style
from llava_perspective.warping.methods import Method

if TYPE_CHECKING:
    from llava_perspective.evaluation.benchmarks import Benchmark


@Parameter(name="*", group="Benchmark")
@dataclass(frozen=True, kw_only=True)
class Selection:
    """Where a benchmark is, and which part of it to ask.

    Parameters
    ----------
    images
        The folder of images, or a local copy of the benchmark. Without it, they are downloaded.
    source
        A named benchmark's table or annotations, if they are not in --images.
    split
        The split of the COCO folder, for coco_val. By default val2017.
    subset
        A named part, such as `paper`. By default every question is asked.
    where
        Ask only the rows with COLUMN=VALUE. Repeat it to narrow further.
    """

    images: Path | None = None
    source: Path | None = None
    split: str | None = None
    subset: str | None = None
    where: list[str] | None = None

    def of(self, benchmark: str) -> "Benchmark":
        from llava_perspective.evaluation.benchmarks import load_benchmark

        return load_benchmark(
            benchmark,
            self.images,
            source=self.source,
            split=self.split,
            subset=self.subset,
            where=self.where or (),
        )


EVERYTHING = Selection()
evaluate_app = App(name="eval")


@evaluate_app.default
def evaluate(
    model: str,
    benchmark: str,
    /,
    *,
    out: Path,
    selection: Selection = EVERYTHING,
    prompt: Style | None = None,
    warp: Method | None = None,
    by: list[str] | None = None,
    image_size: PositiveInt | None = None,
    max_new_tokens: PositiveInt | None = None,
    batch_size: PositiveInt = 16,
    json: bool = False,
    overwrite: bool = False,
) -> None:
    """Ask a model a benchmark's questions, and score it. Run it again to resume.

    Parameters
    ----------
    model
        A checkpoint, or a base model's folder or hub name.
    benchmark
        perspective_taking, isle_bricks_v2, coco_val or 3dsr; or your own gold.jsonl, CSV or YAML.
    out
        The folder for gold.jsonl, questions.jsonl, answers.jsonl and score.json.
    prompt
        Ask for the answer alone, or for a chain of thought. Default: direct, unless the model was
        trained on chains alone.
    warp
        Show each image as from the row's target_pose, by this method.
    by
        Also split the score by this gold column. May be repeated.
    image_size
        The side of the image that the model sees, in pixels. By default the model's own.
    max_new_tokens
        The length limit. By default 128 for a direct answer and 512 for a chain of thought.
    batch_size
        Questions answered at once.
    json
        Print JSON instead of a table.
    overwrite
        Discard the answers that are in --out, and start again.
    """
    from llava_perspective.evaluation.summary import describe_score
    from llava_perspective.workflows import evaluate as workflow

    result = workflow.evaluate(
        model,
        selection.of(benchmark),
        selection.images,
        out,
        prompt,
        warp=warp,
        by=by or (),
        image_size=image_size,
        max_new_tokens=max_new_tokens,
        batch_size=batch_size,
        overwrite=overwrite,
    )
    print(msgspec.json.encode(result).decode() if json else describe_score(result))


def questions(
    benchmark: str,
    /,
    *,
    out: Path,
    selection: Selection = EVERYTHING,
    prompt: Style | None = None,
    model: str = "",
    overwrite: bool = False,
) -> None:
    """Write a benchmark's questions for upstream's model_vqa, and print its image folder.

    Parameters
    ----------
    benchmark
        As for `eval`.
    out
        The folder for gold.jsonl and questions.jsonl. Put answers.jsonl there too.
    prompt
        Ask for the answer alone, or for a chain of thought. Default: direct, unless the model was
        trained on chains alone.
    model
        The model that will answer, for `report` to name.
    overwrite
        Discard the answers that are in --out.
    """
    from llava_perspective.workflows.evaluate import write_questions

    loaded = selection.of(benchmark)
    write_questions(loaded, out, prompt, model, overwrite)
    print(loaded.images)

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators
from cyclopts.types import PositiveInt


def analyze(
    models: list[str],
    /,
    *,
    gold: str,
    out: Path,
    images: Path | None = None,
    where: list[str] | None = None,
    layer: list[str] | None = None,
    image_size: PositiveInt | None = None,
    permutations: PositiveInt = 1000,
    batch_size: PositiveInt = 16,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    overwrite: bool = False,
) -> None:
    """Find the units and layers that tell which way a person faces, before and after tuning.

    Parameters
    ----------
    models
        A base model and its checkpoints, or any models to set side by side.
    gold
        The stimuli: a gold.jsonl or CSV, or a benchmark's name as for `eval`.
    out
        The folder for units.csv and the other tables, the activations and the figures.
    images
        The folder of the stimuli's images.
    where
        Use only the rows with COLUMN=VALUE. Repeat it to narrow further.
    layer
        Also test this module, by its name in the model. May be repeated.
    image_size
        The side of the image that base models see. By default that of their listed checkpoint.
    permutations
        How many shuffles of the stimuli make the null beside each count.
    batch_size
        Stimuli run at once.
    seed
        For the shuffles and the folds.
    overwrite
        Replace the analysis that is in the folder.
    """
    from llava_perspective.evaluation.benchmarks import load_benchmark
    from llava_perspective.files import require_vacant

    require_vacant(out, overwrite)
    benchmark = load_benchmark(gold, images, where=where or ())

    from llava_perspective.analysis.tables import describe_counts
    from llava_perspective.workflows import analyze as workflow

    findings = workflow.analyze(
        models,
        benchmark,
        out,
        layers=layer or (),
        image_size=image_size,
        permutations=permutations,
        batch_size=batch_size,
        seed=seed,
        overwrite=overwrite,
    )
    print(describe_counts(findings))

"""What models represent about a benchmark's stimuli, side by side."""

import gc
import logging
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch

from llava_perspective.analysis.activations import (
    Activations,
    record,
    sites_to_probe,
    sites_to_test,
)
from llava_perspective.analysis.captions import CAPTIONS
from llava_perspective.analysis.figures import draw_figures
from llava_perspective.analysis.findings import Findings, findings_of
from llava_perspective.analysis.stimuli import MIN_GROUP, Stimuli, stimuli_of
from llava_perspective.analysis.tables import write_tables
from llava_perspective.evaluation.asking import question_for
from llava_perspective.evaluation.benchmarks import Benchmark
from llava_perspective.evaluation.benchmarks.pictures import require_images, with_mirror_images
from llava_perspective.evaluation.leaks import seen_in_training
from llava_perspective.files import output_folder
from llava_perspective.formats.checkpoint import Precision, read_info
from llava_perspective.hardware import pick_device, pick_dtype
from llava_perspective.hosts.loading import load_base, load_host, portable, read_config
from llava_perspective.modeling.host import Host

logger = logging.getLogger(__name__)


def analyze(
    models: Sequence[str],
    benchmark: Benchmark,
    out: Path,
    *,
    layers: Sequence[str] = (),
    image_size: int | None = None,
    permutations: int = 1000,
    batch_size: int = 16,
    seed: int = 0,
    overwrite: bool = False,
) -> dict[str, Findings]:
    """Write an analysis folder, and return the findings by each model's name in it."""
    require_images(benchmark)
    found = {}
    with output_folder(out, overwrite) as folder, tempfile.TemporaryDirectory() as mirrors:
        gold = with_mirror_images(benchmark, Path(mirrors))
        prompts = [(benchmark.images / row.image, question_for(row, "direct").text) for row in gold]
        stimuli = stimuli_of(gold)
        _warn_of_weak_stimuli(stimuli)
        for model in models:
            _check_model(model, benchmark)
        for name, model in zip(folder_names(models), models, strict=True):
            host = _load(model, models, image_size)
            logger.info("Analysing %s at %d pixels.", name, host.geometry.size)
            activations, tested, probed = _record(host, prompts, layers, batch_size)
            # Models have reference cycles, and two large ones may not fit in memory together.
            del host
            gc.collect()
            (folder / name).mkdir()
            for layer in tested:
                np.save(folder / name / f"{layer}.npy", activations[layer])
            found[name] = findings_of(
                activations,
                stimuli,
                tested=tested,
                probed=probed,
                permutations=permutations,
                seed=seed,
            )
        write_tables(found, folder)
        draw_figures(found, stimuli, folder)
        undrawn = [name for name in CAPTIONS if not (folder / f"{name}.png").exists()]
    # A figure from the run that this one replaces would pass for its own.
    for stale in (out / f"{name}.{kind}" for name in undrawn for kind in ("png", "pdf")):
        stale.unlink(missing_ok=True)
    return found


def folder_names(models: Sequence[str]) -> list[str]:
    """Distinct names that are safe as folders, in a spreadsheet and in a figure."""
    names: list[str] = []
    for model in models:
        stem = re.sub(r"[^\w.-]+", "_", Path(portable(model)).name).strip("._-") or "model"
        choices = (stem, *(f"{stem}-{number}" for number in range(2, len(models) + 1)))
        taken = {name.lower() for name in names}
        names.append(next(name for name in choices if name.lower() not in taken))
    return names


def _warn_of_weak_stimuli(stimuli: Stimuli) -> None:
    for name, contrast in stimuli.contrasts.items():
        if not contrast.testable:
            logger.warning(
                "The contrast %r is not tested: its groups need %d stimuli, and have %d and %d.",
                *(name, MIN_GROUP, contrast.first.sum(), contrast.second.sum()),
            )
    if len(set(stimuli.images)) < len(stimuli.images):
        logger.warning(
            "Some questions share an image, which makes each unit's p and q too small. "
            "Judge the counts by the shuffles, which allow for it."
        )


def _check_model(model: str, benchmark: Benchmark) -> None:
    """A mistyped name is refused before the models ahead of it have run."""
    info = read_info(model)
    if info is None:
        read_config(model)
    elif seen := seen_in_training(benchmark.gold, benchmark.images, info.fingerprints):
        logger.warning("%s trained on the images of %d of these stimuli.", model, len(seen))


def _load(model: str, company: Sequence[str], image_size: int | None) -> Host:
    """A base model sees what its checkpoint sees, so that only the weights differ."""
    device = pick_device()
    # Answering may run a CPU's tower in bfloat16, whose rounding would blur small effects.
    precision: Precision = "float32" if device.type == "cpu" else "auto"
    if read_info(model):
        return load_host(model, precision=precision)
    checkpoints = filter(None, map(read_info, company))
    tuned = next((info for info in checkpoints if info.base_model.name == portable(model)), None)
    if tuned is None:
        return load_host(model, image_size, precision=precision)
    return load_base(
        model,
        pick_dtype(precision, device, stored=torch.float32),
        device,
        fit=tuned.geometry.fit,
        size=image_size or tuned.geometry.size,
        template=tuned.template,
    )


def _record(
    host: Host, prompts: Sequence[tuple[Path, str]], layers: Sequence[str], batch_size: int
) -> tuple[Activations, list[str], list[str]]:
    """The activations, the names of the layers to test, and those of the layers to probe."""
    tested, probed = sites_to_test(host, layers), sites_to_probe(host)
    return record(host, prompts, tested | probed, batch_size), list(tested), list(probed)

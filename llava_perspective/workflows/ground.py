"""`ground`: a base model whose image tokens say what is where, learnt from boxes and azimuths."""

import logging
import os
import time
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec
import torch

from llava_perspective import __version__
from llava_perspective.data.coco import read_coco
from llava_perspective.data.inspection import Inspector, by_reason
from llava_perspective.errors import UserError
from llava_perspective.files import digest, output_folder
from llava_perspective.formats.checkpoint import GROUNDED_KEY, CheckpointInfo
from llava_perspective.hardware import fastest_dtype, pick_device
from llava_perspective.hosts.loading import describe_base, load_base, read_config, stored_dtype
from llava_perspective.hosts.narrowing import PATCHES_PER_UNIT, narrow_mlps
from llava_perspective.hosts.shallow import ShallowTower, cut_decoder, require_groundable
from llava_perspective.modeling import runs
from llava_perspective.modeling.grounding.fitting import Fitting, GroundConfig
from llava_perspective.modeling.grounding.votes import MEASURES, channel_count, directions
from llava_perspective.modeling.host import Host
from llava_perspective.progress import bar
from llava_perspective.scene import Scene

logger = logging.getLogger(__name__)

SAVE_SECONDS = 300
REPORTS = 10
# Image tokens are this much longer than words, as the published ones are. The language model's
# layers then barely disturb them, and it learns to read them sooner.
GAIN = 20


def ground(
    model: str,
    coco: Path,
    split: str,
    out: Path,
    config: GroundConfig | None = None,
    *,
    images: Path | None = None,
    exclude: Sequence[Path] = (),
    overwrite: bool = False,
) -> None:
    """Write the whole model to `out`. The same call again resumes a run that was killed."""
    config, device = config or GroundConfig(), pick_device()
    if int(os.environ.get("WORLD_SIZE", 1)) > 1:
        raise UserError("Grounding runs on one device. Start it without a launcher.")
    described = read_config(model)
    require_groundable(described, config.layers, config.mlp_width, config.language_layers)
    scenes, folder, fingerprints = _sound_scenes(coco, split, images, exclude)
    names = sorted({thing.name for scene in scenes for thing in scene.instances})
    host = load_base(model, torch.float32, device, size=config.image_size)
    base = describe_base(host, model, None)
    tower = ShallowTower(host, config.layers, channel_count(names))
    fitting = Fitting(host, tower, scenes, folder, names, config, fastest_dtype(device))
    data = digest((scenes, fingerprints))
    run = {"data": data, "base_model": base.digests, **msgspec.structs.asdict(config)}
    if runs.is_finished(out, run, model, overwrite):
        return
    runs.claim_folder(out, run, overwrite)
    info = CheckpointInfo(
        written_by=f"llava-perspective {__version__}",
        base_model=base,
        scheme=None,
        preset="default",
        template=host.template,
        geometry=host.geometry,
        run=run,
        step=fitting.steps,
        exported=True,
        grounded=names,
        fingerprints=fingerprints,
    )

    if width := config.mlp_width:
        narrow_mlps(host, fitting.first_images(PATCHES_PER_UNIT * width), width)
    tower.standardise(fitting.batch(0)[0].to(device))
    for snapshot in runs.complete_snapshots(out)[-1:]:
        logger.info("Resuming from %s.", snapshot)
        fitting.load(snapshot / runs.STATE_FILE)
    _fit(fitting, out, info)
    tower.install(*_in_words(host, names))
    setattr(host.model.config, GROUNDED_KEY, True)
    if config.language_layers:
        cut_decoder(host, config.language_layers)
    with output_folder(out, overwrite=True) as scratch:
        host.model.to(stored_dtype(described))
        host.export(scratch, out)
    runs.mark_complete(out, info)
    for snapshot in runs.snapshots(out):
        runs.discard(snapshot)


def _sound_scenes(
    coco: Path, split: str, images: Path | None, exclude: Sequence[Path]
) -> tuple[list[Scene], Path, dict[str, str]]:
    """The scenes that have boxes and a usable image, their folder, and their fingerprints."""
    annotations, inspector = read_coco(coco, split, images), Inspector(exclude)
    folder = annotations.layout.images
    boxed = [scene for scene in annotations if scene.instances]
    skipped: Counter[str] = Counter()
    scenes = inspector.admit(boxed, folder, skipped)
    skipped += Counter(no_boxes=len(annotations) - len(boxed))
    if not scenes:
        raise UserError(
            f"None of the {len(annotations):,} images listed in {annotations.layout.files[0]} can "
            f"be used ({by_reason(skipped)}). Grounding needs boxes, and their images in {folder}."
        )
    if skipped:
        logger.info("Skipped: %s.", by_reason(skipped))
    names = (scene.file_name for scene in scenes)
    return scenes, folder, {name: inspector.fingerprints[folder / name] for name in names}


def _fit(fitting: Fitting, out: Path, info: CheckpointInfo) -> None:
    saved, recent = time.monotonic(), []
    with bar("Grounding", fitting.steps, fitting.step) as progress:
        for loss, errors in fitting.run():
            progress.set_postfix(loss=f"{loss:.2f}", refresh=False)
            progress.update()
            recent.append(errors)
            if fitting.step * REPORTS % fitting.steps < REPORTS:
                _report(fitting.step, torch.cat(recent))
                recent.clear()
            if time.monotonic() - saved >= SAVE_SECONDS:
                older = runs.snapshots(out)
                with output_folder(out / f"checkpoint-{fitting.step}") as snapshot:
                    fitting.save(snapshot / runs.STATE_FILE)
                    runs.mark_complete(snapshot, info)
                for snapshot in older:
                    runs.discard(snapshot)
                saved = time.monotonic()


def _report(step: int, errors: torch.Tensor) -> None:
    for measure in ("facing", "bearing"):
        column = errors[:, [*MEASURES].index(measure)]
        if len(known := column[~column.isnan()]):
            far = 100 * (known > 60).float().mean()
            line = "Step %d: %s is off by a median of %.0f degrees, and by over 60 in %.1f%%."
            logger.info(line, step, measure, known.median(), far)


@torch.no_grad()
def _in_words(host: Host, names: Sequence[str]) -> tuple[torch.Tensor, torch.Tensor]:
    """The channels' directions among the model's embeddings, and the mean of those."""
    embeddings = host.model.get_input_embeddings().weight.cpu()
    spread, mean = torch.std_mean(embeddings, 0)
    spelt = (host.tokenizer.encode(f" {name}", add_special_tokens=False) for name in names)
    words = torch.stack([embeddings[ids].mean(0) for ids in spelt]) - mean
    return GAIN * directions(words, spread), GAIN * mean

"""`data build`: from a COCO folder and a recipe to `train.json` and `manifest.json`."""

import logging
from collections import Counter
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from llava_perspective.data.coco import Coco, read_coco
from llava_perspective.data.inspection import Inspector, by_reason, in_threads, write_mirrored
from llava_perspective.data.items import atomic_item, reasoning_item
from llava_perspective.data.mixing import admit_own, read_own
from llava_perspective.data.recipe import Recipe, load_recipe
from llava_perspective.data.selection import require_fit, select_questions, select_scenes
from llava_perspective.errors import UserError
from llava_perspective.files import output_folder, require_vacant, write_json
from llava_perspective.formats.dataset import ITEMS_FILE, MANIFEST_FILE, Manifest, Preset
from llava_perspective.scene import Scene

logger = logging.getLogger(__name__)

MIRRORED_FOLDER = "mirrored"


def build(
    recipe: str | Path,
    coco: Path,
    split: str,
    out: Path,
    *,
    preset: Preset | None = None,
    seed: int = 0,
    overwrite: bool = False,
    mirror: bool = False,
    images: Path | None = None,
    exclude: Sequence[Path] = (),
    mix: Path | None = None,
    mix_images: Path | None = None,
) -> Manifest:
    """Write a data set to `out`. The command's help describes the options."""
    resolved = load_recipe(recipe, preset=preset, mirror=mirror)
    require_vacant(out, overwrite)
    if mix_images and not mix:
        raise UserError("--mix-images is the image folder of --mix. Give that file too.")
    if mix and mix.resolve() == (out / ITEMS_FILE).resolve():
        raise UserError(f"The output would replace {mix}, which it mixes in. Choose another --out.")
    own = read_own(mix, mix_images) if mix else []
    annotations = read_coco(coco, split, images)
    require_fit(annotations, resolved)

    folder, inspector = annotations.layout.images.resolve(), Inspector(exclude)
    skipped: Counter[str] = Counter()
    scenes = _sound_scenes(annotations, folder, resolved, seed, inspector, skipped)
    questions = select_questions(scenes, resolved, seed, skipped)
    own = admit_own(own, inspector, skipped)

    # Mirrored files are numbered: a name from the annotations could lead out of the folder.
    mirrored = {
        scene.file_name: Path(MIRRORED_FOLDER, f"{number:06}{_suffix(scene.file_name)}")
        for number, scene in enumerate(scene for scene in scenes if scene.mirrored)
    }
    home = out.resolve()

    def image_of(scene: Scene) -> str:
        return str(home / mirrored[scene.file_name]) if scene.mirrored else scene.file_name

    items = [atomic_item(scene, image_of(scene), resolved) for scene in scenes]
    for style, asked in questions.items():
        items += [reasoning_item(q, style, image_of(q.scene), resolved) for q in asked]
    counts = {"atomic": len(scenes)} | {str(style): len(q) for style, q in questions.items()}
    names = [scene.file_name for scene in scenes] + [r["image"] for r in own if "image" in r]
    fingerprints = {name: inspector.fingerprints[folder / name] for name in names}

    with output_folder(out, overwrite) as scratch:
        if mirrored:
            (scratch / MIRRORED_FOLDER).mkdir()
            jobs = [(folder / name, scratch / path) for name, path in mirrored.items()]
            prints = in_threads(lambda job: write_mirrored(*job), jobs, "Mirroring images")
            fingerprints.update(
                zip((str(home / p) for p in mirrored.values()), prints, strict=True)
            )
        manifest = Manifest(
            recipe=msgspec.to_builtins(resolved),
            scheme=resolved.scheme,
            preset=resolved.preset,
            schedule=resolved.schedule,
            image_folder=str(folder),
            counts=counts | {"own": len(own)},
            skipped=dict(sorted(skipped.items())),
            fingerprints=fingerprints,
        )
        write_json(scratch / ITEMS_FILE, [*items, *own])
        write_json(scratch / MANIFEST_FILE, manifest)
    _log_shortfall(resolved, counts, manifest.skipped)
    return manifest


def _sound_scenes(
    coco: Coco, folder: Path, recipe: Recipe, seed: int, inspector: Inspector, skipped: Counter[str]
) -> list[Scene]:
    admit = partial(inspector.admit, folder=folder, skipped=skipped)
    if scenes := select_scenes(coco, recipe, seed, skipped, admit):
        return scenes
    if skipped.keys() & {"image_missing", "image_broken", "image_size_mismatch"}:
        remedy = f"Put the annotated images in {folder}, or name their folder with --images."
    elif "image_excluded" in skipped:
        remedy = "Every usable image is in a folder given to --exclude."
    else:
        remedy = (
            "Embodiment recipes need one person with both shoulders and hips labelled, "
            "rotation recipes a thing with a confident azimuth, and scene3d its depth too."
        )
    raise UserError(
        f"None of the {len(coco):,} images listed in {coco.layout.files[0]} can be used "
        f"({by_reason(skipped)}). {remedy}"
    )


def _suffix(name: str) -> str:
    return ".jpg" if name.lower().endswith((".jpg", ".jpeg")) else ".png"


def _log_shortfall(recipe: Recipe, counts: dict[str, int], skipped: dict[str, int]) -> None:
    if skipped:
        logger.info("Skipped: %s.", by_reason(skipped))
    for stage, made in counts.items():
        wanted = getattr(recipe.counts, stage)
        if made == 0 and wanted != 0:
            logger.warning("There are no %s items, so training will go without them.", stage)
        elif wanted != "all" and made < wanted:
            logger.info("Made %s of the recipe's %s %s items.", f"{made:,}", f"{wanted:,}", stage)

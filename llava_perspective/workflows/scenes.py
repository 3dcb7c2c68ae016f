"""`data scenes`: render a COCO folder of labelled scenes, with a question about each."""

from dataclasses import replace
from itertools import chain
from pathlib import Path

import joblib
import msgspec
import numpy as np

from llava_perspective.data.coco_writer import KEYPOINT_NAMES, Record, write_annotations
from llava_perspective.data.names import group_of
from llava_perspective.data.rendering import labels
from llava_perspective.data.rendering.presets import PRESETS, Preset
from llava_perspective.data.rendering.props import PROPS
from llava_perspective.data.rendering.raycast import Frame, render
from llava_perspective.data.rendering.references import REFERENCES
from llava_perspective.data.rendering.sampling import Shot, sample_shot
from llava_perspective.data.rendering.staging import Staged, stagings
from llava_perspective.data.rendering.styles import STYLES, Style
from llava_perspective.errors import UserError, unknown
from llava_perspective.files import output_folder
from llava_perspective.formats.questions import GOLD_FILE, GoldRow, write_gold
from llava_perspective.geometry import alignment_of
from llava_perspective.progress import track
from llava_perspective.prompts import WORDINGS, question_of
from llava_perspective.scene import TORSO, Box
from llava_perspective.tokens.scene3d import banded_alignment
from llava_perspective.tokens.symbols import to_grid

SPLIT = "train"
MAX_COUNT = 1_000_000
MIN_SIZE, MAX_SIZE = 64, 2048
MIN_SHOWN = 0.0005  # of the frame, for each thing
SCENES_PER_WORKER = 100  # fewer would not repay the start of a process


def render_scenes(
    count: int,
    seed: int,
    out: Path,
    *,
    preset: str = "demo",
    size: int | None = None,
    overwrite: bool = False,
) -> None:
    """Write scenes 0 to `count - 1` of a seed as a COCO folder, with a `gold.jsonl`."""
    known: dict[str, Preset | Style] = {**PRESETS, **STYLES}
    if preset not in known:
        raise unknown("preset", preset, known)
    settings = known[preset] if size is None else replace(known[preset], size=size)
    if not 1 <= count <= MAX_COUNT:
        raise UserError(f"--count is {count}. Choose from 1 to {MAX_COUNT:,}.")
    if not 0 <= seed < 2**64:
        raise UserError(f"--seed is {seed}. Choose from 0 to 2**64 - 1.")
    if not MIN_SIZE <= settings.size <= MAX_SIZE:
        raise UserError(f"--size is {size}. Choose from {MIN_SIZE} to {MAX_SIZE} pixels.")

    with output_folder(out, overwrite) as folder:
        _load_bodies(settings)  # the first use fills a cache, which each worker would otherwise do
        (folder / SPLIT).mkdir()
        workers = joblib.Parallel(min(joblib.cpu_count(), 1 + count // SCENES_PER_WORKER))
        home = folder.resolve() / SPLIT
        scenes = workers(
            joblib.delayed(_render)(settings, seed, n, home / f"{preset}-{seed}-{n:06d}.jpg")
            for n in track(range(count), "Rendering scenes", count)
        )
        images, records, gold = zip(*scenes, strict=True)
        annotations = [{"id": n} | record for n, record in enumerate(chain(*records), start=1)]
        document = {
            "info": {
                "description": "Rendered by llava-perspective",
                "preset": preset,
                "seed": seed,
            },
            "images": images,
            "categories": labels.categories(_category_names(settings)),
            "annotations": annotations,
        }
        write_annotations(folder, SPLIT, document)
        write_gold(folder / GOLD_FILE, gold)


def _load_bodies(settings: Preset | Style) -> None:
    if isinstance(settings, Style) and settings.lifelike:
        from llava_perspective.data.rendering.bodies import anatomy

        anatomy()


def _render(
    settings: Preset | Style, seed: int, index: int, path: Path
) -> tuple[Record, list[Record], GoldRow]:
    """Save a scene's picture. Return its COCO record, its annotations and its question."""
    _load_bodies(settings)  # joblib restarts a worker whose memory grows after its first scene
    shot, frame = _draw(settings, seed, index)
    frame.image.save(path, quality=95, subsampling=0)
    width, height = frame.image.size
    records = labels.annotations(shot.world, shot.camera, frame)
    return (
        {"id": index + 1, "file_name": path.name, "width": width, "height": height},
        [{"image_id": index + 1} | record for record in records.values()],
        _question(shot, records, path.name),
    )


def _draw(settings: Preset | Style, seed: int, index: int) -> tuple[Shot | Staged, Frame]:
    if isinstance(settings, Style):
        drawn = ((s, render(s.world, s.camera)) for s in stagings(settings, seed, index))
        return next((shot, frame) for shot, frame in drawn if _shows_all(shot, frame))
    shot = sample_shot(settings, seed, index)
    return shot, render(shot.world, shot.camera)


def _shows_all(shot: Staged, frame: Frame) -> bool:
    areas = np.bincount(frame.owner[frame.owner >= 0], minlength=len(shot.world.things))
    return bool(areas.min() >= MIN_SHOWN * frame.owner.size)


def _category_names(settings: Preset | Style) -> list[str]:
    if isinstance(settings, Style):
        return [*REFERENCES, *PROPS]
    return [settings.reference, *settings.objects]


def _question(shot: Shot | Staged, records: dict[str, Record], image: str) -> GoldRow:
    """With the true token coordinates, against which a report checks those that a model writes."""
    size = shot.camera.width, shot.camera.height
    names = [thing.category for thing in shot.world.things]
    reference, target = records[names[0]], records[names[1]]
    reference_at, target_at = Box(*reference["bbox"]).centre, Box(*target["bbox"]).centre
    extra: Record = {
        "viewer_side": "left" if target_at[0] < reference_at[0] else "right",
        "reference_xy": to_grid(*reference_at, size),
        "object_xy": to_grid(*target_at, size),
    }
    if values := reference.get("keypoints"):
        starts = (3 * KEYPOINT_NAMES.index(joint) for joint in TORSO)
        extra["joints_xy"] = [to_grid(values[start], values[start + 1], size) for start in starts]
    row = GoldRow(
        question_id=Path(image).stem,
        image=image,
        reference=names[0],
        object=names[1],
        answer=shot.answer,
        alignment=alignment_of(shot.azimuth),
        angle=shot.azimuth,
        extra=extra,
    )
    if isinstance(shot, Shot):
        return row
    if shot.kind != "side":
        del extra["viewer_side"]
    return msgspec.structs.replace(
        row,
        text=question_of(shot.kind, *names[:3]),
        choices=WORDINGS[shot.kind].choices,
        alignment=banded_alignment(shot.azimuth),
        extra=extra | {"reference_kind": group_of(names[0]), "question_kind": shot.kind},
    )

"""`viewbench`: building the benchmark, filtering it, and giving it estimated geometry."""

import logging
import os
import shutil
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from llava_perspective.data.rendering.presets import PRESETS
from llava_perspective.data.rendering.raycast import render
from llava_perspective.data.rendering.sampling import sample_shot
from llava_perspective.data.rendering.walks import walk, write_sequence
from llava_perspective.errors import UserError
from llava_perspective.evaluation.runs import load_run
from llava_perspective.files import digest, output_folder, require_vacant, write_json
from llava_perspective.formats.questions import (
    GOLD_FILE,
    SIDES,
    GoldRow,
    read_gold,
    write_gold,
)
from llava_perspective.images import load_image
from llava_perspective.progress import track
from llava_perspective.warping.methods import IntrinsicsOf
from llava_perspective.warping.reading import intrinsics_option
from llava_perspective.warping.rows import required
from llava_perspective.warping.sequences import DEPTH_SUFFIXES, Frame, files_by_name, read_sequence
from llava_perspective.warping.viewbench.markers import marked
from llava_perspective.warping.viewbench.pairs import OVERLAP_BINS
from llava_perspective.warping.viewbench.questions import Item, balanced, draw_items

logger = logging.getLogger(__name__)

OBJECTS_FILE = "objects.jsonl"
SUBFOLDERS = ("images", "frames", "depth", "poses")


def render_sequences(out: Path, count: int, frames: int, seed: int, overwrite: bool) -> None:
    with output_folder(out, overwrite) as folder:
        for index in track(range(count), "Rendering", count):
            world = sample_shot(PRESETS["circle"], seed, index).world
            cameras = walk(frames, np.random.default_rng((seed, index)))
            views = ((camera, render(world, camera)) for camera in cameras)
            write_sequence(folder / f"scene-{index:04}", views)


def build(
    sequences: Sequence[Path],
    out: Path,
    *,
    per_bin: int,
    frames: int,
    seed: int,
    intrinsics: str | None = None,
    intrinsics_of: IntrinsicsOf | None = None,
    depth_scale: float | None = None,
    world_to_camera: bool = False,
    overwrite: bool = False,
) -> list[GoldRow]:
    """Write a benchmark that holds every file it needs. Returns the rows of all three tasks."""
    _require_apart(sequences, out)
    given = intrinsics_option(intrinsics) if intrinsics else None
    rng = np.random.default_rng(seed)
    rows: list[GoldRow] = []
    skipped: Counter[str] = Counter()
    names = _distinct_names(sequences)
    with output_folder(out, overwrite) as folder:
        for part in SUBFOLDERS:
            (folder / part).mkdir()
        for sequence, name in track(names.items(), "Sequences", len(names)):
            found, left_out = read_sequence(
                sequence,
                most_frames=frames,
                intrinsics=given,
                intrinsics_of=intrinsics_of,
                depth_scale=depth_scale,
                world_to_camera=world_to_camera,
            )
            skipped += left_out
            found = [replace(frame, name=f"{name}-{frame.name}") for frame in found]
            for item in draw_items(found, per_bin, rng):
                rows.append(_write_item(folder, len(rows), item))
        if not any(row.choices for row in rows):
            raise UserError(
                f"No two frames of {', '.join(map(str, sequences))} overlap by 2 to 35% and hold "
                "points whose order flips. Raise --frames, use a sequence that circles its scene, "
                "or check --depth-scale and --intrinsics."
            )
        write_gold(folder / GOLD_FILE, (row for row in rows if row.choices))
        write_gold(folder / OBJECTS_FILE, (row for row in rows if not row.choices))
        write_json(folder / "build.json", {"seed": seed, "skipped_frames": skipped})
    for reason, count in skipped.items():
        logger.warning("Skipped frames, %s: %d", reason, count)
    return rows


def _require_apart(sequences: Sequence[Path], out: Path) -> None:
    """Overwriting replaces the SUBFOLDERS whole, and ScanNet and TUM have a `depth` too."""
    for sequence in sequences:
        source, target = sequence.resolve(), out.resolve()
        if source == target or any(source.is_relative_to(target / part) for part in SUBFOLDERS):
            raise UserError(f"--out {out} would write over {sequence}. Choose a new folder.")


def _distinct_names(sequences: Sequence[Path]) -> dict[Path, str]:
    """Each folder's name, with as many of its parents' as it takes to tell them apart."""
    folders = [Path(os.path.abspath(sequence)) for sequence in sequences]
    root = os.path.commonpath([folder.parent for folder in folders])
    return {folder: "-".join(folder.relative_to(root).parts) for folder in folders}


def _write_item(folder: Path, number: int, item: Item) -> GoldRow:
    # Runs are paired by their images' names, which must therefore differ from another build's.
    name = digest([item.source.name, item.target.name, item.marks.source.tolist(), item.text])
    images = {}
    for view in ("source", "target"):
        images[view] = f"images/{number:06}-{name[:8]}-{view}.jpg"
        picture = load_image(getattr(item, view).image)
        picture = marked(picture, item.task, getattr(item.marks, view).tolist())
        picture.save(folder / images[view], quality=95, subsampling=0)
    (depth, source_pose), (_, target_pose) = (
        _copy_frame(folder, frame) for frame in (item.source, item.target)
    )
    extra = {
        "task": item.task,
        "overlap": item.overlap,
        "order": item.order,
        "target_image": images["target"],
        "markers": item.marks.source.tolist(),
        "depth": depth,
        "depth_scale": item.source.depth_scale,
        "intrinsics": item.source.surface.camera.intrinsics,
        "intrinsics_of": "image",
        "source_pose": source_pose,
        "target_pose": target_pose,
    }
    return GoldRow(
        question_id=number,
        image=images["source"],
        text=item.text,
        answer=item.answer,
        choices=SIDES if item.answer else (),
        extra=extra,
    )


def _copy_frame(folder: Path, frame: Frame) -> tuple[str, str]:
    """Store a frame's depth and pose, and for estimators its picture without markers."""
    depth, pose = f"depth/{frame.name}{frame.depth.suffix}", f"poses/{frame.name}.txt"
    if not (folder / pose).exists():
        shutil.copyfile(frame.image, folder / "frames" / f"{frame.name}{frame.image.suffix}")
        shutil.copyfile(frame.depth, folder / depth)
        np.savetxt(folder / pose, frame.pose)
    return depth, pose


def filter_by_target(run: Path, out: Path, overwrite: bool = False) -> list[GoldRow]:
    """Keep the questions that a run on the true target views got right, balanced again."""
    require_vacant(out, overwrite)
    answered = load_run(run)
    if answered.info.warp != "target":
        raise UserError(f"{run} did not see the true target views. Run `eval` with --warp target.")
    rows = balanced([verdict.row for verdict in answered.verdicts if verdict.correct])
    if not rows:
        raise UserError(
            f"{run} has no task and bin with right answers of both sides and both orders: the "
            "model cannot read the markers even in the true target view. Use another, or tune it."
        )
    write_gold(out, rows)
    return rows


def with_estimates(
    gold: Path,
    out: Path,
    *,
    depth: Path | None,
    depth_scale: float | None,
    poses: Path | None,
    overwrite: bool = False,
) -> list[GoldRow]:
    """The same questions, with depth or poses from files that are named for their frames."""
    if not (depth or poses):
        raise UserError("Nothing to replace. Pass --depth, --poses or both.")
    require_vacant(out, overwrite)
    rows = read_gold(gold)
    changes: list[dict[str, Any]] = [{"depth_scale": depth_scale} if depth else {} for _ in rows]
    for column, folder in {"depth": depth, "source_pose": poses, "target_pose": poses}.items():
        if folder is None:
            continue
        endings = DEPTH_SUFFIXES if column == "depth" else (".txt", ".npy")
        files = files_by_name(folder, endings)
        for row, change in zip(rows, changes, strict=True):
            frame = Path(str(required(row, column))).stem
            if frame not in files:
                raise UserError(
                    f"{folder} has no file for the frame {frame}. Name it {frame}{endings[0]}, "
                    f"or end it in {' or '.join(endings[1:])}."
                )
            change[column] = str(files[frame].absolute())
    rows = [
        msgspec.structs.replace(row, extra=row.extra | change)
        for row, change in zip(rows, changes, strict=True)
    ]
    write_gold(out, rows)
    return rows


def count_table(rows: Sequence[GoldRow]) -> str:
    """How many questions each task has in each overlap bin."""
    counts = Counter((str(row.get("task")), row.get("overlap")) for row in rows)
    lines = [("overlap", *(f"{name}%" for name in OVERLAP_BINS))]
    for task in dict.fromkeys(task for task, _ in counts):
        lines.append((task, *(str(counts[task, name]) for name in OVERLAP_BINS)))
    return "\n".join(f"{name:<8}" + "".join(f"{n:>8}" for n in cells) for name, *cells in lines)

"""Posed RGB-D sequences, in the layouts of 7-Scenes, ScanNet and TUM RGB-D."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from llava_perspective.errors import UserError
from llava_perspective.files import read_text
from llava_perspective.images import image_size
from llava_perspective.warping.cameras import Intrinsics
from llava_perspective.warping.methods import IntrinsicsOf
from llava_perspective.warping.reading import (
    intrinsics_from,
    parse_numbers,
    pose_from,
    read_numbers,
    read_surface,
)
from llava_perspective.warping.surfaces import Surface, looks_inverted

IMAGE_SUFFIXES = (".jpg", ".jpeg", ".png")
DEPTH_SUFFIXES = (".png", ".pgm", ".npy", ".tif", ".tiff")
# TUM's three streams have their own clocks. Entries further apart than this do not belong together.
TUM_SECONDS = 0.02


@dataclass(frozen=True, eq=False)
class Frame:
    name: str
    image: Path
    depth: Path
    depth_scale: float | None
    surface: Surface
    pose: np.ndarray


@dataclass(frozen=True)
class _Listed:
    name: str
    image: Path
    depth: Path | None
    pose: Path | np.ndarray | None


def read_sequence(
    folder: Path,
    *,
    most_frames: int,
    intrinsics: Intrinsics | None = None,
    intrinsics_of: IntrinsicsOf | None = None,
    depth_scale: float | None = None,
    world_to_camera: bool = False,
) -> tuple[list[Frame], Counter[str]]:
    """Up to `most_frames` frames spread evenly over a sequence, and those skipped by reason."""
    listed, usual_scale = _list_frames(folder)
    if intrinsics is None:
        intrinsics, stored_owner = _stored_intrinsics(folder)
        intrinsics_of = stored_owner or intrinsics_of
    skipped: Counter[str] = Counter()
    posed, fault = [], ""
    for entry in listed:
        if entry.depth is None or entry.pose is None:
            skipped["no depth" if entry.depth is None else "no pose"] += 1
            continue
        try:
            numbers = read_numbers(entry.pose) if isinstance(entry.pose, Path) else entry.pose
            pose = pose_from(numbers, entry.name)
        except UserError as error:
            skipped["lost or non-rigid pose"] += 1
            fault = f" {error}"
        else:
            posed.append((entry, entry.depth, np.linalg.inv(pose) if world_to_camera else pose))

    frames = []
    for index in np.unique(np.linspace(0, len(posed) - 1, min(most_frames, len(posed))).round()):
        entry, depth, pose = posed[int(index)]
        scale = depth_scale
        if scale is None and depth.suffix.lower() in (".png", ".pgm"):
            scale = usual_scale
        try:
            surface = read_surface(depth, scale, intrinsics, image_size(entry.image), intrinsics_of)
        except UserError as error:
            skipped["unusable image or depth"] += 1
            fault = f" {error}"
        else:
            frames.append(Frame(entry.name, entry.image, depth, scale, surface, pose))
    if len(frames) < 2:
        raise UserError(f"{folder} has under two usable frames. Skipped: {dict(skipped)}.{fault}")
    _require_camera_to_world(folder, frames, world_to_camera)
    return frames, skipped


def _require_camera_to_world(folder: Path, frames: list[Frame], were_inverted: bool) -> None:
    gaps = {1, 2, max(1, len(frames) // 10)}
    pairs = [(a, b) for gap in gaps for a, b in zip(frames, frames[gap:], strict=False)]
    if looks_inverted([(a.surface, a.pose, b.surface, b.pose) for a, b in pairs]):
        remedy = "Leave out" if were_inverted else "They are world-to-camera: pass"
        raise UserError(
            f"The depth maps in {folder} disagree under their poses, and agree when the poses "
            f"are inverted. {remedy} --world-to-camera."
        )


def _list_frames(folder: Path) -> tuple[list[_Listed], float]:
    """The frames in order, and the layout's depth units per metre."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder of one RGB-D sequence.")
    if (folder / "groundtruth.txt").is_file():
        return list(_tum_frames(folder)), 5000
    if (folder / "color").is_dir():
        images = files_by_name(folder / "color", IMAGE_SUFFIXES)
        depths = files_by_name(folder / "depth", DEPTH_SUFFIXES)
        poses = files_by_name(folder / "pose", (".txt",))
    else:
        images = files_by_name(folder, tuple(f".color{end}" for end in IMAGE_SUFFIXES))
        depths = files_by_name(folder, tuple(f".depth{end}" for end in DEPTH_SUFFIXES))
        poses = files_by_name(folder, (".pose.txt",))
    if not images:
        raise UserError(
            f"{folder} is no RGB-D sequence. It needs frame-N.color.png, .depth.png and .pose.txt "
            "(7-Scenes), color/, depth/ and pose/ (ScanNet), or rgb.txt, depth.txt and "
            "groundtruth.txt (TUM)."
        )
    names = sorted(images, key=lambda name: (len(name), name))
    return [_Listed(name, images[name], depths.get(name), poses.get(name)) for name in names], 1000


def files_by_name(folder: Path, endings: tuple[str, ...]) -> dict[str, Path]:
    """A folder's files with one of the endings, in any case, by what comes before it."""
    return {
        path.name[: -len(ending)]: path
        for path in sorted(folder.glob("[!.]*"))
        for ending in endings
        if path.name.lower().endswith(ending)
    }


def _tum_frames(folder: Path) -> Iterator[_Listed]:
    depth_times, depths = _timed_lines(folder / "depth.txt")
    pose_times, poses = _timed_lines(folder / "groundtruth.txt")

    def nearest(times: np.ndarray, entries: list[str], time: float) -> str | None:
        index = np.abs(times - time).argmin()
        return entries[index] if abs(times[index] - time) <= TUM_SECONDS else None

    for time, image in zip(*_timed_lines(folder / "rgb.txt"), strict=True):
        depth, pose = nearest(depth_times, depths, time), nearest(pose_times, poses, time)
        yield _Listed(
            f"{time:.6f}",
            folder / image,
            folder / depth if depth else None,
            parse_numbers(pose, f"{folder / 'groundtruth.txt'}, at {time:.2f}") if pose else None,
        )


def _timed_lines(path: Path) -> tuple[np.ndarray, list[str]]:
    """The timestamps that open a file's lines, and the rest of each line."""
    times, entries = [], []
    for number, line in enumerate(read_text(path).splitlines(), start=1):
        if found := re.fullmatch(r"(\d+\.?\d*(?:[eE]\+?\d+)?)[\s,;]+(.+)", line.strip()):
            times.append(float(found[1]))
            entries.append(found[2])
        elif line.strip() and not line.lstrip().startswith("#"):
            raise UserError(f"{path}, line {number} must start with a timestamp, or with #.")
    if not times:
        raise UserError(f"{path} lists nothing. Each line needs a timestamp and its entry.")
    return np.array(times), entries


def _stored_intrinsics(folder: Path) -> tuple[Intrinsics, IntrinsicsOf | None]:
    """A sequence's own intrinsics, and the picture that they belong to if the file's name says."""
    for path in (folder / "intrinsic" / "intrinsic_depth.txt", folder / "intrinsic_depth.txt"):
        if path.is_file():
            return intrinsics_from(read_numbers(path), path), "depth"
    for path in (folder / "camera-intrinsics.txt", folder.parent / "camera-intrinsics.txt"):
        if path.is_file():
            return intrinsics_from(read_numbers(path), path), None
    raise UserError(
        f"{folder} has no camera-intrinsics.txt or intrinsic/intrinsic_depth.txt. Pass "
        "--intrinsics FX,FY,CX,CY: 585,585,320,240 for 7-Scenes, 525,525,319.5,239.5 for TUM."
    )

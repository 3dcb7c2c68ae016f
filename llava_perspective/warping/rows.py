"""The geometry in a gold row."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, get_args

import numpy as np

from llava_perspective.errors import UserError, unknown
from llava_perspective.formats.questions import GoldRow
from llava_perspective.images import image_size
from llava_perspective.warping.cameras import Intrinsics, relative
from llava_perspective.warping.methods import IntrinsicsOf
from llava_perspective.warping.motion import Motion
from llava_perspective.warping.reading import (
    intrinsics_from,
    numbers_from,
    parse_numbers,
    pose_from,
    read_surface,
)


@dataclass(frozen=True)
class StoredMotion:
    """Calling it reads the depth map. It is hashable, so questions about one view share it."""

    image: Path
    depth: Path
    depth_scale: float | None
    intrinsics: Intrinsics
    intrinsics_of: IntrinsicsOf | None
    target_from_source: tuple[float, ...]

    def __call__(self) -> Motion:
        size = image_size(self.image)
        surface = read_surface(
            self.depth, self.depth_scale, self.intrinsics, size, self.intrinsics_of
        )
        return Motion(surface, np.reshape(self.target_from_source, (4, 4)))


def motion_of(row: GoldRow, images: Path) -> StoredMotion:
    """Everything that is quick to check is checked here, before a model loads."""

    def numbers(column: str) -> tuple[np.ndarray, object]:
        return numbers_from(required(row, column), images, _place(row, column))

    depth = images / str(required(row, "depth"))
    if not depth.is_file():
        raise UserError(f"{_place(row, 'depth')}: {depth} does not exist. Check --images.")
    scale = parse_numbers(str(row.get("depth_scale") or ""), _place(row, "depth_scale"))
    if len(scale) > 1:
        raise UserError(f"{_place(row, 'depth_scale')} must be one number, such as 1000.")
    owner = row.get("intrinsics_of") or None
    if owner not in (None, *get_args(IntrinsicsOf)):
        raise unknown("intrinsics_of", str(owner), get_args(IntrinsicsOf))
    poses = (pose_from(*numbers(column)) for column in ("source_pose", "target_pose"))
    return StoredMotion(
        images / row.image,
        depth,
        float(scale[0]) if len(scale) else None,
        intrinsics_from(*numbers("intrinsics")),
        owner,
        tuple(relative(*poses).ravel().tolist()),
    )


def oracle_answer(row: GoldRow, images: Path) -> str:
    """The answer by geometry alone: which way the warped markers lie."""
    markers = parse_numbers(str(required(row, "markers")), _place(row, "markers"))
    if len(markers) != 4:
        raise UserError(f"{_place(row, 'markers')} must hold two points: [[x, y], [x, y]].")
    first, second = motion_of(row, images)().moved(markers.reshape(2, 2))[:, 0]
    return "left" if first < second else "right" if first > second else "unknown"


def required(row: GoldRow, column: str) -> Any:
    if (cell := row.get(column)) in (None, ""):
        raise UserError(
            f"Question {row.question_id} has no {column!r}, which this --warp method needs. "
            "Add the column, or make the benchmark with `viewbench build`."
        )
    return cell


def _place(row: GoldRow, column: str) -> str:
    return f"{column} of question {row.question_id}"

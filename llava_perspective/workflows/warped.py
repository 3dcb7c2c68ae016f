"""What a model is shown and told about another viewpoint, for `eval --warp` and for `ask`."""

import logging
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from llava_perspective.errors import UserError
from llava_perspective.formats.questions import GoldRow
from llava_perspective.images import image_size, load_image
from llava_perspective.warping.cameras import Camera, relative
from llava_perspective.warping.maps import backward_map
from llava_perspective.warping.methods import Method, SourceMethod
from llava_perspective.warping.motion import Motion, in_words, simple_move
from llava_perspective.warping.reading import (
    intrinsics_option,
    parse_numbers,
    read_pose,
    read_surface,
)
from llava_perspective.warping.rows import motion_of, required
from llava_perspective.warping.surfaces import Surface
from llava_perspective.warping.viewpoint import Viewpoint

if TYPE_CHECKING:
    from llava_perspective.modeling.decoding import Prompt
    from llava_perspective.modeling.host import View

logger = logging.getLogger(__name__)

# Relative depth has no zero. Its farthest point is put this many times as far as its nearest.
RELATIVE_DEPTH_RANGE = 8


def warped_text(row: GoldRow, images: Path, method: Method, text: str) -> str:
    """The question for a row. It also checks the row, since it is worded before a model loads."""
    if method == "target":
        image_size(_target_image(row, images))
    elif method not in ("source", "blank"):
        return _text(text, motion_of(row, images), method)
    return text


def warped_view(row: GoldRow, images: Path, method: Method) -> "Path | View":
    from llava_perspective.modeling.warped import Blank

    image = images / row.image
    if method == "source" or method == "oracle":
        return image
    if method == "target":
        return _target_image(row, images)
    if method == "blank":
        return Blank(image_size(image))
    return _view(image, motion_of(row, images), method)


def viewpoint_prompt(image: Path, text: str, viewpoint: Viewpoint) -> "Prompt":
    """A question about what the camera would see from another viewpoint."""
    motion = _motion(image, viewpoint)
    coarse = max(1, min(motion.surface.camera.size) // 32)
    if not backward_map(motion.surface, motion.target_from_source, coarse).valid.any():
        raise UserError(
            f"Nothing of {image} can be seen from there. Move the camera less, or check the "
            "depth's scale and that the poses are camera-to-world."
        )
    from llava_perspective.modeling.decoding import Prompt

    method = viewpoint.warp
    return Prompt(_view(image, lambda: motion, method), _text(text, lambda: motion, method))


def _view(image: Path, motion: Callable[[], Motion], method: SourceMethod) -> "Path | View":
    from llava_perspective.modeling.warped import WarpedPixels, WarpedTokens

    if method == "words":
        return image
    if method == "backward-pixels" or method == "forward-pixels":
        return WarpedPixels(image, motion, method)
    return WarpedTokens(image, motion, method)


def _text(text: str, motion: Callable[[], Motion], method: Method) -> str:
    return f"{in_words(motion())} {text}" if method == "words" else text


def _target_image(row: GoldRow, images: Path) -> Path:
    return images / str(required(row, "target_image"))


def _motion(image: Path, viewpoint: Viewpoint) -> Motion:
    moves = bool(viewpoint.orbit or viewpoint.move or viewpoint.turn)
    if moves == bool(viewpoint.target_pose) or (moves and viewpoint.source_pose):
        raise UserError(
            "Say where to look from in one way: --orbit, --move and --turn, or --target-pose."
        )
    if viewpoint.target_pose:
        source = read_pose(viewpoint.source_pose) if viewpoint.source_pose else np.eye(4)
        target_from_source = relative(source, read_pose(viewpoint.target_pose))
        return Motion(_surface(image, viewpoint), target_from_source)
    move = parse_numbers(viewpoint.move or "0,0,0", "--move").tolist()
    if len(move) != 3 or not np.isfinite([*move, viewpoint.orbit, viewpoint.turn]).all():
        raise UserError(
            "Give --move as RIGHT,DOWN,FORWARD metres, and --orbit or --turn in degrees."
        )
    surface = _surface(image, viewpoint)
    return Motion(surface, simple_move(surface, viewpoint.orbit, tuple(move), viewpoint.turn))


def _surface(image: Path, viewpoint: Viewpoint) -> Surface:
    size, owner = image_size(image), viewpoint.intrinsics_of
    if viewpoint.intrinsics and viewpoint.fov is None:
        intrinsics = intrinsics_option(viewpoint.intrinsics)
    elif viewpoint.fov is not None and 0 < viewpoint.fov < 180 and not viewpoint.intrinsics:
        intrinsics = Camera.from_field_of_view(viewpoint.fov, size).intrinsics
        # These are the image's. Naming an owner still admits a depth map of another shape.
        owner = "image" if owner else None
    else:
        raise UserError(
            "Describe the camera in one way: --fov, its horizontal field of view between 0 and "
            "180 degrees, or --intrinsics FX,FY,CX,CY."
        )
    if viewpoint.depth and not viewpoint.depth_model:
        return read_surface(viewpoint.depth, viewpoint.depth_scale, intrinsics, size, owner)
    if viewpoint.depth_model and not viewpoint.depth:
        in_metres = bool(viewpoint.move or viewpoint.target_pose)
        depth = _estimated_depth(image, viewpoint.depth_model, in_metres)
        return Surface(depth, Camera(*intrinsics, *size))
    raise UserError(
        "Give depth in one way: a map with --depth, or a transformers model with --depth-model."
    )


def _estimated_depth(image: Path, model: str, in_metres: bool) -> np.ndarray:
    from llava_perspective.data.annotators.depth import DepthEstimator

    estimator = DepthEstimator(model)
    if estimator.output == "inverse" and in_metres:
        raise UserError(
            f"{model} gives relative depth, so it cannot follow a motion in metres. Name a metric "
            "depth model, or use --orbit and --turn."
        )
    depth = estimator.predict([load_image(image)])[0].astype(np.float32)
    if estimator.output == "inverse":
        logger.info("%s gives relative depth; a metric model gives truer shapes.", model)
        nearness = (depth - depth.min()) / (np.ptp(depth) or 1)
        depth = RELATIVE_DEPTH_RANGE / (1 + (RELATIVE_DEPTH_RANGE - 1) * nearness)
    return np.where(np.isfinite(depth) & (depth > 0), depth, np.nan).astype(np.float32)

"""The options that say from where a picture is to be looked at."""

from dataclasses import dataclass
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llava_perspective.warping.methods import IntrinsicsOf, SourceMethod


@Parameter(name="*", group="Another viewpoint")
@dataclass(frozen=True, kw_only=True)
class Viewpoint:
    """A camera motion, and the geometry that it takes to follow it.

    Parameters
    ----------
    orbit
        Circle the middle of the picture by this many degrees, to the right if positive.
    move
        Then move the camera by RIGHT,DOWN,FORWARD metres.
    turn
        Then turn it on the spot by this many degrees, to the right if positive.
    target_pose
        Instead of those, the other camera's pose: a file, camera-to-world.
    source_pose
        The picture's own pose. Without it, the target pose is in this camera's frame.
    depth
        The picture's z-depth, as PNG, PGM, TIFF or NPY.
    depth_scale
        Depth units per metre, such as 1000. Needed unless the depth is float metres.
    depth_model
        Instead of a depth map, a transformers model that estimates it.
    intrinsics
        FX,FY,CX,CY in pixels, or a file with the camera matrix.
    intrinsics_of
        Which picture the intrinsics belong to, if image and depth differ in size.
    fov
        Instead of intrinsics, the horizontal field of view in degrees.
    warp
        How the model is shown the other view.
    """

    orbit: float = 0
    move: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    turn: float = 0
    target_pose: Path | None = None
    source_pose: Path | None = None
    depth: Path | None = None
    depth_scale: float | None = None
    depth_model: str | None = None
    intrinsics: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None
    intrinsics_of: IntrinsicsOf | None = None
    fov: float | None = None
    warp: SourceMethod = "adaptive"

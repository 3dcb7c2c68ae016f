from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

from llava_perspective.warping.methods import IntrinsicsOf


def warp(
    *,
    image: Path,
    depth: Path,
    intrinsics: Annotated[str, Parameter(allow_leading_hyphen=True)],
    source_pose: Path,
    target_pose: Path,
    out: Path,
    depth_scale: float | None = None,
    intrinsics_of: IntrinsicsOf | None = None,
    patch: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 16,
    tear: bool = False,
    target_depth: Path | None = None,
    preview: Path | None = None,
    device: str = "cpu",
    overwrite: bool = False,
) -> None:
    """Find the source pixel behind each patch of another camera's view.

    Parameters
    ----------
    image
        The source picture.
    depth
        Its z-depth, as PNG, PGM, TIFF or NPY.
    intrinsics
        FX,FY,CX,CY in pixels, or a file with the camera matrix.
    source_pose
        Camera-to-world: a 4 x 4 or 3 x 4 matrix, or tx ty tz qx qy qz qw.
    target_pose
        The same, for the view to warp to.
    out
        An NPZ file with source_xy (rows, cols, 2) and valid (rows, cols).
    depth_scale
        Depth units per metre, such as 1000. Needed unless the depth is float metres.
    intrinsics_of
        Which picture the intrinsics belong to, if the two differ in size. By default, the one
        whose middle is at their principal point.
    patch
        A patch's side, in pixels.
    tear
        Cut the mesh at jumps in depth, so that what the source cannot see stays empty.
    target_depth
        The target's own depth map, if there is one. It catches poses given the wrong way round.
    preview
        Also write a picture of the warp.
    device
        cpu, or a torch device such as cuda.
    overwrite
        Replace outputs that exist.
    """
    from llava_perspective.workflows.warp import save_warp

    print(
        save_warp(
            image=image,
            depth=depth,
            depth_scale=depth_scale,
            intrinsics=intrinsics,
            intrinsics_of=intrinsics_of,
            source_pose=source_pose,
            target_pose=target_pose,
            target_depth=target_depth,
            patch=patch,
            tear=tear,
            device=device,
            out=out,
            preview_path=preview,
            overwrite=overwrite,
        )
    )

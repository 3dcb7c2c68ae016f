"""`warp`: the backward map between two posed cameras, as a file."""

from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import numpy as np

from llava_perspective.errors import UserError
from llava_perspective.files import require_vacant, staged
from llava_perspective.images import image_size, load_image
from llava_perspective.warping.cameras import relative
from llava_perspective.warping.maps import WarpMap, backward_map
from llava_perspective.warping.methods import IntrinsicsOf
from llava_perspective.warping.preview import preview
from llava_perspective.warping.reading import (
    intrinsics_option,
    read_depth,
    read_pose,
    read_surface,
)
from llava_perspective.warping.surfaces import Surface, looks_inverted


def save_warp(
    *,
    image: Path,
    depth: Path,
    depth_scale: float | None,
    intrinsics: str,
    intrinsics_of: IntrinsicsOf | None,
    source_pose: Path,
    target_pose: Path,
    target_depth: Path | None,
    patch: int,
    tear: bool,
    device: str,
    out: Path,
    preview_path: Path | None,
    overwrite: bool,
) -> str:
    """Write the map, and its preview if asked. Returns a line that sums it up."""
    for path in filter(None, (out, preview_path)):
        require_vacant(path, overwrite)
    if preview_path and preview_path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
        raise UserError(f"The preview {preview_path} must end in .png or .jpg.")
    size = image_size(image)
    if patch > min(size):
        raise UserError(f"{image} is {size[0]} x {size[1]}, too small for --patch {patch}.")
    surface = read_surface(depth, depth_scale, intrinsics_option(intrinsics), size, intrinsics_of)
    source, target = read_pose(source_pose), read_pose(target_pose)
    if target_depth:
        seen = replace(surface, depth=read_depth(target_depth, depth_scale))
        if looks_inverted([(surface, source, seen, target)]):
            raise UserError(
                f"{depth} and {target_depth} disagree under {source_pose} and {target_pose}, and "
                "agree under their inverses. These poses are world-to-camera: invert them."
            )

    warp = _map_on(device, surface.torn() if tear else surface, relative(source, target), patch)
    with ExitStack() as outputs:
        with outputs.enter_context(staged(out)).open("wb") as file:
            np.savez(file, source_xy=warp.source_xy, valid=warp.valid)
        if preview_path:
            preview(load_image(image), warp).save(outputs.enter_context(staged(preview_path)))
    rows, columns = warp.valid.shape
    return f"{warp.valid.sum():,} of {rows} x {columns} patches have a source. Wrote {out}."


def _map_on(device: str, surface: Surface, target_from_source: np.ndarray, patch: int) -> WarpMap:
    if device == "cpu":
        return backward_map(surface, target_from_source, patch)
    import torch

    try:
        depth = torch.as_tensor(surface.depth, device=device)
    except (RuntimeError, AssertionError) as error:
        raise UserError(f"Cannot use --device {device}: {error}") from None
    warp = backward_map(replace(surface, depth=depth), target_from_source, patch)
    return replace(warp, source_xy=warp.source_xy.cpu().numpy())

from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter, validators

from llava_perspective.warping.methods import IntrinsicsOf

viewbench = App(name="viewbench", help="Make questions about another camera's view.")


@viewbench.command
def build(
    sequences: list[Path],
    /,
    *,
    out: Path,
    per_bin: Annotated[int, Parameter(validator=validators.Number(gte=4))] = 40,
    frames: Annotated[int, Parameter(validator=validators.Number(gte=2))] = 60,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    intrinsics: Annotated[str | None, Parameter(allow_leading_hyphen=True)] = None,
    intrinsics_of: IntrinsicsOf | None = None,
    depth_scale: float | None = None,
    world_to_camera: bool = False,
    overwrite: bool = False,
) -> None:
    """Build ViewBench from posed RGB-D sequences.

    Parameters
    ----------
    sequences
        Folders in the layout of 7-Scenes, ScanNet or TUM RGB-D.
    out
        Gets gold.jsonl (Text and Shape), objects.jsonl (Object) and all that they refer to.
    per_bin
        The most questions for each sequence, task and overlap bin.
    frames
        How many frames to take from each sequence, evenly spaced.
    seed
        Decides the pairs and the points.
    intrinsics
        FX,FY,CX,CY, or a file, for sequences that hold none.
    intrinsics_of
        Which picture those or camera-intrinsics.txt belong to, if colour and depth differ in size.
    depth_scale
        Depth units per metre, if not the layout's: 1000, or 5000 for TUM.
    world_to_camera
        The poses are world-to-camera.
    overwrite
        Replace a benchmark that exists.
    """
    from llava_perspective.workflows import viewbench as workflow

    rows = workflow.build(
        sequences,
        out,
        per_bin=per_bin,
        frames=frames,
        seed=seed,
        intrinsics=intrinsics,
        intrinsics_of=intrinsics_of,
        depth_scale=depth_scale,
        world_to_camera=world_to_camera,
        overwrite=overwrite,
    )
    print(workflow.count_table(rows))


@viewbench.command
def render(
    *,
    out: Path,
    count: Annotated[int, Parameter(validator=validators.Number(gte=1))] = 4,
    frames: Annotated[int, Parameter(validator=validators.Number(gte=2))] = 12,
    seed: Annotated[int, Parameter(validator=validators.Number(gte=0))] = 0,
    overwrite: bool = False,
) -> None:
    """Render RGB-D sequences with exact depth and poses, for `build`.

    Parameters
    ----------
    out
        Gets a folder for each scene.
    count
        How many scenes.
    frames
        How many views of each.
    seed
        Decides the scenes.
    overwrite
        Replace scenes that exist.
    """
    from llava_perspective.workflows.viewbench import render_sequences

    render_sequences(out, count, frames, seed, overwrite)
    print(f"Wrote {count} sequences of {frames} frames to {out}.")


@viewbench.command(name="filter")
def filter_(run: Path, /, *, out: Path, overwrite: bool = False) -> None:
    """Keep the questions that a model gets right in the true target view.

    Parameters
    ----------
    run
        The folder that `eval --warp target` wrote.
    out
        The new gold.jsonl, with both orders and both answers equally often.
    overwrite
        Replace it if it exists.
    """
    from llava_perspective.workflows.viewbench import count_table, filter_by_target

    print(count_table(filter_by_target(run, out, overwrite)))


@viewbench.command
def estimated(
    gold: Path,
    /,
    *,
    out: Path,
    depth: Path | None = None,
    depth_scale: float | None = None,
    poses: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Ask the same questions with estimated depth or poses.

    Parameters
    ----------
    gold
        The benchmark's gold.jsonl or objects.jsonl.
    out
        The new gold file.
    depth
        A folder of depth maps, named as the pictures in the benchmark's frames/.
    depth_scale
        Their units per metre, unless they are float metres.
    poses
        A folder of camera-to-world poses, named likewise and in the depth's metres.
    overwrite
        Replace the file if it exists.
    """
    from llava_perspective.workflows.viewbench import count_table, with_estimates

    rows = with_estimates(
        gold, out, depth=depth, depth_scale=depth_scale, poses=poses, overwrite=overwrite
    )
    print(count_table(rows))

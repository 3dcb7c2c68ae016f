"""`ground`."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from llava_perspective.formats.settings import with_flags
from llava_perspective.workflows.train_config import DEFAULT_MODEL


def ground(
    *,
    coco: Path,
    split: str,
    out: Path,
    model: str = DEFAULT_MODEL,
    images: Path | None = None,
    exclude: tuple[Path, ...] = (),
    layers: int | None = None,
    mlp_width: int | None = None,
    language_layers: int | None = None,
    image_size: int | None = None,
    patches: int | None = None,
    epochs: float | None = None,
    batch_size: int | None = None,
    learning_rate: float | None = None,
    mirror: Annotated[bool, Parameter(negative="--no-mirror")] = True,
    seed: int = 0,
    overwrite: bool = False,
) -> None:
    """Teach SmolVLM's vision tower what is where, as a base model for `train`.

    The result sees only the things that it was taught. The same command again resumes.

    Parameters
    ----------
    coco
        A folder in COCO's layout, with boxes, and with azimuths and depths where it has them.
    split
        The split's name, such as `train`.
    out
        The new model's folder.
    model
        A hub name or a folder.
    images
        The image folder, if it is not `COCO/SPLIT`.
    exclude
        Leave out every image that is also in this folder, such as a benchmark's.
    layers
        How many of the tower's layers to keep: 6 unless given.
    mlp_width
        How many units of each of the tower's MLPs to keep: all unless given.
    language_layers
        How many of the language model's layers to keep: all unless given. Few train far faster.
    image_size
        The side of the image in pixels: 384 unless given.
    patches
        How many of an image's patches a step runs: a quarter unless given.
    epochs
        Passes over the images: 2 unless given.
    batch_size
        Images in a step: 12 unless given.
    learning_rate
        At its peak: 1.5e-4 unless given.
    mirror
        Show each image mirrored in every other epoch.
    seed
        For the order of the images, and the patches that are run.
    overwrite
        Start afresh, even if the folder holds another run.
    """
    from llava_perspective.modeling.grounding.fitting import GroundConfig
    from llava_perspective.workflows.ground import ground as run

    config = with_flags(
        GroundConfig(),
        layers=layers,
        mlp_width=mlp_width,
        language_layers=language_layers,
        image_size=image_size,
        patches=patches,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate=learning_rate,
        mirror=mirror,
        seed=seed,
    )
    run(model, coco, split, out, config, images=images, exclude=exclude, overwrite=overwrite)
    print(out)

"""`export`."""

from pathlib import Path

from llava_perspective.formats.checkpoint import Precision


def export(
    checkpoint: Path,
    *,
    out: Path,
    base: str | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
) -> None:
    """Write a merged model that loads without this package.

    Parameters
    ----------
    checkpoint
        A finished run, or one of its snapshots.
    out
        The model's folder.
    base
        Where the base model is now, if it has moved.
    precision
        Of the saved weights. By default float32, or for a large model the base's own.
    overwrite
        Replace an earlier export.
    """
    from llava_perspective.workflows.export import export as run

    print(run(checkpoint, out, base=base, precision=precision, overwrite=overwrite))

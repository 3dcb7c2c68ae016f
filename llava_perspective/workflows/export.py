"""`export`: a checkpoint merged into its base, for upstream's loader or plain transformers."""

from pathlib import Path

import msgspec

from llava_perspective.errors import UserError
from llava_perspective.files import output_folder, write_json
from llava_perspective.formats.checkpoint import INFO_FILE, Precision, read_info
from llava_perspective.hosts.loading import load_host, read_config
from llava_perspective.report.model_card import model_card


def export(
    checkpoint: Path,
    out: Path,
    *,
    base: str | None = None,
    precision: Precision = "auto",
    overwrite: bool = False,
) -> Path:
    """Return the folder to give to the other library's loader."""
    info = read_info(checkpoint)
    if info is None or info.exported:
        read_config(str(checkpoint))  # says so if the run is unfinished, or the folder no model
        raise UserError(f"{checkpoint} is a whole model already. There is nothing to merge.")
    base = base or info.base_model.name
    if out.resolve() in (checkpoint.resolve(), Path(base).resolve()):
        raise UserError(f"--out {out} would overwrite what is being merged. Choose another place.")
    with output_folder(out, overwrite) as folder:
        host = load_host(checkpoint, precision=precision, base=base, for_export=True)
        write_json(folder / INFO_FILE, msgspec.structs.replace(info, exported=True))
        (folder / "README.md").write_text(model_card(info), encoding="utf-8")
        return host.export(folder, out)

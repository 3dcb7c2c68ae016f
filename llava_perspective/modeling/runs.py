"""A run's folder: which snapshot to resume from, and what may be replaced."""

import logging
import os
import re
import shutil
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from llava_perspective.errors import UserError
from llava_perspective.files import PARTIAL, read_json, write_json
from llava_perspective.formats.checkpoint import INFO_FILE, CheckpointInfo, read_info

logger = logging.getLogger(__name__)

RUN_FILE = "training.json"
STATE_FILE = "state.safetensors"  # all that a snapshot of `ground` holds


def snapshots(folder: Path) -> list[Path]:
    """The `checkpoint-N` folders, complete or not, oldest first."""
    found = [
        path for path in folder.glob("checkpoint-*") if re.fullmatch(r"checkpoint-\d+", path.name)
    ]
    return sorted(found, key=lambda path: int(path.name.split("-")[1]))


def complete_snapshots(folder: Path) -> list[Path]:
    return [path for path in snapshots(folder) if (path / INFO_FILE).is_file()]


def discard(snapshot: Path) -> None:
    # The mark goes first, so that a kill cannot leave half a snapshot that counts as complete.
    (snapshot / INFO_FILE).unlink(missing_ok=True)
    shutil.rmtree(snapshot)


def mark_complete(folder: Path, info: CheckpointInfo) -> None:
    """Once all that the folder holds is on the disk. The base's fingerprints are added."""
    for path in folder.rglob("*"):
        if path.is_file():
            with path.open("rb") as file:
                os.fsync(file.fileno())
    base = read_info(info.base_model.name)
    inherited = {f"base:{name}": each for name, each in (base.fingerprints if base else {}).items()}
    write_json(folder / INFO_FILE, replace(info, fingerprints=info.fingerprints | inherited))


def is_finished(folder: Path, run: dict[str, Any], base: str, overwrite: bool) -> bool:
    """Whether the folder holds this run, finished. One that may not be written to is refused."""
    if folder.resolve() == Path(base).resolve():
        raise UserError(f"{folder} already holds the base model. Choose another folder.")
    if overwrite:
        return False
    _check_folder(folder, run)
    if finished := bool(read_info(folder)):
        logger.info("%s already holds this run, finished.", folder)
    return finished


def _check_folder(folder: Path, run: dict[str, Any]) -> None:
    """Refuse a folder that holds a model or any progress from anything but this very run."""
    if folder.is_file():
        raise UserError(f"{folder} is a file, and a checkpoint is a folder. Choose another place.")
    remedy = "Choose another folder, or ask to overwrite this one."
    if not (folder / RUN_FILE).is_file():
        # A launcher's log may be there already, and is in no danger.
        models = (
            path for kind in ("*.safetensors", "*.bin", "*.json") for path in folder.glob(kind)
        )
        if foreign := next(models, None) or next(iter(snapshots(folder)), None):
            raise UserError(f"{folder} already holds {foreign.name}. {remedy}")
    elif read_info(folder) or complete_snapshots(folder):
        before = read_json(folder / RUN_FILE, dict[str, Any])
        if changed := [key for key in {**before, **run} if before.get(key) != run.get(key)]:
            changes = ", ".join(f"{key} {before.get(key)} -> {run.get(key)}" for key in changed)
            raise UserError(f"{folder} holds a run with other settings ({changes}). {remedy}")


def claim_folder(folder: Path, run: dict[str, Any], overwrite: bool) -> None:
    """Record the run, and clear what cannot be resumed from."""
    keep = [] if overwrite else complete_snapshots(folder)
    if overwrite:
        for name in (INFO_FILE, "adapter_config.json", "adapter_model.safetensors"):
            (folder / name).unlink(missing_ok=True)
    for snapshot in snapshots(folder):
        if snapshot not in keep:
            discard(snapshot)
    for scratch in folder.glob(f"{PARTIAL}*"):
        if scratch.is_dir():
            shutil.rmtree(scratch)
    write_json(folder / RUN_FILE, run)

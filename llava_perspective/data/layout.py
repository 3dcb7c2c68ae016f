"""Where a COCO folder keeps its annotations and images: as COCO, CVAT or Roboflow lay it out."""

from dataclasses import dataclass
from pathlib import Path

from llava_perspective.errors import UserError, unknown

KINDS = ("instances", "person_keypoints")
ROBOFLOW_FILE = "_annotations.coco.json"


@dataclass(frozen=True)
class Layout:
    """Plain photographs have neither file. Roboflow's single file counts as `instances`."""

    instances: Path | None
    keypoints: Path | None
    images: Path  # it may not exist

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.instances, self.keypoints) if path]


def find_layout(folder: Path, split: str, images: Path | None = None) -> Layout:
    """The files of one split. `images` names the image folder, if it is somewhere else."""
    if not folder.is_dir():
        raise UserError(f"{folder} is not a folder. Give the folder that holds `annotations/`.")
    found = annotation_files(folder)
    if not found:
        raise UserError(
            f"{folder} has no COCO annotations. Expected annotations/instances_{split}.json, "
            f"annotations/person_keypoints_{split}.json or {split}/{ROBOFLOW_FILE}. "
            "For plain photographs, run `llava-perspective data annotate pose` first."
        )
    if split not in found:
        raise UserError(f"{folder}: {unknown('split', split, found)}")
    instances, keypoints = map(found[split].get, KINDS)
    return Layout(instances, keypoints, images or image_folder(folder, split))


def annotation_files(folder: Path) -> dict[str, dict[str, Path]]:
    """Every annotation file in a COCO folder, by split and then by kind."""
    found: dict[str, dict[str, Path]] = {}
    for path in folder.glob(f"*/{ROBOFLOW_FILE}"):
        found[path.parent.name] = {"instances": path}
    for place in (folder, folder / "annotations"):
        for kind in KINDS:
            for path in place.glob(f"{kind}_*.json"):
                found.setdefault(path.stem.removeprefix(f"{kind}_"), {})[kind] = path
    return found


def image_folder(folder: Path, split: str) -> Path:
    places = (folder / split, folder / "images" / split, folder / "images")
    return next((place for place in places if place.is_dir()), places[0])

"""Azimuths from a user's own table: CSV, JSON Lines, or a JSON list of objects."""

from collections import defaultdict
from pathlib import Path
from typing import Any, Literal

from llava_perspective.data.annotators.labels import Label, Labelled, azimuth_label
from llava_perspective.data.names import category_name
from llava_perspective.errors import UserError
from llava_perspective.files import read_json
from llava_perspective.formats.tables import Row, plain_degrees, read_table, require_columns
from llava_perspective.scene import Instance, Scene

Convention = Literal["ours", "orient-anything"]

_SYNONYMS = {"id": "annotation_id", "image": "file_name", "confidence": "azimuth_confidence"}


def from_orient_anything(azimuth: float) -> float:
    """Its 0 faces the camera, and its 90 the image's left."""
    return (180 - azimuth) % 360


def read_azimuths(path: Path, scenes: list[Scene], convention: Convention = "ours") -> Labelled:
    """Each row must name exactly one instance, and no instance may be named twice."""
    index: dict[tuple[str, str], list[tuple[int, Instance]]] = defaultdict(list)
    for number, scene in enumerate(scenes):
        for instance in scene.instances:
            for key in _keys(scene, instance).items():
                index[key].append((number, instance))

    labels: list[list[Label]] = [[] for _ in scenes]
    for row in _rows(path):
        require_columns(row.place, row.cells, ["azimuth"])
        number, instance = _find(row, index, scenes)
        if any(label.instance is instance for label in labels[number]):
            raise UserError(f"{row.place} names annotation {instance.id} again. Keep one row.")
        azimuth = _number(row, "azimuth", -360, 360)
        if azimuth is not None and convention == "orient-anything":
            azimuth = from_orient_anything(azimuth)
        confidence = None if azimuth is None else _number(row, "azimuth_confidence", 0, 1)
        labels[number].append(azimuth_label(instance, azimuth, confidence))
    return list(zip(scenes, labels, strict=True))


def _rows(path: Path) -> list[Row]:
    if path.suffix.lower() == ".json":
        items = read_json(path, list[dict[str, Any]])
        rows = [Row.of(f"{path}, item {number}", item) for number, item in enumerate(items, 1)]
    else:
        rows = read_table(path)
    return [Row(row.place, _renamed(row.cells)) for row in rows]


def _renamed(cells: dict[str, Any]) -> dict[str, Any]:
    return {name: cells[other] for other, name in _SYNONYMS.items() if other in cells} | cells


def _keys(scene: Scene, instance: Instance) -> dict[str, str]:
    return {"annotation_id": instance.id, "file_name": scene.file_name, "image_id": scene.id}


def _find(
    row: Row, index: dict[tuple[str, str], list[tuple[int, Instance]]], scenes: list[Scene]
) -> tuple[int, Instance]:
    given = {
        column: _text(row.cells[column])
        for column in ("annotation_id", "file_name", "image_id")
        if row.cells.get(column) not in (None, "")
    }
    if not given:
        raise UserError(f"{row.place} needs an `annotation_id`, a `file_name` or an `image_id`.")
    found = [
        (number, instance)
        for number, instance in index.get(next(iter(given.items())), ())
        if given.items() <= _keys(scenes[number], instance).items()
    ]
    if category := row.cells.get("category"):
        given["category"] = category_name(str(category))
        found = [match for match in found if match[1].name == given["category"]]
    elif "annotation_id" not in given:
        found = [match for match in found if match[1].is_person] or found
    if len(found) == 1:
        return found[0]
    asked = ", ".join(f"{column} {value!r}" for column, value in given.items())
    if not found:
        raise UserError(f"{row.place}: no annotation has {asked}. Check --split, or drop the row.")
    raise UserError(f"{row.place}: {len(found)} annotations have {asked}. Add an `annotation_id`.")


def _text(cell: object) -> str:
    """An id or a path, as a spreadsheet or Windows may have written it."""
    return str(cell).strip().removesuffix(".0").replace("\\", "/")


def _number(row: Row, column: str, low: float, high: float) -> float | None:
    cell = row.cells.get(column)
    if cell is None or cell == "":
        return None
    try:
        # Neither column reaches a thousand, so a comma can only be a decimal mark.
        value = float(plain_degrees(str(cell)).replace("\N{MINUS SIGN}", "-"))
        if low <= value <= high:
            return value
    except ValueError:
        pass
    raise UserError(f"{row.place}: `{column}` is {cell!r}. Give a number from {low} to {high}.")

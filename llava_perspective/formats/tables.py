"""Rows of named cells, from JSON Lines, Parquet, or a CSV as a spreadsheet saves it."""

import csv
import io
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from llava_perspective.errors import UserError
from llava_perspective.files import located, read_bytes, read_text

MAX_TABLE_BYTES = 512 << 20
CSV_SUFFIXES = (".csv", ".tsv")
TABLE_SUFFIXES = (*CSV_SUFFIXES, ".jsonl", ".parquet")


@dataclass(frozen=True)
class Row:
    place: str  # the file and the line, for messages
    cells: dict[str, Any]  # by `column_name`; a CSV's cells are text, and None where empty

    @classmethod
    def of(cls, place: str, cells: dict[str, Any]) -> "Row":
        return cls(place, dict(zip(_named(place, cells), cells.values(), strict=True)))


def column_name(heading: str) -> str:
    """`Question ID`, `question-id` and `question_id` are one column."""
    return re.sub(r"[\s-]+", "_", heading.strip().lower())


def plain_degrees(cell: str) -> str:
    """An angle without its degree sign. A comma is decimal, as no angle has thousands."""
    return cell.removesuffix("°").replace(",", ".")


def read_table(path: Path) -> list[Row]:
    readers = {".parquet": _parquet_rows, **dict.fromkeys(CSV_SUFFIXES, _csv_rows)}
    rows = list(readers.get(path.suffix.lower(), _jsonl_rows)(path))
    if not rows:
        raise UserError(f"{path} has no rows.")
    return rows


def require_columns(place: object, found: Iterable[str], needed: Iterable[str]) -> None:
    found = list(found)
    if missing := [name for name in needed if name not in found]:
        raise UserError(
            f"{place} has no column {', '.join(map(repr, missing))}. "
            f"Its columns are: {', '.join(found)}. Add or rename the missing ones."
        )


def require_cells(row: Row, *columns: str) -> list[str]:
    """The text in each of these columns, none of which may be empty."""
    require_columns(row.place, row.cells, columns)
    if empty := [name for name in columns if row.cells[name] is None]:
        raise UserError(f"{row.place} has nothing under {', '.join(empty)}. Fill it in.")
    return [str(row.cells[name]) for name in columns]


def _named(place: str, headings: Iterable[str]) -> list[str]:
    names = [column_name(heading) for heading in headings]
    if len(set(filter(None, names))) < len(list(filter(None, names))):
        raise UserError(f"{place} names a column twice. Give each column a name of its own.")
    return names


def _jsonl_rows(path: Path) -> Iterator[Row]:
    for number, line in enumerate(read_bytes(path, MAX_TABLE_BYTES).splitlines(), start=1):
        if line.strip():
            place = f"{path}, line {number}"
            with located(place, line):
                cells = msgspec.json.decode(line, type=dict[str, Any])
            yield Row.of(place, cells)


def _parquet_rows(path: Path) -> Iterator[Row]:
    try:
        import pyarrow.parquet
    except ImportError:
        raise UserError(f"Reading {path} needs `pip install pyarrow`.") from None
    try:
        table = pyarrow.parquet.read_table(path)
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"Cannot read {path} as Parquet: {error}") from None
    for number, cells in enumerate(table.to_pylist(), start=1):
        yield Row.of(f"{path}, row {number}", cells)


def _csv_rows(path: Path) -> Iterator[Row]:
    text = read_text(path, MAX_TABLE_BYTES)
    text = re.sub(r"^sep=.(?=\r?\n)", "", text)  # Excel's hint
    separator = max(",;\t|", key=text.lstrip().partition("\n")[0].count)
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    names: list[str] = []
    try:
        for line in reader:
            place, cells = f"{path}, line {reader.line_num}", [cell.strip() for cell in line]
            if not any(cells):
                continue
            if not names:
                names = _named(place, cells)
                continue
            if any(cells[len(names) :]):
                raise UserError(
                    f"{place} has more cells than the header has columns. Put the header on the "
                    f"first line, and quote any cell that holds {separator!r}."
                )
            cells += [""] * (len(names) - len(cells))
            pairs = zip(names, cells, strict=False)
            yield Row(place, {name: cell or None for name, cell in pairs if name})
    except csv.Error as error:
        raise UserError(f"{path}, line {reader.line_num}: {error}.") from None

"""The findings as CSV files, and the counts as text for a terminal."""

import csv
from collections.abc import Iterable, Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

from llava_perspective.analysis.findings import Models
from llava_perspective.analysis.selectivity import Selectivity
from llava_perspective.analysis.stimuli import GROUPS

Row = dict[str, Any]


def write_tables(models: Models, folder: Path) -> None:
    tables = {"units": _units, "counts": _counts, "tuning": _tuning, "probes": _probes}
    for name, rows_of in tables.items():
        _write_csv(folder / f"{name}.csv", rows_of(models))


def describe_counts(models: Models) -> str:
    lines = [["model", "layer", "prefers", "of", "p < .05", "shuffled (95%)", "q < .05"]]
    for place, tests in _tests(models):
        groups = GROUPS[place["contrast"]]
        for group, count, corrected in zip(groups, tests.uncorrected, tests.corrected, strict=True):
            null = f"{count.null_mean:.0f} ({count.null_95:.0f})"
            figures = len(tests.t), count.units, null, corrected.units
            lines.append([place["model"], place["layer"], group, *map(str, figures)])
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    layout = "  ".join(f"{{:{'<' if at < 3 else '>'}{width}}}" for at, width in enumerate(widths))
    return "\n".join(layout.format(*line) for line in lines)


def _tests(models: Models) -> Iterator[tuple[Row, Selectivity]]:
    for model, findings in models.items():
        for layer, contrasts in findings.selectivity.items():
            for contrast, tests in contrasts.items():
                yield {"model": model, "layer": layer, "contrast": contrast}, tests


def _units(models: Models) -> Iterator[Row]:
    for place, tests in _tests(models):
        columns = zip(tests.t.tolist(), tests.p.tolist(), tests.q.tolist(), strict=True)
        for unit, (t, p, q) in enumerate(columns):
            yield place | {"unit": unit, "t": t, "p": p, "q": q}


def _counts(models: Models) -> Iterator[Row]:
    for place, tests in _tests(models):
        for test, counts in (("uncorrected", tests.uncorrected), ("corrected", tests.corrected)):
            for group, count in zip(GROUPS[place["contrast"]], counts, strict=True):
                yield place | {"prefers": group, "test": test} | asdict(count)


def _tuning(models: Models) -> Iterator[Row]:
    for model, findings in models.items():
        for layer, pair in findings.tuning.items():
            for group, tuning in zip(GROUPS["alignment"], pair, strict=True):
                for method, curve in asdict(tuning).items():
                    place = {"model": model, "layer": layer, "prefers": group, "method": method}
                    yield from (place | response for response in curve)


def _probes(models: Models) -> Iterator[Row]:
    for model, findings in models.items():
        for layer, probes in findings.probes.items():
            for label, probe in probes.items():
                yield {"model": model, "layer": layer, "label": label} | asdict(probe)


def _write_csv(path: Path, rows: Iterable[Row]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        for number, row in enumerate(rows):
            writer.writerows([row.values()] if number else [row.keys(), row.values()])

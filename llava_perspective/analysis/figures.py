"""The paper's Figure 3, with what chance would give beside it, and the probes."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from textwrap import fill
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from llava_perspective.analysis.findings import Findings, Models
from llava_perspective.analysis.probes import LAST_TOKEN, Probe
from llava_perspective.analysis.selectivity import Selectivity
from llava_perspective.analysis.stimuli import GROUPS, Stimuli
from llava_perspective.analysis.tuning import Response

COLOURS = ("#6b7688", "#2563eb", "#f59e0b", "#10a581", "#d16ba5", "#8b5cf6", "#d9541e")
INK, BAND, PALE = "#1a202c", "#e6e9ee", 0.35
STYLE = {
    "font.size": 9,
    "axes.titlesize": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "legend.frameon": False,
    "pdf.fonttype": 42,
}


def draw_figures(models: Models, stimuli: Stimuli, folder: Path) -> None:
    """Write each figure for which there is something to draw, as PNG and PDF."""
    with matplotlib.rc_context(STYLE):  # type: ignore[arg-type]
        figures = {
            "selectivity": _selectivity(models, stimuli),
            "tuning": _tuning(models),
            "probes": _probes(models),
        }
        for name, figure in figures.items():
            if figure is not None:
                figure.savefig(folder / f"{name}.png", dpi=130)
                figure.savefig(folder / f"{name}.pdf")


def _coloured(models: Models) -> Iterator[tuple[Findings, str]]:
    return ((one, COLOURS[index % len(COLOURS)]) for index, one in enumerate(models.values()))


def _grid(models: Models, rows: int, columns: int, keys: Sequence[Any]) -> tuple[Figure, Any]:
    """Axes under a legend of the models, followed by `keys`."""
    figure = Figure(figsize=(9, 0.7 + 2.4 * rows), layout="constrained")
    colours = (colour for _, colour in _coloured(models))
    named = [Patch(color=colour, label=name) for name, colour in zip(models, colours, strict=True)]
    figure.legend(
        handles=[*named, *keys], loc="outside upper center", ncols=min(5, len(named) + len(keys))
    )
    return figure, figure.subplots(rows, columns, squeeze=False)


def _key(label: str, **style: Any) -> Line2D:
    return Line2D([], [], color=INK, label=label, **style)


def _selectivity(models: Models, stimuli: Stimuli) -> Figure | None:
    layers = list(next(iter(models.values())).selectivity)
    contrasts = [name for name, contrast in stimuli.contrasts.items() if contrast.testable]
    if not contrasts:
        return None
    keys = [
        Patch(color=INK, alpha=PALE, linewidth=0, label="p < .05"),
        Patch(color=INK, label="corrected"),
        _key("shuffled: mean, 95%", marker="o", markersize=3),
    ]
    figure, grid = _grid(models, len(layers), len(contrasts), keys)
    width = 0.8 / len(models)
    for layer, row in zip(layers, grid, strict=True):
        for contrast, axes in zip(contrasts, row, strict=True):
            for index, (findings, colour) in enumerate(_coloured(models)):
                places = np.arange(2) - 0.4 + (index + 0.5) * width
                _count_bars(axes, findings.selectivity[layer][contrast], places, width, colour)
            axes.set_xticks([0, 1], [name.replace(" ", "\n", 1) for name in GROUPS[contrast]])
            axes.set_title(contrast)
            axes.margins(y=0.05)
        top = max(axes.get_ylim()[1] for axes in row)
        for axes in row:
            axes.set_ylim(0, top)
        row[0].set_ylabel(f"{fill(layer, 28)}\nunits that prefer")
    return figure


def _count_bars(axes: Axes, tests: Selectivity, places: Any, width: float, colour: str) -> None:
    for counts, alpha in ((tests.uncorrected, PALE), (tests.corrected, 1)):
        axes.bar(places, [count.units for count in counts], 0.92 * width, color=colour, alpha=alpha)
    for place, count in zip(places, tests.uncorrected, strict=True):
        axes.plot([place] * 2, [count.null_mean, count.null_95], color=INK, linewidth=0.8)
        axes.plot(place, count.null_mean, "o", color=INK, markersize=3)
        axes.plot(place, count.null_95, "_", color=INK)


def _tuning(models: Models) -> Figure | None:
    layers = list(next(iter(models.values())).tuning)
    pairs = (pair for findings in models.values() for pair in findings.tuning.values())
    if not any(curves.in_sample for pair in pairs for curves in pair):
        return None
    keys = [_key("held-out stimuli"), _key("the stimuli that chose them", linestyle=":")]
    figure, grid = _grid(models, len(layers), 2, keys)
    for layer, row in zip(layers, grid, strict=True):
        for direction, axes in enumerate(row):
            axes.axvspan(90, 270, color=BAND, linewidth=0)
            axes.axhline(0, color=INK, linewidth=0.5)
            for findings, colour in _coloured(models):
                curves = findings.tuning[layer][direction]
                azimuths, means, _ = _columns(curves.in_sample)
                axes.plot(azimuths, means, ":", color=colour)
                axes.errorbar(*_columns(curves.held_out), fmt="o-", color=colour, markersize=3)
            axes.set_title(f"units that prefer {GROUPS['alignment'][direction]}")
            axes.set(xticks=range(0, 361, 45), xlim=(-10, 360))
        row[0].set_ylabel(f"{fill(layer, 28)}\nmean z-score")
    figure.supxlabel("the reference's azimuth, degrees (unaligned is shaded)", fontsize=9)
    return figure


def _columns(curve: Sequence[Response]) -> Any:
    return np.reshape([(one.azimuth, one.mean, one.standard_error) for one in curve], (-1, 3)).T


def _probes(models: Models) -> Figure | None:
    labels = list(next(iter(models.values())).probes["projector"])
    if not labels:
        return None
    keys = [
        _key("sequence mean"),
        _key("last token", linestyle="--"),
        Patch(color=BAND, label="shuffled"),
    ]
    figure, (row,) = _grid(models, 1, len(labels), keys)
    for label, axes in zip(labels, row, strict=True):
        for findings, colour in _coloured(models):
            scores = {layer: found[label] for layer, found in findings.probes.items()}
            _probe_lines(axes, scores, colour)
        if label == "azimuth":
            axes.set(title="azimuth: mean error, degrees", ylim=(max(axes.get_ylim()[1], 90), 0))
        else:
            axes.set(title=f"{label}: balanced accuracy", ylim=(None, 1.02))
        end = int(axes.get_xlim()[1])
        ticks = range(10, end + 1, 10) if end > 12 else range(1, end + 1)
        axes.set_xticks([-1, 0, *ticks], ["T", "P", *map(str, ticks)])
    figure.supxlabel("tower (T), projector (P), and the language model's layers", fontsize=9)
    return figure


def _probe_lines(axes: Axes, scores: Mapping[str, Probe], colour: str) -> None:
    means = [probe for layer, probe in scores.items() if not layer.endswith(LAST_TOKEN)]
    lasts = [probe for layer, probe in scores.items() if layer.endswith(LAST_TOKEN)]
    depths = np.arange(-1, len(means) - 1)
    low, high = [probe.null_low for probe in means], [probe.null_high for probe in means]
    axes.fill_between(depths, low, high, color=BAND, linewidth=0, zorder=0)
    axes.plot(depths, [probe.score for probe in means], "o-", color=colour, ms=3, markevery=[0, 1])
    axes.plot(depths[2:], [probe.score for probe in lasts], "--", color=colour, linewidth=1)

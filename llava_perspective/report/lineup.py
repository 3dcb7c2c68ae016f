"""Sorting runs into the benchmarks that they answer, and naming them."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from llava_perspective.evaluation.runs import Run
from llava_perspective.prompts import Style

PROMPT_NAMES: dict[Style | None, str] = {"direct": "Direct", "cot": "CoT", None: ""}


@dataclass(frozen=True)
class Column:
    """A model, asked in one way. It keeps its place and its colour throughout a report."""

    model: str
    prompt: Style | None

    @property
    def prompt_name(self) -> str:
        return PROMPT_NAMES[self.prompt]

    @property
    def name(self) -> str:
        return f"{self.model} · {self.prompt_name}" if self.prompt else self.model


@dataclass(frozen=True)
class Benchmark:
    """Runs that were asked the very same questions."""

    name: str
    runs: dict[Column, Run]


@dataclass(frozen=True)
class Lineup:
    columns: list[Column]
    benchmarks: list[Benchmark]


def line_up(runs: Sequence[Run], names: Sequence[str] = (), where: Sequence[str] = ()) -> Lineup:
    """`names` has a model's name for each run; without it, the shortest that tell them apart.

    `where` has the conditions by which the runs' questions were chosen.
    """
    models = names or _model_names(runs)
    asked_alike: dict[Hashable, list[tuple[Column, Run]]] = defaultdict(list)
    for model, run in zip(models, runs, strict=True):
        questions = frozenset(verdict.question for verdict in run.verdicts)
        asked_alike[questions].append((Column(model, run.info.prompt), run))
    groups = list(asked_alike.values())
    titles = _numbered([_benchmark_name([run for _, run in group], where) for group in groups])
    tables = [_by_column(group) for group in groups]

    met = dict.fromkeys(column for table in tables for column in table)
    order = [column.model for column in met]
    columns = sorted(met, key=lambda c: (order.index(c.model), list(PROMPT_NAMES).index(c.prompt)))
    benchmarks = [
        Benchmark(title, {column: table[column] for column in columns if column in table})
        for title, table in zip(titles, tables, strict=True)
    ]
    return Lineup(columns, benchmarks)


def _model_names(runs: Sequence[Run]) -> list[str]:
    paths = {run.info.model: PurePosixPath(run.info.model).parts for run in runs}
    sizes = {(run.info.model, run.info.image_size) for run in runs}

    def name(run: Run) -> str:
        parts = paths[run.info.model]
        others = [other for other in paths.values() if other != parts]
        depth = 1
        while any(other[-depth:] == parts[-depth:] for other in others):
            depth += 1
        sized = run.info.image_size and sum(model == run.info.model for model, _ in sizes) > 1
        notes = [run.info.warp, sized and f"{run.info.image_size} px"]
        return ", ".join(["/".join(parts[-depth:]), *(str(note) for note in notes if note)])

    return [name(run) for run in runs]


def _benchmark_name(runs: Sequence[Run], where: Sequence[str]) -> str:
    info = max((run.info for run in runs), key=lambda info: bool(info.benchmark))
    name, path = info.benchmark or "Questions", Path(info.benchmark)
    if path.suffix in (".jsonl", ".csv", ".yaml"):
        name = path.parent.name if path.stem == "gold" and path.parent.name else path.stem
    part = ", ".join(filter(None, [info.subset, *where]))
    return f"{name} ({part})" if part else name


def _by_column(group: Sequence[tuple[Column, Run]]) -> dict[Column, Run]:
    """Runs that would share a column are told apart by their paths."""
    counts = Counter(column for column, _ in group)
    return {
        column
        if counts[column] == 1
        else Column(f"{column.model} ({run.path})", column.prompt): run
        for column, run in group
    }


def _numbered(names: Sequence[str]) -> list[str]:
    return [
        name if names.count(name) == 1 else f"{name}, set {names[: index + 1].count(name)}"
        for index, name in enumerate(names)
    ]

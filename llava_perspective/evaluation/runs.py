"""An evaluation folder: gold rows, questions, answers, the score, and `run.json` to say whose."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from llava_perspective.errors import UserError
from llava_perspective.evaluation.scoring import Score, score
from llava_perspective.evaluation.verdicts import Verdict, judge
from llava_perspective.files import read_json
from llava_perspective.formats.dataset import require_version
from llava_perspective.formats.questions import (
    ANSWERS_FILE,
    GOLD_FILE,
    Answer,
    GoldRow,
    QuestionId,
    id_key,
    read_answers,
    read_gold,
)
from llava_perspective.prompts import Style

FORMAT_VERSION = 1
RUN_FILE = "run.json"
SCORE_FILE = "score.json"


class RunInfo(msgspec.Struct, frozen=True, kw_only=True):
    """Everything that decides a run's answers. It is resumed only if all of this is unchanged."""

    format_version: int = FORMAT_VERSION
    model: str  # a hub name or an absolute path
    benchmark: str
    subset: str | None = None
    prompt: Style | None = None  # None if it is not known
    images: str | None = None  # the folder that the gold rows' images are relative to
    scheme: str | None = None  # None for a base model
    warp: str | None = None
    image_size: int | None = None
    max_new_tokens: int | None = None
    digests: dict[str, str] = {}  # of the model's files, the questions and the images


class _Leaks(msgspec.Struct):
    seen_in_training: int | None = None
    seen_ids: list[QuestionId] = []


@dataclass(frozen=True)
class Run:
    path: Path
    info: RunInfo
    gold: list[GoldRow]
    answers: list[Answer]
    verdicts: list[Verdict]  # one for each question; rotations of its options are inside it
    checked: bool  # whether the leak check ran

    @property
    def images(self) -> Path | None:
        return None if self.info.images is None else Path(self.info.images)

    def score(self, by: Sequence[str] = ()) -> Score:
        return score(self.verdicts, by, self.checked)


def read_run_info(folder: Path) -> RunInfo | None:
    if not (folder / RUN_FILE).is_file():
        return None
    require_version(folder / RUN_FILE, FORMAT_VERSION)
    return read_json(folder / RUN_FILE, RunInfo)


def load_run(path: Path, where: Sequence[str] = ()) -> Run:
    """A folder with `gold.jsonl` and `answers.jsonl`, or any answers file beside a `gold.jsonl`."""
    folder, answers_file = (path.parent, path) if path.is_file() else (path, path / ANSWERS_FILE)
    for needed in (folder / GOLD_FILE, answers_file):
        if not needed.is_file():
            raise UserError(
                f"{needed} does not exist. Give a folder that `eval` finished, or an answers "
                f"file that lies beside its {GOLD_FILE}."
            )
    gold, answers = read_gold(folder / GOLD_FILE), read_answers(answers_file)
    described = answers_file.name == ANSWERS_FILE
    info = read_run_info(folder) if described else None
    leaks = _Leaks()
    if described and (folder / SCORE_FILE).is_file():
        leaks = read_json(folder / SCORE_FILE, _Leaks)
    seen = set(map(id_key, leaks.seen_ids))
    verdicts = judge(gold, answers, where=where, seen=seen, source=answers_file)
    checked = leaks.seen_in_training is not None
    info = info or _undescribed(path, answers)
    # A folder that `questions` wrote need not say who answered.
    model = info.model or answers[0].model_id or str(path.resolve())
    return Run(path, replace(info, model=model), gold, answers, verdicts, checked)


def _undescribed(path: Path, answers: Sequence[Answer]) -> RunInfo:
    """What the names alone say, as in `coco_val/base.cot.jsonl`. The benchmark may be unknown."""
    if not path.is_file():
        return RunInfo(model="", benchmark="")
    model, _, ending = path.stem.rpartition(".")
    styles: dict[str, Style] = {"direct": "direct", "cot": "cot"}
    return RunInfo(
        model=model if ending in styles else answers[0].model_id or path.stem,
        benchmark=path.resolve().parent.name,
        prompt=styles.get(ending),
    )

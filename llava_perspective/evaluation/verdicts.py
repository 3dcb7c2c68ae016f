"""Joining answers to gold rows, and judging each."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import PureWindowsPath

from llava_perspective.errors import UserError, unknown
from llava_perspective.evaluation.reading import read_choice
from llava_perspective.formats.questions import (
    GOLD_COLUMNS,
    SIDES,
    Answer,
    GoldRow,
    id_key,
    name_some,
)
from llava_perspective.formats.tables import column_name

# The gold column by which a row says that it asks another row's question with the options rotated.
ROTATION_OF = "rotation_of"


@dataclass(frozen=True)
class Verdict:
    row: GoldRow
    answer: Answer
    choice: str | None  # None if the answer gives no choice, or several
    seen: bool = False  # the model trained on this image
    rotations: tuple["Verdict", ...] = ()  # the same question, with its options in other orders

    @property
    def correct(self) -> bool:
        return self.choice == self.row.answer and all(other.correct for other in self.rotations)

    @property
    def question(self) -> tuple[object, ...]:
        """What two runs must agree on to have been asked the same. The wording may differ."""
        row = self.row
        picture = PureWindowsPath(row.image).name  # which takes either slash
        return row.key, picture, row.reference, row.object, row.answer, len(self.rotations)

    @property
    def answered(self) -> bool:
        return self.choice is not None and all(other.answered for other in self.rotations)

    @property
    def counted(self) -> bool:
        """Whether it enters a score. Leaked questions and open ones do not."""
        return not self.seen and bool(self.row.choices)

    @property
    def viewer_side(self) -> str | None:
        """The camera's answer: the gold column of that name, or else what alignment implies."""
        if sorted(self.row.choices) != list(SIDES):
            return None
        if (stated := label(self.row.get("viewer_side")).lower()) in SIDES:
            return stated
        other = SIDES[self.row.answer == SIDES[0]]
        return {"aligned": self.row.answer, "unaligned": other}.get(self.row.alignment or "")


def label(value: object) -> str:
    """A gold cell as a group's name, spelled as in JSON."""
    if value is None or isinstance(value, bool):
        return {None: "null", True: "true", False: "false"}[value]
    return str(int(value)) if isinstance(value, float) and value.is_integer() else str(value)


def require_column(gold: Sequence[GoldRow], column: str) -> None:
    columns = {*GOLD_COLUMNS, *(name for row in gold for name in row.extra)}
    if column_name(column) not in columns:
        raise unknown("gold column", column, columns)


def select(gold: Sequence[GoldRow], where: Sequence[str]) -> list[GoldRow]:
    """The rows that meet every `COLUMN=VALUE`, each with its rotations."""
    chosen = [row for row in gold if row.get(ROTATION_OF) is None]
    for condition in where:
        column, equals, value = condition.partition("=")
        if not equals:
            raise UserError(f"--where {condition!r} has no '='. Write it as COLUMN=VALUE.")
        require_column(gold, column)
        values = sorted({label(row.get(column)) for row in chosen})
        chosen = [row for row in chosen if _comparable(row.get(column)) == _comparable(value)]
        if not chosen:
            raise UserError(f"No question has {condition}. The values are: {name_some(values)}.")
    keys = {row.key for row in chosen}
    return [row for row in gold if _question_key(row) in keys] if where else list(gold)


def _comparable(value: object) -> str:
    text = label(value).strip().lower() or "null"
    return text.removesuffix(".0")


def _question_key(row: GoldRow) -> str:
    original = row.get(ROTATION_OF)
    return row.key if original is None else id_key(original)


def judge(
    gold: Sequence[GoldRow],
    answers: Sequence[Answer],
    *,
    where: Sequence[str] = (),
    seen: Collection[str] = (),
    source: object = "The answers file",
) -> list[Verdict]:
    """A verdict on each question, in the order of `gold`. `seen` holds the leaked rows' keys."""
    chosen = select(gold, where)
    by_key = {id_key(answer.question_id): answer for answer in answers}
    known = {row.key for row in gold}
    faults = []
    if strangers := [key for key in by_key if key not in known]:
        faults.append(f"answers question_id {name_some(strangers)}, which the gold file lacks")
    if missing := [row.key for row in chosen if row.key not in by_key]:
        faults.append(f"has no answer to question_id {name_some(missing)}")
    if faults:
        raise UserError(
            f"{source} {', and '.join(faults)}. Check that it belongs to this gold file and that "
            "its run finished. To score a part, pass --where."
        )
    verdicts = {}
    for row in chosen:
        answer = by_key[row.key]
        choice = read_choice(row, answer.text, answer.truncated, answer.prompt)
        verdicts[row.key] = Verdict(row, answer, choice, row.key in seen)
    return _fold_rotations(verdicts)


def _fold_rotations(verdicts: dict[str, Verdict]) -> list[Verdict]:
    """The circular protocol: all askings of a question count as one, and all must be right."""
    questions = {key: one for key, one in verdicts.items() if _question_key(one.row) == key}
    for key, verdict in verdicts.items():
        original = _question_key(verdict.row)
        if original not in questions:
            raise UserError(
                f"Question {key} is a {ROTATION_OF} {original}, which is not a question of the "
                "gold file. Add that row, or clear the column."
            )
        if original != key:
            rotations = (*questions[original].rotations, verdict)
            questions[original] = replace(questions[original], rotations=rotations)
    return list(questions.values())

"""From verdicts to figures."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from statistics import fmean
from typing import Any

import msgspec

from llava_perspective.errors import UserError
from llava_perspective.evaluation.diagnosis import DiagnosisSummary, diagnose, summarise
from llava_perspective.evaluation.statistics import Share, Tally, mcnemar, share, tally
from llava_perspective.evaluation.verdicts import Verdict, label, require_column
from llava_perspective.formats.questions import QuestionId, id_key

# The gold column by which a flipped row names its original, where its id does not end in `-flip`.
MIRROR_OF = "mirror_of"
# Scores are split by these whenever the gold file has them.
USUAL_COLUMNS = ("angle", "group", "category", "task", "overlap", "order")


class Baselines(msgspec.Struct, frozen=True):
    """What can be had without taking anyone's perspective."""

    chance: float | None
    majority: Tally  # the commonest answer to each set of choices, without looking
    camera: Tally  # always the viewer's side
    flip: Tally  # always the other side


class Score(msgspec.Struct, frozen=True, kw_only=True):
    total: Tally
    aligned: Tally
    unaligned: Tally
    side_on: Tally = msgspec.field(name="side-on")
    unanswered: int  # these count as wrong
    truncated: int
    open_ended: int  # asked, but not scored
    seen_in_training: int | None  # None if it was not checked; they are in no other figure
    seen_ids: list[QuestionId]
    balanced_accuracy: float | None  # the mean over the right answers: left, right, ...
    alignment_balanced_accuracy: float | None  # the mean of aligned and unaligned
    egocentric_errors: Share  # of the errors, those that give the viewer's side
    mirror_consistency: Share
    without_rotations: Tally | None  # under the circular protocol, the first asking alone
    baselines: Baselines
    by: dict[str, dict[str, Tally]]
    diagnosis: DiagnosisSummary | None  # None if no answer holds perspective tokens


class Comparison(msgspec.Struct, frozen=True):
    first: Tally
    second: Tally
    only_first: int
    only_second: int
    p: float
    seen_in_training: int  # by either, and so left out
    not_shared: int  # asked of only one, and so left out


def score(verdicts: Sequence[Verdict], by: Sequence[str] = (), checked: bool = False) -> Score:
    """`checked` says that the leak check ran, so that no `seen` verdict means no leak."""
    for column in by:
        require_column([verdict.row for verdict in verdicts], column)
    counted = [verdict for verdict in verdicts if verdict.counted]
    seen = [verdict.row.question_id for verdict in verdicts if verdict.seen]
    usual = [name for name in USUAL_COLUMNS if any(v.row.get(name) is not None for v in counted)]
    if any(verdict.row.flipped for verdict in counted):
        usual.append("flipped")
    aligned, unaligned, side_on = (
        accuracy(verdict for verdict in counted if verdict.row.alignment == alignment)
        for alignment in ("aligned", "unaligned", "side-on")
    )
    errors = [v for v in counted if v.answered and not v.correct and v.viewer_side]
    circular = any(verdict.rotations for verdict in counted)
    return Score(
        total=accuracy(counted),
        aligned=aligned,
        unaligned=unaligned,
        side_on=side_on,
        unanswered=sum(not verdict.answered for verdict in counted),
        truncated=sum(verdict.answer.truncated for verdict in counted),
        open_ended=sum(not verdict.row.choices for verdict in verdicts),
        seen_in_training=len(seen) if checked else None,
        seen_ids=seen,
        balanced_accuracy=_mean(_split(counted, lambda v: v.row.answer.lower()).values()),
        alignment_balanced_accuracy=_mean([aligned, unaligned]),
        egocentric_errors=share(verdict.choice == verdict.viewer_side for verdict in errors),
        mirror_consistency=share(_mirror_agreements(counted)),
        without_rotations=tally(v.choice == v.row.answer for v in counted) if circular else None,
        baselines=_baselines(counted),
        by={column: split_by(counted, column) for column in (*usual, *by)},
        diagnosis=summarise(diagnose(v.row, v.answer.text, v.choice) for v in counted),
    )


def accuracy(verdicts: Iterable[Verdict]) -> Tally:
    return tally(verdict.correct for verdict in verdicts if verdict.counted)


def split_by(verdicts: Sequence[Verdict], column: str) -> dict[str, Tally]:
    """Accuracy by the values in a gold column. Angles go to the nearest 30 if there are many."""
    if column == "angle" and len({verdict.row.angle for verdict in verdicts}) > 24:
        return _split(verdicts, lambda v: v.row.angle and (v.row.angle + 15) % 360 // 30 * 30)
    return _split(verdicts, lambda verdict: verdict.row.get(column))


def _split(verdicts: Sequence[Verdict], value_of: Callable[[Verdict], Any]) -> dict[str, Tally]:
    groups, order = defaultdict(list), {}
    for verdict in verdicts:
        value = value_of(verdict)
        groups[label(value)].append(verdict)
        order[label(value)] = (0, value, "") if type(value) in (int, float) else (1, 0, str(value))
    return {name: accuracy(groups[name]) for name in sorted(groups, key=order.__getitem__)}


def _mean(tallies: Iterable[Tally]) -> float | None:
    groups = list(tallies)
    return fmean(t.correct / t.n for t in groups) if groups and all(t.n for t in groups) else None


def _baselines(verdicts: Sequence[Verdict]) -> Baselines:
    answers: dict[frozenset[str], Counter[str]] = defaultdict(Counter)
    for verdict in verdicts:
        answers[frozenset(verdict.row.choices)][verdict.row.answer] += 1
    commonest = {choices: counts.most_common(1)[0][0] for choices, counts in answers.items()}
    sided = [verdict for verdict in verdicts if verdict.viewer_side]
    odds = [len(verdict.row.choices) ** -(1 + len(verdict.rotations)) for verdict in verdicts]
    return Baselines(
        chance=fmean(odds) if odds else None,
        majority=tally(v.row.answer == commonest[frozenset(v.row.choices)] for v in verdicts),
        camera=tally(verdict.row.answer == verdict.viewer_side for verdict in sided),
        flip=tally(verdict.row.answer != verdict.viewer_side for verdict in sided),
    )


def _mirror_agreements(verdicts: Sequence[Verdict]) -> Iterator[bool]:
    """For each picture and its mirror image: did the answer change just as the truth does?"""
    originals = {verdict.row.key: verdict for verdict in verdicts if not verdict.row.flipped}
    for mirror in (verdict for verdict in verdicts if verdict.row.flipped):
        named = mirror.row.get(MIRROR_OF)
        key = re.sub(r"[-_]flip(ped)?$", "", mirror.row.key) if named is None else id_key(named)
        if original := originals.get(key):
            swaps = _swap_sides(original.row.answer) == mirror.row.answer.lower()
            if original.choice is None or mirror.choice is None:
                yield False
            elif swaps:
                yield _swap_sides(original.choice) == mirror.choice.lower()
            else:
                same_truth = original.row.answer == mirror.row.answer
                yield (original.choice == mirror.choice) == same_truth


def _swap_sides(choice: str) -> str:
    other = {"left": "right", "right": "left"}
    return re.sub(r"\b(left|right)\b", lambda side: other[side[0]], choice.lower())


def compare(first: Sequence[Verdict], second: Sequence[Verdict]) -> Comparison:
    """A paired exact test, on the questions that both runs were asked and neither trained on."""
    by_key = {verdict.row.key: verdict for verdict in second}
    shared = [(one, by_key[one.row.key]) for one in first if one.row.key in by_key]
    if not shared:
        raise UserError("The two runs share no question. Compare runs of one benchmark.")
    for one, other in shared:
        if one.question != other.question:
            raise UserError(
                f"Question {one.row.key} is not the same question in the two runs. "
                "Compare runs of one benchmark."
            )
    pairs = [(one.correct, other.correct) for one, other in shared if one.counted and other.counted]
    only_first, only_second = pairs.count((True, False)), pairs.count((False, True))
    return Comparison(
        first=tally(one for one, _ in pairs),
        second=tally(other for _, other in pairs),
        only_first=only_first,
        only_second=only_second,
        p=mcnemar(only_first, only_second),
        seen_in_training=sum(one.seen or other.seen for one, other in shared),
        not_shared=len(first) + len(second) - 2 * len(shared),
    )

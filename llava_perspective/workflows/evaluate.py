"""Asking a model a benchmark's questions, and scoring its answers."""

import logging
import os
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from llava_perspective.errors import UserError
from llava_perspective.evaluation import journal
from llava_perspective.evaluation.asking import MAX_NEW_TOKENS, question_for, question_text
from llava_perspective.evaluation.benchmarks import Benchmark, load_benchmark
from llava_perspective.evaluation.benchmarks.pictures import require_images, with_mirror_images
from llava_perspective.evaluation.digests import files_digest, model_digest
from llava_perspective.evaluation.leaks import seen_in_training
from llava_perspective.evaluation.runs import RUN_FILE, SCORE_FILE, RunInfo
from llava_perspective.evaluation.scoring import Score, score
from llava_perspective.evaluation.verdicts import judge, require_column
from llava_perspective.files import digest, write_json, write_jsonl
from llava_perspective.formats.checkpoint import read_info
from llava_perspective.formats.questions import (
    GOLD_FILE,
    QUESTIONS_FILE,
    Answer,
    GoldRow,
    Question,
    write_gold,
)
from llava_perspective.progress import track
from llava_perspective.prompts import Style

if TYPE_CHECKING:
    from llava_perspective.modeling.host import Host
    from llava_perspective.warping.methods import Method

logger = logging.getLogger(__name__)


def evaluate(
    model: str | Path,
    benchmark: str | Path | Benchmark,
    images: Path | None,
    out: Path,
    prompt: Style | None = None,
    *,
    warp: "Method | None" = None,
    by: Sequence[str] = (),
    image_size: int | None = None,
    max_new_tokens: int | None = None,
    batch_size: int = 16,
    host: "Host | None" = None,
    overwrite: bool = False,
) -> Score:
    """Write an evaluation folder, or finish the one that is there.

    Pass a `Benchmark` from `load_benchmark` to ask a subset, and `host` if `model` is loaded.
    """
    if not isinstance(benchmark, Benchmark):
        benchmark = load_benchmark(benchmark, images)
    for column in by:
        require_column(benchmark.gold, column)
    _require_sound(benchmark, out)
    prompt = prompt or _taught_prompt(model)
    limit = max_new_tokens or MAX_NEW_TOKENS[prompt]
    info = _describe(model, benchmark, prompt, warp)
    info = replace(info, image_size=image_size, max_new_tokens=limit)
    with journal.claimed(out):
        answers = {} if overwrite else journal.answers_so_far(out, info)
        unanswered = any(row.key not in answers for row in benchmark.gold)
        if unanswered and host is None and warp != "oracle":
            from llava_perspective.hosts import load_host

            host = load_host(model, image_size)
            # Loading a hub model may have fetched a newer one.
            info = replace(info, digests=info.digests | {"model": model_digest(model)})
            answers = {} if overwrite else journal.answers_so_far(out, info)
        if not answers:
            journal.restart(out)
        gold, questions = _write_questions(out, info, benchmark, prompt, warp)
        if unanswered:
            if answers:
                logger.info("Resuming after %d of %d answers.", len(answers), len(gold))
            rest = [
                pair for pair in zip(gold, questions, strict=True) if pair[0].key not in answers
            ]
            replies = _replies(host, rest, benchmark.images, warp, limit, batch_size)
            replies = track(replies, "Answering", len(rest))
            journal.record(
                out, answers, (Answer.to(*reply, Path(info.model).name) for reply in replies)
            )
        in_order = [answers[row.key] for row in gold]
        journal.finish(out, in_order)

        checkpoint = read_info(model)
        seen = (
            seen_in_training(gold, benchmark.images, checkpoint.fingerprints) if checkpoint else ()
        )
        result = score(judge(gold, in_order, seen=seen), by, checked=checkpoint is not None)
        write_json(out / SCORE_FILE, result)
    return result


def write_questions(
    benchmark: Benchmark, out: Path, prompt: Style | None, model: str = "", overwrite: bool = False
) -> None:
    """The part of an evaluation folder that needs no model, for another program to answer."""
    _require_sound(benchmark, out)
    prompt = prompt or _taught_prompt(model)
    info = _describe(model, benchmark, prompt, None)
    with journal.claimed(out):
        if not overwrite and journal.answers_so_far(out, info):
            raise UserError(f"{out} holds answers. Choose another place, or pass --overwrite.")
        journal.restart(out)
        _write_questions(out, info, benchmark, prompt, None)


def _taught_prompt(model: str | Path) -> Style:
    checkpoint = read_info(model) if model else None
    return "cot" if checkpoint and checkpoint.chains_only else "direct"


def _require_sound(benchmark: Benchmark, out: Path) -> None:
    if benchmark.file and benchmark.file.resolve() == (out / GOLD_FILE).resolve():
        raise UserError(f"--out {out} would replace {benchmark.file}. Choose another place.")
    require_images(benchmark)


def _describe(
    model: str | Path, benchmark: Benchmark, prompt: Style, warp: "Method | None"
) -> RunInfo:
    gold, images = benchmark.gold, benchmark.images
    mirrored = [row.key in benchmark.to_mirror for row in gold]
    files = [images / row.image for row in gold]
    if warp:
        named = (images / cell for row in gold for cell in row.extra.values() if type(cell) is str)
        files += filter(os.path.isfile, named)
    # A mended label changes no answer, so it is only scored again. A warp reads the whole row.
    asked = [_question(row, images, prompt, warp) for row in gold], mirrored, gold if warp else None
    checkpoint = read_info(model) if model else None
    return RunInfo(
        model=str(Path(model).resolve()) if model and os.path.isdir(model) else str(model),
        benchmark=benchmark.name,
        subset=benchmark.subset,
        prompt=prompt,
        images=str(images),
        scheme=checkpoint.scheme if checkpoint else None,
        warp=warp,
        digests={
            "model": model_digest(model) if model else "",
            "questions": digest(asked),
            "images": files_digest(files),
        },
    )


def _question(row: GoldRow, images: Path, prompt: Style, warp: "Method | None") -> Question:
    if warp:
        from llava_perspective.workflows.warped import warped_text

        row = replace(row, text=warped_text(row, images, warp, question_text(row)))
    return question_for(row, prompt)


def _write_questions(
    out: Path, info: RunInfo, benchmark: Benchmark, prompt: Style, warp: "Method | None"
) -> tuple[list[GoldRow], list[Question]]:
    write_json(out / RUN_FILE, info)
    gold = with_mirror_images(benchmark, out)
    questions = [_question(row, benchmark.images, prompt, warp) for row in gold]
    write_gold(out / GOLD_FILE, gold)
    write_jsonl(out / QUESTIONS_FILE, questions)
    return gold, questions


def _replies(
    host: "Host | None",
    asked: Sequence[tuple[GoldRow, Question]],
    images: Path,
    warp: "Method | None",
    max_new_tokens: int,
    batch_size: int,
) -> Iterator[tuple[Question, str, bool]]:
    """Each question, its answer and whether that was cut short, in the order of finishing."""
    if warp == "oracle" or host is None:
        from llava_perspective.warping.rows import oracle_answer

        yield from ((question, oracle_answer(row, images), False) for row, question in asked)
        return
    if warp:
        from llava_perspective.workflows.warped import warped_view
    from llava_perspective.modeling.decoding import Prompt, generate

    prompts = [
        Prompt(warped_view(row, images, warp) if warp else images / row.image, question.text)
        for row, question in asked
    ]
    for index, reply in generate(
        host, prompts, max_new_tokens=max_new_tokens, batch_size=batch_size
    ):
        yield asked[index][1], reply.text, reply.truncated

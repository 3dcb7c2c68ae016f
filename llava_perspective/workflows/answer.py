"""`model_vqa`: from upstream's file of questions to its file of answers."""

import math
from collections.abc import Iterator
from pathlib import Path

from llava_perspective.errors import UserError
from llava_perspective.files import read_text, write_jsonl
from llava_perspective.formats.checkpoint import Precision
from llava_perspective.formats.questions import Answer, read_answers, read_questions
from llava_perspective.hardware import pick_device
from llava_perspective.hosts import load_host
from llava_perspective.images import image_size
from llava_perspective.modeling.decoding import (
    BATCH_SIZE,
    Prompt,
    Reply,
    Sampling,
    beam_search,
    generate,
)
from llava_perspective.progress import track


def answer_file(
    model: Path | str,
    questions_file: Path,
    images: Path,
    answers_file: Path,
    *,
    base: str | None = None,
    template: str | None = None,
    chunks: int = 1,
    chunk: int = 0,
    temperature: float = 0.0,
    top_p: float | None = None,
    beams: int = 1,
    max_new_tokens: int = 1024,
    batch_size: int = BATCH_SIZE,
    precision: Precision = "auto",
) -> None:
    if not 0 <= chunk < chunks:
        raise UserError(f"--chunk-idx counts from 0 and must be below --num-chunks, {chunks}.")
    if beams > 1 and temperature > 0:
        raise UserError("Beam search is not sampled. Leave out --temperature or --num_beams.")
    _require_replaceable(answers_file)
    questions = read_questions(questions_file)
    size = math.ceil(len(questions) / chunks)
    questions = questions[chunk * size : (chunk + 1) * size]
    prompts = [Prompt(images / question.image, question.text) for question in questions]
    for name in {question.image for question in questions}:
        image_size(images / name)  # a missing image is found now, not after an hour

    if beams > 1 and precision == "auto" and pick_device().type == "cpu":
        precision = "float32"  # the model's own `generate` needs the tower in the same type
    host = load_host(model, precision=precision, base=base, template=template)
    replies: Iterator[tuple[int, Reply]]
    if beams > 1:
        replies = enumerate(beam_search(host, prompt, max_new_tokens, beams) for prompt in prompts)
    else:
        replies = generate(host, prompts, max_new_tokens, batch_size, Sampling(temperature, top_p))
    answers = {
        index: Answer.to(questions[index], reply.text, reply.truncated, Path(model).name)
        for index, reply in track(replies, "Answering", len(prompts))
    }
    write_jsonl(answers_file, (answers[index] for index in range(len(questions))))


def _require_replaceable(path: Path) -> None:
    """Upstream's scripts count on earlier answers being replaced. No other file is."""
    if path.exists() and read_text(path).strip():
        try:
            ours = all(answer.answer_id for answer in read_answers(path))
        except UserError:
            ours = False
        if not ours:
            raise UserError(f"{path} exists and is not a file of answers. Choose another place.")

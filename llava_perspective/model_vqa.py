"""`python -m llava_perspective.model_vqa`: upstream's flags and files, batched and greedy."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import get_args

from llava_perspective.cli.console import entry_point
from llava_perspective.formats.checkpoint import Precision


def _path(text: str) -> Path:
    return Path(text).expanduser()


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser("python -m llava_perspective.model_vqa", description=__doc__)
    add = parser.add_argument
    add("--model-path", dest="model", type=_path, required=True, help="a checkpoint or base model")
    add("--model-base", dest="base", help="where a checkpoint's base model is, if it has moved")
    add("--question-file", dest="questions_file", type=_path, required=True)
    add("--image-folder", dest="images", type=_path, default=Path())
    add("--answers-file", type=_path, default=Path("answer.jsonl"))
    add("--conv-mode", dest="template", help="default: the template that the model trained in")
    add("--num-chunks", dest="chunks", type=int, default=1)
    add("--chunk-idx", dest="chunk", type=int, default=0)
    add("--temperature", type=float, default=0.0)
    add("--top_p", "--top-p", type=float)
    add("--num_beams", "--num-beams", dest="beams", type=int, default=1)
    add("--max_new_tokens", "--max-new-tokens", type=int, default=1024)
    add("--batch-size", type=int, default=32)
    add("--precision", choices=get_args(Precision), default="auto")
    options = vars(parser.parse_args(argv))
    with entry_point():
        from llava_perspective.workflows.answer import answer_file

        answer_file(**options)


if __name__ == "__main__":
    main()

"""The `llava-perspective` command. Each module here parses arguments and calls a workflow."""

import sys
from collections.abc import Sequence
from typing import Any

from cyclopts import App, CycloptsError, Parameter

from llava_perspective import __version__
from llava_perspective.cli import (
    analyze,
    annotate,
    ask,
    data_build,
    data_check,
    data_curriculum,
    data_recipes,
    demo,
    evaluate,
    export,
    ground,
    report,
    scenes,
    score,
    train,
    upstream,
    viewbench,
    warp,
)
from llava_perspective.cli.console import entry_point


def _app(name: str, description: str, commands: Sequence[Any], **options: Any) -> App:
    """Its help lists the commands in the order given, which is the order of the work."""
    group = App(name=name, help=description, **options)
    for place, command in enumerate(commands):
        group.command(command)
        group[list(group)[-1]].sort_key = place
    return group


_data = _app(
    "data",
    "Render, annotate, build and check training data.",
    [
        *(scenes.scenes, annotate.annotate, data_build.build, data_check.check),
        *(data_recipes.recipes, data_curriculum.curriculum),
    ],
)
app = _app(
    "llava-perspective",
    "Teach a vision-language model to answer from someone else's point of view.",
    [
        *(demo.demo, _data, ground.ground, train.train, ask.ask, export.export),
        *(evaluate.evaluate_app, evaluate.questions, score.score, score.compare, report.report),
        *(upstream.upstream, analyze.analyze, warp.warp, viewbench.viewbench),
    ],
    version=__version__,
    default_parameter=Parameter(negative=()),
)


def main(arguments: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if arguments is None else arguments)
    if words and words[0].startswith("--local_rank="):
        del words[0]  # DeepSpeed's launcher puts it before the command, and in the environment too
    with entry_point():
        try:
            command, bound, _ = app.parse_args(words, exit_on_error=False, print_error=True)
        except CycloptsError:
            raise SystemExit(2) from None
        command(*bound.args, **bound.kwargs)

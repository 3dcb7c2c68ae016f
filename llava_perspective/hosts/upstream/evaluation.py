"""Upstream's own evaluation modules, unmodified, with our loader."""

import argparse
import importlib.util
import runpy
import sys
from collections.abc import Sequence
from typing import Any
from unittest import mock

import torch

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import Precision, read_info
from llava_perspective.hosts.loading import load_host
from llava_perspective.hosts.upstream.compat import (
    cuda_calls_on_cpu,
    forked_workers,
    import_upstream,
    upright_images,
)
from llava_perspective.hosts.upstream.host import Upstream


def load_pretrained_model(
    model_path: str, model_base: str | None = None, *_: Any, **__: Any
) -> tuple[Any, Any, Any, int]:
    """In place of upstream's function, which cannot take added tokens and reads folder names."""
    precision: Precision = "float16" if torch.cuda.is_available() else "float32"
    host = load_host(model_path, precision=precision, base=model_base)
    if not isinstance(host, Upstream):
        raise UserError(
            f"{model_path} is a {host.family} model, and upstream's modules run only upstream's. "
            "Use `python -m llava_perspective.model_vqa`, which takes the same flags."
        )
    context = host.model.config.max_position_embeddings
    return host.tokenizer, host.model, host.tower.image_processor, context


def run_module(name: str, argv: Sequence[str]) -> None:
    builder = import_upstream("llava.model.builder")
    if not name.startswith("llava.") or not _exists(name):
        raise UserError(f"{name} is not a module of upstream LLaVA, such as llava.eval.model_vqa.")
    stock_loader, stock_parse = builder.load_pretrained_model, argparse.ArgumentParser.parse_args

    def load(path: str, base: str | None = None, *arguments: Any, **options: Any) -> Any:
        """An adapter that upstream itself saved is still upstream's to load."""
        loader = stock_loader if base and read_info(path) is None else load_pretrained_model
        return loader(path, base, *arguments, **options)

    def parse(parser: argparse.ArgumentParser, *arguments: Any) -> Any:
        """A checkpoint is asked in the template that it trained in, unless --conv-mode is given."""
        info = read_info(getattr(stock_parse(parser, *arguments), "model_path", ""))
        parser.set_defaults(**{"conv_mode": info.template} if info else {})
        return stock_parse(parser, *arguments)

    with (
        mock.patch.object(builder, "load_pretrained_model", load),
        mock.patch.object(argparse.ArgumentParser, "parse_args", parse),
        mock.patch.object(import_upstream("llava.utils"), "disable_torch_init"),
        mock.patch.object(sys, "argv", [name, *argv]),
        cuda_calls_on_cpu(),
        forked_workers(),
        upright_images(),
    ):
        runpy.run_module(name, run_name="__main__", alter_sys=True)


def _exists(name: str) -> bool:
    try:
        return importlib.util.find_spec(name) is not None
    except ModuleNotFoundError:
        return False

"""Upstream LLaVA on the libraries that are installed.

Each adaptation says why it exists, is chosen by detecting a feature, and leaves nothing changed
outside its block.
"""

import importlib
import importlib.util
import multiprocessing
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any
from unittest import mock

import torch
import transformers
from packaging.version import Version
from PIL import Image

from llava_perspective.errors import UserError
from llava_perspective.images import upright_rgb


def import_upstream(name: str) -> Any:
    """A module of upstream's, whose trainer imports names that transformers has since moved."""
    if importlib.util.find_spec("llava") is None:
        raise UserError(
            "This needs upstream LLaVA. Install your checkout of it, or run: pip install "
            "--no-deps llava-torch && pip install shortuuid requests sentencepiece protobuf"
        )
    # Caches and masks changed several times here, and 4.40 would answer wrongly with no error.
    if (4, 38) <= Version(transformers.__version__).release[:2] < (4, 46):
        raise UserError(
            f"transformers {transformers.__version__} is not supported. Install upstream's pin, "
            "transformers==4.37.2, or version 4.46 or later."
        )
    with ExitStack() as stack:
        if name.startswith("llava.train"):
            trainer: ModuleType = importlib.import_module("transformers.trainer")
            if not hasattr(trainer, "ALL_LAYERNORM_LAYERS"):
                layers = [torch.nn.LayerNorm]
                stack.enter_context(
                    mock.patch.object(trainer, "ALL_LAYERNORM_LAYERS", layers, create=True)
                )
        return importlib.import_module(name)


def load_tokenizer(name: str, **options: Any) -> Any:
    """`AutoTokenizer` may give a class without `.legacy`, which upstream's label masking reads."""
    options.pop("use_fast", None)
    return transformers.LlamaTokenizer.from_pretrained(name, **options)


def mend_generate(model: Any) -> None:
    """transformers passes arguments while generating that upstream's `forward` does not take.

    Upstream's `generate` has embedded the image by then, so the stock methods will do.
    """
    generate, stock = model.generate, type(model).__mro__[1]

    def mended(*arguments: Any, **options: Any) -> Any:
        names = ("forward", "prepare_inputs_for_generation")
        with mock.patch.dict(vars(model), {n: getattr(stock, n).__get__(model) for n in names}):
            return generate(*arguments, **options)

    model.generate = mended


@contextmanager
def forked_workers() -> Iterator[None]:
    """Upstream's data sets read their module's `args`. Since Python 3.14, workers do not fork."""
    before = multiprocessing.get_start_method(allow_none=True)
    multiprocessing.set_start_method("fork", force=True)
    try:
        yield
    finally:
        multiprocessing.set_start_method(before, force=True)


@contextmanager
def cuda_calls_on_cpu() -> Iterator[None]:
    """Upstream's evaluation modules send every input to `cuda` in half precision."""
    if torch.cuda.is_available():
        yield
        return
    move = torch.Tensor.to

    def to(tensor: torch.Tensor, *arguments: Any, **options: Any) -> torch.Tensor:
        if options.get("device") == "cuda":
            options["device"] = "cpu"
        if options.get("dtype") is torch.float16:
            options["dtype"] = torch.float32
        return move(tensor, *arguments, **options)

    def unchanged(tensor: torch.Tensor, *_: Any, **__: Any) -> torch.Tensor:
        return tensor

    with mock.patch.multiple(torch.Tensor, to=to, cuda=unchanged, half=unchanged):
        yield


@contextmanager
def upright_images() -> Iterator[None]:
    """Upstream ignores EXIF rotation, and would see some photographs on their side."""
    stock = Image.open
    with mock.patch.object(Image, "open", lambda *a, **k: upright_rgb(stock(*a, **k))):
        yield


def restore_positions(decoder: Any) -> None:
    """Build the rotary embeddings afresh, as they are when the model answers.

    Upstream's `train()` rounds their frequencies to 16 bits, and the pinned DeepSpeed their
    positions. Across an image's 576 tokens that turns a key by most of a radian.
    """
    for module in list(decoder.modules()):
        if (old := getattr(module, "rotary_emb", None)) is None:
            continue
        if hasattr(module, "_init_rope"):  # the pinned Llama has one in each layer
            module._init_rope()
        elif hasattr(old, "config"):
            module.rotary_emb = type(old)(old.config)
        else:
            module.rotary_emb = type(old)(old.dim, old.max_position_embeddings, old.base)
        module.rotary_emb.to(old.inv_freq.device)

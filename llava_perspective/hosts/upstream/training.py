"""Upstream's own `train()`, with our flags, tokens, data and curriculum attached.

It builds the model, the adapter and the vision modules as it always does. We take over where it
makes its data set and its trainer.
"""

import functools
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from types import SimpleNamespace
from typing import Any
from unittest import mock

import transformers
from peft import PeftModel

from llava_perspective.hosts.loading import describe_base, quantization_config, quantization_for
from llava_perspective.hosts.upstream import flags
from llava_perspective.hosts.upstream.compat import (
    import_upstream,
    load_tokenizer,
    restore_positions,
)
from llava_perspective.hosts.upstream.host import Upstream, load_model
from llava_perspective.modeling.examples import check_items, make_examples
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.rows import grow_vocabulary
from llava_perspective.modeling.trainer import PerspectiveTrainer, Plan

# The language model's projections. Upstream's short names would reach the tower's as well.
LORA_TARGETS = r"model\.layers\..*_proj"
SAVE_MINUTES = 15
VISION_SETTINGS = ("mm_vision_tower", "mm_hidden_size", *flags.FROM_CONFIG)


class _Saved(Exception):
    """Leaves upstream's `train()` before it saves pickles without the tokenizer or the rows."""


class _ModelName(str):
    """Upstream takes any path with "mpt" in it, such as `attempt2/llava`, for an MPT model."""

    def __contains__(self, part: object) -> bool:
        return part != "mpt" and super().__contains__(str(part))


def finetune(argv: Sequence[str]) -> None:
    train = import_upstream("llava.train.train")
    with attached(train, argv):
        train.train()


@contextmanager
def attached(train: Any, argv: Sequence[str]) -> Iterator[None]:
    """Within the block, the module `train` trains as `argv` asks and saves our checkpoint."""
    launch = flags.parse(train, argv)
    transformers.set_seed(launch.training.seed)  # upstream makes the adapter before any seed is set
    launch.model.model_name_or_path = _ModelName(launch.model.model_name_or_path)
    parsed = launch.model, launch.data, launch.training
    library = mock.Mock(wraps=transformers)
    library.HfArgumentParser = lambda _: SimpleNamespace(parse_args_into_dataclasses=lambda: parsed)
    library.AutoTokenizer = SimpleNamespace(
        from_pretrained=lambda n, **o: load_tokenizer(n[:], **o)
    )
    with ExitStack() as stack:
        for context in (
            mock.patch.multiple(
                train,
                transformers=library,
                LlavaLlamaForCausalLM=SimpleNamespace(
                    from_pretrained=functools.partial(_load, launch)
                ),
                find_all_linear_names=lambda _: LORA_TARGETS,
                make_supervised_data_module=lambda **_: {},
                LLaVATrainer=functools.partial(_trainer, train.LLaVATrainer, launch),
                rank0_print=lambda *_: None,
            ),
            mock.patch.object(train.conversation_lib, "default_conversation"),
            tower_in(launch.dtype),
            suppress(_Saved),
        ):
            stack.enter_context(context)
        yield


def _quantization(args: Any) -> dict[str, Any] | None:
    return quantization_for(args.bits, args.quant_type, args.double_quant)


def _load(launch: flags.Launch, name: str, **asked: Any) -> Any:
    """Upstream has no branch for Mistral, and would quantise the head, which has to grow."""
    options = {
        "cache_dir": asked.get("cache_dir"),
        "attn_implementation": asked.get("attn_implementation") or "sdpa",
    }
    if quantization := _quantization(launch.training):
        options["quantization_config"] = quantization_config(quantization, launch.dtype)
        options["device_map"] = asked["device_map"]
    config = launch.config
    if "mm_vision_tower" in config:  # upstream would record --vision_tower and load the config's
        config = config | {"mm_vision_tower": launch.model.vision_tower}
    return load_model(name[:], config, launch.dtype, **options)


def tower_in(dtype: Any) -> Any:
    """Upstream puts the tower in float16 even when all else is in float32."""
    tower = import_upstream("llava.model.multimodal_encoder.clip_encoder").CLIPVisionTower
    move = tower.to
    return mock.patch.object(
        tower, "to", lambda self, **options: move(self, **options | {"dtype": dtype})
    )


def _trainer(
    upstream: Any, launch: flags.Launch, model: Any, tokenizer: Any, args: Any, **_: Any
) -> Any:
    dataset, ours = launch.dataset, launch.ours
    plain = model.get_base_model() if isinstance(model, PeftModel) else model
    host = Upstream(plain, tokenizer, launch.data.image_aspect_ratio, launch.model.version)
    restore_positions(host.decoder)
    settings = {name: getattr(plain.config, name) for name in VISION_SETTINGS}
    base = describe_base(host, launch.model.model_name_or_path[:], _quantization(args), settings)
    in_full = plain.get_input_embeddings().weight.requires_grad
    if dataset.scheme:
        grow_vocabulary(plain, tokenizer, dataset.scheme)
    check_items(dataset, tokenizer.get_vocab())
    embeddings = ours.train_embeddings or ("all" if in_full or dataset.preset == "paper" else "new")
    plan = Plan(
        data=dataset,
        base=base,
        examples=functools.partial(make_examples, host, dataset, args.model_max_length),
        projector_lr=args.learning_rate if args.mm_projector_lr is None else args.mm_projector_lr,
        rows_lr=args.learning_rate if ours.rows_lr is None else ours.rows_lr,
        cache_gib=ours.feature_cache_gib,
        save_minutes=None if launch.own_saving else SAVE_MINUTES,
        keep_snapshots=launch.own_saving,
        overwrite=ours.restart,
    )

    class Trainer(PerspectiveTrainer, upstream):
        def train(self, *_: Any, **__: Any) -> None:
            self.fit()
            raise _Saved

    return Trainer(Learner(host, model, dataset.scheme, embeddings == "all"), args, plan)

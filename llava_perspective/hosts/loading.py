"""Opening a base model or a checkpoint. The family comes from the config, never from the name."""

import os
from pathlib import Path
from typing import Any

import torch
import transformers

from llava_perspective.errors import UserError
from llava_perspective.formats.checkpoint import (
    BaseModel,
    CheckpointInfo,
    Fit,
    Precision,
    grounded_on,
    read_info,
)
from llava_perspective.hardware import fastest_dtype, pick_device, pick_dtype
from llava_perspective.hosts.family import Family
from llava_perspective.hosts.llava import Llava
from llava_perspective.hosts.llava_next import LlavaNext, LlavaOneVision
from llava_perspective.hosts.qwen import Qwen
from llava_perspective.hosts.smolvlm import SmolVlm
from llava_perspective.modeling.checkpoint import digests, load_weights, require_base
from llava_perspective.modeling.host import Host
from llava_perspective.modeling.runs import RUN_FILE, STATE_FILE

FAMILIES = {
    model_type: family
    for family in (Llava, LlavaNext, LlavaOneVision, Qwen, SmolVlm)
    for model_type in family.model_types
}
# Quantising these would stop the projector from training and change what the tower sees.
UNQUANTIZED = [
    *("lm_head", "model.vision_tower", "model.vision_model", "model.visual"),
    *("model.multi_modal_projector", "model.connector", "model.mm_projector", "mm_projector"),
]


def load_host(
    model: str | Path,
    image_size: int | None = None,
    *,
    precision: Precision = "auto",
    base: str | None = None,
    template: str | None = None,
    for_export: bool = False,
) -> Host:
    """A checkpoint or a base model, ready to answer.

    `base` says where a checkpoint's base model is now, if it has moved.
    """
    device = torch.device("cpu") if for_export else pick_device()
    # On a CPU the language model stays in float32, where no answer depends on its batch.
    dtype = pick_dtype(precision, device, stored=torch.float32)
    info, folder = read_info(model), Path(model)
    quick_tower = precision == "auto" and not for_export
    if info is None:
        if base:
            raise UserError(f"{model} is not a checkpoint of ours, so it takes no base model.")
        return load_base(
            str(model), dtype, device, size=image_size, template=template, quick_tower=quick_tower
        )
    require_size(model, info, image_size)
    recorded = info.base_model
    name = str(model) if info.exported else base or recorded.name
    if os.path.isabs(name) and not os.path.isdir(name):
        raise UserError(
            f"{model} needs its base model, which is no longer at {name}. "
            f"Put its new place in the `base_model.name` of {folder / 'perspective.json'}."
        )
    if for_export and precision == "auto" and not is_small(config := read_config(name)):
        dtype = stored_dtype(config)  # a small model is spared the rounding of its merged weights
    quantization = None if for_export or info.exported else recorded.quantization
    host = load_base(
        name,
        dtype,
        device,
        fit=info.geometry.fit,
        size=info.geometry.size,
        settings=None if info.exported else recorded.settings,
        template=template or info.template,
        quantization=quantization,
        quick_tower=quick_tower,
    )
    if not info.exported:
        require_base(host, name, recorded, folder)
        tokenizer = type(host.tokenizer).from_pretrained(folder)
        load_weights(host, tokenizer, folder, info, merge=quantization is None)
    return host


def require_size(model: str | Path, info: CheckpointInfo, size: int | None) -> None:
    if size not in (None, info.geometry.size):
        raise UserError(
            f"{model} was trained at {info.geometry.size} pixels, not at {size}. "
            "Leave the image size out."
        )


def load_base(
    name: str,
    dtype: torch.dtype,
    device: torch.device | None,
    *,
    fit: Fit | None = None,
    size: int | None = None,
    settings: dict[str, Any] | None = None,
    template: str | None = None,
    quantization: dict[str, Any] | None = None,
    quick_tower: bool = False,
) -> Host:
    """A whole model from the hub or a folder. With no `device`, the Trainer is to place it.

    `quick_tower` runs the tower in the fastest type, if the model is stored in 16 bits anyway.
    """
    config = read_config(name) | (settings or {})
    options: dict[str, Any] = {"attn_implementation": "sdpa"}
    if device is not None:
        options["device_map"] = {"": device}
    if quantization:
        options["quantization_config"] = quantization_config(quantization, dtype)
    if "mm_vision_tower" in config:
        from llava_perspective.hosts.upstream.host import load_upstream

        host: Host = load_upstream(name, config, dtype, options, fit, size, template)
    else:
        family = family_of(name, config)
        model = transformers.AutoModelForImageTextToText.from_pretrained(
            name, dtype=dtype, **options
        )
        host = family(model.eval(), transformers.AutoProcessor.from_pretrained(name), fit, size)
    if quick_tower and stored_dtype(config) != torch.float32:
        for weight in set(host.tower.parameters()) - set(host.projector.parameters()):
            weight.data = weight.data.to(fastest_dtype(host.device))
    return host


def is_small(config: dict[str, Any]) -> bool:
    """Whether the language model has under about a billion parameters. Llama's default is 4096."""
    return config.get("text_config", config).get("hidden_size", 4096) <= 1024


def stored_dtype(config: dict[str, Any]) -> torch.dtype:
    return getattr(torch, config.get("dtype") or config.get("torch_dtype") or "float32")


def family_of(name: str, config: dict[str, Any]) -> type[Family]:
    kind = config.get("model_type")
    if kind not in FAMILIES:
        raise UserError(
            f"{name} has the architecture {kind!r}, and the known ones are upstream LLaVA, "
            f"{', '.join(FAMILIES)}. To add it, write a subclass of `Family` in "
            "llava_perspective/hosts/ that names its tower and projector: see docs/porting.md."
        )
    if not hasattr(transformers.ProcessorMixin, "replace_image_token"):
        raise UserError(
            f"{name} needs transformers 5.27 or later, and this is {transformers.__version__}. "
            "Upstream's pinned libraries run only upstream's own models."
        )
    return FAMILIES[kind]


def read_config(name: str) -> dict[str, Any]:
    """A model's `config.json`, read without knowing its class."""
    folder = Path(name)
    info = read_info(folder)
    if info and not info.exported:
        raise UserError(f"{name} is a checkpoint, not a whole model. Export it first.")
    if not info and (folder / RUN_FILE).is_file():
        raise UserError(f"The run in {name} is not finished. Repeat its command to resume it.")
    if (folder / STATE_FILE).is_file() and info:
        raise UserError(f"{name} serves only to resume `ground`. Repeat its command to finish it.")
    if folder.is_dir() and not (folder / "config.json").is_file():
        raise UserError(f"{name} holds no model: it has no config.json.")
    try:
        config = transformers.PretrainedConfig.get_config_dict(name)[0]
    except (OSError, ValueError) as error:
        cause = str(error).splitlines()[0]
        raise UserError(f"{name} is not a folder, and the hub did not give it: {cause}") from None
    return config


def quantization_config(settings: dict[str, Any], dtype: torch.dtype) -> Any:
    if not transformers.utils.is_bitsandbytes_available():
        raise UserError("A quantised base model needs bitsandbytes: pip install bitsandbytes")
    return transformers.BitsAndBytesConfig(
        **settings, bnb_4bit_compute_dtype=dtype, llm_int8_skip_modules=UNQUANTIZED
    )


def quantization_for(bits: int, kind: str = "nf4", double: bool = True) -> dict[str, Any] | None:
    """The bitsandbytes settings for a base model of 4, 8 or 16 bits."""
    if bits == 4:
        return {
            "load_in_4bit": True,
            "bnb_4bit_quant_type": kind,
            "bnb_4bit_use_double_quant": double,
        }
    return {"load_in_8bit": True} if bits == 8 else None


def describe_base(
    host: Host,
    name: str,
    quantization: dict[str, Any] | None,
    settings: dict[str, Any] | None = None,
) -> BaseModel:
    """What a checkpoint records of its base. Call it before any token is added."""
    found = digests(host, with_tower=bool(grounded_on(name)))
    return BaseModel(portable(name), host.family, found, settings or {}, quantization)


def portable(name: str) -> str:
    """A name that means the same from any working directory."""
    return os.path.abspath(name) if os.path.exists(name) else name


def paper_fit(name: str) -> Fit | None:
    """The paper squashes images. A family that tiles or scales them keeps its own way."""
    config = read_config(name)
    squashes = "mm_vision_tower" in config or "squash" in family_of(name, config).fits
    return "squash" if squashes else None

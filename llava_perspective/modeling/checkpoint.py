"""A checkpoint's weights: the PEFT adapter, the new rows, and whatever else was trained."""

import hashlib
import json
from pathlib import Path
from typing import Any

import torch
from peft import PeftModel
from safetensors import SafetensorError
from safetensors.torch import load_file, save_file
from torch import Tensor, nn

from llava_perspective.errors import UserError
from llava_perspective.files import read_json
from llava_perspective.formats.checkpoint import (
    CLOSED_KEY,
    GROUNDED_KEY,
    BaseModel,
    CheckpointInfo,
    grounded_on,
)
from llava_perspective.modeling.host import Host
from llava_perspective.modeling.learner import Learner
from llava_perspective.modeling.rows import make_room, matrices
from llava_perspective.modeling.sharding import full_shape, gathered, whole
from llava_perspective.modeling.whitening import first_layer

ADAPTER_FILE = "adapter_model.safetensors"
WEIGHTS_FILE = "perspective.safetensors"


def digests(host: Host, with_tower: bool) -> dict[str, str]:
    """What tells a base model from any other: its vocabulary, and the signs of some weights.

    Signs are the same in every precision. Quantised layers have none to read. Grounded models
    differ only in their towers.
    """
    vocabulary = sorted(host.tokenizer.get_vocab().items())
    found = {"vocabulary": json.dumps(vocabulary).encode()}
    query = host.decoder.layers[-1].self_attn.q_proj
    weights = {"embeddings": matrices(host.model)[0], "attention": query.weight}
    if with_tower:
        weights["tower"] = [p for p in host.tower.parameters() if len(full_shape(p)) == 2][-1]
    for name, weight in weights.items():
        if weight.is_floating_point():
            with gathered(weight):
                found[name] = weight.detach()[:256].signbit().cpu().numpy().tobytes()
    return {name: hashlib.sha256(content).hexdigest()[:16] for name, content in found.items()}


def require_base(host: Host, name: str, trained_on: BaseModel, checkpoint: Path) -> None:
    found = digests(host, with_tower="tower" in trained_on.digests)
    grounded = getattr(host.model.config, GROUNDED_KEY, False) or grounded_on(name)
    if grounded and "tower" not in found:
        raise UserError(
            f"{checkpoint} was trained on {trained_on.name}, and {name} has another, grounded "
            "tower. Load it on its own base."
        )
    for part, digest in trained_on.digests.items():
        if found.get(part, digest) != digest:
            raise UserError(
                f"{checkpoint} was trained on {trained_on.name} ({part} {digest}), and "
                f"{name} is another model ({part} {found[part]}). Load it on its own base."
            )


def _parts(host: Host) -> dict[str, nn.Parameter]:
    """Parameters under names that depend on neither PEFT nor the version of transformers."""
    head = host.model.get_output_embeddings()
    modules = nn.ModuleDict({"projector": host.projector, "decoder": host.decoder, "head": head})
    named = modules.named_parameters()
    return {name.replace(".base_layer", ""): each for name, each in named if "lora_" not in name}


@torch.no_grad()
def save_weights(learner: Learner, folder: Path, writer: bool) -> None:
    """Every rank takes part in gathering the tensors, and the `writer` saves them."""
    host, adapted = learner.host, learner.adapted
    weights = {
        name: whole(parameter)
        for name, parameter in _parts(host).items()
        if parameter.requires_grad or name.startswith("projector.")
    }
    if learner.update is not None:
        first = next(n for n, each in _parts(host).items() if each is first_layer(host).weight)
        weights[first] = learner.update.added_to(weights[first])
    if learner.rows is not None:
        with gathered(*learner.rows.parameters()):
            weights |= {"rows": learner.rows.forward().cpu(), "row_ids": learner.rows.ids.cpu()}
    lora = {name: whole(each) for name, each in adapted.named_parameters() if "lora_" in name}
    if not writer:
        return
    folder.mkdir(parents=True, exist_ok=True)
    save_file(weights, folder / WEIGHTS_FILE)
    if isinstance(adapted, PeftModel):
        adapter = {name.replace(".default.", "."): tensor for name, tensor in lora.items()}
        save_file(adapter, folder / ADAPTER_FILE, {"format": "pt"})
        adapted.peft_config["default"].save_pretrained(folder)
    host.save_processor(folder)


@torch.no_grad()
def load_weights(
    host: Host, tokenizer: Any, folder: Path, info: CheckpointInfo, merge: bool
) -> None:
    """Turn a host of the base model into the checkpoint's model, with its `tokenizer`."""
    weights = read_tensors(folder / WEIGHTS_FILE)
    host.tokenizer = tokenizer
    make_room(host.model, tokenizer)
    if info.run.get(CLOSED_KEY):
        matrices(host.model)[-1].zero_()
    if "rows" in weights:
        ids = weights.pop("row_ids")
        for matrix, rows in zip(matrices(host.model), weights.pop("rows"), strict=True):
            matrix[ids] = rows.to(matrix)
    parts = _parts(host)
    for name, tensor in weights.items():
        if name not in parts or full_shape(parts[name]) != tensor.shape:
            raise UserError(f"{folder / WEIGHTS_FILE}: {name} does not fit the base model.")
        parts[name].copy_(tensor)
    if info.run["lora"]:
        # PEFT would look for a missing file in a pickle, or on the hub.
        read_json(folder / "adapter_config.json", dict)
        read_tensors(folder / ADAPTER_FILE)
        adapted = PeftModel.from_pretrained(host.model, str(folder))
        if merge:
            adapted.merge_and_unload()


def read_tensors(path: Path) -> dict[str, Tensor]:
    try:
        return load_file(path)
    except (OSError, SafetensorError) as error:
        raise UserError(f"{path} is missing or damaged ({error}). Copy it again.") from None

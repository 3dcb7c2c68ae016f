"""A model's activations, reduced to one vector a stimulus as they are computed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from difflib import get_close_matches
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from llava_perspective.analysis.probes import LAST_TOKEN
from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import Turn
from llava_perspective.hardware import without_cudnn_attention
from llava_perspective.images import load_image
from llava_perspective.modeling.host import Host, Layout
from llava_perspective.modeling.packing import Packed, Strand, pack, place_images, run_decoder
from llava_perspective.progress import bar

Activations = dict[str, NDArray[np.float32]]  # (stimuli, units), by the name of the site


@dataclass(frozen=True)
class Site:
    """Where to read. By default it is a module's output, averaged over the sequence."""

    module: nn.Module
    reads_input: bool = False
    last_token: bool = False  # the position from which the answer starts


def sites_to_test(host: Host, names: Sequence[str] = ()) -> dict[str, Site]:
    """The paper's two layers, and any other module of the model by its name."""
    sites = {
        "projector": Site(host.projector),
        "last_q_proj": Site(host.decoder.layers[-1].self_attn.q_proj),
    }
    modules = {name: module for name, module in host.model.named_modules() if name}
    for name in (name for name in names if name not in sites):
        if name not in modules:
            nearest = get_close_matches(name, modules, n=3, cutoff=0)
            raise UserError(f"The model has no module {name!r}. The nearest: {', '.join(nearest)}.")
        sites[name] = Site(modules[name])
    return sites


def sites_to_probe(host: Host) -> dict[str, Site]:
    """The path from the image to the answer, in order."""
    sites = {"tower": Site(host.projector, reads_input=True), "projector": Site(host.projector)}
    for number, layer in enumerate(host.decoder.layers, start=1):
        sites[f"layer {number}"] = Site(layer)
        sites[f"layer {number}{LAST_TOKEN}"] = Site(layer, last_token=True)
    return sites


def record(
    host: Host, prompts: Sequence[tuple[Path, str]], sites: Mapping[str, Site], batch_size: int = 16
) -> Activations:
    """Run each (image, question), and keep one vector of it at each site."""
    activations: Activations = {}
    with bar("Recording activations", len(prompts)) as progress:
        for start in range(0, len(prompts), batch_size):
            batch = prompts[start : start + batch_size]
            for name, vectors in _record_batch(host, batch, sites).items():
                if not vectors.isfinite().all():
                    raise UserError(f"{name} gave NaN or infinity. Check the model's weights.")
                if name not in activations:
                    activations[name] = np.empty((len(prompts), vectors.shape[1]), np.float32)
                activations[name][start : start + len(batch)] = vectors.numpy()
            progress.update(len(batch))
    return activations


@torch.inference_mode()
@without_cudnn_attention()
def _record_batch(
    host: Host, prompts: Sequence[tuple[Path, str]], sites: Mapping[str, Site]
) -> dict[str, Tensor]:
    paths = list(dict.fromkeys(path for path, _ in prompts))
    tokens, layouts, of_images = zip(*(_see(host, path, sites) for path in paths), strict=True)
    numbers = [paths.index(path) for path, _ in prompts]
    strands = []
    for (_, question), number in zip(prompts, numbers, strict=True):
        ids = host.tokenize([Turn("human", question)], True).expanded(layouts[number]).ids
        strands.append(Strand(ids, host.positions(ids, layouts[number]), number))
    share = host.shares_exactly(max(len(strand.ids) for strand in strands))
    packed = pack(strands, [layout.tokens for layout in layouts], share=share)

    with _listening(sites, partial(_over_sequences, packed)) as of_sequences:
        rows = packed.ids.to(host.device)
        inputs = place_images(host.model.get_input_embeddings()(rows.clamp(min=0)), rows, tokens)
        run_decoder(host, inputs, packed.mask(host.device), packed.positions)
    found = {name: torch.stack([of_images[n][name] for n in numbers]) for name in of_images[0]}
    found |= of_sequences
    if silent := [name for name in sites if name not in found]:
        raise UserError(f"{silent[0]} does not run while the model reads. Name another module.")
    return found


def _see(
    host: Host, path: Path, sites: Mapping[str, Site]
) -> tuple[Tensor, Layout, dict[str, Tensor]]:
    """Towers lay out a batch each in its own way, so only an image run alone can be averaged."""
    pixels = host.prepare(load_image(path))
    with _listening(sites, _over_image) as found:
        (tokens,) = host.project(host.encode([pixels]), [pixels.layout])
    return tokens, pixels.layout, found


def _over_image(name: str, site: Site, values: Tensor) -> Tensor:
    if isinstance(site.module, nn.Conv2d | nn.Conv3d):
        values = values.movedim(1, -1)
    return values.reshape(-1, values.shape[-1]).float().mean(0)


def _over_sequences(packed: Packed, name: str, site: Site, values: Tensor) -> Tensor:
    """A sequence's path holds all of its tokens, shared ones too, and no padding."""
    if values.ndim < 3 or values.shape[:2] != packed.ids.shape:
        raise UserError(f"{name} does not give a vector for each token. Name another module.")
    flat = values.flatten(2).flatten(0, 1)
    paths = [path[-1:] if site.last_token else path for path in packed.paths]
    return torch.stack([flat[torch.from_numpy(path)].float().mean(0) for path in paths])


@contextmanager
def _listening(
    sites: Mapping[str, Site], reduce: Callable[[str, Site, Tensor], Tensor]
) -> Iterator[dict[str, Tensor]]:
    """What passes each site while the block runs, reduced at once. The hooks go when it ends."""
    found: dict[str, Tensor] = {}

    def hook(name: str, _module: nn.Module, inputs: tuple[Any, ...], output: Any) -> None:
        values = inputs if sites[name].reads_input else output
        found[name] = reduce(
            name, sites[name], values if torch.is_tensor(values) else values[0]
        ).cpu()

    with ExitStack() as hooks:
        for name, site in sites.items():
            hooks.enter_context(site.module.register_forward_hook(partial(hook, name)))
        yield found

"""Answering in batches. Questions about one image share its keys and values to the last token."""

from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import torch
from torch import Tensor
from transformers import TopPLogitsWarper

from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import Turn
from llava_perspective.hardware import without_cudnn_attention
from llava_perspective.images import load_image
from llava_perspective.modeling.features import encode_all
from llava_perspective.modeling.host import SLOT, Host, Pixels, Text, View
from llava_perspective.modeling.keys import key_cache
from llava_perspective.modeling.onednn import quick_linears
from llava_perspective.modeling.packing import Packed, Strand, pack, place_images, run_decoder

BATCH_SIZE = 32
MAX_NEW_TOKENS = 256


@dataclass(frozen=True)
class Prompt:
    image: Path | View | None
    text: str


@dataclass(frozen=True)
class Reply:
    text: str
    truncated: bool  # it reached the length limit


@dataclass(frozen=True)
class Sampling:
    temperature: float = 0.0
    top_p: float | None = None

    def choose(self, logits: Tensor) -> Tensor:
        if self.temperature <= 0:
            return logits.argmax(-1)
        logits = logits.float() / self.temperature
        if self.top_p is not None:
            logits = TopPLogitsWarper(self.top_p)(None, logits)
        return logits.softmax(-1).multinomial(1)[:, 0]


GREEDY = Sampling()


def generate(
    host: Host,
    prompts: Sequence[Prompt],
    max_new_tokens: int = MAX_NEW_TOKENS,
    batch_size: int = BATCH_SIZE,
    sampling: Sampling = GREEDY,
) -> Iterator[tuple[int, Reply]]:
    """Each prompt's index with its reply, grouped by image and not in the prompts' order.

    Batches are halved until they fit the GPU's memory.
    """
    if min(max_new_tokens, batch_size) < 1:
        raise UserError("The batch size and the number of new tokens must be at least 1.")
    if not host.shares_exactly(host.decoder.config.max_position_embeddings):
        batch_size = 1
    waiting = deque(batches_by_image(prompts, batch_size))
    while waiting:
        batch = waiting.popleft()
        try:
            with quick_linears(host.model):
                replies = _decode(host, [prompts[at] for at in batch], max_new_tokens, sampling)
        except torch.cuda.OutOfMemoryError:
            if len(batch) == 1:
                raise UserError("The GPU has too little memory for even one question.") from None
            rest, size = [*batch, *chain(*waiting)], len(batch) // 2
            waiting = deque(rest[at : at + size] for at in range(0, len(rest), size))
        else:
            yield from zip(batch, replies, strict=True)


def batches_by_image(prompts: Sequence[Prompt], batch_size: int) -> list[list[int]]:
    """Indices of prompts, with an image's prompts in one batch where they fit."""
    groups: dict[object, list[int]] = {}
    for index, prompt in enumerate(prompts):
        groups.setdefault(prompt.image, []).append(index)
    batches: list[list[int]] = []
    for group in groups.values():
        if batches and len(batches[-1]) + len(group) <= batch_size:
            batches[-1] += group
        else:
            batches += [group[at : at + batch_size] for at in range(0, len(group), batch_size)]
    return batches


def embed_prompts(host: Host, prompts: Sequence[Prompt]) -> tuple[Packed, Tensor]:
    """The prompts laid out in rows, and the decoder's input for them."""
    sources = list(dict.fromkeys(prompt.image for prompt in prompts if prompt.image is not None))
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        images = list(pool.map(lambda source: _pixels(host, source), sources))
    layouts = [image.layout for image in images]
    strands = []
    for prompt in prompts:
        image = None if prompt.image is None else sources.index(prompt.image)
        layout = None if image is None else layouts[image]
        ids = _tokenize(host, prompt).expanded(layout).ids
        strands.append(Strand(ids, host.positions(ids, layout), image))
    longest = max(len(strand.ids) for strand in strands)
    if longest > (limit := host.decoder.config.max_position_embeddings):
        raise UserError(f"A question takes {longest:,} tokens, and the model reads {limit:,}.")
    packed = pack(strands, [each.tokens for each in layouts], share=host.shares_exactly(longest))
    for strand, path in zip(strands, packed.paths, strict=True):
        if strand.image is not None and (shown := host.shown(images[strand.image])) is not None:
            # A token with no descendants is seen by no other, and the rest keep their positions.
            hidden = torch.from_numpy(path[strand.ids <= SLOT])[~shown.cpu()]
            packed.ends.view(-1)[hidden] = hidden % packed.ids.shape[1] + 1
            packed = replace(packed, plain=False)
    tokens = host.project(encode_all(host, images), layouts) if images else []
    rows = packed.ids.to(host.device)
    return packed, place_images(host.model.get_input_embeddings()(rows.clamp(min=0)), rows, tokens)


@torch.inference_mode()
@without_cudnn_attention()
def _decode(host: Host, prompts: Sequence[Prompt], limit: int, sampling: Sampling) -> list[Reply]:
    device, keys = host.device, key_cache()
    embed, head = host.model.get_input_embeddings(), host.model.get_output_embeddings()
    packed, embeddings = embed_prompts(host, prompts)
    hidden = run_decoder(host, embeddings, packed.mask(device), packed.positions, keys)
    alone = packed.plain and len(prompts) == 1

    # One entry for each unfinished answer: its row of the cache, and the columns that it sees.
    live = list(range(len(prompts)))
    last = torch.tensor([path[-1] for path in packed.paths], device=device)
    row_count, length = packed.ids.shape
    rows, column = last // length, (last % length)[:, None]
    seen = (torch.arange(length, device=device) <= column) & (column < packed.ends.to(device)[rows])
    position = torch.stack([packed.positions.flatten(1)[:, p].max() for p in packed.paths]).to(
        device
    )
    states = hidden.flatten(0, 1)[last]
    if not states.isfinite().all():
        raise UserError(
            f"The model computes NaN or infinity in {states.dtype}. Either its training diverged, "
            "or it needs a wider type: bfloat16 or float32."
        )

    answers: list[list[int]] = [[] for _ in prompts]
    for step in range(1, limit + 1):
        tokens = sampling.choose(head(states)[:, : len(host.tokenizer)])
        going = [(at, t) for at, t in enumerate(tokens.tolist()) if t not in host.stop_ids]
        for at, token in going:
            answers[live[at]].append(token)
        if not going or step == limit:
            break
        if len(going) < len(live):
            kept = [at for at, _ in going]
            live = [live[at] for at in kept]
            tokens, seen, position = tokens[kept], seen[kept], position[kept]
            used, rows = rows[kept].unique(return_inverse=True)
            if len(used) < row_count:
                keys.reorder_cache(used)
                row_count = len(used)

        # A row gains a column for each of its answers. A spare column sees only itself.
        slots = (rows[:, None] == rows[None, :]).tril().sum(1) - 1
        own = torch.eye(int(slots.max()) + 1, dtype=torch.bool, device=device)
        mask = torch.cat([own.new_zeros(len(own), seen.shape[1]), own], 1).repeat(row_count, 1, 1)
        seen = mask[rows, slots] = torch.cat([seen, own[slots]], 1)
        ids, positions = tokens.new_zeros(2, row_count, len(own))
        ids[rows, slots], positions[rows, slots] = tokens, position + step
        positions = positions.expand(len(packed.positions), -1, -1)
        hidden = run_decoder(host, embed(ids), seen if alone else mask[:, None], positions, keys)
        states = hidden[rows, slots]
    return [Reply(host.detokenize(answer), len(answer) == limit) for answer in answers]


@torch.inference_mode()
@without_cudnn_attention()
def beam_search(host: Host, prompt: Prompt, max_new_tokens: int, beams: int) -> Reply:
    """One answer by the model's own `generate`, since beams cannot share a row."""
    images = [load_image(prompt.image)] if isinstance(prompt.image, Path) else []
    inputs = host.stock_inputs([_tokenize(host, prompt)], images)
    inputs = {name: value.to(host.device) for name, value in inputs.items() if name != "labels"}
    ids = inputs.pop("input_ids")
    output = host.model.generate(
        ids,
        **inputs,
        num_beams=beams,
        do_sample=False,
        max_new_tokens=max_new_tokens,
        eos_token_id=sorted(host.stop_ids),
    )[0]
    # Upstream's models return the answer alone, and the others return the prompt before it.
    answer = (
        output[ids.shape[1] :] if torch.equal(output[: ids.shape[1]], ids[0]) else output
    ).tolist()
    return Reply(host.detokenize(answer), answer[-1] not in host.stop_ids)


def _tokenize(host: Host, prompt: Prompt) -> Text:
    return host.tokenize([Turn("human", prompt.text)], prompt.image is not None)


def _pixels(host: Host, source: Path | View) -> Pixels:
    return host.prepare(load_image(source)) if isinstance(source, Path) else source.pixels(host)

"""The root module of a run: the whole path from images to the loss."""

import math
from collections.abc import Collection
from functools import cached_property
from typing import Any

import torch
import transformers
from PIL import Image
from torch import Tensor, nn

from llava_perspective.errors import UserError
from llava_perspective.hardware import eager_attention_is_faster
from llava_perspective.modeling.batches import Batch
from llava_perspective.modeling.features import FeatureCache, encode_all
from llava_perspective.modeling.host import Host, Pixels
from llava_perspective.modeling.lora import streamline
from llava_perspective.modeling.packing import place_images, run_decoder
from llava_perspective.modeling.rows import NewRows, matrices
from llava_perspective.modeling.sharding import full_shape, is_sharded
from llava_perspective.modeling.soft_targets import Columns, SoftTargets
from llava_perspective.modeling.whitening import WhitenedUpdate
from llava_perspective.tokens.symbols import Scheme

# Eager attention keeps every score for the backward pass, so its memory grows with the square.
MAX_EAGER_LENGTH = 1024
CPU_LOSS_ROWS = 32  # so that the many passes over their logits stay in the processor's cache
CAN_SWITCH_ATTENTION = hasattr(transformers, "AttentionInterface")


class Learner(nn.Module):
    """The loss is computed in `forward`, since DDP and DeepSpeed hook the root module's call."""

    def __init__(
        self,
        host: Host,
        adapted: Any,
        scheme: Scheme[Any] | None,
        whole_embeddings: bool,
        words: Collection[int] = (),
        closed: bool = False,
    ) -> None:
        """`adapted` is the host's model, or the PEFT model around it.

        Unless the whole embeddings train, the scheme's rows do, and those of the ids in `words`.
        If `closed`, the head's other rows count as zeros, so the model can write nothing else.
        """
        super().__init__()
        if closed and len(matrices(host.model)) == 1:
            raise UserError(
                "This model's head is its embedding matrix, so `train_embeddings: only` would "
                "erase the words that it reads. Choose `used`."
            )
        self.closed = closed
        self.host, self.adapted, self.config = host, adapted, host.model.config
        self.cache: FeatureCache | None = None
        for weight in matrices(host.model):
            weight.requires_grad_(whole_embeddings)
        streamline(adapted)
        self.update: WhitenedUpdate | None = None
        self.soft_targets: SoftTargets | None = None
        self.rows = None
        if not whole_embeddings and (words or (scheme and scheme.vocabulary)):
            self.rows = NewRows(host.model, host.tokenizer, scheme, words)

    def forward(self, batch: Batch) -> Tensor:
        """The summed cross-entropy of the batch's labels."""
        host, device = self.host, self.host.device
        ids = batch.packed.ids.to(device)
        embeddings = host.model.get_input_embeddings()(ids.clamp(min=0))
        if self.rows is not None:
            rows = self.rows()
            is_new, which = self.rows.find(ids)
            new = nn.functional.embedding(which, rows[0]).to(embeddings.dtype)
            embeddings = torch.where(is_new[..., None], new, embeddings)
        embeddings = place_images(embeddings, ids, self._image_tokens(batch))
        embeddings.requires_grad_()  # or re-entrant checkpointing would pass over the adapter

        if CAN_SWITCH_ATTENTION and eager_attention_is_faster(device, embeddings.dtype):
            short = ids.shape[1] <= MAX_EAGER_LENGTH
            host.decoder.config._attn_implementation = "eager" if short else "sdpa"
        hidden = run_decoder(host, embeddings, batch.packed.mask(device), batch.packed.positions)
        hidden = hidden.flatten(0, 1).index_select(0, batch.sources.to(device))
        labels, of_rows = batch.labels.to(device), []
        if self.rows is not None:
            of_rows = [nn.functional.linear(hidden, rows[-1].to(hidden.dtype))]
            if self.closed:
                return self._closed_loss(labels, of_rows[0], self.rows)
        parts = [labels, host.model.get_output_embeddings()(hidden), *of_rows]
        if device.type != "cpu":
            return self._loss(*parts)
        blocks = zip(*(part.split(CPU_LOSS_ROWS) for part in parts), strict=True)
        return torch.stack([self._loss(*block) for block in blocks]).sum()

    def _loss(self, labels: Tensor, logits: Tensor, of_rows: Tensor | None = None) -> Tensor:
        if self.rows is not None and of_rows is not None:
            logits = logits.index_copy(1, self.rows.ids, of_rows.to(logits.dtype))
        return self._entropy(logits, labels, column_of=lambda ids: ids)

    def _closed_loss(self, labels: Tensor, of_rows: Tensor, rows: NewRows) -> Tensor:
        """Every other logit is 0, so one column stands for them all, and the head is not run."""
        others = full_shape(matrices(self.host.model)[-1])[0] - len(rows.ids)
        logits = nn.functional.pad(of_rows.float(), (0, 1), value=math.log(others))
        return self._entropy(logits, labels, column_of=lambda ids: rows.find(ids)[1])

    def _entropy(self, logits: Tensor, labels: Tensor, column_of: Columns) -> Tensor:
        if self.soft_targets is not None:
            return self.soft_targets(logits.float(), labels, column_of)
        return nn.functional.cross_entropy(logits.float(), column_of(labels), reduction="sum")

    def _image_tokens(self, batch: Batch) -> list[Tensor]:
        """Every rank calls the projector once, so that all have a gradient for it.

        Under ZeRO-3 a call gathers weights from every rank, so there each also calls the tower
        exactly once, whatever its cache holds.
        """
        # A data loader's worker runs ahead, so some of what it read may be cached by now.
        fresh = {image: p for image, p in batch.pixels.items() if image not in (self.cache or ())}
        host, pixels = self.host, list(fresh.values())
        with torch.no_grad():
            if is_sharded(next(host.tower.parameters())) or not batch.layouts:
                encoded = host.encode(pixels or [self._blank])
            else:
                encoded = encode_all(host, pixels)
        if not batch.layouts:
            return host.project(encoded, [self._blank.layout])
        features = dict(zip(fresh, encoded, strict=False))
        if self.cache is not None:
            for image in batch.layouts:
                if image in features:
                    self.cache.put(image, features[image])
                else:
                    features[image] = self.cache.get(image, host.device)
        return host.project([features[image] for image in batch.layouts], [*batch.layouts.values()])

    @cached_property
    def _blank(self) -> Pixels:
        return self.host.prepare(Image.new("RGB", (64, 64)))

    def train(self, mode: bool = True) -> "Learner":
        """The tower stays as in evaluation, or its features could not be cached."""
        # The Trainer asks in every step, and a walk over all modules is not free.
        if self.host.decoder.training != mode or self.training != mode or self.host.tower.training:
            super().train(mode)
            self.host.tower.eval()
        return self

    def activation_checkpointing_enable(self, *_: Any, **__: Any) -> None:
        """For the decoder alone. It must be re-entrant for older ZeRO-3, and must not for DDP."""
        decoder = self.host.decoder
        enable = getattr(decoder, "activation_checkpointing_enable", None)
        options = {"use_reentrant": is_sharded(next(decoder.parameters()))}
        (enable or decoder.gradient_checkpointing_enable)(options)

    gradient_checkpointing_enable = activation_checkpointing_enable

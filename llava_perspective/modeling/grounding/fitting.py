"""The loop that grounds a tower. A step is a function of its number, so a run resumes exactly."""

import math
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import torch
from PIL import ImageOps
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.utils.data import DataLoader

from llava_perspective.formats.settings import Count, Positive, Seed
from llava_perspective.hardware import eager_attention_is_faster, loader_workers
from llava_perspective.images import load_image
from llava_perspective.modeling.checkpoint import read_tensors
from llava_perspective.modeling.grounding.votes import Truth, loss_of, truth_of
from llava_perspective.modeling.host import Host
from llava_perspective.scene import Scene, mirror

WARMUP_STEPS = 20
DECAY_SHARE = 0.6
PATCH_SHARE = 0.25


class GroundConfig(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    layers: Count = 6
    mlp_width: Count | None = None  # None keeps all units
    language_layers: Count | None = None  # None keeps all
    image_size: Count = 384
    patches: Count | None = None  # that a step runs of each image; None for PATCH_SHARE of them
    epochs: Positive = 2
    batch_size: Count = 12
    learning_rate: Positive = 1.5e-4
    mirror: bool = True
    seed: Seed = 0


class Fitting:
    """`tower` maps images, and the patches to run of each, to those patches' votes."""

    def __init__(
        self,
        host: Host,
        tower: nn.Module,
        scenes: Sequence[Scene],
        folder: Path,
        names: Sequence[str],
        config: GroundConfig,
        dtype: torch.dtype,
    ) -> None:
        self.host, self.tower, self.config, self.dtype = host, tower, config, dtype
        self.scenes, self.folder = scenes, folder
        self.names = {name: index for index, name in enumerate(names)}
        self.side = host.geometry.size // host.patch_size
        self.steps = int(np.ceil(config.epochs * len(scenes) / config.batch_size))
        self.step = 0
        rng = np.random.default_rng(config.seed)
        epochs = -(-self.steps * config.batch_size // len(scenes))
        self.order = np.concatenate([rng.permutation(len(scenes)) for _ in range(epochs)])
        self.trained = {name: p for name, p in tower.named_parameters() if p.requires_grad}
        self.optimizer = torch.optim.AdamW(
            self.trained.values(), betas=(0.9, 0.98), weight_decay=0, fused=True
        )
        if eager_attention_is_faster(host.device, dtype):
            host.tower.config._attn_implementation = "eager"

    def batch(self, step: int) -> tuple[Tensor, list[Truth]]:
        size = self.config.batch_size
        with ThreadPoolExecutor(torch.get_num_threads()) as pool:
            images, truths = zip(
                *pool.map(self._sample, range(step * size, (step + 1) * size)), strict=True
            )
        return torch.cat(images), list(truths)

    def _batches_left(self) -> DataLoader:
        workers = loader_workers(self.host.device)
        return DataLoader(
            range(self.step, self.steps),  # type: ignore[arg-type]
            batch_size=None,
            collate_fn=self.batch,  # type: ignore[arg-type]
            num_workers=workers,
            pin_memory=bool(workers),
            multiprocessing_context="fork" if workers else None,  # or each would copy the model
        )

    def first_images(self, patches: int) -> Tensor:
        """Enough of them to hold that many patches, if the run has so many."""
        places = range(len(self.order))[: math.ceil(patches / self.side**2)]
        return torch.cat([self._sample(place)[0] for place in places]).to(self.host.device)

    def _sample(self, place: int) -> tuple[Tensor, Truth]:
        """An image is mirrored in every other epoch, and half of the images in each."""
        index = int(self.order[place])
        scene = self.scenes[index]
        image = load_image(self.folder / scene.file_name)
        if self.config.mirror and (index + place // len(self.scenes)) % 2:
            scene, image = mirror(scene), ImageOps.mirror(image)
        return self.host.prepare(image).values, truth_of(scene, self.names, self.side)

    def run(self) -> Iterator[tuple[float, Tensor]]:
        """Take the steps that are left. Yield each one's loss and (things, measures) errors."""
        device = self.host.device
        for images, truths in self._batches_left():
            patches = self._choose_patches(truths)
            with torch.autocast(device.type, self.dtype, self.dtype == torch.bfloat16):
                votes = self.tower(images.to(device), patches.to(device)).cpu()
            losses, errors = zip(*map(loss_of, votes, patches, truths), strict=True)
            loss = torch.stack(losses).mean()
            loss.backward()
            nn.utils.clip_grad_norm_(self.trained.values(), 1)
            rising = (self.step + 1) / WARMUP_STEPS
            falling = (self.steps - self.step) / (DECAY_SHARE * self.steps)
            rate = self.config.learning_rate * min(rising, 1, falling)
            self.optimizer.param_groups[0]["lr"] = rate
            self.optimizer.step()
            self.optimizer.zero_grad()
            self.step += 1
            yield loss.item(), torch.cat(errors)

    def _choose_patches(self, truths: Sequence[Truth]) -> Tensor:
        """Those of the boxes first, and then some of the rest."""
        total = self.side**2
        count = min(self.config.patches or math.ceil(PATCH_SHARE * total), total)
        rng = np.random.default_rng([self.config.seed, self.step])
        priority = torch.from_numpy(rng.random((len(truths), total)))
        # The luckiest patches of the ground win even against large boxes.
        in_boxes = torch.stack([truth.cover.sum(0) > 0 for truth in truths])
        priority += in_boxes * (1 - count / total / 4)
        return priority.topk(count).indices

    def save(self, path: Path) -> None:
        state = {
            f"{name}/{part}": value
            for name, parameter in self.trained.items()
            for part, value in {"value": parameter.data, **self.optimizer.state[parameter]}.items()
        }
        save_file(state, path)

    def load(self, path: Path) -> None:
        for key, value in read_tensors(path).items():
            name, part = key.split("/")
            parameter = self.trained[name]
            if part == "value":
                parameter.data.copy_(value)
            else:
                self.optimizer.state[parameter][part] = value.to(parameter.device, copy=True)
            if part == "step":
                self.step = int(value)

"""The curriculum: which items a run sees, and in which order.

The stages of a schedule span the run's steps. Each gives the share of atomic items, and
chain-of-thought and direct items split the rest. The user's own items come once in every epoch.
The order is a pure function of its arguments, so every rank and every resumed run has the same.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from llava_perspective.errors import UserError
from llava_perspective.formats.dataset import PAPER_SCHEDULE, Item

KINDS = ("cot", "direct", "atomic", "own")
# Items about one image sit together, to share its prefix, but never crowd a batch.
MAX_GROUP = 8

Indices = NDArray[np.int64]


def kind_of(item: Item) -> str:
    return item.stage or "own"


def epoch_length(items: Sequence[Item]) -> int:
    """As many samples as there are atomic items, plus the user's own."""
    kinds = [kind_of(item) for item in items]
    return kinds.count("atomic") + kinds.count("own") if "atomic" in kinds else len(kinds)


def steps_per_epoch(items: Sequence[Item], batch_size: int) -> int:
    return math.ceil(epoch_length(items) / batch_size)


def stage_of(step: int, steps: int, stages: int) -> int:
    """The stage, from 0, in which a step falls."""
    return step * stages // steps


def draw(
    items: Sequence[Item], schedule: Sequence[float], *, steps: int, batch_size: int, seed: int
) -> list[int]:
    """The indices of the `steps * batch_size` items that a run trains on, in order."""
    if not items:
        raise UserError("The data set is empty: there is nothing to train on.")
    pools = _Pools(items, np.random.default_rng(seed))
    epoch = steps_per_epoch(items, batch_size)
    stage_starts = (math.ceil(stage * steps / len(schedule)) for stage in range(len(schedule)))
    edges = sorted({*stage_starts, *range(0, steps, epoch), steps})
    order: list[int] = []
    due, given = np.zeros(len(KINDS)), np.zeros(len(KINDS), dtype=np.int64)
    for start, end in pairwise(edges):
        size = (end - start) * batch_size
        if start % epoch == 0 and pools.sizes["own"] == len(items):
            pools.uses[:] = 0  # the repeats that filled the last batch take no one's turn
        own = size
        if pools.sizes["own"] < len(items):
            own = pools.sizes["own"] * end // epoch - pools.sizes["own"] * start // epoch
        shares = _shares(schedule[stage_of(start, steps, len(schedule))], pools.sizes)
        # What rounding leaves over is carried on, so that short stretches add up to the schedule.
        due += shares * (size - own)
        counts = _apportion(np.where(shares > 0, np.maximum(due - given, 1e-9), 0), size - own)
        given += counts
        order += pools.take(dict(zip(KINDS, counts, strict=True)) | {"own": own})
    return order


def _shares(atomic: float, sizes: dict[str, int]) -> NDArray[np.float64]:
    """The share of each of KINDS in a stage. An empty pool leaves its share to the others."""
    reasoning = np.array([sizes["cot"] > 0, sizes["direct"] > 0], dtype=float)
    if not reasoning.any():
        return np.array([0.0, 0.0, 1.0, 0.0])
    atomic = atomic if sizes["atomic"] else 0.0
    return np.array([*(reasoning / reasoning.sum() * (1 - atomic)), atomic, 0.0])


def _apportion(weights: NDArray[np.float64], total: int) -> Indices:
    """Whole numbers in the proportions of `weights` that add up to `total`."""
    edges = np.round(np.cumsum(weights) / weights.sum() * total).astype(np.int64)
    return np.diff(edges, prepend=0)


class _Pools:
    """Draws so that no item repeats before the rest of its kind have had their turn."""

    def __init__(self, items: Sequence[Item], rng: np.random.Generator) -> None:
        numbers: dict[object, int] = {}
        keys = (item.image or index for index, item in enumerate(items))
        self.images = np.array([numbers.setdefault(key, len(numbers)) for key in keys])
        kinds = np.array([kind_of(item) for item in items])
        self.members = {kind: np.flatnonzero(kinds == kind) for kind in KINDS}
        self.sizes = {kind: len(members) for kind, members in self.members.items()}
        self.uses = np.zeros(len(items), dtype=np.int64)
        self.rng = rng

    def take(self, counts: dict[str, int]) -> list[int]:
        """`counts` items of each kind, in shuffled groups that share an image."""
        rank = self.rng.permutation(self.images.max() + 1)
        chosen = np.zeros(len(rank), dtype=bool)
        groups: dict[tuple[int, int], list[int]] = {}
        for kind, count in counts.items():
            pool, images = self.members[kind], self.images[self.members[kind]]
            queue = pool[np.lexsort((rank[images], ~chosen[images], self.uses[pool]))]
            drawn = np.resize(queue, count)
            np.add.at(self.uses, drawn, 1)
            chosen[self.images[drawn]] = True
            for place, index in enumerate(drawn.tolist()):
                # A repeat joins another group: twice in one batch would teach nothing more.
                groups.setdefault((int(self.images[index]), place // len(pool)), []).append(index)
        parts = []
        for group in groups.values():
            self.rng.shuffle(group)
            parts += [group[at : at + MAX_GROUP] for at in range(0, len(group), MAX_GROUP)]
        return [index for part in self.rng.permutation(len(parts)) for index in parts[part]]


class CurriculumSampler:
    """A sampler for a transformers `Trainer`. Return it from `_get_train_sampler`.

    It yields one global order of constant length, which accelerate shards over the ranks.
    """

    def __init__(
        self, trainer: Any, items: Sequence[Item], schedule: Sequence[float] = PAPER_SCHEDULE
    ) -> None:
        args = trainer.args
        self.batch_size = args.train_batch_size * args.gradient_accumulation_steps * args.world_size
        self.epoch_steps = steps_per_epoch(items, self.batch_size)
        self.steps = args.max_steps
        if self.steps <= 0:
            self.steps = math.ceil(args.num_train_epochs * self.epoch_steps)
        seed = args.seed if args.data_seed is None else args.data_seed
        self.order = draw(items, schedule, steps=self.steps, batch_size=self.batch_size, seed=seed)
        # Older Trainers never call `set_epoch`, and the step is right after a resume as well.
        self._step: Callable[[], int] = lambda: trainer.state.global_step

    def __len__(self) -> int:
        return self.epoch_steps * self.batch_size

    def __iter__(self) -> Iterator[int]:
        start = self._step() // self.epoch_steps * len(self)
        # A run that stops mid-epoch still has a batch or two fetched ahead.
        return (self.order[place % len(self.order)] for place in range(start, start + len(self)))

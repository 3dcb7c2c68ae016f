"""What each patch of a grounded tower says, and the loss that teaches it.

A patch votes for the name of the thing that it shows, for its own place under that name, and for
the thing's measures. Each number is an angle given by its first waves, so votes can simply be
added, as a linear projector does, and their sum still points the same way.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn

from llava_perspective.data.facts import front_of, is_discernible, listed
from llava_perspective.data.recipe import LISTED_THINGS, Filters
from llava_perspective.data.spatial.facts import has_depth, offset_of, with_depth
from llava_perspective.data.spatial.truth import bearing_of
from llava_perspective.scene import Instance, Scene
from llava_perspective.tokens.scene3d import DEPTH_EDGES, DISTANCE_EDGES

# How much each counts in the loss. Facing is by far the hardest to see.
MEASURES = {"facing": 1.0, "bearing": 0.3, "depth": 0.05, "distance": 0.15}
NAMES_WEIGHT = 0.3
HARMONICS = 2
MEASURE_CHANNELS = len(MEASURES) * 2 * HARMONICS
PLACE_TERMS = 5  # presence, and one wave across the image and one down it
ANGLES = torch.arange(36) * (math.tau / 36)  # the values that a measure's votes choose between
SHARPNESS = 8  # logits for a unit vote
CONCENTRATION = 30  # of the soft target, whose spread is then 10 degrees


@dataclass(frozen=True)
class Truth:
    """The things of one image."""

    names: Tensor  # (things,): indices into the list of names
    cover: Tensor  # (things, patches): the share of each patch that lies in the thing's box
    angles: Tensor  # (things, measures), NaN where a thing has no such measure


def channel_count(names: Sequence[str]) -> int:
    return len(names) * PLACE_TERMS + MEASURE_CHANNELS


def truth_of(scene: Scene, names: dict[str, int], side: int) -> Truth:
    """For a tower that sees the scene squashed to `side` x `side` patches."""
    filters = Filters()
    things = [thing for thing in scene.instances if is_discernible(thing, scene, filters)]
    # The one that an atomic item lists first.
    reference = next(iter(listed(with_depth(scene), filters, LISTED_THINGS)), None)
    corners = torch.tensor(
        [(t.box.x, t.box.y, t.box.x + t.box.width, t.box.y + t.box.height) for t in things]
    ).view(-1, 2, 2, 1)
    low, high = (corners * side / torch.tensor(scene.size)[:, None]).unbind(1)
    starts = torch.arange(side)
    across, down = (high.minimum(starts + 1) - low.maximum(starts)).clamp(min=0).unbind(1)
    angles = [_angles(thing, reference, scene, filters) for thing in things]
    return Truth(
        names=torch.tensor([names[thing.name] for thing in things], dtype=torch.long),
        cover=(down[:, :, None] * across[:, None, :]).flatten(1),
        angles=torch.tensor(angles).view(-1, len(MEASURES)),
    )


def _angles(
    thing: Instance, reference: Instance | None, scene: Scene, filters: Filters
) -> list[float]:
    azimuth = front_of(thing, filters)
    facing = math.nan if azimuth is None else math.radians(azimuth)
    if reference is None or thing is reference or not has_depth(thing):
        return [facing, math.nan, math.nan, math.nan]
    offset = offset_of(thing, reference, scene)
    return [
        facing,
        math.radians(bearing_of(offset)),
        _on_half_circle(offset[1], DEPTH_EDGES),
        _on_half_circle(math.hypot(*offset), DISTANCE_EDGES),
    ]


def _on_half_circle(metres: float, edges: Sequence[float]) -> float:
    return float(np.interp(metres, edges, np.linspace(0, math.pi, len(edges))))


def _waves(angles: Tensor, harmonics: int) -> Tensor:
    phases = angles[..., None] * torch.arange(1, harmonics + 1, device=angles.device)
    return torch.cat([phases.cos(), phases.sin()], -1)


def _places(side: int) -> Tensor:
    """(patches, PLACE_TERMS)."""
    line = _waves((torch.arange(side) + 0.5) * (math.pi / side), 1)
    return torch.cat(
        [torch.ones(side**2, 1), line.repeat(side, 1), line.repeat_interleave(side, 0)], 1
    )


def loss_of(votes: Tensor, patches: Tensor, truth: Truth) -> tuple[Tensor, Tensor]:
    """The loss of an image's (patches, channels) votes, and each measure's error in degrees.

    Only the `patches` named were run.
    """
    cover = truth.cover[:, patches]
    # A large thing has more patches to vote for it, so each of them speaks more softly.
    weights = cover / cover.sum(1, keepdim=True).clamp(min=1).sqrt()
    named = votes[:, :-MEASURE_CHANNELS].unflatten(1, (-1, PLACE_TERMS))
    measures = votes[:, -MEASURE_CHANNELS:].unflatten(1, (len(MEASURES), -1))

    present = weights.T @ nn.functional.one_hot(truth.names, named.shape[1]).float()
    places = _places(math.isqrt(truth.cover.shape[1]))[patches]
    loss = NAMES_WEIGHT * (named - present[:, :, None] * places[:, None]).square().sum()

    known = ~truth.angles.isnan()
    # A patch keeps silent on a measure that nothing in it has.
    loss += (measures.square().sum(-1) * (cover.T @ known.float() == 0)).sum()

    pooled = torch.einsum("tp,pmw->tmw", weights, measures)
    logits = SHARPNESS * pooled @ _waves(ANGLES, HARMONICS).T
    targets = (CONCENTRATION * (ANGLES - truth.angles.nan_to_num()[..., None]).cos()).softmax(-1)
    entropy = -(targets * logits.log_softmax(-1)).sum(-1)
    loss += (entropy * known * torch.tensor([*MEASURES.values()])).sum()

    x, y = (logits.detach().softmax(-1) @ _waves(ANGLES, 1)).unbind(-1)
    errors = (y.atan2(x) - truth.angles + math.pi) % math.tau - math.pi
    return loss, errors.abs().rad2deg()


def directions(words: Tensor, spread: Tensor) -> Tensor:
    """(channels, hidden): how each channel is written in the language model's own space.

    Presence is the name's own word, from `words`. A place has a part that all names share, so that
    it is read alike for all, and a part of its own, which keeps two things in one token apart.
    `spread` is the deviation of the model's embeddings in each dimension.
    """
    generator = torch.Generator().manual_seed(0)

    def drawn(*shape: int) -> Tensor:
        return torch.randn(*shape, len(spread), generator=generator) * spread

    places = (drawn(PLACE_TERMS - 1) + drawn(len(words), PLACE_TERMS - 1)) / 2
    named = torch.cat([words[:, None], places], 1).flatten(0, 1)
    return torch.cat([named, drawn(MEASURE_CHANNELS)])

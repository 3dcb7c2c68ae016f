"""All the statistics of one model's activations."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from llava_perspective.analysis.probes import Probe, probes
from llava_perspective.analysis.selectivity import Selectivity, selectivity, z_scores
from llava_perspective.analysis.stimuli import Stimuli
from llava_perspective.analysis.tuning import Tuning, tuning
from llava_perspective.progress import track


@dataclass(frozen=True)
class Findings:
    selectivity: dict[str, dict[str, Selectivity]]  # by layer and contrast
    tuning: dict[str, tuple[Tuning, Tuning]]  # by layer
    probes: dict[str, dict[str, Probe]]  # by layer and label, from the image to the answer


Models = Mapping[str, Findings]  # by each model's name


def findings_of(
    activations: Mapping[str, NDArray[np.float32]],
    stimuli: Stimuli,
    *,
    tested: Sequence[str],
    probed: Sequence[str],
    permutations: int,
    seed: int,
) -> Findings:
    """Every test starts from the seed, so that a model's figures do not depend on its company."""
    units, curves = {}, {}
    for layer in track(tested, "Testing units", len(tested)):
        z = z_scores(activations[layer])
        units[layer] = {
            name: selectivity(
                z, contrast, stimuli.images, permutations, np.random.default_rng(seed)
            )
            for name, contrast in stimuli.contrasts.items()
        }
        curves[layer] = tuning(z, stimuli, np.random.default_rng(seed))
    scores = {
        layer: probes(z_scores(activations[layer]), stimuli, seed)
        for layer in track(probed, "Probing layers", len(probed))
    }
    return Findings(units, curves, scores)

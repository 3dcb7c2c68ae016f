#!/usr/bin/env bash
# Which part of the method helps? Four recipes on the same scenes, steps and trainable parts.
#   [SEEDS="0 1 2"] [JOBS=N] [SCENES=N] [STEPS=N] scripts/compare_scene3d.sh OUT
# docs/scene3d.md lists the settings. The same command again resumes.
# In train_scene3d.sh's OUT, it starts from the scenes and the grounded model that are there.
set -euo pipefail

source "$(dirname "$0")/scene3d/arms.sh"

choose() {
    build "$1"
    # Each run trains the rows of the tokens that it has to write, be they new or old.
    # Digits cannot take soft targets, so no run does.
    flags=(--soft-targets 0 --train-embeddings "${EMBEDDINGS:-only}")
    if [[ $1 == scene3d_direct ]]; then
        prompts=direct
    fi
}

compare comparison.md ${RECIPES:-scene3d scene3d_flat scene3d_text scene3d_direct}

#!/usr/bin/env bash
# Which part of the method helps? Four recipes on the same scenes, steps and trainable parts.
#   [SEEDS="0 1 2"] [SCENES=N] [STEPS=N] scripts/compare_scene3d.sh OUT
# docs/scene3d.md lists the settings. The same command again resumes.
# In train_scene3d.sh's OUT, it starts from the scenes and the grounded model that are there.
set -euo pipefail

: "${CONFIG:=$(dirname "$0")/scene3d/comparison.yaml}"
: "${TESTS=${PRESET:-lifelike}}"
source "$(dirname "$0")/scene3d/stages.sh"

export LLAVA_PERSPECTIVE_FEATURES=${LLAVA_PERSPECTIVE_FEATURES-$out/features}
prepare
runs=()
for seed in ${SEEDS:-0 1 2}; do
    for recipe in ${RECIPES:-scene3d scene3d_flat scene3d_text scene3d_direct}; do
        checkpoint=$out/checkpoints/$recipe-$seed
        # Each run trains the rows of the tokens that it has to write, be they new or old.
        # Digits cannot take soft targets, so no run does.
        train_on "$recipe" "$checkpoint" --seed "$seed" \
            --soft-targets 0 --train-embeddings "${EMBEDDINGS:-used}"
        for preset in $TESTS; do
            for prompt in ${PROMPTS:-cot direct}; do
                [[ $recipe == scene3d_direct && $prompt == cot ]] && continue
                results=$out/eval/$preset/$recipe/$prompt/$seed
                runs+=("$results")
                evaluate "$checkpoint" "$preset" "$prompt" "$results" >&2
            done
        done
    done
done
"$PYTHON" "$(dirname "$0")/scene3d/paired_tests.py" "${runs[@]}" | tee "$out/comparison.md"

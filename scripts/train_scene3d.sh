#!/usr/bin/env bash
# From nothing to OUT/checkpoint, on rendered scenes alone. Then its scores on unseen ones.
#   [MODEL=...] [CONFIG=...] [SCENES=N] [STEPS=N] scripts/train_scene3d.sh OUT
# docs/scene3d.md lists the settings. The same command again resumes.
set -euo pipefail

source "$(dirname "$0")/scene3d/stages.sh"

prepare
build "${RECIPE:-scene3d_chains}"
train_into "$out/checkpoint" --seed "${SEED:-0}"
echo "$out/checkpoint was ready after $SECONDS seconds."

runs=()
for preset in $TESTS; do
    for prompt in ${PROMPTS:-cot}; do
        runs+=("$out/eval/$preset-$prompt")
        evaluate "$out/checkpoint" "$preset" "$prompt" "$out/eval/$preset-$prompt"
    done
done
if [[ $TESTS ]]; then
    llava_perspective report "${runs[@]}" --title "Scene tokens" --out "$out/report.html" --overwrite
fi

#!/usr/bin/env bash
# What does each of train_scene3d.sh's choices gain? Change one at a time, and test on held_out.
#   [SEEDS="0 1 2"] [JOBS=N] [ARMS=...] scripts/ablate_scene3d.sh OUT
# docs/scene3d.md lists the settings. The same command again resumes.
set -euo pipefail

: "${TESTS=held_out}" "${PROMPTS:=cot}"
source "$(dirname "$0")/scene3d/arms.sh"

choose() {
    local recipe=scene3d_chains
    case $1 in
    default) ;;
    hard_targets) flags=(--soft-targets 0) ;;
    open_vocabulary) flags=(--train-embeddings new) ;;
    plain_rows) program=("$here/plain_rows.py") ;;
    mirrored) recipe=$here/mirrored.yaml ;;
    with_direct) recipe=$here/with_direct.yaml ;;
    *)
        echo "ARMS names $1, which is not one of: $arms." >&2
        exit 2
        ;;
    esac
    build "$recipe"
}

arms="default hard_targets open_vocabulary plain_rows mirrored with_direct"
compare ablations.md ${ARMS:-$arms}

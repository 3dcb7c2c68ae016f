# Several ways to train, each with several seeds, on one base and one set of questions.
# The caller defines `choose ARM`. It calls `build`, and may set `flags`, `program` and `prompts`.

: "${TESTS=${PRESET:-lifelike}}" "${SEEDS:=0 1 2}"
source "$(dirname "${BASH_SOURCE[0]}")/stages.sh"

export LLAVA_PERSPECTIVE_FEATURES=${LLAVA_PERSPECTIVE_FEATURES-$out/features}

settle() {
    flags=() program=(-m llava_perspective) prompts=${PROMPTS:-cot direct}
    choose "$1"
}

# run_arm ARM SEED
run_arm() {
    local checkpoint=$out/checkpoints/$1-$2
    settle "$1"
    train_into "$checkpoint" --seed "$2" "${flags[@]}"
    for preset in $TESTS; do
        for prompt in $prompts; do
            evaluate "$checkpoint" "$preset" "$prompt" "$out/eval/$preset/$1/$prompt/$2" >&2
        done
    done
}

# compare TABLE ARM...: JOBS runs at a time. The others are tested against the first arm.
compare() {
    local table=$1 todo=() results=()
    shift
    prepare
    for seed in $SEEDS; do
        for arm; do
            settle "$arm" # so that no two jobs build one data set
            todo+=("$arm" "$seed")
            for preset in $TESTS; do
                for prompt in $prompts; do
                    results+=("$out/eval/$preset/$arm/$prompt/$seed")
                done
            done
        done
    done
    export -f llava_perspective build train_into evaluate choose settle run_arm
    export out here base CONFIG IMAGE_SIZE PROMPTS PYTHON TESTS
    printf '%s\0' "${todo[@]}" | xargs -0 -n 2 -P "${JOBS:-1}" bash -ec 'run_arm "$@"' run_arm
    "$PYTHON" "$here/paired_tests.py" "${results[@]}" | tee "$out/$table"
}

# Several ways to train, each with several seeds, on one base and one set of questions.
# The caller defines `choose ARM`, which calls `build` and sets the array `flags` for `train`.

: "${TESTS=${PRESET:-lifelike}}"
source "$(dirname "${BASH_SOURCE[0]}")/stages.sh"

export LLAVA_PERSPECTIVE_FEATURES=${LLAVA_PERSPECTIVE_FEATURES-$out/features}

# run_arm ARM SEED PROMPTS
run_arm() {
    local checkpoint=$out/checkpoints/$1-$2
    train_into "$checkpoint" --seed "$2" ${flags[@]+"${flags[@]}"}
    for preset in $TESTS; do
        for prompt in $3; do
            evaluate "$checkpoint" "$preset" "$prompt" "$out/eval/$preset/$1/$prompt/$2" >&2
        done
    done
}

# compare TABLE ARM...: JOBS runs at a time. The others are tested against the first arm.
compare() {
    local table=$1 runs=() running=()
    shift
    prepare
    for seed in ${SEEDS:-0 1 2}; do
        for arm; do
            prompts=${PROMPTS:-cot direct}
            choose "$arm"
            if ((${JOBS:-1} == 1)); then
                run_arm "$arm" "$seed" "$prompts"
            else
                run_arm "$arm" "$seed" "$prompts" &
                running+=($!)
                ((${#running[@]} < JOBS)) || wait "${running[${#running[@]} - JOBS]}"
            fi
            for preset in $TESTS; do
                for prompt in $prompts; do
                    runs+=("$out/eval/$preset/$arm/$prompt/$seed")
                done
            done
        done
    done
    for job in ${running[@]+"${running[@]}"}; do
        wait "$job"
    done
    "$PYTHON" "$here/paired_tests.py" "${runs[@]}" | tee "$out/$table"
}

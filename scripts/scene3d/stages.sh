# The stages that the *_scene3d.sh scripts share. docs/scene3d.md lists the settings.
# Rendering and building are skipped once done, and grounding, training and evaluation resume.

if (($# != 1)) || [[ $1 == -* ]]; then
    echo "usage: $0 OUT" >&2
    exit 2
fi
out=$1
here=$(dirname "${BASH_SOURCE[0]}")
program=(-m llava_perspective)

: "${SCENES:=1920}"
if [[ ${MODEL:-} ]]; then
    # Only SmolVLM can be grounded, so another MODEL is taken as it is unless GROUND_SCENES is given.
    : "${GROUND_SCENES:=0}"
else
    : "${IMAGE_SIZE:=448}"
fi
: "${GROUND_SCENES:=$((SCENES * 15 / 2))}"
: "${MODEL:=HuggingFaceTB/SmolVLM-256M-Instruct}"
: "${CONFIG:=$here/smolvlm.yaml}"
: "${PRESET:=lifelike}"
: "${LANGUAGE_LAYERS=6}"
: "${MLP_WIDTH=1536}"
: "${GROUND_PATCHES:=112}"
: "${GROUND_EPOCHS:=2}"
: "${TEST_SCENES:=480}"
: "${TEST_SEED:=3}"
: "${PYTHON:=python}"
: "${TESTS=lifelike varied held_out}"

llava_perspective() {
    "$PYTHON" "${program[@]}" "$@"
}

# render NAME PRESET SEED COUNT
render() {
    local folder=$out/scenes/$1
    if [[ ! -f $folder/gold.jsonl ]]; then
        llava_perspective data scenes --out "$folder" --preset "$2" --seed "$3" --count "$4" >&2
    elif (($(grep -c "\"$2-$3-[0-9]*\.jpg" "$folder/gold.jsonl") != $4)); then
        echo "$folder holds other scenes than $4 of $2 with seed $3. Choose another OUT." >&2
        exit 2
    fi
}

# The scenes, and the base model: MODEL, grounded on scenes of its own unless GROUND_SCENES is 0.
prepare() {
    if [[ $TEST_SEED == [02] ]]; then
        echo "Seeds 0 and 2 give the scenes that are trained on. Choose another TEST_SEED." >&2
        exit 2
    fi
    render train "$PRESET" 0 "$SCENES"
    for preset in $TESTS; do
        render "$preset" "$preset" "$TEST_SEED" "$TEST_SCENES"
    done
    if ((!GROUND_SCENES)); then
        base=$MODEL
        echo "$MODEL is not grounded first. For a SmolVLM, set GROUND_SCENES." >&2
    else
        base=$out/grounded
        render ground "$PRESET" 2 "$GROUND_SCENES"
        llava_perspective ground --model "$MODEL" --coco "$out/scenes/ground" --split train \
            --epochs "$GROUND_EPOCHS" --patches "$GROUND_PATCHES" \
            ${IMAGE_SIZE:+--image-size "$IMAGE_SIZE"} \
            ${GROUND_LAYERS:+--layers "$GROUND_LAYERS"} ${MLP_WIDTH:+--mlp-width "$MLP_WIDTH"} \
            ${LANGUAGE_LAYERS:+--language-layers "$LANGUAGE_LAYERS"} --out "$base" >&2
    fi
}

# build RECIPE: sets `data` to its folder.
build() {
    data=$out/data/$(basename "$1" .yaml)
    if [[ ! -f $data/manifest.json ]]; then
        llava_perspective data build "$1" --coco "$out/scenes/train" --split train --out "$data" >&2
    fi
}

# train_into CHECKPOINT [FLAG...]: on the data that was built last.
train_into() {
    local checkpoint=$1
    shift
    llava_perspective train --model "$base" --config "$CONFIG" --data "$data" --out "$checkpoint" \
        ${STEPS:+--max-steps "$STEPS"} ${BATCH_SIZE:+--batch-size "$BATCH_SIZE"} \
        ${IMAGE_SIZE:+--image-size "$IMAGE_SIZE"} "$@" >&2
}

# evaluate CHECKPOINT PRESET PROMPT RESULTS
evaluate() {
    echo "$1 on $2, $3"
    llava_perspective eval "$1" "$out/scenes/$2/gold.jsonl" --images "$out/scenes/$2/train" \
        --prompt "$3" --by reference_kind --by question_kind \
        --max-new-tokens "${MAX_NEW_TOKENS:-128}" --out "$4"
}

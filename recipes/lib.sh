# shellcheck shell=bash
# The library behind every recipe. A corpus's script sets CORPUS and PAPER_DIRECTION, sources it, and calls `main`.
# docs/recipes.md lists the variables that a user can set.
# shellcheck disable=SC2034  # The sourced files read these variables.
set -euo pipefail
shopt -s inherit_errexit 2> /dev/null || true

VARIANT=
CPU_THREADS=
ALL_METHODS=(baseline)
RECIPES_DIRECTORY=$(dirname "${BASH_SOURCE[0]}")
# shellcheck source=tools/environment.sh
source "$RECIPES_DIRECTORY/../tools/environment.sh"
# shellcheck source=recipes/stages.sh
source "$RECIPES_DIRECTORY/stages.sh"
# shellcheck source=recipes/methods.sh
source "$RECIPES_DIRECTORY/methods.sh"
# shellcheck source=recipes/best.sh
source "$RECIPES_DIRECTORY/best.sh"
# shellcheck source=recipes/main.sh
source "$RECIPES_DIRECTORY/main.sh"

log_info() { echo "== $*" >&2; }

exit_with_usage_error() {
    echo "$(basename "$0"): $*" >&2
    exit 2
}

# fetch_corpus NAME: download a corpus to $WORK/data/NAME, once.
fetch_corpus() { run_stage "$WORK/data/$1/.fetched" g2tk fetch "$1" -- --out "$WORK/data/$1"; }

# The commands that the training, dev and test files of each side are passed through.
TEXT_FILTER=(cat)
GLOSS_FILTER=(cat)

# Hooks that a corpus's script may redefine.
configure_filters() { :; } # Set TEXT_FILTER and GLOSS_FILTER.
evaluate_extra_sets() { :; } # Takes the model, after its test set is scored.
print_summary() { :; } # Takes the methods that finished.

# Write $DATA/{train,dev,test}.{text,gloss}.
prepare_data() {
    local raw_directory=$WORK/data/$CORPUS split
    fetch_corpus "$CORPUS"
    configure_filters
    for split in train dev test; do
        run_stage "$DATA/$split.text" "${TEXT_FILTER[@]}" "$raw_directory/$split.text"
        run_stage "$DATA/$split.gloss" "${GLOSS_FILTER[@]}" "$raw_directory/$split.gloss"
    done
}

# evaluate_model MODEL [FLAG...]: translate the test set into $OUT, and score it.
evaluate_model() {
    run_stage "$OUT/test.ref" cat "$DATA/test.$TGT"
    run_stage "$OUT/test.hyp" g2tk decode --model "$@" "$DATA/test.$SRC"
    run_stage "$OUT/test.score" g2tk score --lowercase --ref "$OUT/test.ref" "$OUT/test.hyp"
    cat "$OUT/test.score"
    evaluate_extra_sets "$1"
}

# train_and_evaluate [FLAG...]: train $OUT/model on the corpus, and evaluate it.
train_and_evaluate() {
    train_model "$OUT/model" "$DATA/train.$SRC" "$DATA/train.$TGT" "$@"
    evaluate_model "$OUT/model"
}

# shellcheck shell=bash
# The method `best`: an ensemble whose members and training times depend on the corpus's size and the direction.

# In words of both sides.
SMALL_CORPUS_WORDS=50000
LARGE_CORPUS_WORDS=400000

# Print --mbr-recall. A corpus's script may redefine this, to match the output length to its dev set.
get_mbr_recall() { echo 1.5; }

# train_member NAME SECONDS [FLAG...]: train $OUT/NAME on half of the CPU cores.
train_member() {
    local core_count
    core_count=$(nproc 2> /dev/null || getconf _NPROCESSORS_ONLN)
    MAX_TIME=${MAX_TIME:-$2s} CPU_THREADS=$(((core_count + 1) / 2)) \
        train_model "$OUT/$1" "$DATA/train.$SRC" "$DATA/train.$TGT" "${@:3}" >&2
}

# train_transformer_member NUMBER SECONDS [FLAG...]: train $OUT/smallNUMBER, with a seed of its own.
train_transformer_member() { SEED=$((100 * SEED + $1)) train_member "small$1" "${@:2}"; }

# The pipelines carry no data. They run two trainings in parallel, in the foreground, so that Ctrl-C reaches both.
method_best() {
    local word_count seconds pretrained_flags=(--pretrained-model "${PRETRAINED:-google-t5/t5-small}")
    word_count=$(cat "$DATA/train.$SRC" "$DATA/train.$TGT" | wc -w)
    if ((word_count < LARGE_CORPUS_WORDS)); then
        seconds=$((word_count < SMALL_CORPUS_WORDS ? 210 : 600))
        train_member pretrained $((2 * seconds)) --arch pretrained "${pretrained_flags[@]}" | {
            train_transformer_member 1 "$seconds"
            train_transformer_member 2 "$seconds"
        }
        evaluate_model "$OUT/pretrained" --model "$OUT/small1" --model "$OUT/small2" \
            --mbr 32 --weights "2 1 1" --mbr-recall "$(get_mbr_recall)"
    else # With one vocabulary and one runtime, the two models share a beam search.
        local transformer_flags=(--r-drop 0 --dropout 0.15)
        seconds=2400
        [[ $TGT == gloss ]] || seconds=1200 transformer_flags=(--dropout 0 --word-dropout 0)
        train_member pretrained 2400 --arch pretrained "${pretrained_flags[@]}" --learn-rate 0.005 |
            train_transformer_member 1 "$seconds" "${transformer_flags[@]}" "${pretrained_flags[@]}"
        evaluate_model "$OUT/pretrained" --model "$OUT/small1" --weights "2 1" --precision float32
    fi
}

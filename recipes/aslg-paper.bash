# shellcheck shell=bash
# The protocol of Zhou and Van de Cruys 2025: ASLG and pseudo-glossed Wikipedia, each split 70/15/15.
# The Real test set is ASLG's, and the All test set has both.
# shellcheck disable=SC2034  # main.sh reads it.
VARIANT=paper
DIFFUSION_STEP_COUNTS=(1 2 4 10 20)

# split_corpus TEXT GLOSS [FLAG...]: replace the train, dev and test files in the directory of TEXT.
split_corpus() {
    local directory
    directory=$(dirname "$1")
    rm -f "$directory"/{train,dev,test}.{text,gloss}
    g2tk split "$@" --out "$directory"
}

prepare_data() {
    local side file wikisplit=$WORK/data/wikisplit
    fetch_corpus aslg
    fetch_corpus wikisplit
    for side in text gloss; do
        run_stage "$DATA/real/all.$side" cat "$WORK/data/aslg"/{train,dev,test}."$side"
    done
    run_stage "$DATA/real/.split" split_corpus "$DATA"/real/all.{text,gloss} --ratio 70,15,15
    run_stage "$DATA/artificial/all.text" g2tk normalize --lowercase "$wikisplit/train.en"
    run_stage "$DATA/artificial/all.gloss" g2tk augment pseudo-gloss --lang en "$wikisplit/train.en"
    # A WikiSplit row is a sentence and its two halves, so a row stays in one split.
    run_stage "$DATA/artificial/.split" split_corpus "$DATA"/artificial/all.{text,gloss} --ratio 70,15,15 \
        --groups "$wikisplit/train.row"
    for file in {train,dev,test}.{text,gloss}; do
        run_stage "$DATA/$file" cat "$DATA"/{real,artificial}/"$file"
    done
}

# print_scores HYP REF: Acc, Acc-token, LevD and BLEU on one line.
print_scores() {
    g2tk score --lowercase --metrics acc,acc-token,levd,nltk-bleu --ref "$2" "$1" | awk '{ printf "%s ", $2 }'
}

# decode_with_timing DECODE_ARGUMENT... HYP: translate into HYP, and print the decoding time in seconds.
decode_with_timing() {
    local hypothesis=${!#}
    g2tk decode --stats --output "$hypothesis" "${@:1:$#-1}" 2> "$hypothesis.log" || {
        cat "$hypothesis.log" >&2
        return 1
    }
    sed -n 's/.*"seconds": \([0-9.]*\).*/\1/p' "$hypothesis.log"
}

# decode_real_test_set HYP MODEL [FLAG...]: write HYP and HYP.seconds.
decode_real_test_set() {
    [[ -e $1 ]] || rm -f "$1.seconds"
    run_stage "$1.seconds" decode_with_timing --model "${@:2}" "$DATA/real/test.$SRC" -- "$1"
}

# print_table_row NAME MODEL ALL_HYP ALL_REF REAL_HYP REAL_REF SECONDS_FILE
print_table_row() {
    local all_scores real_scores training_minutes
    all_scores=$(print_scores "$3" "$4")
    real_scores=$(print_scores "$5" "$6")
    training_minutes=$(g2tk info "$2" | awk '$1 == "seconds:" { print $2 / 60 }')
    echo "$1 $all_scores $real_scores $training_minutes $(< "$7")" | awk '{
        printf "%-13s %5.2f %5.2f %5.2f %5.2f %5.2f %5.2f %5.2f %5.2f %6.1fm %8.1fs\n",
            $1, $2, $6, $3, $7, $4, $8, $5, $9, $10, $11 }'
}

# print_step_rows MODEL SOURCE REF: decode and score with each number of diffusion steps.
print_step_rows() {
    local steps seconds scores
    for steps in "${DIFFUSION_STEP_COUNTS[@]}"; do
        run_stage "$OUT/test.steps$steps.seconds" decode_with_timing --model "$1" "$2" --steps "$steps" \
            -- "$OUT/test.steps$steps"
        seconds=$(< "$OUT/test.steps$steps.seconds")
        scores=$(print_scores "$OUT/test.steps$steps" "$3")
        echo "$steps $scores $seconds" | awk '{ printf "%5d %6.3f %9.3f %6.3f %8.1fs\n", $1, $2, $3, $5, $6 }'
    done
}

evaluate_extra_sets() {
    local name=${OUT#"$EXPERIMENT_DIRECTORY"/}
    name=${name%%/*}
    decode_real_test_set "$OUT/test.real" "$1"
    run_stage "$OUT/test.row" print_table_row "$name" "$1" "$OUT"/test.{hyp,ref} \
        "$OUT/test.real" "$DATA/real/test.$TGT" "$OUT/test.real.seconds"
    if [[ $name == diffuseq ]]; then
        run_stage "$OUT/test.by-steps" print_step_rows "$1" "$DATA/real/test.$SRC" "$DATA/real/test.$TGT"
    fi
}

# Only this run's methods are printed: the rows of others may be from other data.
print_summary() {
    local method steps_table
    echo
    echo "As Table 2 of Zhou and Van de Cruys 2025, with less Wikipedia text: 45,000 sentences against its 87,710."
    echo "                  Acc      Acc-token      LevD        BLEU"
    echo "method          All  Real   All  Real   All  Real   All  Real   train inference"
    for method; do cat "$(get_output_directory "$method")/test.row"; done
    steps_table=$(get_output_directory diffuseq)/test.by-steps
    if [[ " $* " == *" diffuseq "* && -e $steps_table ]]; then
        echo
        echo "As its Figure 5: DiffuSeq on the Real test set."
        echo "steps    Acc Acc-token   BLEU inference"
        cat "$steps_table"
    fi
}

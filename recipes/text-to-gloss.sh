# shellcheck shell=bash
# The methods of Zhu et al. 2023. A corpus's script sets TEXT_LANG, and OTHER_LANG for the multilingual methods.
# shellcheck disable=SC2034  # lib.sh reads ALL_METHODS and the filters.

ALL_METHODS=(
    baseline combine combine-tag back back-tag forward forward-tag all-combined semi semi-tag fine-tune warm
    multi multi-big multi-combine multi-big-combine multi-back multi-big-back lemmas no-lemmas
)

# The command that gives auxiliary text the corpus's spelling. A corpus's script may replace it.
AUXILIARY_FILTER=(cat)

# The paper lemmatizes every source. g2tk's subwords make that unnecessary, so only PRESET=paper does.
is_source_lemmatized() { [[ ${LEMMAS:-$PRESET} == paper && $SRC == text ]]; }

configure_filters() {
    if is_source_lemmatized; then TEXT_FILTER=(g2tk lemmatize --lang "$TEXT_LANG"); else TEXT_FILTER=(cat); fi
}

require_text_to_gloss() {
    [[ $DIRECTION == t2g ]] ||
        exit_with_usage_error "this method adds text on the source side, so it needs DIRECTION=t2g, not $DIRECTION"
}

# prepare_auxiliary_corpus NAME SOURCE TARGET: set AUXILIARY, and write $AUXILIARY.{src,tgt} without the sentences
# of the dev and test sets.
prepare_auxiliary_corpus() {
    require_text_to_gloss
    [[ $3 ]] || exit_with_usage_error "the $1 corpus has the source $2 but no target. Set its _TARGET variable too."
    AUXILIARY=$DATA/auxiliary/$1
    run_stage "$AUXILIARY.normalized" "${AUXILIARY_FILTER[@]}" "$2"
    run_stage "$AUXILIARY.source" "${TEXT_FILTER[@]}" "$AUXILIARY.normalized"
    run_stage "$AUXILIARY.target" "${AUXILIARY_FILTER[@]}" "$3"
    run_corpus_stage "$AUXILIARY" g2tk clean "$AUXILIARY".{source,target} \
        --exclude "$DATA/dev.text" --exclude "$DATA/test.text"
}

# fetch_file CORPUS FILE: fetch the corpus, and print the file's path.
fetch_file() { fetch_corpus "$1" && echo "$WORK/data/$1/$2"; }

# Generators of synthetic data. Each sets SYNTHETIC and writes $SYNTHETIC.{src,tgt}, without any real pair.

generate_source_variants() {
    local side real_pair_count=0
    require_text_to_gloss
    SYNTHETIC=$DATA/combined
    run_corpus_stage "$SYNTHETIC.all" \
        g2tk augment combine "$WORK/data/$CORPUS/train.text" "$DATA/train.gloss" --lang "$TEXT_LANG"
    # If the real source is lemmatized, the original text is one of the variants.
    is_source_lemmatized || real_pair_count=$(wc -l < "$DATA/train.gloss")
    for side in src tgt; do
        run_stage "$SYNTHETIC.$side" tail -n +$((real_pair_count + 1)) "$SYNTHETIC.all.$side"
    done
}

generate_back_translations() {
    local reverse_source=$TGT reverse_target=$SRC
    set_model_flags small
    SRC=$reverse_source TGT=$reverse_target train_dependency "${ABLATION:+$ABLATION/}reverse" "${MODEL_FLAGS[@]}"
    SYNTHETIC=$(dirname "$DEPENDENCY_MODEL")/back
    run_corpus_stage "$SYNTHETIC" g2tk augment back --model "$DEPENDENCY_MODEL" --mono "$DATA/train.$TGT"
}

# Print the path of the default FORWARD_TEXT. A corpus's script may redefine this.
get_forward_text() { echo "$WORK/data/$CORPUS/train.text"; }

generate_forward_translations() {
    local text=${FORWARD_TEXT:-}
    [[ $text ]] || text=$(get_forward_text)
    prepare_auxiliary_corpus forward "$text" "$text"
    set_model_flags small
    train_dependency baseline "${MODEL_FLAGS[@]}"
    SYNTHETIC=$(dirname "$DEPENDENCY_MODEL")/forward
    run_corpus_stage "$SYNTHETIC" g2tk augment forward --model "$DEPENDENCY_MODEL" --mono "$AUXILIARY.src"
}

# concatenate_corpora TAG [GENERATOR...]: write $OUT/train.{src,tgt}, the real pairs and then each generator's.
# Unless TAG is empty, it is put before each synthetic source.
concatenate_corpora() {
    local tag=$1 generator sources=("$DATA/train.$SRC") targets=("$DATA/train.$TGT")
    for generator in "${@:2}"; do
        "$generator"
        sources+=("$SYNTHETIC.src")
        targets+=("$SYNTHETIC.tgt")
    done
    if [[ $tag ]]; then
        run_stage "$OUT/tagged.src" g2tk augment tag "$tag" "${sources[@]:1}"
        sources=("${sources[0]}" "$OUT/tagged.src")
    fi
    run_stage "$OUT/train.src" g2tk normalize "${sources[@]}"
    run_stage "$OUT/train.tgt" g2tk normalize "${targets[@]}"
}

# run_augmented TAG GENERATOR...
run_augmented() {
    concatenate_corpora "$@"
    set_model_flags small
    train_model "$OUT/model" "$OUT"/train.{src,tgt} "${MODEL_FLAGS[@]}"
    evaluate_model "$OUT/model"
}

method_combine() { run_augmented '' generate_source_variants; }
method_combine_tag() { run_augmented '<synthetic>' generate_source_variants; }
method_back() { run_augmented '' generate_back_translations; }
method_back_tag() { run_augmented '<synthetic>' generate_back_translations; }
method_forward() { run_augmented '' generate_forward_translations; }
method_forward_tag() { run_augmented '<synthetic>' generate_forward_translations; }
method_all_combined() {
    run_augmented '' generate_source_variants generate_back_translations generate_forward_translations
}

# run_semi_supervised [FLAG...]: the flags are for `g2tk augment copy`.
run_semi_supervised() {
    local text=${MONO_TEXT:-}
    [[ $text ]] || text=$(fetch_file tatoeba "train.$TEXT_LANG")
    prepare_auxiliary_corpus mono "$text" "$text"
    run_corpus_stage "$OUT/copied" g2tk augment copy --mono "$AUXILIARY.src" "$@"
    set_model_flags large
    train_and_evaluate --train-sets "$OUT"/copied.{src,tgt} "${MODEL_FLAGS[@]}"
}

method_semi() { run_semi_supervised; }
method_semi_tag() { run_semi_supervised --tag '<copy>'; }

method_fine_tune() {
    train_and_evaluate --arch pretrained --pretrained-model "${PRETRAINED:-Helsinki-NLP/opus-mt-$TEXT_LANG-$OTHER_LANG}"
}

# get_parent_file source|target: print the path of the default parent corpus. A corpus's script may redefine this.
get_parent_file() { fetch_file tatoeba "paraphrases.$1"; }

method_warm() {
    local source=${PARENT_SOURCE:-} target=${PARENT_TARGET:-}
    if [[ ! $source ]]; then
        source=$(get_parent_file source)
        target=$(get_parent_file target)
    fi
    prepare_auxiliary_corpus parent "$source" "$target"
    set_model_flags large
    train_dependency warm/parent --train-sets "$AUXILIARY".{src,tgt} "${MODEL_FLAGS[@]}"
    train_and_evaluate --pretrained-model "$DEPENDENCY_MODEL"
}

# prepare_bilingual_corpus multi|multi-big: the paper's smaller corpus is a fifth of its larger one.
prepare_bilingual_corpus() {
    local source=${MULTI_BIG_SOURCE:-} target=${MULTI_BIG_TARGET:-} stride=1 language
    [[ $1 == multi-big ]] || source=${MULTI_SOURCE:-} target=${MULTI_TARGET:-} stride=5
    if [[ ! $source ]]; then
        fetch_corpus tatoeba
        for language in "$TEXT_LANG" "$OTHER_LANG"; do
            run_stage "$DATA/auxiliary/$1.$language" awk "NR % $stride == 0" "$WORK/data/tatoeba/train.$language"
        done
        source=$DATA/auxiliary/$1.$TEXT_LANG
        target=$DATA/auxiliary/$1.$OTHER_LANG
    fi
    prepare_auxiliary_corpus "$1" "$source" "$target"
}

# run_multilingual multi|multi-big [GENERATOR]: the bilingual corpus is a second training set, so that sampling
# balances it against the much smaller real one.
run_multilingual() {
    concatenate_corpora '' "${@:2}"
    prepare_bilingual_corpus "$1"
    run_stage "$OUT/real.src" g2tk augment tag '<2gloss>' "$OUT/train.src"
    run_stage "$AUXILIARY.tagged" g2tk augment tag "<2$OTHER_LANG>" "$AUXILIARY.src"
    set_model_flags large
    train_model "$OUT/model" "$OUT/real.src" "$OUT/train.tgt" --train-sets "$AUXILIARY".{tagged,tgt} "${MODEL_FLAGS[@]}"
    evaluate_model "$OUT/model" --tag '<2gloss>'
}

method_multi() { run_multilingual multi; }
method_multi_big() { run_multilingual multi-big; }
method_multi_combine() { run_multilingual multi generate_source_variants; }
method_multi_big_combine() { run_multilingual multi-big generate_source_variants; }
method_multi_back() { run_multilingual multi generate_back_translations; }
method_multi_big_back() { run_multilingual multi-big generate_back_translations; }

# run_ablation NAME FUNCTION: run FUNCTION on a separate copy of the data, prepared with the current filters.
run_ablation() {
    ABLATION=$1
    DATA=$EXPERIMENT_DIRECTORY/$1/data
    prepare_data
    "$2"
}

# The two rows of Table 7.
method_lemmas() { LEMMAS=paper run_ablation lemmas method_multi_back; }

method_no_lemmas() {
    if [[ $PRESET == paper ]]; then
        LEMMAS=none run_ablation no-lemmas method_multi_back
    else # multi-back is not lemmatized, so its results are copied.
        local multi_back_directory
        multi_back_directory=$(get_output_directory multi-back "$SEED")
        OUT=$multi_back_directory method_multi_back
        mkdir -p "$OUT"
        cp "$multi_back_directory"/test.* "$OUT"
    fi
}

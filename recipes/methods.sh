# shellcheck shell=bash
# The methods that every corpus has. Each reads $DATA/{train,dev,test}.{$SRC,$TGT} and writes under $OUT.

# set_model_flags small|large|deep [ARCH]: set the array MODEL_FLAGS. Under PRESET=paper, to one of the papers' sizes.
set_model_flags() {
    local size=$1 arch=${2:-transformer}
    MODEL_FLAGS=(--arch "$arch")
    [[ $PRESET == paper ]] || return 0
    MODEL_FLAGS+=(--dim-emb 512 --transformer-dim-ffn 2048 --transformer-heads 8 --no-copy-gate --no-both-directions)
    [[ $arch != transformer ]] || MODEL_FLAGS+=(--no-local-attention --no-letter-ngrams --r-drop 0)
    case $size in
        small) MODEL_FLAGS+=(--enc-depth 1 --dec-depth 2 --dim-vocabs "${PAPER_VOCABULARY:-2000}") ;;
        large) MODEL_FLAGS+=(--enc-depth 6 --dec-depth 6 --dim-vocabs 32000) ;;
        deep) MODEL_FLAGS+=(--enc-depth 6 --dec-depth 6) ;;
    esac
}

# train_dependency METHOD [FLAG...]: train a model that other methods use, and set DEPENDENCY_MODEL to its path.
train_dependency() {
    DEPENDENCY_MODEL=$(get_output_directory "$1" "$SEED")/model
    train_model "$DEPENDENCY_MODEL" "$DATA/train.$SRC" "$DATA/train.$TGT" "${@:2}"
}

# The Transformer on the corpus alone.
method_baseline() {
    set_model_flags small
    train_and_evaluate "${MODEL_FLAGS[@]}"
}

# The models of Zhou and Van de Cruys 2025. PRETRAINED replaces their Hugging Face models.

get_mbart_name() { echo "${PRETRAINED:-facebook/mbart-large-cc25}"; }

# run_edit_model ARCH
run_edit_model() {
    set_model_flags deep "$1"
    [[ $PRESET != paper ]] || MODEL_FLAGS+=(--pretrained-model "$(get_mbart_name)")
    train_and_evaluate "${MODEL_FLAGS[@]}"
}

# run_diffusion_model ARCH
run_diffusion_model() {
    local flags=(--arch "$1")
    [[ $PRESET != paper ]] || flags+=(--dim-emb 128 --pretrained-model "${PRETRAINED:-google-bert/bert-base-uncased}")
    train_and_evaluate "${flags[@]}"
}

method_levt() { run_edit_model levt; }
method_pointer_levt() { run_edit_model pointer-levt; }
method_diffuseq() { run_diffusion_model diffuseq; }
method_diffusion() { run_diffusion_model diffusion; }

# Set the array MODEL_FLAGS for mBART. Glosses have no language code, so both sides get the text's.
set_mbart_flags() {
    local name
    name=$(get_mbart_name)
    MODEL_FLAGS=(--arch pretrained --pretrained-model "$name")
    [[ $name != *[mM][bB][aA][rR][tT]* ]] || MODEL_FLAGS+=(--target-lang "$MBART_CODE")
}

method_mbart() {
    set_mbart_flags
    train_and_evaluate "${MODEL_FLAGS[@]}"
}

method_mt5() { train_and_evaluate --arch pretrained --pretrained-model "${PRETRAINED:-google/mt5-large}"; }

method_kd_mbart() {
    set_mbart_flags
    train_dependency mbart "${MODEL_FLAGS[@]}"
    set_model_flags deep
    train_and_evaluate --teacher "$DEPENDENCY_MODEL" "${MODEL_FLAGS[@]}"
}

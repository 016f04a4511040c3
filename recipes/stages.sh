# shellcheck shell=bash
# Stages: commands that are skipped while their output is up to date.
#
# A stage's fingerprint is its command line, with each input replaced by a checksum of its content. An input is any
# argument that contains a slash and exists. So a stage must receive every file and setting that it uses as an
# argument. The fingerprint is saved in a hidden record, beside an output file or inside a model directory.

# list_input_files ARGUMENT: print the files that ARGUMENT stands for. For a model, those that decoding reads.
list_input_files() {
    local file
    [[ $1 == */* ]] || return 0
    for file in "$1" "$1"/*; do
        case $file in
            "$1"/checkpoint.safetensors | "$1"/log.jsonl | "$1"/teacher.txt) ;;
            *) [[ ! -f $file ]] || printf '%s\n' "$file" ;;
        esac
    done
}

# compute_fingerprint ARGUMENT...: print a line for each argument. It does not depend on where the inputs are.
compute_fingerprint() {
    local argument file
    for argument; do
        if [[ $argument == */* && -p $argument ]]; then
            echo "pipe of process $$" # It can be read only once, so every run counts it as changed.
        elif [[ $argument == */* && -e $argument ]]; then
            list_input_files "$argument" | while IFS= read -r file; do cksum < "$file"; done
        else
            printf '%s\n' "$argument"
        fi
    done
}

# is_up_to_date OUTPUT RECORD FINGERPRINT ARGUMENT...: succeed if OUTPUT was made by these arguments.
# An output without a record was written before records were kept. It is up to date unless an input is newer.
is_up_to_date() {
    local output=$1 record=$2 fingerprint=$3 argument file
    shift 3
    [[ -e $output ]] || return 1
    if [[ -e $record ]]; then
        [[ $(< "$record") == "$fingerprint" ]]
        return
    fi
    for argument; do
        while IFS= read -r file; do
            [[ ! $file -nt $output ]] || return 1
        done < <(list_input_files "$argument")
    done
    write_record "$record" "$fingerprint"
}

# write_record RECORD FINGERPRINT
write_record() {
    mkdir -p "$(dirname "$1")"
    printf '%s\n' "$2" > "$1.partial"
    mv "$1.partial" "$1"
}

# run_stage FILE COMMAND... [-- ARGUMENT...]: unless FILE is up to date, write the command's standard output to it.
# The arguments after -- are passed to the command but are not in the fingerprint: use them to name other outputs.
run_stage() {
    local output=$1 record fingerprint command=()
    shift
    while [[ $# != 0 && $1 != -- ]]; do
        command+=("$1")
        shift
    done
    record=$(dirname "$output")/.$(basename "$output").stage
    fingerprint=$(compute_fingerprint "${command[@]}")
    if is_up_to_date "$output" "$record" "$fingerprint" "${command[@]}"; then return; fi
    write_record "$record" unfinished
    "${command[@]}" "${@:2}" > "$output.partial"
    if [[ -s $output ]] && cmp -s "$output.partial" "$output"; then
        rm "$output.partial" # The modification time stays, for later stages that have no record.
    else
        mv "$output.partial" "$output"
    fi
    write_record "$record" "$fingerprint"
}

# run_corpus_stage PREFIX COMMAND...: a stage whose g2tk command writes PREFIX.src and PREFIX.tgt.
run_corpus_stage() {
    local prefix=$1
    shift
    [[ -e $prefix.src && -e $prefix.tgt ]] || rm -f "$prefix.done"
    run_stage "$prefix.done" "$@" -- --out "$prefix.src" "$prefix.tgt"
}

has_weights() { [[ -e $1/weights.safetensors || -e $1/checkpoint.safetensors ]]; }

# get_archive_path MODEL FINGERPRINT
get_archive_path() { echo "$1.stale-$(cksum <<< "$2" | cut -d ' ' -f 1)"; }

# select_model MODEL FINGERPRINT: archive a model that has another fingerprint, and restore one that has this one.
select_model() {
    local model=$1 fingerprint=$2 archive
    if [[ -e $model/.stage && $(< "$model/.stage") != "$fingerprint" ]]; then
        rm -f "$(dirname "$model")"/test.*
        if has_weights "$model"; then
            archive=$(get_archive_path "$model" "$(< "$model/.stage")")
            while [[ -e $archive ]]; do archive+=-copy; done
            log_info "$model was trained on other data or with other settings. Moving it to $archive"
            mv "$model" "$archive"
        else
            rm -r "$model"
        fi
    fi
    archive=$(get_archive_path "$model" "$fingerprint")
    if [[ ! -e $model && -e $archive ]]; then
        log_info "Restoring $archive, which was trained on this data with these settings"
        mv "$archive" "$model"
    fi
}

# train_model MODEL SOURCE TARGET [FLAG...]: train or resume, with the corpus's dev set. A new MAX_TIME trains on.
# CPU_THREADS, if set, limits the threads. Neither variable is in the fingerprint.
train_model() {
    local model=$1 fingerprint marker=$1/.finished-${MAX_TIME:-unlimited}
    local flags=(--train-sets "$2" "$3" --valid-sets "$DATA/dev.$SRC" "$DATA/dev.$TGT" --seed "$SEED" "${@:4}")
    fingerprint=$(compute_fingerprint "${flags[@]}")
    select_model "$model" "$fingerprint"
    # `g2tk train` compares a checkpoint that has no record with the data and flags, and rejects it if they differ.
    if [[ -e $model/.stage || ! -e $model/checkpoint.safetensors ]]; then
        if is_up_to_date "$marker" "$model/.stage" "$fingerprint" "${flags[@]}"; then return; fi
    fi
    has_weights "$model" || write_record "$model/.stage" "$fingerprint"
    [[ ! -e $model/.stage ]] || rm -f "$model"/.finished-* "$(dirname "$model")"/test.*
    g2tk train --model "$model" "${flags[@]}" ${MAX_TIME:+--max-time "$MAX_TIME"} \
        ${CPU_THREADS:+--cpu-threads "$CPU_THREADS"}
    write_record "$model/.stage" "$fingerprint"
    rm -f "$model"/.finished-*
    touch "$marker"
}

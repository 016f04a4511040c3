# shellcheck shell=bash
# A recipe's command line: parsing the methods and variables, running each method for each seed, and the summary.

list_methods() { compgen -A function method_ | sed 's/^method_//; s/_/-/g' && echo all; }

# Prefix a bare file name in a path variable with ./, so that stages recognize it as an input.
normalize_path_variables() {
    local name
    for name in PRETRAINED {MONO,FORWARD}_TEXT {PARENT,MULTI,MULTI_BIG}_{SOURCE,TARGET}; do
        if [[ -e ${!name:-} && ${!name} != */* ]]; then printf -v "$name" './%s' "${!name}"; fi
    done
}

# Validate the user's variables. Set SRC, TGT, EXPERIMENT_DIRECTORY, DATA and the array SEED_LIST.
configure_experiment() {
    WORK=${WORK:-work}
    DIRECTION=${DIRECTION:-$PAPER_DIRECTION}
    case $DIRECTION in
        t2g) SRC=text TGT=gloss ;;
        g2t) SRC=gloss TGT=text ;;
        *) exit_with_usage_error "DIRECTION is t2g or g2t, not '$DIRECTION'" ;;
    esac
    [[ ${PRESET:=default} == default || $PRESET == paper ]] ||
        exit_with_usage_error "PRESET is default or paper, not '$PRESET'"
    [[ ${SEEDS:=1} =~ ^[1-9][0-9]*([\ ,]+[1-9][0-9]*)*$ ]] ||
        exit_with_usage_error "SEEDS is a count such as 3, or a list such as '1 5 7', not '$SEEDS'"
    [[ $SEEDS == *[\ ,]* ]] || SEEDS=$(seq -s ' ' "$SEEDS")
    read -ra SEED_LIST <<< "${SEEDS//,/ }"
    normalize_path_variables
    EXPERIMENT_DIRECTORY=$WORK/$CORPUS
    [[ $DIRECTION == "$PAPER_DIRECTION" ]] || EXPERIMENT_DIRECTORY+=-$DIRECTION
    EXPERIMENT_DIRECTORY+=${VARIANT:+-$VARIANT}
    [[ $PRESET == default ]] || EXPERIMENT_DIRECTORY+=-preset-$PRESET
    # shellcheck disable=SC2034  # The methods read it.
    DATA=$EXPERIMENT_DIRECTORY/data
}

# get_output_directory METHOD [SEED]: the default is the first seed.
get_output_directory() {
    local seed=${2:-${SEED_LIST[0]}}
    if [[ $seed == 1 ]]; then echo "$EXPERIMENT_DIRECTORY/$1"; else echo "$EXPERIMENT_DIRECTORY/$1/seed$seed"; fi
}

# print_seed_statistics METHOD SCORE_FILE...: the mean and sample standard deviation of each metric.
print_seed_statistics() {
    awk -v method="$1" '
        !count[$1]++ { metrics[++metric_count] = $1 }
        { sum[$1] += $2; sum_of_squares[$1] += $2 * $2 }
        END {
            for (i = 1; i <= metric_count; i++) {
                metric = metrics[i]
                variance = (sum_of_squares[metric] - sum[metric] ^ 2 / count[metric]) / (count[metric] - 1)
                printf "%s, %d seeds: %s mean %.2f, standard deviation %.2f\n",
                    method, count[metric], metric, sum[metric] / count[metric], sqrt(variance > 0 ? variance : 0)
            }
        }' "${@:2}"
}

# run_method METHOD: run it for each seed, with SEED and its output directory OUT set.
run_method() {
    local score_files=()
    for SEED in "${SEED_LIST[@]}"; do
        OUT=$(get_output_directory "$1" "$SEED")
        log_info "$CORPUS, $SRC to $TGT: $1, in $OUT"
        ("method_${1//-/_}")
        score_files+=("$OUT/test.score")
    done
    [[ ${#score_files[@]} == 1 ]] || print_seed_statistics "$1" "${score_files[@]}"
}

# print_significance_table METHOD...: the first seed's test scores, with the first method as the baseline.
print_significance_table() {
    local method directory reference hypotheses=()
    reference=$(get_output_directory "$1")/test.ref
    for method; do
        directory=$(get_output_directory "$method")
        if cmp -s "$reference" "$directory/test.ref"; then
            hypotheses+=("${directory#"$EXPERIMENT_DIRECTORY"/}/test.hyp")
        else
            log_info "$method has another reference, so it is not in the table"
        fi
    done
    [[ ${#hypotheses[@]} -gt 1 ]] || return 0
    (
        cd "$EXPERIMENT_DIRECTORY" &&
            g2tk bootstrap --lowercase --ref "${reference#"$EXPERIMENT_DIRECTORY"/}" "${hypotheses[@]}"
    ) | tee "$EXPERIMENT_DIRECTORY/table.txt"
}

main() {
    local method status methods=() finished_methods=() failed_methods=()
    if [[ $# == 0 || $1 == -h || $1 == --help ]]; then
        echo "usage: $0 METHOD...   The methods are:" >&2
        list_methods
        return
    fi
    for method; do
        if [[ $method == all ]]; then
            methods+=("${ALL_METHODS[@]}")
        elif declare -F "method_${method//-/_}" > /dev/null; then
            methods+=("${method//_/-}")
        else
            exit_with_usage_error "no method '$method'. The methods are: $(list_methods | paste -sd ' ' -)"
        fi
    done
    configure_experiment
    command -v g2tk > /dev/null || use_environment
    prepare_data
    for method in "${methods[@]}"; do
        set +e # In a condition, bash would ignore `set -e` and continue the method after a failed command.
        (
            set -e
            run_method "$method"
        )
        status=$?
        set -e
        [[ $status == 130 || $status == 143 ]] && exit "$status" # SIGINT or SIGTERM.
        if [[ $status == 0 ]]; then finished_methods+=("$method"); else failed_methods+=("$method"); fi
    done
    if [[ ${#finished_methods[@]} != 0 ]]; then
        [[ " $* " != *" all "* ]] || print_significance_table "${finished_methods[@]}"
        print_summary "${finished_methods[@]}"
    fi
    if [[ ${#failed_methods[@]} != 0 ]]; then
        log_info "Failed: ${failed_methods[*]}"
        return 1
    fi
}

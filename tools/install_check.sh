#!/usr/bin/env bash
# Install HEAD into new virtual environments, from a wheel and from a git URL, and smoke-test it in an empty directory.
set -euo pipefail
# shellcheck source=tools/environment.sh
source "$(dirname "$0")/environment.sh"

temp_directory=$(mktemp -d)
trap 'rm -rf "$temp_directory"' EXIT
python=$(find_python)
unset PYTHONPATH MANPATH

# assert_output_contains EXPECTED COMMAND...: fail unless the stdout of COMMAND contains EXPECTED.
assert_output_contains() {
    local expected=$1 output
    shift
    output=$("$@")
    [[ $output == *"$expected"* ]] || { echo "'$*' did not print '$expected'" >&2 && return 1; }
}

# print_completions WORD...: enable bash completion as in the README, and print the completions of `g2tk WORD...`.
# shellcheck disable=SC2016
print_completions() {
    bash -c 'eval "$(_G2TK_COMPLETE=bash_source g2tk)"
        COMP_WORDS=(g2tk "$@") COMP_CWORD=$#; _g2tk_completion g2tk; echo "${COMPREPLY[@]}"' - "$@"
}

# check_installation NAME REQUIREMENT: install REQUIREMENT, a wheel path or git URL, and run the main commands.
check_installation() (
    local name=$1 requirement=$2
    G2TK_VENV=$temp_directory/$name-environment
    "$python" -m venv "$G2TK_VENV"
    install_cpu_torch
    "$G2TK_VENV/bin/pip" install --quiet "$requirement"
    PATH=$G2TK_VENV/bin:$PATH
    mkdir "$temp_directory/$name" && cd "$temp_directory/$name"
    g2tk fetch demo --out data
    g2tk train -t data/train.gloss data/train.text --valid-sets data/dev.gloss data/dev.text -m model --max-time 30s
    g2tk decode -m model < data/test.gloss > test.hyp
    assert_output_contains BLEU g2tk score --ref data/test.text test.hyp
    g2tk report --src data/test.gloss --ref data/test.text --out report.html test.hyp
    assert_output_contains image/svg cat report.html
    assert_output_contains 'parallel corpus' man g2tk-train
    assert_output_contains train print_completions tr
    assert_output_contains --max-time print_completions train --max-t
    echo "$name: passed"
)

git clone --quiet "$G2TK_ROOT" "$temp_directory/source"
"$python" -m venv "$temp_directory/builder"
"$temp_directory/builder/bin/pip" wheel --quiet --no-deps --wheel-dir "$temp_directory/dist" "$temp_directory/source"
check_installation wheel "$temp_directory"/dist/g2tk-*.whl
check_installation git "git+file://$G2TK_ROOT"

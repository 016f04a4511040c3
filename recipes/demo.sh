#!/usr/bin/env bash
# Train on the bundled synthetic corpus, translate, score, and show a few translations.
CORPUS=demo PAPER_DIRECTION=g2t MBART_CODE=en_XX
MAX_TIME=${MAX_TIME:-40s}
# shellcheck source=recipes/lib.sh
source "$(dirname "$0")/lib.sh"

print_summary() {
    OUT=$(get_output_directory "$1")
    echo
    echo "Some test sentences. They are synthetic, and the glosses belong to no sign language."
    paste "$DATA/test.$SRC" "$OUT/test.hyp" "$OUT/test.ref" |
        awk -F '\t' 'NR <= 5 { printf "\n  source     %s\n  g2tk       %s\n  reference  %s\n", $1, $2, $3 }'
    printf '\nTry your own:  echo %s | %q decode --model %q\n' \
        "'$(head -n 1 "$DATA/test.$SRC")'" "$(command -v g2tk)" "$OUT/model"
}

main "${@:-baseline}"

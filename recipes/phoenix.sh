#!/usr/bin/env bash
# RWTH-PHOENIX-Weather 2014T, German text to glosses. With no argument, lists the methods.
CORPUS=phoenix PAPER_DIRECTION=t2g TEXT_LANG=de OTHER_LANG=en MBART_CODE=de_DE
# shellcheck source=recipes/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=recipes/text-to-gloss.sh
source "$RECIPES_DIRECTORY/text-to-gloss.sh"

AUXILIARY_FILTER=(g2tk normalize --lowercase --strip-punctuation)
get_mbr_recall() { if [[ $DIRECTION == t2g ]]; then echo 2; else echo 1.5; fi; }
get_forward_text() { fetch_file weather train.de; }

main "$@"

#!/usr/bin/env bash
# NCSLGR, English text to ASL glosses. With no argument, lists the methods.
CORPUS=ncslgr PAPER_DIRECTION=t2g TEXT_LANG=en OTHER_LANG=de MBART_CODE=en_XX
# shellcheck source=recipes/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=recipes/text-to-gloss.sh
source "$RECIPES_DIRECTORY/text-to-gloss.sh"

ALL_METHODS=(baseline back warm multi)

get_parent_file() { if [[ $1 == source ]]; then fetch_file aslg train.text; else fetch_file aslg train.gloss; fi; }

main "$@"

#!/usr/bin/env bash
# The Public DGS Corpus, German text to glosses without suffixes. With no argument, lists the methods.
#
# Hamburg University licenses this corpus for linguistic research only. According to the README of SLTUNET (Zhang,
# Müller and Sennrich 2023), computational research needs the university's express permission. Obtain it before you
# train. See "Terms of the corpora" in docs/recipes.md.
CORPUS=dgs PAPER_DIRECTION=t2g TEXT_LANG=de OTHER_LANG=en MBART_CODE=de_DE PAPER_VOCABULARY=5000
# shellcheck source=recipes/lib.sh
source "$(dirname "$0")/lib.sh"
# shellcheck source=recipes/text-to-gloss.sh
source "$RECIPES_DIRECTORY/text-to-gloss.sh"

GLOSS_FILTER=(g2tk normalize --gloss dgs)

# Table 10 of Zhu et al. 2023: Multi on the glosses as they are published.
method_suffixes() {
    GLOSS_FILTER=(cat)
    run_ablation suffixes method_multi
}
ALL_METHODS+=(suffixes)

log_info "The Public DGS Corpus is for linguistic research only. Training on it may need Hamburg University's" \
    "permission: see docs/recipes.md."
main "$@"

#!/usr/bin/env bash
# ASLG-PC12, glosses to English text. With no argument, lists the methods.
#
#   SPLIT=paper  the protocol of Zhou and Van de Cruys 2025, written to $WORK/aslg-paper
CORPUS=aslg PAPER_DIRECTION=g2t MBART_CODE=en_XX
# shellcheck source=recipes/lib.sh
source "$(dirname "$0")/lib.sh"

ALL_METHODS=(baseline levt pointer-levt diffuseq diffusion mbart mt5 kd-mbart)

case ${SPLIT:-standard} in
    standard) ;;
    paper)
        # shellcheck source=recipes/aslg-paper.bash
        source "$RECIPES_DIRECTORY/aslg-paper.bash"
        ;;
    *) exit_with_usage_error "SPLIT is standard or paper, not '$SPLIT'" ;;
esac

main "$@"

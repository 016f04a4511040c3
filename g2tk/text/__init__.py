"""Normalisation, gloss conventions, tokenising, lemmas and subwords."""

"""Translate with trained models: searches, constraints, ensembles and MBR decoding."""

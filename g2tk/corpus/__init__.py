"""Fetch, import, clean, split and describe parallel corpora."""

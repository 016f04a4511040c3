"""Convert annotation files and tables to line-aligned files.

A reader, one module per format, returns the types of `content`. `tiers` and `columns` extract sentence pairs from
them into an `ImportResult`, and `importer` runs the whole command.
"""

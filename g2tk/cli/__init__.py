"""A file per command: flags in, one library call, results out."""

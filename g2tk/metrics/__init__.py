"""Per-sentence statistics, and scores of their sums."""

"""Filter out the pairs that would harm training or inflate a score."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import compress

from g2tk.corpus.overwrite import OverwriteGuard, is_split_file
from g2tk.io import iter_parallel_chunks, open_parallel_writer, read_lines
from g2tk.settings import define_setting

KEPT = "kept"
DROP_REASONS = {
    "empty": "with an empty side",
    "long": "too long",
    "ratio": "over the length ratio",
    "excluded": "found in an excluded file",
    "duplicate": "duplicates",
}


@dataclass(frozen=True)
class CleaningSettings:
    max_length: int = define_setting(100, "Maximum number of words on a side.", minimum=1)
    max_ratio: float = define_setting(
        9.0, "Maximum ratio between the two sides' word counts; 0 for no limit.", minimum=0
    )
    keep_duplicates: bool = define_setting(False, "Keep a pair that repeats an earlier one.")


class _PairFilter:
    def __init__(self, settings: CleaningSettings, excluded_paths: Sequence[str]) -> None:
        self._settings = settings
        self._excluded_lines = {line.casefold() for path in excluded_paths for line in read_lines(path)}
        self._seen_hashes: set[int] = set()  # Hashes take less memory than millions of pairs.

    def classify_pair(self, source: str, target: str) -> str:
        """Return the first key of DROP_REASONS that applies to the pair `source`, `target`, or else KEPT."""
        if not source or not target:
            return "empty"
        shorter_length, longer_length = sorted((source.count(" ") + 1, target.count(" ") + 1))
        if longer_length > self._settings.max_length:
            return "long"
        if 0 < self._settings.max_ratio < longer_length / shorter_length:
            return "ratio"
        pair = source.casefold(), target.casefold()
        if not self._excluded_lines.isdisjoint(pair):
            return "excluded"
        if not self._settings.keep_duplicates:
            pair_hash = hash(pair)
            if pair_hash in self._seen_hashes:
                return "duplicate"
            self._seen_hashes.add(pair_hash)
        return KEPT


def clean_corpus(
    input_paths: Sequence[str],
    output_paths: Sequence[str],
    excluded_paths: Sequence[str],
    settings: CleaningSettings,
    overwrite: bool = False,
) -> dict[str, int]:
    """Copy a corpus without the pairs that fail the filter.

    Args:
        input_paths: The source file, the target file, and any other files to keep aligned with them.
        output_paths: An output for each input.
        excluded_paths: A pair is dropped if either side is a line of one of these files.
        settings: The filter's thresholds.
        overwrite: Whether to replace another corpus's train, dev or test files.

    Returns:
        The number of pairs for KEPT and for each key of DROP_REASONS.

    Raises:
        Error: The inputs differ in line count, or an output is a split of another corpus.
    """
    pair_filter = _PairFilter(settings, excluded_paths)
    guard = OverwriteGuard([] if overwrite else filter(is_split_file, output_paths))
    counts = dict.fromkeys([KEPT, *DROP_REASONS], 0)
    with open_parallel_writer(output_paths) as write_columns:
        for columns in iter_parallel_chunks(input_paths[:1], input_paths[1:]):
            guard.observe_columns(columns)
            outcomes = list(map(pair_filter.classify_pair, *columns[:2]))
            for outcome in counts:
                counts[outcome] += outcomes.count(outcome)
            keep_mask = [outcome == KEPT for outcome in outcomes]
            write_columns([compress(column, keep_mask) for column in columns])
        guard.check_same_corpus()  # The outputs are replaced only when this block ends.
    return counts

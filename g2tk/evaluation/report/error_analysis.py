"""Error analysis: buckets of lines, word-level errors and word-level diffs."""

from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

from rapidfuzz.distance import Indel

type Words = list[str]
type LineBuckets = dict[str, list[int]]  # 0-based line indices by bucket label.
_MAX_LENGTH_BUCKETS = 6
_FREQUENCY_BUCKET_STARTS = (0, 1, 2, 5, 10, 100, 1000)
_DIFF_SYMBOLS = {"equal": "=", "delete": "-", "insert": "+"}


def _format_range(minimum: int, maximum: int) -> str:
    return str(minimum) if minimum == maximum else f"{minimum}–{maximum}"


def bucket_by_length(references: Sequence[Words]) -> LineBuckets:
    """Bucket the lines by the length of `references`. Buckets have similar sizes, so scores are similarly reliable."""
    lengths = [len(words) for words in references]
    sorted_lengths = sorted(lengths)
    starts = sorted({sorted_lengths[i * len(lengths) // _MAX_LENGTH_BUCKETS] for i in range(_MAX_LENGTH_BUCKETS)})
    buckets: list[list[int]] = [[] for _ in starts]
    for index, length in enumerate(lengths):
        buckets[bisect_right(starts, length) - 1].append(index)
    return {
        _format_range(start, max(lengths[index] for index in bucket)): bucket
        for start, bucket in zip(starts, buckets, strict=True)
    }


def bucket_by_training_overlap(
    test_pairs: Iterable[tuple[str, str]], training_pairs: Iterable[Sequence[str]]
) -> LineBuckets:
    """Bucket `test_pairs` by whether `training_pairs` has the pair, only its source, or neither. Case is ignored."""
    targets_by_source = defaultdict[str, set[str]](set)
    for source, target in training_pairs:
        targets_by_source[source.casefold()].add(target.casefold())
    buckets: LineBuckets = {"unseen": [], "source seen": [], "pair seen": []}
    for index, (source, target) in enumerate(test_pairs):
        training_targets = targets_by_source.get(source.casefold())
        if not training_targets:
            buckets["unseen"].append(index)
        elif target.casefold() in training_targets:
            buckets["pair seen"].append(index)
        else:
            buckets["source seen"].append(index)
    return {label: bucket for label, bucket in buckets.items() if bucket}


class BucketF1(NamedTuple):
    reference_word_count: int
    f1: float


@dataclass(frozen=True)
class WordErrors:
    """Bag-of-words errors: word order is ignored. Each table maps a word to a line index per occurrence."""

    missed: dict[str, list[int]]
    added: dict[str, list[int]]

    @classmethod
    def from_lines(cls, outputs: Sequence[Words], references: Sequence[Words]) -> Self:
        """Compare each line of `outputs` with the same line of `references`."""
        missed: dict[str, list[int]] = {}
        added: dict[str, list[int]] = {}
        for index, (output, reference) in enumerate(zip(outputs, references, strict=True)):
            unmatched_words = list(output)
            for word in reference:
                if word in unmatched_words:
                    unmatched_words.remove(word)
                else:
                    missed.setdefault(word, []).append(index)
            for word in unmatched_words:
                added.setdefault(word, []).append(index)
        return cls(missed, added)

    def compute_f1_by_frequency(self, references: Sequence[Words], frequencies: Counter[str]) -> dict[str, BucketF1]:
        """Return the word F1 in percent for each frequency bucket that occurs in `references`, by bucket label.

        Args:
            references: The references that the errors were computed from.
            frequencies: The corpus frequency of each case-folded word.
        """

        def count_by_bucket(word_counts: Iterable[tuple[str, int]]) -> list[int]:
            totals = [0] * len(_FREQUENCY_BUCKET_STARTS)
            for word, count in word_counts:
                totals[bisect_right(_FREQUENCY_BUCKET_STARTS, frequencies[word.casefold()]) - 1] += count
            return totals

        reference_counts = count_by_bucket(Counter(chain.from_iterable(references)).items())
        missed_counts = count_by_bucket((word, len(indices)) for word, indices in self.missed.items())
        added_counts = count_by_bucket((word, len(indices)) for word, indices in self.added.items())
        bucket_ends = [start - 1 for start in _FREQUENCY_BUCKET_STARTS[1:]]
        labels = [*map(_format_range, _FREQUENCY_BUCKET_STARTS, bucket_ends), f"{_FREQUENCY_BUCKET_STARTS[-1]}+"]
        return {
            label: BucketF1(expected, 200 * (expected - missed) / (2 * expected - missed + added))
            for label, expected, missed, added in zip(
                labels, reference_counts, missed_counts, added_counts, strict=True
            )
            if expected
        }


def compute_word_diff(output: Words, reference: Words) -> str:
    """Return one symbol per word: `=` if in both lines, `-` if only in `reference`, `+` if only in `output`."""
    return "".join(
        _DIFF_SYMBOLS[operation] * max(reference_end - reference_start, output_end - output_start)
        for operation, reference_start, reference_end, output_start, output_end in Indel.opcodes(
            reference, output
        ).as_list()
    )

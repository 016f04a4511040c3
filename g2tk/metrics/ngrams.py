"""Vectorized counting of clipped n-gram matches, for BLEU and chrF."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from itertools import chain, count

import numpy as np

EncodedLines = tuple[np.ndarray, np.ndarray]  # The concatenated token ids of all lines, and each line's length.
_CHUNK_LINES = 256  # Sorting is fastest while a chunk fits in the CPU cache.
_TOKEN_ID_LIMIT = 1 << 32


def encode_words(lines: Sequence[str]) -> EncodedLines:
    """Encode the whitespace-separated words of `lines`."""
    tokenized_lines = [line.split() for line in lines]
    vocabulary = defaultdict[str, int](count().__next__)
    token_ids = np.fromiter(map(vocabulary.__getitem__, chain.from_iterable(tokenized_lines)), np.int64)
    return token_ids, np.fromiter(map(len, tokenized_lines), np.int64)


def encode_characters(lines: Sequence[str]) -> EncodedLines:
    """Encode the characters of `lines`, without whitespace."""
    stripped_lines = ["".join(line.split()) for line in lines]
    token_ids = np.frombuffer("".join(stripped_lines).encode("utf-32-le"), np.uint32)
    return token_ids, np.fromiter(map(len, stripped_lines), np.int64)


def count_ngrams(lengths: np.ndarray, max_order: int) -> np.ndarray:
    """Return the number of n-grams, [lines, max_order], in lines of the given `lengths`."""
    return np.maximum(0, lengths[:, None] - np.arange(max_order))


def count_matches(
    encode: Callable[[Sequence[str]], EncodedLines], columns: Sequence[Sequence[str]], max_order: int
) -> tuple[np.ndarray, np.ndarray]:
    """Count each hypothesis's n-grams, clipped to their maximum count in any one of its references.

    Args:
        encode: `encode_words` or `encode_characters`.
        columns: The hypotheses, followed by one or more equally long lists of references.
        max_order: The length of the longest n-grams.

    Returns:
        The match counts, [lines, max_order], and the lengths in tokens, [lines, columns].
    """
    line_count = len(columns[0])
    matches = np.zeros((line_count, max_order), np.int64)
    lengths = np.zeros((line_count, len(columns)), np.int64)
    for start in range(0, line_count, _CHUNK_LINES):
        chunk = slice(start, start + _CHUNK_LINES)
        token_ids, chunk_lengths = encode([line for column in columns for line in column[chunk]])
        lengths[chunk] = chunk_lengths.reshape(len(columns), -1).T
        _count_chunk_matches(token_ids, chunk_lengths, matches[chunk])
    return matches, lengths


def _count_chunk_matches(token_ids: np.ndarray, lengths: np.ndarray, matches: np.ndarray) -> None:
    """Fill `matches`, [lines, max_order]. `token_ids` and `lengths` hold the lines column by column.

    Equal n-grams of one sentence form a group. Only the groups with a match are extended to the next order.
    """
    line_count, max_order = matches.shape
    column_count = len(lengths) // line_count
    token_columns, groups = np.divmod(np.repeat(np.arange(len(lengths)), lengths), line_count)
    line_ends = np.repeat(lengths.cumsum(), lengths)
    starts = np.arange(len(token_ids))
    group_lines = np.arange(line_count)
    for offset in range(max_order):
        keys, groups = np.unique(groups * _TOKEN_ID_LIMIT + token_ids[starts + offset], return_inverse=True)
        group_lines = group_lines[keys // _TOKEN_ID_LIMIT]
        flat_counts = np.bincount(token_columns[starts] * len(keys) + groups, minlength=column_count * len(keys))
        counts = flat_counts.reshape(column_count, len(keys))
        clipped_counts = np.minimum(counts[0], counts[1:].max(axis=0))
        matches[:, offset] = np.bincount(group_lines, clipped_counts, line_count)
        extendable = (clipped_counts[groups] > 0) & (starts + offset + 1 < line_ends[starts])
        starts, groups = starts[extendable], groups[extendable]

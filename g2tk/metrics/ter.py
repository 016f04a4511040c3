"""TER's edit count: a greedy search for block shifts, with the limits and tie-breaking of sacreBLEU.

Each word is encoded as one character, so a sentence is a string that RapidFuzz can compare.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np
from rapidfuzz.distance import Levenshtein

_MAX_SHIFT_LENGTH = 10
_MAX_SHIFT_DISTANCE = 50
_MAX_SHIFT_CANDIDATES = 1000  # Per sentence, over all iterations.
_BAND_RADIUS = 25  # sacreBLEU computes only the cells of the distance matrix that are this near its diagonal.
_INFINITY = 1 << 20

# The edit distance between the first i hypothesis words and the first j reference words.
type PrefixDistance = Callable[[int, int], int]


class _Shift(NamedTuple):
    start: int
    length: int
    destination: int


class _Alignment(NamedTuple):
    hypothesis_indices: list[int]  # For each reference word, the last hypothesis word at or before it, or -1.
    hypothesis_errors: list[bool]
    reference_errors: list[bool]


class _ExactDistance:
    """The Levenshtein distance to `reference`."""

    def __init__(self, reference: str) -> None:
        self._reference = reference

    def compute_distances(self, hypotheses: Sequence[str]) -> list[int]:
        return [Levenshtein.distance(hypothesis, self._reference) for hypothesis in hypotheses]

    def build_prefix_distance(self, hypothesis: str) -> PrefixDistance:
        reference = self._reference
        return lambda i, j: Levenshtein.distance(hypothesis[:i], reference[:j])


class _BandedDistance:
    """The Levenshtein distance to `reference` over the paths within the band, vectorized over hypotheses."""

    def __init__(self, reference: str) -> None:
        self._reference_ids = _get_code_points(reference)

    def compute_distances(self, hypotheses: Sequence[str]) -> list[int]:
        *_, last_row = self._iterate_rows(hypotheses)
        return last_row[-1].tolist()

    def build_prefix_distance(self, hypothesis: str) -> PrefixDistance:
        matrix = np.stack([row[:, 0].copy() for row in self._iterate_rows([hypothesis])])
        return matrix.item

    def _iterate_rows(self, hypotheses: Sequence[str]) -> Iterator[np.ndarray]:
        """Yield each row of the distance matrices, [reference length + 1, hypotheses], in one reused buffer."""
        hypothesis_ids = _get_code_points("".join(hypotheses)).reshape(len(hypotheses), -1).T.copy()
        hypothesis_length, column_count = len(hypothesis_ids), len(self._reference_ids) + 1
        slope = len(self._reference_ids) / hypothesis_length
        radius = math.ceil(slope / 2 + _BAND_RADIUS) if slope / 2 > _BAND_RADIUS else _BAND_RADIUS
        columns = np.arange(column_count, dtype=np.int32)[:, None]
        reference_ids = np.insert(self._reference_ids, 0, -1)[:, None]  # Indexed by column.
        padded_row = np.full((1 + column_count, len(hypotheses)), _INFINITY, np.int32)
        row, diagonal_row = padded_row[1:], padded_row[:-1]
        row[:] = columns
        yield row
        previous_band = slice(None)
        for i, word_ids in enumerate(hypothesis_ids, 1):
            center = math.floor(i * slope)
            band = slice(max(0, center - radius), center + radius if i < hypothesis_length else None)
            costs = np.minimum(diagonal_row[band] + (reference_ids[band] != word_ids), row[band] + 1)
            row[previous_band] = _INFINITY
            row[band] = np.minimum.accumulate(costs - columns[band]) + columns[band]  # Adds the insertions.
            previous_band = band
            yield row


def _get_code_points(text: str) -> np.ndarray:
    return np.frombuffer(text.encode("utf-32-le"), np.int32)


def _align_words(hypothesis: str, reference: str, prefix_distance: PrefixDistance) -> _Alignment:
    """Backtrace the edit distance. Ties prefer a match or substitution, then a deletion, then an insertion."""
    i, j = len(hypothesis), len(reference)
    alignment = _Alignment([-1] * j, [True] * i, [True] * j)
    distance = prefix_distance(i, j)
    while i and j:
        cost = int(hypothesis[i - 1] != reference[j - 1])
        if prefix_distance(i - 1, j - 1) + cost == distance:
            i, j = i - 1, j - 1
            alignment.hypothesis_indices[j] = i
            alignment.hypothesis_errors[i] = alignment.reference_errors[j] = bool(cost)
            distance -= cost
            continue
        distance -= 1
        if prefix_distance(i - 1, j) == distance:
            i -= 1
        else:
            j -= 1
            alignment.hypothesis_indices[j] = i - 1
    return alignment


def _iterate_common_spans(hypothesis: str, reference: str) -> Iterator[tuple[int, int, int]]:
    """Yield the hypothesis start, reference start and length of each common span within the shift limits."""
    reference_indices = defaultdict(list)
    for index, word in enumerate(reference):
        reference_indices[word].append(index)
    for start, word in enumerate(hypothesis):
        for reference_start in reference_indices.get(word, ()):
            if abs(reference_start - start) > _MAX_SHIFT_DISTANCE:
                continue
            max_length = min(_MAX_SHIFT_LENGTH, len(hypothesis) - start, len(reference) - reference_start)
            for offset in range(max_length):
                if hypothesis[start + offset] != reference[reference_start + offset]:
                    break
                yield start, reference_start, offset + 1


def _iterate_shifts(hypothesis: str, reference: str, alignment: _Alignment) -> Iterator[_Shift]:
    """Yield the candidate shifts: those that move a misaligned span to a misaligned occurrence in `reference`."""
    hypothesis_indices, hypothesis_errors, reference_errors = alignment
    for start, reference_start, length in _iterate_common_spans(hypothesis, reference):
        if not any(hypothesis_errors[start : start + length]):
            continue
        if not any(reference_errors[reference_start : reference_start + length]):
            continue
        if start <= hypothesis_indices[reference_start] < start + length:
            continue
        previous_destination = None
        for index in range(reference_start - 1, reference_start + length):
            destination = hypothesis_indices[index] + 1 if index >= 0 else 0
            if destination != previous_destination:
                yield _Shift(start, length, destination)
            previous_destination = destination


def _apply_shift(words: str, shift: _Shift) -> str:
    start, length, destination = shift
    remainder = words[:start] + words[start + length :]
    index = destination - length if destination > start + length else destination
    return remainder[:index] + words[start : start + length] + remainder[index:]


def count_edits(hypothesis_words: Sequence[str], reference_words: Sequence[str]) -> int:
    """Return the number of shifts and single-word edits that turn `hypothesis_words` into `reference_words`."""
    characters = {word: chr(index) for index, word in enumerate({*hypothesis_words, *reference_words})}
    hypothesis = "".join(map(characters.__getitem__, hypothesis_words))
    reference = "".join(map(characters.__getitem__, reference_words))
    distance = Levenshtein.distance(hypothesis, reference)
    if distance < 2 or not hypothesis:
        return distance

    measure: _ExactDistance | _BandedDistance = _ExactDistance(reference)
    max_drift = distance + abs(len(hypothesis) - len(reference)) + 2
    if len(reference) >= _BAND_RADIUS and max_drift >= 2 * _BAND_RADIUS:  # The best path may leave the band.
        measure = _BandedDistance(reference)
        (distance,) = measure.compute_distances([hypothesis])

    common_word_count = (Counter(hypothesis) & Counter(reference)).total()
    min_distance = max(len(hypothesis), len(reference)) - common_word_count  # Over all word orders.
    shift_count = 0
    candidate_budget = _MAX_SHIFT_CANDIDATES
    while distance > min_distance + 1:  # Below that, a shift saves no more than it costs.
        alignment = _align_words(hypothesis, reference, measure.build_prefix_distance(hypothesis))
        shifts = list(islice(_iterate_shifts(hypothesis, reference, alignment), candidate_budget))
        candidate_budget -= len(shifts)
        if not shifts or not candidate_budget:
            break
        shifts.sort(key=lambda shift: (-shift.length, shift.start, shift.destination))  # The order for ties.
        candidates = [_apply_shift(hypothesis, shift) for shift in shifts]
        distances = measure.compute_distances(candidates)
        best_distance = min(distances)
        if best_distance >= distance:
            break
        hypothesis, distance = candidates[distances.index(best_distance)], best_distance
        shift_count += 1
    return shift_count + distance

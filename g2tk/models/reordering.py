"""Source reordering for PointerLevT: the oracle order from word alignments, and decoding an order from pointer scores.

This module imports no torch.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from g2tk.special_tokens import EOS_ID, NUM_SPECIAL_TOKENS, OOV_PLACEHOLDER_IDS, PAD_ID
from g2tk.text.vocabulary import AttachmentMasks

_MIN_DICE = 0.3  # Identical tokens have the similarity 1.
_CONTEXT_WEIGHT = 0.05  # Breaks ties by the similarity of the neighbours, then by relative position.
_POSITION_RADIX = 10_000  # A link is encoded as score * radix + position, so that one maximum finds both.


def _build_occurrence_matrix(token_ids: np.ndarray, vocab_size: int) -> sparse.csr_array:
    """Return the binary matrix [B, V] of the subwords that occur in each row of `token_ids`."""
    rows, positions = np.nonzero(token_ids >= NUM_SPECIAL_TOKENS)
    entries = np.ones(len(rows), np.float32), (rows, token_ids[rows, positions])
    return sparse.csr_array(entries, (len(token_ids), vocab_size)).minimum(1)


class DiceAligner:
    """Aligns source and target tokens that are identical, or that have a high Dice coefficient in the corpus."""

    def __init__(self, batches: Iterable[tuple[np.ndarray, np.ndarray]], attachment_masks: AttachmentMasks) -> None:
        """Count co-occurrences in `batches` of padded source and target ids."""
        self.attachment_masks = attachment_masks
        self.vocab_size = len(attachment_masks.attaches_left)
        matrices = [[_build_occurrence_matrix(side, self.vocab_size) for side in batch] for batch in batches]
        sources, targets = (sparse.vstack(side) for side in zip(*matrices, strict=True))
        cooccurrences = (sources.T @ targets).tocoo()
        totals = sources.sum(axis=0)[cooccurrences.row] + targets.sum(axis=0)[cooccurrences.col]
        dice = 2 * cooccurrences.data / (totals + 2)  # Smoothed, so that singletons do not look certain.
        is_link = dice >= _MIN_DICE
        pair_ids = cooccurrences.row[is_link].astype(np.int64) * self.vocab_size + cooccurrences.col[is_link]
        order = pair_ids.argsort()
        self._pair_ids = np.append(pair_ids[order], self.vocab_size**2)  # With a sentinel for `searchsorted`.
        self._dice = np.pad(dice[is_link][order], (0, 1))

    def _compute_similarity(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the similarity [B, S, T] of each source token and each target token."""
        source_ids, target_ids = source[:, :, None], target[:, None, :]
        pair_ids = source_ids * self.vocab_size + target_ids
        indices = self._pair_ids.searchsorted(pair_ids)
        is_identical = (source_ids == target_ids) & (source_ids >= OOV_PLACEHOLDER_IDS.start)
        return np.where(is_identical, 1.0, self._dice[indices] * (self._pair_ids[indices] == pair_ids))

    def compute_oracle_order(self, source: np.ndarray, target: np.ndarray) -> np.ndarray:
        """Return the permutation [B, S] that puts `source`, which runs from BOS to EOS, in the order of `target`.

        A word moves whole, to the position of its strongest link. An unaligned word follows its left neighbour.
        """
        batch_size, length = source.shape
        similarity = self._compute_similarity(source, target)
        source_fractions, target_fractions = (
            np.arange(ids.shape[1]) / (ids != PAD_ID).sum(axis=1, keepdims=True) for ids in (source, target)
        )
        context_scores = 1 - np.abs(source_fractions[:, :, None] - target_fractions[:, None, :])
        context_scores[:, 1:, 1:] += similarity[:, :-1, :-1]
        context_scores[:, :-1, :-1] += similarity[:, 1:, 1:]
        link_scores = (similarity + _CONTEXT_WEIGHT * context_scores) * (similarity > 0)
        links = np.zeros((batch_size, length))
        for row in range(batch_size):
            source_positions, target_positions = linear_sum_assignment(link_scores[row], maximize=True)
            scores = np.rint(link_scores[row, source_positions, target_positions] * 1000)
            links[row, source_positions] = (scores > 0) * (scores * _POSITION_RADIX + target_positions + 1)

        attaches_left, attaches_right = self.attachment_masks
        is_end = (source == EOS_ID) | (source == PAD_ID)
        is_word_start = (~attaches_left[source] & ~attaches_right[np.roll(source, 1, axis=1)]) | is_end
        is_word_start[:, :2] = True
        word_positions = np.maximum.reduceat(links.ravel(), np.flatnonzero(is_word_start)) % _POSITION_RADIX
        sort_keys = word_positions[is_word_start.cumsum() - 1].reshape(batch_size, length)
        last_aligned_positions = np.maximum.accumulate(np.arange(length) * (sort_keys > 0), axis=1)
        sort_keys = np.take_along_axis(sort_keys, last_aligned_positions, 1)
        sort_keys[is_end] = np.inf
        return sort_keys.argsort(axis=1, kind="stable")


def _follow_cycle(successors: list[int]) -> list[int]:
    """Return the cycle of `successors` that starts at 0."""
    cycle = [0]
    while successors[cycle[-1]]:
        cycle.append(successors[cycle[-1]])
    return cycle


def decode_order(successor_scores: np.ndarray, lengths: np.ndarray) -> np.ndarray:
    """Return permutations [B, S] from BOS to EOS, given `successor_scores` [B, S, S] and the unpadded `lengths` [B].

    An assignment gives every token a distinct successor, which a row-wise maximum would not. It can still form
    separate cycles, so each is spliced into the main one where that costs least (Karp 1979).
    """
    orders = np.tile(np.arange(successor_scores.shape[1]), (len(successor_scores), 1))
    for order, padded_scores, length in zip(orders, successor_scores, lengths.tolist(), strict=True):
        scores = padded_scores[: length - 1, 1:length]
        scores = np.concatenate([scores[:, -1:], scores[:, :-1]], axis=1)  # EOS takes BOS's column, to close the cycle.
        successors = linear_sum_assignment(scores, maximize=True)[1]
        while len(cycle := _follow_cycle(successors.tolist())) < length - 1:
            inside, outside = np.array(cycle)[:, None], np.setdiff1d(np.arange(length - 1), cycle)
            gains = scores[inside, successors[outside]] + scores[outside, successors[inside]]
            gains -= scores[inside, successors[inside]] + scores[outside, successors[outside]]
            inside_index, outside_index = np.unravel_index(gains.argmax(), gains.shape)
            swapped = [cycle[inside_index], outside[outside_index]]
            successors[swapped] = successors[swapped[::-1]]
        order[: length - 1] = cycle
    return orders

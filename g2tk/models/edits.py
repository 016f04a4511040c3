"""Edit operations on padded token ids, and the oracle that finds the best ones. This module imports no torch.

A draft [B, L] runs from BOS to EOS. An edit is a `keep_mask` [B, L], and the `insertion_counts` [B, L] of placeholders
after each kept token.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from g2tk.models.tensor_tree import TensorTree
from g2tk.special_tokens import BOS_ID, EOS_ID, INSERTION_PLACEHOLDER_ID, PAD_ID

MAX_INSERTION_COUNT = 31  # In one gap and one iteration.


def prepend_bos(token_ids: np.ndarray) -> np.ndarray:
    """Return `token_ids` [B, L] with a first column of BOS."""
    return np.concatenate([np.full((len(token_ids), 1), BOS_ID), token_ids], axis=1)


def get_deletable_mask(draft: np.ndarray) -> np.ndarray:
    """Return the mask [B, L] of the tokens of `draft` that are not BOS, EOS or padding."""
    return (draft != PAD_ID) & (draft != BOS_ID) & (draft != EOS_ID)


def get_keep_mask(draft: np.ndarray, delete_mask: np.ndarray) -> np.ndarray:
    """Return the mask [B, L] of the tokens of `draft` that remain when the deletable ones in `delete_mask` go."""
    return (draft != PAD_ID) & ~(get_deletable_mask(draft) & delete_mask)


def get_gap_mask(draft: np.ndarray, keep_mask: np.ndarray) -> np.ndarray:
    """Return the mask [B, L] of the tokens of `draft` after which placeholders can be inserted."""
    return keep_mask & (draft != EOS_ID)


def find_next_kept(keep_mask: np.ndarray) -> np.ndarray:
    """Return, for each position of `keep_mask` [B, L], the next kept position, or itself if there is none."""
    length = keep_mask.shape[1]
    positions = np.arange(length)
    kept_positions = np.where(keep_mask, positions, length)
    next_positions = np.full(keep_mask.shape, length)
    next_positions[:, :-1] = np.minimum.accumulate(kept_positions[:, :0:-1], axis=1)[:, ::-1]
    return np.where(next_positions < length, next_positions, positions)


@dataclass
class PlaceholderSequence(TensorTree):
    """A draft after deletion, with placeholders inserted. Each field is an array or a tensor [B, T]."""

    token_ids: Any
    draft_positions: Any  # A kept token's position in the draft. A placeholder has that of the token that it replaces.
    placeholder_offsets: Any  # 0 for a kept token, and 1, 2, ... for the placeholders after it.

    @classmethod
    def from_edits(
        cls, draft: np.ndarray, keep_mask: np.ndarray, insertion_counts: np.ndarray
    ) -> "PlaceholderSequence":
        """Apply `keep_mask` and `insertion_counts` to `draft`. All three are [B, L]."""
        span_lengths = keep_mask * (1 + insertion_counts)  # A span is a kept token and its placeholders.
        flat_lengths = span_lengths.ravel()
        span_indices = np.repeat(np.arange(flat_lengths.size), flat_lengths)
        offsets = np.arange(len(span_indices)) - (flat_lengths.cumsum() - flat_lengths)[span_indices]
        kept_positions = span_indices % draft.shape[1]
        last_deleted_positions = find_next_kept(keep_mask).ravel()[span_indices] - 1
        lengths = span_lengths.sum(axis=1)
        non_padding_mask = np.arange(lengths.max()) < lengths[:, None]
        sequence = cls(*np.zeros((3, *non_padding_mask.shape), np.int64))
        sequence.token_ids[non_padding_mask] = np.where(offsets, INSERTION_PLACEHOLDER_ID, draft.ravel()[span_indices])
        sequence.draft_positions[non_padding_mask] = np.maximum(
            kept_positions, np.minimum(kept_positions + offsets, last_deleted_positions)
        )
        sequence.placeholder_offsets[non_padding_mask] = offsets
        return sequence

    def find_placeholders(self) -> np.ndarray:
        """Return the indices [N] of the placeholders among the flattened positions."""
        return np.flatnonzero(self.placeholder_offsets)


class IterationResult(NamedTuple):
    keep_mask: np.ndarray
    insertion_counts: np.ndarray
    result: PlaceholderSequence  # With its placeholders filled.


def apply_iteration(
    draft: np.ndarray,
    delete_mask: np.ndarray,
    predict_counts: Callable[[np.ndarray], np.ndarray],
    predict_token_ids: Callable[[PlaceholderSequence, np.ndarray], np.ndarray],
) -> IterationResult:
    """Run one iteration of the Levenshtein Transformer: delete, insert placeholders, and fill them.

    Args:
        draft: [B, L] ids.
        delete_mask: [B, L]. BOS and EOS are kept even if it marks them.
        predict_counts: Maps the keep mask [B, L] to the insertion counts [B, L].
        predict_token_ids: Maps a sequence and the flat indices [N] of its placeholders to their token ids [N].
    """
    keep_mask = get_keep_mask(draft, delete_mask)
    insertion_counts = predict_counts(keep_mask)
    sequence = PlaceholderSequence.from_edits(draft, keep_mask, insertion_counts)
    indices = sequence.find_placeholders()
    if len(indices):
        sequence.token_ids.flat[indices] = predict_token_ids(sequence, indices)
    return IterationResult(keep_mask, insertion_counts, sequence)


def compute_oracle_edits(draft: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `keep_mask` and `insertion_counts` [B, L] of the fewest edits from `draft` to `target`.

    They keep a longest common subsequence. Both arguments run from BOS to EOS.
    """
    from rapidfuzz.distance import Indel

    keep_mask, matched_mask = draft != PAD_ID, target != PAD_ID
    draft_lengths, target_lengths = keep_mask.sum(axis=1).tolist(), matched_mask.sum(axis=1).tolist()
    for row, (draft_ids, target_ids) in enumerate(zip(draft.tolist(), target.tolist(), strict=True)):
        operations = Indel.editops(draft_ids[1 : draft_lengths[row] - 1], target_ids[1 : target_lengths[row] - 1])
        for operation, draft_index, target_index, *_ in operations.as_list():
            if operation == "delete":
                keep_mask[row, draft_index + 1] = False
            else:
                matched_mask[row, target_index + 1] = False
    gap_lengths = find_next_kept(matched_mask) - np.arange(target.shape[1]) - 1
    insertion_counts = np.zeros_like(draft)
    insertion_counts[keep_mask] = np.maximum(0, gap_lengths[matched_mask])
    return keep_mask, insertion_counts

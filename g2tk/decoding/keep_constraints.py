"""Lexical constraints for iterative refinement: words that must be in the output. Their tokens are protected."""

from collections.abc import Callable, Sequence

import numpy as np

from g2tk.decoding.base import EditStep, Hypothesis, SearchInput, pad_sequences
from g2tk.special_tokens import BOS_ID, CASE_MARKER_IDS, EOS_ID, UNK_ID
from g2tk.text.vocabulary import AttachmentMasks

_MAX_CANDIDATE_POSITIONS = 64  # For inserting a missing word.


def _find_boundaries(token_ids: Sequence[int], attachment_masks: AttachmentMasks) -> list[int]:
    """Return the indices from 0 to `len(token_ids)` at which no token attaches to its neighbour."""
    attaches_left, attaches_right = attachment_masks
    inner_boundaries = (
        index
        for index in range(1, len(token_ids))
        if not attaches_left[token_ids[index]] and not attaches_right[token_ids[index - 1]]
    )
    return sorted({0, *inner_boundaries, len(token_ids)})


def _find_occurrences(draft: Hypothesis, word_ids: list[int], verbatim: list[str], boundaries: list[int]) -> list[int]:
    """Return the start indices in `draft` of the word with `word_ids`, or of the `verbatim` word if there is one."""
    token_ids, length = draft.token_ids, len(word_ids)
    if verbatim:
        unknown_indices = [index for index, token_id in enumerate(token_ids) if token_id == UNK_ID]
        return [index for index, word in zip(unknown_indices, draft.verbatim_words, strict=True) if [word] == verbatim]
    return [
        index for index in boundaries if token_ids[index : index + length] == word_ids and index + length in boundaries
    ]


def protect_words(
    draft: Hypothesis, search_input: SearchInput, compute_deletion_logits: Callable[[np.ndarray], np.ndarray]
) -> list[bool]:
    """Return the mask of the tokens of `draft` that belong to the words that `search_input` must keep.

    A missing word is inserted into `draft`, at the position where `compute_deletion_logits`, which maps padded drafts
    [N, L] to logits [N, L], is lowest for its tokens.
    """
    protected_mask = [False] * len(draft.token_ids)
    remaining_verbatim = iter(search_input.keep_verbatim)
    for word_ids in search_input.keep_word_ids:
        token_ids = draft.token_ids
        verbatim = [next(remaining_verbatim)] if word_ids == [UNK_ID] else []
        if word_ids[0] == CASE_MARKER_IDS["title"] and token_ids[: len(word_ids) - 1] == word_ids[1:]:
            word_ids = word_ids[1:]  # The first word of a sentence has no case marker.
        length = len(word_ids)
        boundaries = _find_boundaries(token_ids, search_input.attachment_masks)
        occurrences = _find_occurrences(draft, word_ids, verbatim, boundaries)
        start = next((index for index in occurrences if not any(protected_mask[index : index + length])), None)
        if start is not None:
            protected_mask[start : start + length] = [True] * length
            continue

        candidates = boundaries[:: 1 + len(boundaries) // _MAX_CANDIDATE_POSITIONS]
        drafts = [[BOS_ID, *token_ids[:index], *word_ids, *token_ids[index:], EOS_ID] for index in candidates]
        logits = compute_deletion_logits(pad_sequences(drafts))
        _, start = min(
            (row[index + 1 : index + 1 + length].sum(), index) for row, index in zip(logits, candidates, strict=True)
        )
        draft.token_ids = [*token_ids[:start], *word_ids, *token_ids[start:]]
        rank = token_ids[:start].count(UNK_ID)
        draft.verbatim_words = [*draft.verbatim_words[:rank], *verbatim, *draft.verbatim_words[rank:]]
        inserted_mask = [start <= index < start + length for index in range(len(draft.token_ids))]
        draft.edit_steps.append(EditStep(token_ids, [False] * len(token_ids), draft.token_ids, inserted_mask))
        protected_mask[start:start] = [True] * length
    return protected_mask


def find_word_internal_gaps(
    draft: np.ndarray, protected_mask: np.ndarray, attachment_masks: AttachmentMasks
) -> np.ndarray:
    """Return the mask [B, L] of the tokens of `draft` whose following gap is inside a protected word."""
    attaches_left, attaches_right = attachment_masks
    is_attached = attaches_right[draft] | attaches_left[np.roll(draft, -1, axis=1)]
    return protected_mask & np.roll(protected_mask, -1, axis=1) & is_attached


def select_detached_tokens(
    token_ids: Sequence[int], protected_mask: Sequence[bool], attachment_masks: AttachmentMasks
) -> list[int]:
    """Return the indices of `token_ids`, without those of the tokens that would attach to a protected word."""
    attaches_left, attaches_right = attachment_masks
    indices: list[int] = []
    for index, token_id in enumerate(token_ids):
        if protected_mask[index]:
            while indices and not protected_mask[indices[-1]] and attaches_right[token_ids[indices[-1]]]:
                indices.pop()
        elif indices and protected_mask[indices[-1]] and attaches_left[token_id]:
            continue
        indices.append(index)
    return indices

"""Penalties and constraints on the next token of an autoregressive search.

The copy gate mixes probabilities, so a processor modifies probabilities in place, not logits. Zero bans a token.
"""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np

from g2tk.decoding.base import SearchInput, pad_sequences
from g2tk.decoding.inventory import ROOT_NODE, Inventory
from g2tk.runtime.base import DeviceTensor
from g2tk.special_tokens import EOS_ID, NON_OUTPUT_IDS, PAD_ID

_NON_OUTPUT_IDS = list(NON_OUTPUT_IDS)


class LogitsProcessor(Protocol):
    def __call__(self, probs: DeviceTensor, histories: np.ndarray, input_indices: np.ndarray) -> None:
        """Modify `probs` [N, V] for N hypotheses.

        `histories` [N, 1 + step] are their tokens from BOS on, and `input_indices` [N] index the search's inputs.
        """


def ban_special_tokens(probs: DeviceTensor, histories: np.ndarray, input_indices: np.ndarray) -> None:
    """A `LogitsProcessor` that bans padding and the other ids that never occur in a translation."""
    probs[:, _NON_OUTPUT_IDS] = 0


class RepetitionPenalty:
    """Subtracts `penalty` from the log-probability of a token that would repeat a bigram."""

    def __init__(self, penalty: float) -> None:
        self.factor = math.exp(-penalty)

    def __call__(self, probs: DeviceTensor, histories: np.ndarray, input_indices: np.ndarray) -> None:
        if histories.shape[1] > 2:
            rows, positions = np.nonzero(histories[:, :-1] == histories[:, -1:])
            probs[rows, histories[rows, positions + 1]] *= self.factor


class PrefixConstraint:
    """Forces each output to begin with its input's prefix, whose last word stays whole, and to be non-empty."""

    def __init__(self, inputs: Sequence[SearchInput]) -> None:
        self.prefixes = pad_sequences([item.prefix_ids for item in inputs])
        self.prefix_lengths = (self.prefixes != PAD_ID).sum(axis=1)
        self.continuation_ids = np.flatnonzero(inputs[0].attachment_masks.attaches_left)

    def __call__(self, probs: DeviceTensor, histories: np.ndarray, input_indices: np.ndarray) -> None:
        step = histories.shape[1] - 1
        if step > self.prefixes.shape[1]:
            return
        prefix_lengths = self.prefix_lengths[input_indices]
        probs[step < np.maximum(1, prefix_lengths), EOS_ID] = 0
        if step:
            probs[np.flatnonzero(prefix_lengths == step)[:, None], self.continuation_ids] = 0
        rows = np.flatnonzero(step < prefix_lengths)
        if len(rows):
            forced_ids = self.prefixes[input_indices[rows], step]
            forced_probs = probs[rows, forced_ids] + 1e-30
            probs[rows] = 0
            probs[rows, forced_ids] = forced_probs


class InventoryConstraint:
    """Allows only the words of `inventory`. EOS is always allowed from an input's `max_lengths` on."""

    def __init__(self, inventory: Inventory, max_lengths: np.ndarray) -> None:
        self.inventory = inventory
        self.max_lengths = max_lengths
        self._previous_nodes: dict[tuple[int, ...], int] = {}  # The trie node of each history of the previous step.

    def _get_node(self, history: tuple[int, ...]) -> int:
        if len(history) == 1:
            return ROOT_NODE
        return self.inventory.get_next_node(self._previous_nodes[history[:-1]], history[-1])

    def __call__(self, probs: DeviceTensor, histories: np.ndarray, input_indices: np.ndarray) -> None:
        keys = list(map(tuple, histories.tolist()))
        nodes = list(map(self._get_node, keys))
        self._previous_nodes = dict(zip(keys, nodes, strict=True))
        banned_mask = np.stack([self.inventory.get_banned_token_mask(node) for node in nodes])
        banned_mask[:, EOS_ID] &= histories.shape[1] - 1 < self.max_lengths[input_indices]
        probs[banned_mask] = 0

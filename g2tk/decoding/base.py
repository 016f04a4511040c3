"""The inputs and results of a search. A search sees token ids and a runtime, but no layers and no text.

Shapes throughout this package: B sentences, K hypotheses for each, S source positions, T target positions, V tokens.
"""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from g2tk.decoding.inventory import Inventory
from g2tk.runtime.base import Runtime
from g2tk.special_tokens import EOS_ID, PAD_ID
from g2tk.text.vocabulary import AttachmentMasks


@dataclass
class SearchInput:
    source_ids: list[int]
    max_output_length: int  # In tokens, after any prefix.
    attachment_masks: AttachmentMasks
    prefix_ids: Sequence[int] = ()
    draft_ids: Sequence[int] = ()
    keep_word_ids: Sequence[list[int]] = ()  # Each word that must be in the output.
    draft_verbatim: Sequence[str] = ()  # The word that each `UNK_ID` in `draft_ids` stands for.
    keep_verbatim: Sequence[str] = ()  # The same for `keep_word_ids`.
    inventory: Inventory | None = None
    is_traced: bool = False
    sample_index: int = 0  # Distinguishes several sampling runs for one source.

    def create_rng(self, seed: int) -> "np.random.Generator":
        """Return a generator that depends on `seed` and this input, but not on the rest of its batch."""
        return np.random.default_rng([seed, self.sample_index, zlib.crc32(np.array(self.source_ids).tobytes())])


class EditStep(NamedTuple):
    """One iteration of refinement, for a trace."""

    ids_before: list[int]
    deleted_mask: list[bool]
    ids_after: list[int]
    inserted_mask: list[bool]


@dataclass
class Hypothesis:
    token_ids: list[int]
    log_probability: float = 0.0
    score: float = 0.0  # The value that it is ranked by, with penalties and length normalization.
    step_count: int = 0  # Sequential steps or iterations of the search.
    edit_count: int = 0
    source_order: Sequence[int] = ()  # The permutation of the source's tokens, if the model reorders them.
    edit_steps: list[EditStep] = field(default_factory=list)
    verbatim_words: Sequence[str] = ()  # The word that each `UNK_ID` in `token_ids` stands for.


class Search(Protocol):
    def __call__(
        self, runtime: Runtime, inputs: Sequence[SearchInput], settings: Any, n_best: bool
    ) -> list[list[Hypothesis]]:
        """Return the hypotheses for each of `inputs`, best first. Without `n_best`, only the first is meaningful."""


def pad_sequences(sequences: Sequence[Sequence[int]]) -> np.ndarray:
    """Return `sequences` as a matrix, padded on the right with `PAD_ID`."""
    matrix = np.full((len(sequences), max(map(len, sequences))), PAD_ID, np.int64)
    for row, sequence in zip(matrix, sequences, strict=True):
        row[: len(sequence)] = sequence
    return matrix


def pad_sources(inputs: Sequence[SearchInput]) -> np.ndarray:
    """Return the source ids [B, S] of `inputs`, each followed by EOS."""
    return pad_sequences([[*item.source_ids, EOS_ID] for item in inputs])

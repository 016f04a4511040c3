"""The step loop and the batch of hypotheses that beam search and sampling share."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from g2tk.decoding.base import Hypothesis, SearchInput, pad_sources
from g2tk.decoding.logits_processors import (
    InventoryConstraint,
    LogitsProcessor,
    PrefixConstraint,
    RepetitionPenalty,
    ban_special_tokens,
)
from g2tk.decoding.settings import BeamSettings
from g2tk.models.tensor_tree import MASK_VALUE, TensorTree
from g2tk.runtime.base import DeviceTensor, Runtime
from g2tk.special_tokens import BOS_ID

NEG_INF = -1e9  # The log-probability of an inactive hypothesis.
_MAX_UNFINISHED_FRACTION = (
    0.88  # Removing finished sentences copies the cache, so it waits until this fraction is left.
)


def compute_log_probs(probs: np.ndarray) -> np.ndarray:
    """Return the logarithm of `probs`, with `NEG_INF` for 0."""
    return np.log(probs, out=np.full(probs.shape, NEG_INF, np.float32), where=probs > 0)


@dataclass
class HypothesisBatch(TensorTree):
    """The unfinished hypotheses, with one row for each sentence that is still in the batch."""

    input_indices: np.ndarray  # [B]
    source: np.ndarray  # [B, S]
    max_lengths: np.ndarray  # [B]
    is_finished: np.ndarray  # [B]
    histories: np.ndarray  # [B, K, 1 + step]: the tokens from BOS on.
    cumulative_log_probs: np.ndarray  # [B, K]
    cache_attention_mask: np.ndarray  # [B, K, C], additive: which of a sentence's C cached tokens are ancestors.


class AutoregressiveSearch(ABC):
    """Decodes `inputs` from `encoded_state`, the result of `encode_source`, with up to `beam_size` hypotheses each."""

    def __init__(
        self,
        runtime: Runtime,
        inputs: Sequence[SearchInput],
        encoded_state: TensorTree,
        settings: BeamSettings,
        beam_size: int,
        repeat_penalty: float,
    ) -> None:
        self.runtime = runtime
        self.state = encoded_state
        self.settings = settings
        self.beam_size = beam_size
        self.repeat_penalty = repeat_penalty
        self.finished_hypotheses: list[list[Hypothesis]] = [[] for _ in inputs]
        batch_size = len(inputs)
        self.batch = HypothesisBatch(
            input_indices=np.arange(batch_size),
            source=pad_sources(inputs),
            max_lengths=np.array([item.max_output_length + len(item.prefix_ids) for item in inputs]),
            is_finished=np.zeros(batch_size, bool),
            histories=np.full((batch_size, 1, 1), BOS_ID),
            cumulative_log_probs=np.zeros((batch_size, 1), np.float32),
            cache_attention_mask=np.zeros((batch_size, 1, 0), np.float32),
        )
        self._diagonal_mask = MASK_VALUE * (1 - np.eye(beam_size, dtype=np.float32))
        self._processors: list[LogitsProcessor] = [ban_special_tokens]
        if inputs[0].inventory:
            self._processors.append(InventoryConstraint(inputs[0].inventory, self.batch.max_lengths))
        if repeat_penalty:
            self._processors.append(RepetitionPenalty(repeat_penalty))
        self._processors.append(PrefixConstraint(inputs))

    @abstractmethod
    def run_step(self, step: int) -> None:
        """Extend or finish the hypotheses, which have `step` tokens, and update `batch.is_finished`."""

    def run_search(self) -> list[list[Hypothesis]]:
        """Return up to `beam_size` finished hypotheses for each input, best first."""
        for step in range(self.batch.max_lengths.max() + 1):
            self.run_step(step)
            rows = np.flatnonzero(~self.batch.is_finished)
            if not len(rows):
                break
            if len(rows) <= _MAX_UNFINISHED_FRACTION * len(self.batch.is_finished):
                self.select_rows(rows)
        return [
            sorted(hypotheses, key=lambda hypothesis: -hypothesis.score)[: self.beam_size]
            for hypotheses in self.finished_hypotheses
        ]

    def select_rows(self, rows: np.ndarray) -> None:
        """Remove all sentences from the batch except `rows`."""
        self.state = self.state.select_rows(rows)
        self.batch = self.batch.select_rows(rows)

    def compute_scores(self, log_probs: np.ndarray, length: int) -> np.ndarray:
        """Apply the word penalty and length normalization to the `log_probs` of hypotheses with `length` tokens."""
        return (log_probs - (self.settings.word_penalty or 0) * length) / length**self.settings.normalize

    def predict_next_tokens(self, step: int) -> tuple[DeviceTensor, np.ndarray]:
        """Return the processed next-token probabilities [N, V] of the N active hypotheses, and their mask [B, K]."""
        batch = self.batch
        batch_size, beam_size, cache_length = batch.cache_attention_mask.shape
        attention_mask = np.empty((batch_size, beam_size, cache_length + beam_size), np.float32)
        attention_mask[:, :, :cache_length] = batch.cache_attention_mask
        attention_mask[:, :, cache_length:] = self._diagonal_mask[:beam_size, :beam_size]
        batch.cache_attention_mask = attention_mask
        active_mask = (batch.cumulative_log_probs > NEG_INF / 2) & ~batch.is_finished[:, None]
        active_indices = np.flatnonzero(active_mask)
        last_token_ids = np.ascontiguousarray(batch.histories[:, :, -1])
        probs, self.state = self.runtime.run_function(
            "decode_step", last_token_ids, np.array([[step]]), attention_mask[:, None], active_indices, batch.source,
            self.state,
        )  # fmt: skip
        probs = probs[:, 0]
        histories, input_indices = batch.histories[active_mask], batch.input_indices[active_indices // beam_size]
        for process_probs in self._processors:
            process_probs(probs, histories, input_indices)
        return probs, active_mask

    def extend_hypotheses(self, parent_indices: np.ndarray, token_ids: np.ndarray, log_probs: np.ndarray) -> None:
        """Continue `parent_indices` [B, K] with `token_ids` [B, K], for the cumulative `log_probs` [B, K]."""
        batch, rows = self.batch, np.arange(len(parent_indices))[:, None]
        batch.histories = np.concatenate([batch.histories[rows, parent_indices], token_ids[:, :, None]], axis=2)
        batch.cache_attention_mask = batch.cache_attention_mask[rows, parent_indices]
        batch.cumulative_log_probs = log_probs
        self.state = self.state.reorder_hypotheses(parent_indices)

    def finish_hypotheses(self, rows: np.ndarray, beam_indices: np.ndarray, log_probs: np.ndarray, step: int) -> None:
        """Record the hypotheses at `rows` and `beam_indices` [N], whose `log_probs` [N] include EOS."""
        input_indices = self.batch.input_indices[rows].tolist()
        sequences = self.batch.histories[rows, beam_indices, 1:].tolist()
        scores = self.compute_scores(log_probs, step + 1).tolist()
        for index, token_ids, log_prob, score in zip(input_indices, sequences, log_probs.tolist(), scores, strict=True):
            repeated_bigram_count = len(token_ids) - 1 - len(set(pairwise(token_ids)))
            unpenalized_log_prob = log_prob + self.repeat_penalty * repeated_bigram_count
            self.finished_hypotheses[index].append(Hypothesis(token_ids, unpenalized_log_prob, score, step + 1))

"""Beam search with threshold pruning. Greedy search is a beam of 1."""

import math
from collections.abc import Sequence

import numpy as np

from g2tk.decoding.autoregressive import NEG_INF, AutoregressiveSearch, compute_log_probs
from g2tk.decoding.base import Hypothesis, SearchInput, pad_sources
from g2tk.decoding.sampling import Sampler
from g2tk.decoding.settings import BeamSettings
from g2tk.models.tensor_tree import TensorTree
from g2tk.runtime.base import Runtime
from g2tk.special_tokens import EOS_ID


class BeamSearch(AutoregressiveSearch):
    """With `n_best`, it continues until each sentence has `beam_size` finished hypotheses."""

    def __init__(
        self,
        runtime: Runtime,
        inputs: Sequence[SearchInput],
        encoded_state: TensorTree,
        settings: BeamSettings,
        n_best: bool,
    ) -> None:
        super().__init__(runtime, inputs, encoded_state, settings, settings.beam_size, settings.repeat_penalty or 0.0)
        self.n_best = n_best
        # An n-best list needs the runners-up, and an inventory can leave the best hypothesis no good continuation.
        self.pruning_margin = math.inf if n_best or inputs[0].inventory else settings.beam_margin
        self.best_scores = np.full(len(inputs), NEG_INF / 2)  # [B], of the finished hypotheses.
        self.is_best_final = np.zeros(len(inputs), bool)  # [B]: no active hypothesis is about to beat `best_scores`.

    def select_rows(self, rows: np.ndarray) -> None:
        super().select_rows(rows)
        self.best_scores = self.best_scores[rows]
        self.is_best_final = self.is_best_final[rows]

    def run_step(self, step: int) -> None:
        batch = self.batch
        probs, active_mask = self.predict_next_tokens(step)
        active_log_probs = batch.cumulative_log_probs[active_mask]
        eos_log_probs = np.full(active_mask.shape, NEG_INF, np.float32)
        eos_log_probs[active_mask] = active_log_probs + compute_log_probs(self.runtime.to_numpy(probs[:, EOS_ID]))
        probs[:, EOS_ID] = 0

        # The candidates are the `top_k` best tokens of each hypothesis. The best `beam_size` of those survive.
        top_probs, top_ids = self.runtime.find_topk(probs, self.beam_size)
        batch_size, top_k = len(active_mask), top_probs.shape[1]
        candidate_log_probs = np.full((*active_mask.shape, top_k), NEG_INF, np.float32)
        candidate_log_probs[active_mask] = active_log_probs[:, None] + compute_log_probs(top_probs)
        candidate_log_probs = candidate_log_probs.reshape(batch_size, -1)
        candidate_ids = np.zeros((*active_mask.shape, top_k), np.int64)
        candidate_ids[active_mask] = top_ids
        rows = np.arange(batch_size)[:, None]
        survivors = np.argsort(-candidate_log_probs, axis=1, kind="stable")[:, : self.beam_size]
        log_probs = candidate_log_probs[rows, survivors]

        is_at_max_length = step >= batch.max_lengths
        eos_is_in_beam = eos_log_probs >= log_probs[:, -1:]
        self._finish_best_hypotheses(eos_is_in_beam | is_at_max_length[:, None], eos_log_probs, step)

        log_probs = self._prune_beam(log_probs)
        survivors = survivors[:, : log_probs.shape[1]]
        self.extend_hypotheses(survivors // top_k, candidate_ids.reshape(batch_size, -1)[rows, survivors], log_probs)
        self._update_finished(log_probs[:, 0], is_at_max_length, step)

    def _prune_beam(self, log_probs: np.ndarray) -> np.ndarray:
        """Beam pruning: deactivate the hypotheses that are more than `pruning_margin` below their sentence's best.

        `log_probs` [B, K] are in descending order. The result lacks the columns in which no hypothesis is left.
        """
        is_kept = log_probs >= np.maximum(log_probs[:, :1] - self.pruning_margin, NEG_INF / 2)
        return np.where(is_kept, log_probs, NEG_INF)[:, : is_kept.sum(axis=1).max(initial=1)]

    def _finish_best_hypotheses(self, can_end: np.ndarray, eos_log_probs: np.ndarray, step: int) -> None:
        """Record the hypotheses in `can_end` [B, K] that the result needs."""
        can_end = can_end & (eos_log_probs > NEG_INF / 2)
        if not can_end.any():
            return
        scores = self.compute_scores(eos_log_probs, step + 1)
        is_new_best = scores > self.best_scores[:, None]
        # A search that continues only to fill an n-best list must not change the list's first entry.
        is_needed = ~(is_new_best & self.is_best_final[:, None]) if self.n_best else is_new_best
        end_mask = can_end & is_needed
        self.best_scores = np.maximum(self.best_scores, np.where(end_mask, scores, NEG_INF).max(axis=1))
        rows, beam_indices = np.nonzero(end_mask)
        self.finish_hypotheses(rows, beam_indices, eos_log_probs[end_mask], step)

    def _update_finished(self, best_log_probs: np.ndarray, is_at_max_length: np.ndarray, step: int) -> None:
        """Finish each sentence whose best active hypothesis could not win even by ending now at no cost."""
        reachable_scores = np.maximum(
            self.compute_scores(best_log_probs, step + 1),
            self.compute_scores(best_log_probs, step + min(2, self.beam_size)),
        )
        self.is_best_final |= self.best_scores >= reachable_scores
        is_complete = self.is_best_final
        if self.n_best:
            counts = np.array([len(self.finished_hypotheses[index]) for index in self.batch.input_indices])
            has_no_active_hypothesis = best_log_probs <= NEG_INF / 2
            is_complete = is_complete & ((counts >= self.beam_size) | has_no_active_hypothesis)
        self.batch.is_finished |= is_at_max_length | is_complete


def search_autoregressive(
    runtime: Runtime, inputs: Sequence[SearchInput], settings: BeamSettings, n_best: bool
) -> list[list[Hypothesis]]:
    """The `Search` for autoregressive models: sampling with `settings.output_sampling`, and otherwise beam search."""
    (encoded_state,) = runtime.run_function("encode_source", pad_sources(inputs))
    if settings.output_sampling:
        return Sampler(runtime, inputs, encoded_state, settings, settings.beam_size if n_best else 1).run_search()
    one_best_lists = BeamSearch(runtime, inputs, encoded_state, settings, n_best=False).run_search()
    if not n_best:
        return one_best_lists
    # The n-best search does not prune, so its best hypothesis can differ from the 1-best output, which must be first.
    n_best_lists = BeamSearch(runtime, inputs, encoded_state, settings, n_best=True).run_search()
    results = []
    for (best, *_), hypotheses in zip(one_best_lists, n_best_lists, strict=True):
        others = [other for other in hypotheses if other.score <= best.score and other.token_ids != best.token_ids]
        results.append([best, *others][: settings.beam_size])
    return results

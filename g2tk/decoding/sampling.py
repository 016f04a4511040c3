"""Ancestral sampling, with a temperature and a min-p threshold."""

from collections.abc import Sequence

import numpy as np

from g2tk.decoding.autoregressive import NEG_INF, AutoregressiveSearch, compute_log_probs
from g2tk.decoding.base import SearchInput
from g2tk.decoding.settings import BeamSettings, SamplingSettings
from g2tk.models.tensor_tree import TensorTree
from g2tk.runtime.base import Runtime
from g2tk.special_tokens import EOS_ID

_BUCKET_SIZE = 64
_FINISHED = -1


def sample_categorical(
    probs: np.ndarray, rows: np.ndarray, uniforms: np.ndarray, settings: SamplingSettings
) -> np.ndarray:
    """Return an index [M] for each of the `rows` [M] of the unnormalized `probs` [N, V].

    It inverts the row's cumulative distribution at `uniforms` [M], after the temperature and floor in `settings`.
    """
    if not len(rows):
        return np.zeros(0, np.int64)
    max_probs, size = probs.max(axis=1, keepdims=True), probs.shape[1]
    weights = probs * (probs >= max_probs * settings.sampling_floor) if settings.sampling_floor else probs
    if settings.temperature != 1:
        weights = (weights / max_probs) ** (1 / settings.temperature)
    # A cumulative sum over V is slow, so a bucket is sampled first, and then an index in that bucket.
    bucket_starts = np.arange(0, size, _BUCKET_SIZE)
    buckets, remainders = _invert_cdf(np.add.reduceat(weights, bucket_starts, axis=1)[rows], uniforms)
    indices = bucket_starts[buckets][..., None] + np.arange(_BUCKET_SIZE)
    bucket_weights = weights[rows[:, None], np.minimum(indices, size - 1)] * (indices < size)
    return bucket_starts[buckets] + _invert_cdf(bucket_weights, remainders)[0]


def _invert_cdf(weights: np.ndarray, quantiles: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the index along the last axis of `weights` at each of `quantiles`, and the quantile within that index."""
    cumulative_weights = weights.cumsum(axis=-1, dtype=np.float64)
    excess = cumulative_weights - quantiles[..., None] * cumulative_weights[..., -1:]
    indices = (excess > 0).argmax(axis=-1, keepdims=True)
    selected_weights = np.maximum(np.take_along_axis(weights, indices, -1), 1e-37)
    remainders = 1 - np.take_along_axis(excess, indices, -1) / selected_weights
    return indices[..., 0], remainders[..., 0].clip(0, 1 - 1e-9)


class Sampler(AutoregressiveSearch):
    """Draws `sample_count` samples for each input. Samples with equal tokens so far share one hypothesis."""

    def __init__(
        self,
        runtime: Runtime,
        inputs: Sequence[SearchInput],
        encoded_state: TensorTree,
        settings: BeamSettings,
        sample_count: int,
    ) -> None:
        super().__init__(runtime, inputs, encoded_state, settings, sample_count, repeat_penalty=0.0)
        self.rngs = [item.create_rng(settings.seed) for item in inputs]
        self.sample_beam_indices = np.zeros((len(inputs), sample_count), np.int64)  # A hypothesis, or `_FINISHED`.

    def select_rows(self, rows: np.ndarray) -> None:
        super().select_rows(rows)
        self.sample_beam_indices = self.sample_beam_indices[rows]

    def run_step(self, step: int) -> None:
        batch = self.batch
        device_probs, active_mask = self.predict_next_tokens(step)
        probs = self.runtime.to_numpy(device_probs)

        # These arrays have one entry for each unfinished sample.
        is_unfinished = self.sample_beam_indices != _FINISHED
        rows, parent_indices = np.nonzero(is_unfinished)[0], self.sample_beam_indices[is_unfinished]
        prob_rows = active_mask.cumsum().reshape(active_mask.shape)[rows, parent_indices] - 1
        uniforms = np.stack([self.rngs[index].random(self.beam_size) for index in batch.input_indices])[is_unfinished]
        token_ids = sample_categorical(probs, prob_rows, uniforms, self.settings)
        token_ids[step >= batch.max_lengths[rows]] = EOS_ID
        token_log_probs = compute_log_probs(probs[prob_rows, token_ids] + 1e-30)
        log_probs = batch.cumulative_log_probs[rows, parent_indices] + token_log_probs
        is_eos = token_ids == EOS_ID
        self.finish_hypotheses(rows[is_eos], parent_indices[is_eos], log_probs[is_eos], step)

        # Each distinct pair of a parent and a token becomes one hypothesis, represented by its first sample.
        pair_ids = (prob_rows * probs.shape[1] + token_ids)[~is_eos]
        _, first_indices, hypothesis_indices = np.unique(pair_ids, return_index=True, return_inverse=True)
        representatives = np.flatnonzero(~is_eos)[first_indices]
        hypothesis_rows = rows[representatives]
        beam_indices = np.arange(len(representatives)) - np.searchsorted(hypothesis_rows, hypothesis_rows)
        next_beam_indices = np.full(len(rows), _FINISHED)
        next_beam_indices[~is_eos] = beam_indices[hypothesis_indices]
        self.sample_beam_indices[is_unfinished] = next_beam_indices
        batch.is_finished = self.sample_beam_indices.max(axis=1) == _FINISHED

        def scatter_to_beams(values: np.ndarray, fill_value: float) -> np.ndarray:
            matrix = np.full((len(active_mask), 1 + beam_indices.max(initial=0)), fill_value, values.dtype)
            matrix[hypothesis_rows, beam_indices] = values[representatives]
            return matrix

        self.extend_hypotheses(
            scatter_to_beams(parent_indices, 0),
            scatter_to_beams(token_ids, EOS_ID),
            scatter_to_beams(log_probs, NEG_INF),
        )

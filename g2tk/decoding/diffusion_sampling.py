"""Diffusion sampling: choose a length, start from noise, and repeatedly round to tokens and add less noise."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from g2tk.decoding.base import Hypothesis, SearchInput, pad_sources
from g2tk.decoding.settings import DiffusionSamplingSettings
from g2tk.runtime.base import Runtime
from g2tk.special_tokens import EOS_ID, MIN_OUTPUT_ID

_LENGTH_PRIOR_WEIGHT = 0.3  # Of the length predictor's log-probability, beside that of the tokens at that length.


class DiffusionSampler:
    """Token ids, log-probabilities and masks are [B, T]. The latents x_t and x_0 are [B, T, D]."""

    def __init__(self, runtime: Runtime, inputs: Sequence[SearchInput], settings: DiffusionSamplingSettings) -> None:
        self.runtime = runtime
        self.inputs = inputs
        self.settings = settings
        self.rngs = [item.create_rng(settings.seed) for item in inputs]
        schedule = runtime.run_function("get_noise_schedule", np.ones(1, np.float32))
        alphas_cumprod, (self.noise_scale,), (absorbing,) = map(runtime.to_numpy, schedule)
        self.is_absorbing = bool(absorbing)
        timesteps = np.linspace(len(alphas_cumprod) - 1, 0, min(settings.steps, len(alphas_cumprod)), endpoint=False)
        self.alphas_cumprod = alphas_cumprod[np.ceil(timesteps).astype(int)].tolist()
        self.hidden_size = self._embed_x_0(np.full((1, 1), EOS_ID)).shape[2]
        length, length_scale, self.source_state = runtime.run_function("encode_source", pad_sources(inputs))
        self.predicted_lengths = runtime.to_numpy(length)[:, 0] * (settings.length_ratio or 1)
        self.length_scales = runtime.to_numpy(length_scale)[:, 0]

    def _embed_x_0(self, token_ids: np.ndarray) -> np.ndarray:
        return self.runtime.to_numpy(self.runtime.run_function("embed_x_0", token_ids)[0])

    def _sample_gaussian_noise(self, lengths: np.ndarray) -> np.ndarray:
        noise = np.zeros((len(lengths), lengths.max(), self.hidden_size), np.float32)
        for row, rng, length in zip(noise, self.rngs, lengths, strict=True):
            rng.standard_normal(dtype=np.float32, out=row[:length])
        return noise * self.noise_scale

    def _sample_gumbel_noise(self, lengths: np.ndarray) -> np.ndarray:
        """Return noise [B, T] for choices that are otherwise made by confidence, so that seeds differ."""
        noise = np.zeros((len(lengths), lengths.max()))
        for row, rng, length in zip(noise, self.rngs, lengths, strict=True):
            row[:length] = rng.gumbel(size=length)
        return noise * self.settings.choice_noise

    def _round_to_tokens(
        self, x_t: np.ndarray, non_padding_mask: np.ndarray, unmasked: np.ndarray, alpha_cumprod: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Return the most probable tokens and their log-probabilities, at the positions that can still change."""
        token_ids, log_probs = np.zeros(non_padding_mask.shape, np.int64), np.zeros(non_padding_mask.shape, np.float32)
        indices = np.flatnonzero(non_padding_mask & ~unmasked if self.is_absorbing else non_padding_mask)
        if len(indices):
            alphas = np.full((len(x_t), 1, 1), alpha_cumprod, np.float32)
            masks = non_padding_mask.astype(np.float32), unmasked.astype(np.float32)
            (probs,) = self.runtime.run_function("predict_tokens", x_t, *masks, alphas, indices, self.source_state)
            probs[:, :, :MIN_OUTPUT_ID] = 0
            top_probs, top_ids = self.runtime.find_topk(probs, 1)
            token_ids.flat[indices] = top_ids.ravel()
            log_probs.flat[indices] = np.log(top_probs.ravel() + 1e-30)
        return token_ids, log_probs

    def _run_length_beam(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Run the first step for each candidate length. Return the best length [B], its x_t, tokens and log-probs."""
        beam_size = self.settings.length_beam
        candidates = np.floor(self.predicted_lengths - beam_size / 2 + 1) + np.arange(beam_size)[:, None]
        candidates = candidates.clip(1, [item.max_output_length for item in self.inputs]).astype(int)  # [beam, B]
        x_t = self._sample_gaussian_noise(candidates[-1])
        token_ids, log_probs = np.zeros((beam_size, *x_t.shape[:2]), np.int64), np.zeros((beam_size, *x_t.shape[:2]))
        for rank, lengths in enumerate(candidates):
            max_length = lengths.max()
            non_padding_mask = np.arange(max_length) < lengths[:, None]
            unmasked = non_padding_mask & (not self.is_absorbing)
            token_ids[rank, :, :max_length], log_probs[rank, :, :max_length] = self._round_to_tokens(
                x_t[:, :max_length].copy(), non_padding_mask, unmasked, self.alphas_cumprod[0]
            )
        scores = log_probs.sum(axis=2) * self.predicted_lengths / candidates
        scores -= _LENGTH_PRIOR_WEIGHT * np.abs(candidates - self.predicted_lengths) / self.length_scales
        scores += self._sample_gumbel_noise(np.full(len(self.inputs), beam_size)).T
        best = scores.argmax(axis=0), np.arange(len(self.inputs))
        max_length = candidates[best].max()
        return candidates[best], x_t[:, :max_length], token_ids[best][:, :max_length], log_probs[best][:, :max_length]

    def run_search(self) -> list[Hypothesis]:
        """Return one sample for each input."""
        lengths, x_t, token_ids, log_probs = self._run_length_beam()
        non_padding_mask = unmasked = np.arange(lengths.max()) < lengths[:, None]
        for previous_alpha, alpha in pairwise(self.alphas_cumprod):
            x_0 = self._embed_x_0(token_ids)
            noise = (x_t - previous_alpha**0.5 * x_0) / (1 - previous_alpha) ** 0.5
            if self.settings.sampler == "ddpm":  # The posterior resamples this fraction of the noise's variance.
                fraction = (1 - previous_alpha / alpha) / (1 - previous_alpha)
                noise = (1 - fraction) ** 0.5 * noise + fraction**0.5 * self._sample_gaussian_noise(lengths)
            x_t = (alpha**0.5 * x_0 + (1 - alpha) ** 0.5 * noise).astype(np.float32)
            if self.is_absorbing:  # The most confident positions are unmasked first.
                costs = np.where(non_padding_mask, -log_probs - self._sample_gumbel_noise(lengths), np.inf)
                unmasked = costs.argsort(axis=1).argsort(axis=1) < np.ceil(alpha * lengths)[:, None]
            new_token_ids, new_log_probs = self._round_to_tokens(x_t, non_padding_mask, unmasked, alpha)
            is_fixed = unmasked & self.is_absorbing
            token_ids = np.where(is_fixed, token_ids, new_token_ids)
            log_probs = np.where(is_fixed, log_probs, new_log_probs)
        rows = zip(token_ids.tolist(), lengths.tolist(), log_probs.sum(axis=1).tolist(), strict=True)
        step_count = len(self.alphas_cumprod)
        return [Hypothesis(ids[:length], log_prob, log_prob / length, step_count) for ids, length, log_prob in rows]


def sample_diffusion(
    runtime: Runtime, inputs: Sequence[SearchInput], settings: DiffusionSamplingSettings, n_best: bool
) -> list[list[Hypothesis]]:
    """The `Search` for diffusion models."""
    return [[hypothesis] for hypothesis in DiffusionSampler(runtime, inputs, settings).run_search()]

"""DiffuSeq (Gong et al. 2022), and unconditional diffusion, which is DiffuSeq without the source.

One stack runs over the source followed by the target, and only the target is noised. The source does not attend to the
target, so its keys and values are computed once for all steps. As in DiffuSeq-v2 (Gong et al. 2023), noising can also
move a position to an absorbing state, in which it is masked.
"""

from dataclasses import dataclass

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from g2tk.models.base import ExportInputs, Losses, Model
from g2tk.models.layers import (
    KeyValueCache,
    TiedEmbedding,
    TransformerStack,
    cast_to_autocast_dtype,
    compute_padding_bias,
    get_positions,
)
from g2tk.models.losses import compute_cross_entropy, compute_masked_mean
from g2tk.models.output_layer import TokenPrediction
from g2tk.models.rng import sample_normal, sample_uniform
from g2tk.models.sampled_softmax import SampledVocabulary
from g2tk.models.settings import DiffusionSettings
from g2tk.models.tensor_tree import MASK_VALUE, TensorTree
from g2tk.special_tokens import EOS_ID, PAD_ID

_LENGTH_LOSS_WEIGHT = 0.1


def compute_sqrt_betas(step_count: int) -> np.ndarray:
    """Return the betas [step_count] of the square-root noise schedule (Li et al. 2022)."""
    alphas_cumprod = 1 - np.sqrt(np.arange(step_count + 1) / step_count + 0.0001)
    return np.minimum(1 - alphas_cumprod[1:] / alphas_cumprod[:-1], 0.999)


def compute_alphas_cumprod(step_count: int) -> np.ndarray:
    """Return the fraction [step_count] of the variance that is still signal after each step."""
    return np.cumprod(1 - compute_sqrt_betas(step_count))


@dataclass
class SourceState(TensorTree):
    states: Tensor  # [B, S, D]
    relative_positions: Tensor  # [B, S]: where each token falls in the target, from 0 to 1.
    fertility: Tensor  # [B, S]: the expected number of target tokens for each token.
    padding_bias: Tensor  # [B, 1, 1, S]
    kv_cache: list[KeyValueCache]


class DiffuSeq(Model):
    alphas_cumprod: Tensor

    def __init__(self, settings: DiffusionSettings, vocab_size: int) -> None:
        super().__init__()
        hidden_size = settings.dim_emb
        self.settings = settings
        self.embedding = TiedEmbedding(settings, vocab_size)
        self.transformer = TransformerStack(settings, settings.dec_depth)
        self.fertility_head = nn.Linear(hidden_size, 1)
        self.length_log_scale = nn.Parameter(torch.zeros(1))
        self.time_proj = nn.Linear(hidden_size, hidden_size)
        self.mask_embedding = nn.Parameter(torch.randn(hidden_size) * 0.5)
        self.x_0_proj = nn.Linear(hidden_size, hidden_size)
        alphas_cumprod = compute_alphas_cumprod(settings.diffusion_steps)
        self.register_buffer("alphas_cumprod", torch.from_numpy(alphas_cumprod).float())

    def embed_x_0(self, token_ids: Tensor) -> tuple[Tensor]:
        """Return the noise-free latents [B, T, D] of `token_ids`. Each has unit variance, so none is near 0."""
        embeddings = F.embedding(token_ids, self.embedding.weight)
        return (embeddings * embeddings.square().mean(-1, keepdim=True).rsqrt(),)

    def _compute_rounding_logits(self, latents: Tensor, sampled: SampledVocabulary | None) -> Tensor:
        """Return the dot products of `latents` with each token's x_0. The largest is the nearest."""
        weight = F.embedding(sampled.token_ids, self.embedding.weight) if sampled else self.embedding.weight
        scales = weight.square().mean(-1).rsqrt()
        if self.training:
            return F.linear(latents, weight * scales[:, None], sampled.logit_offsets if sampled else None)
        return F.linear(latents, weight) * scales  # The same, in a form whose weight can be exported as int8.

    def encode_source(self, source: Tensor) -> tuple[Tensor, Tensor, SourceState]:
        """Return the location and scale [B, 1] of a Laplace distribution of the target length, and the source state."""
        padding_bias = compute_padding_bias(source)
        states, kv_cache = self.transformer(self.embedding(source), padding_bias)
        fertility = F.softplus(self.fertility_head(states)[..., 0].float() + 0.5) * (source != PAD_ID)
        length = fertility.sum(1, keepdim=True)
        relative_positions = (fertility.cumsum(1) - fertility / 2) / length
        length_scale = self.length_log_scale.exp() * length.sqrt()
        return length, length_scale, SourceState(states, relative_positions, fertility, padding_bias, kv_cache)

    def _predict_x_0(
        self, x_t: Tensor, non_padding_mask: Tensor, unmasked: Tensor, alpha_cumprod: Tensor, source: SourceState
    ) -> tuple[Tensor, Tensor]:
        """Return the predicted x_0 [B, T, D], and the latents whose rounding gives the token logits."""
        positions, hidden_size = get_positions(non_padding_mask), self.settings.dim_emb
        # Soft copy: each target position starts from the source states whose relative position is near its own.
        source_positions = source.relative_positions * non_padding_mask.sum(1, keepdim=True)
        distances = (positions + 0.5)[:, :, None] - source_positions[:, None, :]
        copy_scores = -distances.square() + (source.fertility + 1e-6).log()[:, None, :]
        copy_scores = copy_scores + 100 * source.padding_bias[:, 0]
        with torch.autocast(x_t.device.type, enabled=False):
            copied_states = copy_scores.softmax(-1) @ source.states.float()

        variance = (1 - alpha_cumprod) * self.settings.noise_scale**2
        time_embedding = self.time_proj(self.embedding.compute_position_encoding(100 * (1 - alpha_cumprod[:, 0])))
        unmasked = unmasked[..., None]
        x = unmasked * x_t * (alpha_cumprod.sqrt() / (alpha_cumprod + variance)) + (1 - unmasked) * self.mask_embedding
        x = x + copied_states + self.embedding.compute_position_encoding(positions) + time_embedding
        bias = torch.cat([source.padding_bias, ((1 - non_padding_mask) * MASK_VALUE)[:, None, None, :]], -1)
        states, _ = self.transformer(self.embedding.dropout(cast_to_autocast_dtype(x)), bias, past=source.kv_cache)
        x_0 = self.x_0_proj(states)
        if self.settings.diffusion_loss == "mse":
            return x_0, x_0 * hidden_size**-0.5
        # The likelihood of x_t under each token is known exactly, so the model need only add the prior from context.
        likelihood_term = unmasked * x_t * (alpha_cumprod.sqrt() / variance).clamp(max=20 / hidden_size)
        return x_0, x_0 * hidden_size**-0.5 + likelihood_term

    def predict_tokens(
        self,
        x_t: Tensor,
        non_padding_mask: Tensor,
        unmasked: Tensor,
        alpha_cumprod: Tensor,
        output_indices: Tensor,
        source: SourceState,
    ) -> tuple[Tensor]:
        """Return the token probabilities [N, 1, V] at the flat `output_indices` [N].

        Args:
            x_t: The noisy latents [B, T, D].
            non_padding_mask: [B, T], 0.0 at padding and 1.0 elsewhere.
            unmasked: [B, T], 0.0 at positions in the absorbing state and 1.0 elsewhere.
            alpha_cumprod: The step's signal fraction [B, 1, 1].
            output_indices: Indices of the flattened [B * T] positions.
            source: The state from `encode_source`.
        """
        _, latents = self._predict_x_0(x_t, non_padding_mask, unmasked, alpha_cumprod, source)
        selected_latents = latents.flatten(0, 1).index_select(0, output_indices)[:, None]
        return (self._compute_rounding_logits(selected_latents, None).float().softmax(-1),)

    def get_noise_schedule(self, one: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return `alphas_cumprod`, `noise_scale` and `absorbing` as tensors. A graph needs an input: `one` is [1.0]."""
        return one * self.alphas_cumprod, one * self.settings.noise_scale, one * float(self.settings.absorbing)

    def q_sample(self, target: Tensor, alpha_cumprod: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Noise the ids `target` [B, T] to `alpha_cumprod` [B, 1, 1]. Return x_0, x_t and the unmasked positions."""
        (x_0,) = self.embed_x_0(target)
        x_t = alpha_cumprod.sqrt() * x_0 + (1 - alpha_cumprod).sqrt() * self.settings.noise_scale * sample_normal(x_0)
        unmasked_probability = alpha_cumprod[:, 0] if self.settings.absorbing else 1
        return x_0, x_t, (sample_uniform(target) < unmasked_probability).float()

    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        (x_0,) = self.embed_x_0(source)
        ones, alpha_cumprod = torch.ones(source.shape), torch.full((len(source), 1, 1), 0.5)
        return {
            "encode_source": (source,),
            "embed_x_0": (source,),
            "predict_tokens": (x_0, ones, ones, alpha_cumprod, source[0], self.encode_source(source)[2]),
            "get_noise_schedule": (torch.ones(1),),
        }

    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        length, length_scale, source_state = self.encode_source(source)
        target = target.masked_fill(target == EOS_ID, PAD_ID)[:, :-1]
        non_padding_mask = target != PAD_ID
        length_loss = (length - non_padding_mask.sum(1, keepdim=True)).abs() / length_scale + length_scale.log()
        timesteps = (sample_uniform(source, len(source), 1, 1) * (len(self.alphas_cumprod) - 1)).round().long()
        alpha_cumprod = self.alphas_cumprod[timesteps]
        x_0, x_t, unmasked = self.q_sample(target, alpha_cumprod)
        predicted_x_0, latents = self._predict_x_0(x_t, non_padding_mask.float(), unmasked, alpha_cumprod, source_state)
        losses = {"length": _LENGTH_LOSS_WEIGHT * length_loss.mean()}
        if self.settings.diffusion_loss == "mse":
            losses["mse"] = compute_masked_mean((predicted_x_0 - x_0).square().mean(-1), non_padding_mask)
            latents = x_0 * self.settings.dim_emb**-0.5
        sampled = self.embedding.sample_vocabulary(source, target)
        prediction = TokenPrediction(self._compute_rounding_logits(latents, sampled), sampled=sampled)
        return losses | {"rounding": compute_cross_entropy(prediction, target, self.settings.label_smoothing)}


class UnconditionalDiffusion(DiffuSeq):
    def encode_source(self, source: Tensor) -> tuple[Tensor, Tensor, SourceState]:
        """Encode an empty sentence for each row of `source`."""
        return super().encode_source(source[:, :1] * 0 + EOS_ID)

"""The copy gate: a pointer-generator that mixes a softmax over the vocabulary with attention over the source.

P(token) = p_gen * softmax(logits)[token] + (1 - p_gen) * (sum of copy_attention over its source positions)
"""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor, nn

from g2tk.models.layers import TiedEmbedding
from g2tk.models.sampled_softmax import SampledVocabulary
from g2tk.models.tensor_tree import MASK_VALUE
from g2tk.special_tokens import PAD_ID

_MAX_COPY_ATTENTION_SIZE = 64


class CopyDistribution(NamedTuple):
    p_gen: Tensor  # [B, T, 1]: the probability of generating from the vocabulary.
    copy_attention: Tensor  # [B, T, S]


class CopyGate(nn.Module):
    """One attention head over the source, and a sigmoid gate between generating and copying."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.attention_size = min(hidden_size, _MAX_COPY_ATTENTION_SIZE)
        self.q_proj = nn.Linear(hidden_size, self.attention_size, bias=False)
        self.k_proj = nn.Linear(hidden_size, self.attention_size, bias=False)
        self.p_gen_proj = nn.Linear(hidden_size, 1)

    def forward(self, states: Tensor, keys: Tensor, source: Tensor) -> CopyDistribution:
        """`states` [B, T, D] are the decoder's, `keys` are `k_proj` of the encoder's, and `source` [B, S] has ids."""
        queries = self.q_proj(states).float()
        p_gen = self.p_gen_proj(states).float().sigmoid()
        with torch.autocast(states.device.type, enabled=False):
            scores = queries @ keys.float().transpose(1, 2) * self.attention_size**-0.5
        padding_bias = ((source == PAD_ID).float() * MASK_VALUE)[:, None, :]
        return CopyDistribution(p_gen, (scores + padding_bias).softmax(-1))


@dataclass
class TokenPrediction:
    """The output distribution at [B, T] positions, before generating and copying are mixed."""

    logits: Tensor  # [B, T, V], or [B, T, N] over the `sampled` tokens.
    copy: CopyDistribution | None = None
    source: Tensor | None = None  # [B, S]: the ids that `copy` refers to.
    sampled: SampledVocabulary | None = None

    def compute_probs(self) -> Tensor:
        """Return the probabilities of the tokens, in the shape of `logits`."""
        generation_probs = self.logits.float().softmax(-1)
        if self.copy is None or self.source is None:
            return generation_probs
        p_gen, copy_attention = self.copy
        source_indices = self.sampled.indices[self.source] if self.sampled else self.source
        return (generation_probs * p_gen).scatter_add(
            2, source_indices[:, None, :].expand_as(copy_attention), copy_attention * (1 - p_gen)
        )


def predict_at_indices(
    flat_indices: Tensor,
    states: Tensor,
    embedding: TiedEmbedding,
    copy: CopyDistribution | None,
    source: Tensor,
    sampled: SampledVocabulary | None = None,
) -> TokenPrediction:
    """Apply the output layer to only N of the `states` [B, T, D], and return it as N sentences of length 1.

    `flat_indices` [N] index the flattened [B * T] positions. `copy` and `source` are those of the whole batch.
    """

    def select_indices(tensor: Tensor) -> Tensor:
        return tensor.flatten(0, 1).index_select(0, flat_indices)[:, None]

    selected_source = select_indices(source[:, None].expand(-1, states.shape[1], -1))[:, 0]
    logits = embedding.compute_logits(select_indices(states), sampled)
    selected_copy = CopyDistribution(*map(select_indices, copy)) if copy else None
    return TokenPrediction(logits, selected_copy, selected_source, sampled)

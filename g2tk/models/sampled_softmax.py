"""Sampled softmax: in training, the output layer scores only a subset of the vocabulary."""

import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from g2tk.models.rng import sample_uniform


@dataclass
class SampledVocabulary:
    """A batch's own tokens, and a uniform sample of the others that is weighted to represent them all."""

    token_ids: Tensor  # [N]
    logit_offsets: Tensor  # [N]: the log importance weights.
    indices: Tensor  # [V]: the index in `token_ids` of each token that is in it.


def sample_vocabulary(vocab_size: int, sample_count: int, *batches: Tensor) -> SampledVocabulary | None:
    """Return the ids in `batches` and about `sample_count` other tokens, or None if that would save little."""
    if not 0 < 2 * sample_count < vocab_size:
        return None
    in_batch = torch.zeros(vocab_size, dtype=torch.bool, device=batches[0].device)
    for batch in batches:
        in_batch[batch] = True
    batch_token_count = int(in_batch.sum())
    # A CPU compiles a kernel for each size, so the size is rounded.
    size_unit = 2 ** max(0, sample_count.bit_length() - 2)
    size = min(vocab_size, (batch_token_count + sample_count + size_unit // 2) // size_unit * size_unit)
    token_ids = (sample_uniform(in_batch) + in_batch).topk(size, sorted=False).indices.sort().values
    log_weight = math.log(max(1, vocab_size - batch_token_count) / max(1, size - batch_token_count))
    indices = torch.searchsorted(token_ids, torch.arange(vocab_size, device=token_ids.device))
    return SampledVocabulary(token_ids, ~in_batch[token_ids] * log_weight, indices)


def compute_output_logits(states: Tensor, weight: Tensor, bias: Tensor, sampled: SampledVocabulary | None) -> Tensor:
    """Apply the output layer `weight` [V, D] and `bias` [V] to `states`, for the `sampled` tokens or for all."""
    if sampled:
        weight = F.embedding(sampled.token_ids, weight)
        bias = bias[sampled.token_ids] + sampled.logit_offsets
    return F.linear(states, weight, bias)

"""Forced decoding: the log-probability that an autoregressive model gives to existing translations."""

import math
from collections.abc import Sequence

import numpy as np

from g2tk.decoding.base import SearchInput, pad_sequences, pad_sources
from g2tk.models.tensor_tree import MASK_VALUE
from g2tk.runtime.base import Runtime
from g2tk.special_tokens import BOS_ID, EOS_ID, PAD_ID


def score_targets(runtime: Runtime, inputs: Sequence[SearchInput]) -> list[float]:
    """Return the log-probability of the `prefix_ids` of each of `inputs` as a whole translation, from one step."""
    source = pad_sources(inputs)
    decoder_input = pad_sequences([[BOS_ID, *item.prefix_ids] for item in inputs])
    target = pad_sequences([[*item.prefix_ids, EOS_ID] for item in inputs])
    length, non_padding_mask = target.shape[1], target != PAD_ID
    causal_mask = np.triu(np.full((1, 1, length, length), MASK_VALUE, np.float32), 1)
    (state,) = runtime.run_function("encode_source", source)
    probs, _ = runtime.run_function(
        "decode_step",
        decoder_input,
        np.arange(length)[None],
        causal_mask,
        np.flatnonzero(non_padding_mask),
        source,
        state,
    )
    target_probs = np.ones(target.shape, np.float32)
    target_probs[non_padding_mask] = runtime.to_numpy(probs[np.arange(len(probs)), 0, target[non_padding_mask]])
    return [math.fsum(row) for row in np.log(target_probs + 1e-30)]  # An exact sum is independent of the padding.

"""The special tokens that a Hugging Face model expects around its source and before its target."""

import json
from dataclasses import asdict, dataclass

import torch
from torch import Tensor, nn

from g2tk.special_tokens import INSERTION_PLACEHOLDER_ID, PAD_ID

EXTRA_TOKEN_ID = INSERTION_PLACEHOLDER_ID  # Autoregressive models do not use it, so it can hold a language code.


@dataclass(frozen=True)
class Framing:
    """Token ids to add to a sentence pair.

    Attributes:
        source_prefix: The ids before the source's tokens.
        source_suffix: The ids after the source's tokens, including any end-of-sentence token.
        decoder_prefix: The decoder's input before the first target token. It is never empty.
    """

    source_prefix: list[int]
    source_suffix: list[int]
    decoder_prefix: list[int]

    @classmethod
    def from_json(cls, text: str) -> "Framing":
        return cls(**json.loads(text))

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    def frame_source(self, source: Tensor) -> Tensor:
        """Return the encoder's input for the padded ids `source` [B, S], whose rows end with EOS."""
        eos_indices = (source != PAD_ID).sum(1, keepdim=True) - 1
        suffix = source.new_tensor(self.source_suffix).expand(len(source), -1)
        suffix_indices = eos_indices + torch.arange(suffix.shape[1], device=source.device)
        tokens = source.scatter(1, eos_indices, PAD_ID)[:, :-1]
        padded_tokens = nn.functional.pad(tokens, (0, suffix.shape[1]), value=PAD_ID)
        return _prepend_ids(self.source_prefix, padded_tokens.scatter(1, suffix_indices, suffix))

    def frame_decoder_input(self, decoder_input: Tensor) -> Tensor:
        """Return `decoder_input` [B, T] with `decoder_prefix` in place of its first column, BOS."""
        return _prepend_ids(self.decoder_prefix, decoder_input[:, 1:])


def _prepend_ids(prefix: list[int], batch: Tensor) -> Tensor:
    return torch.cat([batch.new_tensor(prefix).expand(len(batch), -1), batch], dim=1)

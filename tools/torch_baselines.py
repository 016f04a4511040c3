"""Speed baselines for tools/gpu_check.py: an `nn.Transformer` training loop and Hugging Face's `generate`."""

import time
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from torch import nn

from g2tk.models.base import shift_right
from g2tk.special_tokens import BOS_ID, EOS_ID, PAD_ID

_MAX_POSITIONS = 512


class TransformerConfig(NamedTuple):
    vocab_size: int
    hidden_size: int
    ffn_size: int
    head_count: int
    encoder_layers: int
    decoder_layers: int
    dropout: float

    @classmethod
    def from_json(cls, model_settings: Mapping[str, Any], vocab_size: int) -> "TransformerConfig":
        """Return the config of a model with `vocab_size` tokens and the `model_settings` of its `model.json`."""
        return cls(
            vocab_size=vocab_size,
            hidden_size=model_settings["dim_emb"],
            ffn_size=model_settings["transformer_dim_ffn"],
            head_count=model_settings["transformer_heads"],
            encoder_layers=model_settings["enc_depth"],
            decoder_layers=model_settings["dec_depth"],
            dropout=model_settings["transformer_dropout"],
        )


def measure_training_seconds(
    config: TransformerConfig, batches: Sequence[tuple[np.ndarray, np.ndarray]], device: str, dtype: torch.dtype
) -> float:
    """Return the seconds that an `nn.Transformer` with fused AdamW takes for one update per batch, after a warm-up.

    Args:
        config: The model's dimensions.
        batches: The padded source and target token ids of each batch.
        device: The torch device to train on.
        dtype: The autocast dtype. `torch.float32` disables autocast.
    """
    token_embedding = nn.Embedding(config.vocab_size, config.hidden_size, device=device)
    position_embedding = nn.Embedding(_MAX_POSITIONS, config.hidden_size, device=device)
    transformer = nn.Transformer(
        config.hidden_size, config.head_count, config.encoder_layers, config.decoder_layers, config.ffn_size,
        config.dropout, batch_first=True, device=device,
    )  # fmt: skip
    parameters = [*token_embedding.parameters(), *position_embedding.parameters(), *transformer.parameters()]
    optimizer = torch.optim.AdamW(parameters, lr=1e-4, fused=True)

    def embed_with_positions(token_ids: torch.Tensor) -> torch.Tensor:
        return token_embedding(token_ids) + position_embedding.weight[: token_ids.shape[1]]

    for _ in range(2):  # The first iteration is a warm-up.
        start_time = time.perf_counter()
        for source_ids, target_ids in batches:
            source = torch.from_numpy(source_ids).to(device, non_blocking=True)
            target = torch.from_numpy(target_ids).to(device, non_blocking=True)
            with torch.autocast(torch.device(device).type, dtype, enabled=dtype != torch.float32):
                hidden_states = transformer(
                    embed_with_positions(source),
                    embed_with_positions(shift_right(target)),
                    tgt_mask=transformer.generate_square_subsequent_mask(target.shape[1], torch.device(device)),
                    tgt_is_causal=True,
                    src_key_padding_mask=source == PAD_ID,
                    memory_key_padding_mask=source == PAD_ID,
                )
                logits = (hidden_states @ token_embedding.weight.T).flatten(0, 1)
                loss = nn.functional.cross_entropy(logits, target.flatten(), ignore_index=PAD_ID, label_smoothing=0.1)
            loss.backward()
            nn.utils.clip_grad_norm_(parameters, 1.0)
            optimizer.step()
            optimizer.zero_grad()
        loss.item()  # Synchronize with the device.
    return time.perf_counter() - start_time


def measure_generation_seconds(
    config: TransformerConfig, batches: Sequence[tuple[np.ndarray, int]], device: str, beam_size: int
) -> float:
    """Return the seconds that `generate` takes with a randomly initialized Marian model, after a warm-up.

    Args:
        config: The model's dimensions.
        batches: The padded source token ids and the number of decoding steps of each batch.
        device: The torch device to decode on.
        beam_size: The number of beams.
    """
    marian_config = transformers.AutoConfig.for_model(
        "marian",
        vocab_size=config.vocab_size,
        d_model=config.hidden_size,
        encoder_layers=config.encoder_layers,
        decoder_layers=config.decoder_layers,
        encoder_attention_heads=config.head_count,
        decoder_attention_heads=config.head_count,
        encoder_ffn_dim=config.ffn_size,
        decoder_ffn_dim=config.ffn_size,
        pad_token_id=PAD_ID,
        eos_token_id=EOS_ID,
        decoder_start_token_id=BOS_ID,
    )
    model: Any = transformers.AutoModelForSeq2SeqLM.from_config(marian_config).to(device).eval()
    for _ in range(2):  # The first iteration is a warm-up.
        start_time = time.perf_counter()
        for source_ids, step_count in batches:
            source = torch.from_numpy(source_ids).to(device)
            output_ids = model.generate(
                source, attention_mask=source != PAD_ID, num_beams=beam_size, max_new_tokens=step_count
            )
            output_ids.tolist()  # Synchronize with the device.
    return time.perf_counter() - start_time

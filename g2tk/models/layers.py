"""The pre-norm Transformer layers and the embedding that the models share."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from g2tk.models.rng import sample_uniform
from g2tk.models.sampled_softmax import SampledVocabulary, compute_output_logits, sample_vocabulary
from g2tk.models.settings import LayerSettings
from g2tk.models.tensor_tree import MASK_VALUE, TensorTree
from g2tk.special_tokens import NUM_SPECIAL_TOKENS, PAD_ID, UNK_ID

_DROPOUT_POOL_SIZE = 1 << 22


@dataclass
class KeyValueCache(TensorTree):
    """The projected keys and values of one attention layer, each [B, H, S, D/H]."""

    keys: Tensor
    values: Tensor


@dataclass
class EncoderMemory(TensorTree):
    """What a decoder needs from the encoder."""

    cross_attention_cache: list[KeyValueCache]  # One for each decoder layer.
    shortcut_embeddings: Tensor | None  # [B, S, D], for the lexical shortcut.
    copy_keys: Tensor | None  # [B, S, copy size], for the copy gate.


@cache
def _get_dropout_pool(probability: float, dtype: torch.dtype) -> Tensor:
    keep_mask = torch.rand(_DROPOUT_POOL_SIZE, generator=torch.Generator().manual_seed(0)) >= probability
    return (keep_mask / (1 - probability)).to(dtype)


class Dropout(nn.Module):
    """Dropout. On a CPU, sampling a mask costs more than a layer, so masks are random slices of one long mask."""

    def __init__(self, probability: float) -> None:
        super().__init__()
        self.probability = probability

    def forward(self, x: Tensor) -> Tensor:
        if not self.training or not self.probability:
            return x
        if not x.is_cpu or 2 * x.numel() > _DROPOUT_POOL_SIZE:
            return F.dropout(x, self.probability)
        start = int(float(sample_uniform(x, 1)) * (_DROPOUT_POOL_SIZE - x.numel()))
        return x * _get_dropout_pool(self.probability, x.dtype)[start : start + x.numel()].view(x.shape)


def compute_padding_bias(token_ids: Tensor) -> Tensor:
    """Return the additive attention mask [B, 1, 1, S] that excludes the padding in `token_ids` [B, S]."""
    return ((token_ids == PAD_ID).float() * MASK_VALUE)[:, None, None, :]


def get_positions(batch: Tensor) -> Tensor:
    """Return the positions [1, S] of `batch` [B, S]."""
    return torch.arange(batch.shape[1], device=batch.device)[None, :]


def compute_distance_bias(distances: Tensor, head_count: int, patterns: Sequence[tuple[float, int]]) -> Tensor:
    """Return a fixed, ALiBi-like attention bias [B, H, T, S] for the signed `distances` [B, 1, T, S].

    The heads take the `patterns` in turn. A pattern is a slope, and the distance at which the bias peaks.
    """
    head_patterns = [patterns[head % len(patterns)] for head in range(head_count)]
    slopes, peaks = distances.new_tensor(head_patterns).T[..., None, None]
    return -slopes * (distances - peaks).abs()


def gather_positions(states: Tensor, positions: Tensor) -> Tensor:
    """Return the `states` [B, S, D] at `positions` [B, T], as [B, T, D]."""
    row_offsets = torch.arange(positions.shape[0], device=positions.device)[:, None] * states.shape[1]
    selected = states.flatten(0, 1).index_select(0, (positions + row_offsets).flatten())
    return selected.reshape(positions.shape[0], positions.shape[1], -1)


def cast_to_autocast_dtype(x: Tensor) -> Tensor:
    """Return `x` in the CPU's autocast dtype. States then stay in bfloat16, which saves a cast around each layer."""
    return x.to(torch.get_autocast_dtype("cpu")) if x.is_cpu and torch.is_autocast_enabled("cpu") else x


def _to_contiguous_float32(x: Tensor) -> Tensor:
    if x.dtype == torch.float32:  # An exported cast would copy the whole cache.
        return x.contiguous()
    return x.to(torch.float32, memory_format=torch.contiguous_format)


def _compute_attention(queries: Tensor, kv_cache: KeyValueCache, bias: Tensor, scale: float) -> Tensor:
    """Return the scaled dot-product attention [B, T, D] of `queries` [B, H, T, D/H]."""
    if queries.is_cuda:
        bias = bias.to(queries.dtype)
        context = F.scaled_dot_product_attention(queries, kv_cache.keys, kv_cache.values, bias, scale=scale)
    else:  # At sentence length, the fused CPU kernel is slower than this, and so is bfloat16.
        with torch.autocast("cpu", enabled=False):
            scores = _to_contiguous_float32(queries) @ _to_contiguous_float32(kv_cache.keys).transpose(2, 3)
            weights = (scores * scale + bias).softmax(-1)
            context = (weights @ _to_contiguous_float32(kv_cache.values)).to(queries.dtype)
    return context.transpose(1, 2).flatten(2)


class MultiHeadAttention(nn.Module):
    """Keys and values are projected separately, so that they can be cached. The caller applies `norm`."""

    def __init__(self, hidden_size: int, head_count: int) -> None:
        super().__init__()
        self.head_count = head_count
        self.head_size = hidden_size // head_count
        self.norm = nn.LayerNorm(hidden_size)
        self.q_proj = nn.Linear(hidden_size, hidden_size, bias=False)
        self.k_proj = nn.Linear(hidden_size, hidden_size, bias=False)
        self.v_proj = nn.Linear(hidden_size, hidden_size, bias=False)
        self.out_proj = nn.Linear(hidden_size, hidden_size, bias=False)

    def _split_heads(self, x: Tensor) -> Tensor:
        return x.reshape(x.shape[0], -1, self.head_count, self.head_size).transpose(1, 2)

    def project_keys_values(self, states: Tensor) -> KeyValueCache:
        """Return the keys and values of `states` [B, S, D]."""
        return KeyValueCache(self._split_heads(self.k_proj(states)), self._split_heads(self.v_proj(states)))

    def forward(self, normalized: Tensor, kv_cache: KeyValueCache, bias: Tensor) -> Tensor:
        queries = self._split_heads(self.q_proj(normalized))
        return self.out_proj(_compute_attention(queries, kv_cache, bias, self.head_size**-0.5))


class TransformerLayer(nn.Module):
    def __init__(self, settings: LayerSettings, has_cross_attention: bool) -> None:
        super().__init__()
        hidden_size = settings.dim_emb
        self.self_attention = MultiHeadAttention(hidden_size, settings.transformer_heads)
        if has_cross_attention:
            self.cross_attention = MultiHeadAttention(hidden_size, settings.transformer_heads)
        self.ffn_norm = nn.LayerNorm(hidden_size)
        self.ffn_in = nn.Linear(hidden_size, settings.transformer_dim_ffn)
        self.ffn_out = nn.Linear(settings.transformer_dim_ffn, hidden_size)
        self.dropout = Dropout(settings.transformer_dropout)

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        past: KeyValueCache | None,
        memory: KeyValueCache | None,
        memory_bias: Tensor | None,
    ) -> tuple[Tensor, KeyValueCache]:
        normalized = self.self_attention.norm(x)
        kv_cache = self.self_attention.project_keys_values(normalized)
        if past:
            kv_cache = KeyValueCache(
                torch.cat([past.keys, kv_cache.keys], 2), torch.cat([past.values, kv_cache.values], 2)
            )
        x = x + self.dropout(self.self_attention(normalized, kv_cache, bias))
        if memory:
            x = x + self.dropout(self.cross_attention(self.cross_attention.norm(x), memory, memory_bias))
        x = x + self.dropout(self.ffn_out(self.ffn_in(self.ffn_norm(x)).relu_()))
        return x, kv_cache


class TransformerStack(nn.Module):
    """An encoder, or with `has_cross_attention` a decoder."""

    def __init__(self, settings: LayerSettings, layer_count: int, has_cross_attention: bool = False) -> None:
        super().__init__()
        self.layers = nn.ModuleList(TransformerLayer(settings, has_cross_attention) for _ in range(layer_count))
        self.final_norm = nn.LayerNorm(settings.dim_emb)

    def project_memory(self, encoder_states: Tensor) -> list[KeyValueCache]:
        """Return each layer's cross-attention keys and values for `encoder_states` [B, S, D]."""
        layers: list[TransformerLayer] = list(self.layers)  # type: ignore[arg-type]
        return [layer.cross_attention.project_keys_values(encoder_states) for layer in layers]

    def forward(
        self,
        x: Tensor,
        bias: Tensor,
        memory: Sequence[KeyValueCache] = (),
        memory_bias: Tensor | None = None,
        past: Sequence[KeyValueCache] = (),
    ) -> tuple[Tensor, list[KeyValueCache]]:
        """Apply the layers to `x` [B, T, D].

        Args:
            x: The embedded input.
            bias: The additive self-attention mask, broadcast to [B, H, T, past length + T].
            memory: Each layer's cross-attention keys and values, in a decoder.
            memory_bias: The additive cross-attention mask [B, 1, 1, S].
            past: Each layer's self-attention keys and values of earlier positions, if there are any.

        Returns:
            The output states [B, T, D], and each layer's keys and values of `past` and `x` together.
        """
        kv_caches = []
        for index, layer in enumerate(self.layers):
            x, kv_cache = layer(x, bias, past[index] if past else None, memory[index] if memory else None, memory_bias)
            kv_caches.append(kv_cache)
        return self.final_norm(x), kv_caches


class TiedEmbedding(nn.Module):
    """One table for the source, the target and the output layer, with sinusoidal position encodings."""

    frequencies: Tensor

    def __init__(self, settings: LayerSettings, vocab_size: int, position_encoding_scale: float = 1.0) -> None:
        super().__init__()
        hidden_size = settings.dim_emb
        self.scale = math.sqrt(hidden_size)
        self.position_encoding_scale = position_encoding_scale
        self.word_dropout = settings.word_dropout
        self.softmax_samples = settings.softmax_samples
        self.weight = nn.Parameter(torch.randn(vocab_size, hidden_size) * 0.5 / self.scale)
        self.output_bias = nn.Parameter(torch.zeros(vocab_size))
        self.register_buffer("frequencies", 1000.0 ** -torch.linspace(0, 1, hidden_size // 2))
        self.dropout = Dropout(settings.transformer_dropout)

    def embed_tokens(self, token_ids: Tensor) -> Tensor:
        """Return the scaled embeddings [..., D] of `token_ids`."""
        return F.embedding(token_ids, self.weight) * self.scale

    def compute_position_encoding(self, positions: Tensor) -> Tensor:
        """Return the sinusoidal encodings [..., D] of `positions`."""
        angles = positions.float()[..., None] * self.frequencies
        return torch.cat([angles.sin(), angles.cos()], -1)

    def apply_word_dropout(self, token_ids: Tensor) -> Tensor:
        """Return `token_ids` with random subwords replaced by `UNK_ID`, in training."""
        if not (self.training and self.word_dropout):
            return token_ids
        drop_mask = (sample_uniform(token_ids) < self.word_dropout) & (token_ids >= NUM_SPECIAL_TOKENS)
        return token_ids.masked_fill(drop_mask, UNK_ID)

    def embed_with_positions(self, token_ids: Tensor, positions: Tensor | None = None) -> Tensor:
        """Return the input [B, T, D] of a stack for `token_ids` [B, T]. `positions` count from 0 by default."""
        positions = get_positions(token_ids) if positions is None else positions
        position_encoding = self.compute_position_encoding(positions) * self.position_encoding_scale
        return self.dropout(cast_to_autocast_dtype(self.embed_tokens(token_ids) + position_encoding))

    def forward(self, token_ids: Tensor, positions: Tensor | None = None) -> Tensor:
        return self.embed_with_positions(self.apply_word_dropout(token_ids), positions)

    def sample_vocabulary(self, *batches: Tensor) -> SampledVocabulary | None:
        """Return the tokens of the sampled softmax for the ids in `batches`, or None for the full softmax."""
        return sample_vocabulary(len(self.weight), self.softmax_samples, *batches)

    def compute_logits(self, states: Tensor, sampled: SampledVocabulary | None = None) -> Tensor:
        """Return the logits of `states` [..., D], for the `sampled` tokens or for all."""
        return compute_output_logits(states, self.weight, self.output_bias, sampled)

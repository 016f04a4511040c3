"""The autoregressive Transformer: pre-norm, with a tied embedding, a copy gate and local attention."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from g2tk.models.base import AutoregressiveModel, ExportInputs, Losses, ParameterGroup, TrainingData, shift_right
from g2tk.models.char_ngrams import CharNgramEmbedding
from g2tk.models.layers import (
    EncoderMemory,
    KeyValueCache,
    TiedEmbedding,
    TransformerStack,
    compute_distance_bias,
    compute_padding_bias,
    get_positions,
)
from g2tk.models.losses import compute_cross_entropy, compute_symmetric_kl
from g2tk.models.output_layer import CopyDistribution, CopyGate, TokenPrediction, predict_at_indices
from g2tk.models.settings import TransformerSettings
from g2tk.models.tensor_tree import MASK_VALUE, TensorTree
from g2tk.special_tokens import PAD_ID

# With `local_attention`: each head's slope, and how many positions back its attention bias peaks.
_ENCODER_HEAD_PATTERNS = (1, 1), (1, -1), (0.25, 0), (0, 0)
_DECODER_HEAD_PATTERNS = (1, 1), (0.5, 0), (0.2, 0), (0, 0)
_LOCAL_POSITION_ENCODING_SCALE = 0.3  # Scale of the position encoding when `local_attention` is set.


@dataclass
class DecoderState(TensorTree):
    self_attention_cache: list[KeyValueCache]  # For each layer, the C tokens of all hypotheses of a sentence.
    memory: EncoderMemory


class Transformer(AutoregressiveModel):
    def __init__(self, settings: TransformerSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings = settings
        position_encoding_scale = _LOCAL_POSITION_ENCODING_SCALE if settings.local_attention else 1
        self.embedding = TiedEmbedding(settings, vocab_size, position_encoding_scale)
        self.encoder = TransformerStack(settings, settings.enc_depth)
        self.decoder = TransformerStack(settings, settings.dec_depth, has_cross_attention=True)
        self.copy_gate = CopyGate(settings.dim_emb) if settings.copy_gate else None
        has_shortcut = settings.copy_gate and settings.lexical_shortcut
        self.lexical_shortcut_scale = nn.Parameter(torch.full((settings.dim_emb,), 0.3)) if has_shortcut else None
        self.char_ngrams: CharNgramEmbedding | None = None

    def prepare_training(self, data: TrainingData) -> None:
        if self.settings.letter_ngrams:
            char_ngrams = CharNgramEmbedding(data.vocabulary.tokens)
            if char_ngrams.factor_count:
                self.char_ngrams = char_ngrams
                char_ngrams.initialize_table(self.embedding.weight.data)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        return [ParameterGroup(["embedding.weight"], shared_factors=self.char_ngrams)]

    def _run_encoder(self, source: Tensor) -> EncoderMemory:
        token_ids = self.embedding.apply_word_dropout(source)
        bias = compute_padding_bias(source)
        if self.settings.local_attention:
            positions = get_positions(source).float()[None, None]
            distances = positions.transpose(2, 3) - positions
            bias = bias + compute_distance_bias(distances, self.settings.transformer_heads, _ENCODER_HEAD_PATTERNS)
        states, _ = self.encoder(self.embedding.embed_with_positions(token_ids), bias)
        shortcut_embeddings = None
        if self.lexical_shortcut_scale is not None:
            shortcut_embeddings = self.embedding.embed_tokens(token_ids) * self.lexical_shortcut_scale
        cross_attention_cache = self.decoder.project_memory(states)
        copy_keys = self.copy_gate.k_proj(states) if self.copy_gate else None
        return EncoderMemory(cross_attention_cache, shortcut_embeddings, copy_keys)

    def _run_decoder(
        self,
        x: Tensor,
        attention_mask: Tensor,
        source: Tensor,
        memory: EncoderMemory,
        past: Sequence[KeyValueCache] = (),
    ) -> tuple[Tensor, CopyDistribution | None, list[KeyValueCache]]:
        """Return the states for the output layer, the copy gate's output, and the extended self-attention cache."""
        bias = attention_mask
        if self.settings.local_attention:  # A token's distance counts only the positions that the mask shows.
            is_visible = (attention_mask == 0).float()
            distances = is_visible.sum(3, keepdim=True) - is_visible.cumsum(3)
            bias = bias + compute_distance_bias(distances, self.settings.transformer_heads, _DECODER_HEAD_PATTERNS)
        states, kv_caches = self.decoder(x, bias, memory.cross_attention_cache, compute_padding_bias(source), past)
        copy = self.copy_gate(states, memory.copy_keys, source) if self.copy_gate else None
        if copy and memory.shortcut_embeddings is not None:
            with torch.autocast(x.device.type, enabled=False):
                states = states + copy.copy_attention @ memory.shortcut_embeddings
        return states, copy, kv_caches

    def encode_source(self, source: Tensor) -> tuple[DecoderState]:
        """Return the decoder state before the first step, for the ids `source` [B, S]."""
        memory = self._run_encoder(source)
        empty_cache = [layer.map_tensors(lambda x: x[:, :, :0]) for layer in memory.cross_attention_cache]
        return (DecoderState(empty_cache, memory),)

    def decode_step(
        self,
        token_ids: Tensor,
        positions: Tensor,
        attention_mask: Tensor,
        output_indices: Tensor,
        source: Tensor,
        state: DecoderState,
    ) -> tuple[Tensor, DecoderState]:
        """Feed the decoder the last token of each of the K hypotheses of each sentence.

        A sentence's hypotheses share one cache of C tokens, which is never reordered.

        Args:
            token_ids: [B, K].
            positions: Their target positions, broadcast to [B, K].
            attention_mask: [B, 1, K, C + K], additive. It shows each token its own ancestors and itself.
            output_indices: [N] indices of the flattened [B * K] tokens whose successors are needed.
            source: [B, S].
            state: The result of `encode_source` or of the previous step.

        Returns:
            The probabilities [N, 1, V] of the next token, and the state with K more tokens in its cache.
        """
        x = self.embedding(token_ids, positions)
        states, copy, kv_caches = self._run_decoder(x, attention_mask, source, state.memory, state.self_attention_cache)
        prediction = predict_at_indices(output_indices, states, self.embedding, copy, source)
        return prediction.compute_probs(), DecoderState(kv_caches, state.memory)

    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        attention_mask = torch.zeros(len(source), 1, source.shape[1], source.shape[1], device=source.device)
        (state,) = self.encode_source(source)
        return {
            "encode_source": (source,),
            "decode_step": (source, get_positions(source), attention_mask, source[0], source, state),
        }

    def _run_teacher_forcing(self, source: Tensor, target: Tensor) -> tuple[Tensor, CopyDistribution | None]:
        causal_mask = torch.full((target.shape[1],) * 2, MASK_VALUE, device=target.device).triu(1)[None, None]
        x = self.embedding(shift_right(target))
        states, copy, _ = self._run_decoder(x, causal_mask, source, self._run_encoder(source))
        return states, copy

    def compute_token_probs(self, source: Tensor, target: Tensor) -> Tensor:
        states, copy = self._run_teacher_forcing(source, target)
        return TokenPrediction(self.embedding.compute_logits(states), copy, source).compute_probs()

    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        uses_r_drop = self.settings.r_drop and (self.settings.transformer_dropout or self.settings.word_dropout)
        if uses_r_drop:
            source, target = source.repeat(2, 1), target.repeat(2, 1)
        states, copy = self._run_teacher_forcing(source, target)
        sampled = self.embedding.sample_vocabulary(source, target)
        prediction = TokenPrediction(self.embedding.compute_logits(states, sampled), copy, source, sampled)
        losses = {"pieces": compute_cross_entropy(prediction, target, self.settings.label_smoothing)}
        if uses_r_drop:
            losses["r-drop"] = self.settings.r_drop * compute_symmetric_kl(prediction.compute_probs(), target != PAD_ID)
        return losses

"""A Hugging Face encoder-decoder with g2tk's token ids and its own output layer."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor, nn

from g2tk.errors import Error
from g2tk.models import huggingface
from g2tk.models.base import AutoregressiveModel, ExportInputs, Losses, ParameterGroup, shift_right
from g2tk.models.framing import Framing
from g2tk.models.layers import Dropout, KeyValueCache
from g2tk.models.losses import compute_cross_entropy
from g2tk.models.output_layer import TokenPrediction
from g2tk.models.sampled_softmax import SampledVocabulary, compute_output_logits, sample_vocabulary
from g2tk.models.settings import PretrainedSettings
from g2tk.models.tensor_tree import TensorTree
from g2tk.special_tokens import BOS_ID, EOS_ID, PAD_ID


@dataclass
class PretrainedDecoderState(TensorTree):
    encoder_states: Tensor  # [B, S, D]
    source_mask: Tensor  # [B, S], false at padding.
    self_attention_cache: list[KeyValueCache]  # [B, K, H, T, D/H]: one for each hypothesis. Empty before step 0.
    cross_attention_cache: list[KeyValueCache]  # [B, H, S, D/H]. Empty before step 0.
    parent_indices: Tensor | None = None  # [B, K]: the cached hypothesis that each new hypothesis continues.

    def reorder_hypotheses(self, parent_indices: np.ndarray) -> Self:
        return replace(self, parent_indices=torch.as_tensor(parent_indices, device=self.encoder_states.device))


def _read_cache(cache: Any) -> list[KeyValueCache]:
    """Return the keys and values in the `transformers.DynamicCache` `cache`."""
    return [KeyValueCache(layer.keys, layer.values) for layer in cache.layers]


def _build_cache(layers: list[KeyValueCache]) -> Any:
    """Return a `transformers.DynamicCache` that holds `layers`."""
    cache = huggingface.import_transformers().DynamicCache()
    for index, layer in enumerate(layers):
        cache.update(layer.keys, layer.values, index)
    return cache


class PretrainedModel(AutoregressiveModel):
    supports_thread_sharding = False  # Its attention dropout samples from torch's global generator.

    def __init__(self, settings: PretrainedSettings, vocab_size: int) -> None:
        super().__init__()
        self.settings = settings
        self.framing = Framing.from_json(settings.hub_framing)
        self.backbone = huggingface.build_backbone(
            settings.hub_config,
            vocab_size=vocab_size,
            decoder_vocab_size=vocab_size,
            pad_token_id=PAD_ID,
            bos_token_id=BOS_ID,
            decoder_start_token_id=BOS_ID,
            eos_token_id=EOS_ID,
            forced_eos_token_id=EOS_ID,
            dropout=settings.transformer_dropout,
            dropout_rate=settings.transformer_dropout,
            tie_word_embeddings=True,
        ).float()
        for name, module in list(self.backbone.named_modules()):
            if isinstance(module, nn.Dropout):
                self.backbone.set_submodule(name, Dropout(module.p))
        self.output_layer = nn.Linear(self.backbone.config.d_model, vocab_size)

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """With `relative_rate`, scale each tensor's learning rate by its RMS, as Adafactor did in T5's pre-training.

        The RMS of T5's tensors ranges from 0.05 to 20.
        """
        if not self.settings.relative_rate:
            return []
        return [
            ParameterGroup([name], lr_scale=float(parameter.data.square().mean().sqrt()))
            for name, parameter in self.named_parameters()
            if not name.endswith(".bias")
        ]

    def _check_length(self, length: int) -> None:
        max_length = getattr(self.backbone.config, "max_position_embeddings", length)
        if length > max_length:
            raise Error(
                f"a line has {length} tokens, but this pretrained model takes at most {max_length}. Shorten it."
            )

    def encode_source(self, source: Tensor) -> tuple[PretrainedDecoderState]:
        """Return the decoder state before the first step, for the ids `source` [B, S]."""
        source = self.framing.frame_source(source)
        self._check_length(source.shape[1])
        source_mask = source != PAD_ID
        encoder_states = self.backbone.encoder(input_ids=source, attention_mask=source_mask)[0]
        return (PretrainedDecoderState(encoder_states, source_mask, [], []),)

    def _run_decoder(self, token_ids: Tensor, encoder_states: Tensor, source_mask: Tensor, cache: object) -> Tensor:
        self._check_length(token_ids.shape[1])
        return self.backbone.decoder(
            input_ids=token_ids, encoder_hidden_states=encoder_states, encoder_attention_mask=source_mask,
            cache=cache, use_cache=cache is not None,
        )[0]  # fmt: skip

    def _decode_from_start(self, decoder_input: Tensor, state: PretrainedDecoderState, cache: object = None) -> Tensor:
        """Return one decoder state for each token of `decoder_input` [B, T], whose rows begin with BOS."""
        framed_input = self.framing.frame_decoder_input(decoder_input)
        states = self._run_decoder(framed_input, state.encoder_states, state.source_mask, cache)
        return states[:, -decoder_input.shape[1] :]

    def compute_logits(self, source: Tensor, target: Tensor, sampled: SampledVocabulary | None = None) -> Tensor:
        """Return the teacher-forced logits [B, T, V] for `target`, or those of the `sampled` tokens."""
        states = self._decode_from_start(shift_right(target), *self.encode_source(source))
        return compute_output_logits(states, self.output_layer.weight, self.output_layer.bias, sampled)

    def compute_token_probs(self, source: Tensor, target: Tensor) -> Tensor:
        """Return token probabilities [B, T, V], in float32 under float16 autocast: T5's activations overflow it."""
        device_type = source.device.type
        is_float16 = torch.get_autocast_dtype(device_type) == torch.float16
        with torch.autocast(device_type, enabled=torch.is_autocast_enabled(device_type) and not is_float16):
            return self.compute_logits(source, target).float().softmax(-1)

    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        sampled = sample_vocabulary(self.output_layer.out_features, self.settings.softmax_samples, source, target)
        prediction = TokenPrediction(self.compute_logits(source, target, sampled), sampled=sampled)
        return {"pieces": compute_cross_entropy(prediction, target, self.settings.label_smoothing)}

    def decode_step(
        self,
        token_ids: Tensor,
        positions: Tensor,
        attention_mask: Tensor,
        output_indices: Tensor,
        source: Tensor,
        state: PretrainedDecoderState,
    ) -> tuple[Tensor, PretrainedDecoderState]:
        """As `Transformer.decode_step`, but each hypothesis has its own cache, so `attention_mask` is not used.

        In the first step, each row of `token_ids` is one sequence from BOS on.
        """
        if state.parent_indices is None:
            return self._decode_first_step(token_ids, output_indices, state)
        self._check_length(int(positions) + len(self.framing.decoder_prefix))
        batch_size, beam_size = token_ids.shape
        rows = output_indices // beam_size
        previous_beam_size = state.self_attention_cache[0].keys.shape[1]
        parents = rows * previous_beam_size + state.parent_indices.flatten()[output_indices]
        self_cache = _build_cache(
            [
                layer.map_tensors(lambda x: x.flatten(0, 1).index_select(0, parents))
                for layer in state.self_attention_cache
            ]
        )
        cross_cache = _build_cache(
            [layer.map_tensors(lambda x: x.index_select(0, rows)) for layer in state.cross_attention_cache]
        )
        cache = huggingface.import_transformers().EncoderDecoderCache(self_cache, cross_cache)
        active_ids = token_ids.flatten()[output_indices, None]
        states = self._run_decoder(active_ids, state.encoder_states[rows], state.source_mask[rows], cache)

        def scatter_to_beams(x: Tensor) -> Tensor:
            all_beams = x.new_empty(batch_size * beam_size, *x.shape[1:]).index_copy_(0, output_indices, x)
            return all_beams.unflatten(0, (batch_size, beam_size))

        self_attention_cache = [layer.map_tensors(scatter_to_beams) for layer in _read_cache(self_cache)]
        return self.output_layer(states).softmax(-1), replace(state, self_attention_cache=self_attention_cache)

    def _decode_first_step(
        self, token_ids: Tensor, output_indices: Tensor, state: PretrainedDecoderState
    ) -> tuple[Tensor, PretrainedDecoderState]:
        self_cache, cross_cache = _build_cache([]), _build_cache([])
        cache = huggingface.import_transformers().EncoderDecoderCache(self_cache, cross_cache)
        states = self._decode_from_start(token_ids, state, cache)
        probs = self.output_layer(states.flatten(0, 1)[output_indices, None]).softmax(-1)
        self_attention_cache = [layer.map_tensors(lambda x: x[:, None]) for layer in _read_cache(self_cache)]
        return probs, replace(
            state, self_attention_cache=self_attention_cache, cross_attention_cache=_read_cache(cross_cache)
        )

    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        """Return no functions: this model always runs on torch."""
        return {}

"""PointerLevT (Zhou and Van de Cruys 2025): a pointer network reorders the source before LevT edits it.

Each token points at its successor, and EOS at BOS. The correct pointers are then a permutation matrix, so a Sinkhorn
layer applies.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from g2tk.models.base import ExportInputs, Losses, TrainingData
from g2tk.models.layers import compute_padding_bias, gather_positions, get_positions
from g2tk.models.levt import EncodedDraft, LevenshteinTransformer
from g2tk.models.losses import compute_masked_mean
from g2tk.models.reordering import DiceAligner, decode_order
from g2tk.models.settings import PointerLevtSettings
from g2tk.models.tensor_tree import MASK_VALUE
from g2tk.special_tokens import BOS_ID, PAD_ID

_MAX_DISTANCE = 16  # In each direction. Larger distances share the last bias.


def apply_sinkhorn(scores: Tensor, non_padding_mask: Tensor, iteration_count: int) -> Tensor:
    """Return the logarithm of a doubly stochastic matrix for `scores` [B, S, S]. Padding maps to itself."""
    positions = get_positions(non_padding_mask)
    is_diagonal = positions[:, :, None] == positions[:, None, :]
    is_allowed = (non_padding_mask[:, :, None] & non_padding_mask[:, None, :]) | is_diagonal
    scores = scores + (~is_allowed).float() * MASK_VALUE
    for _ in range(iteration_count):
        scores = scores.log_softmax(1).log_softmax(2)
    return scores


class PointerLevt(LevenshteinTransformer):
    settings: PointerLevtSettings

    def __init__(self, settings: PointerLevtSettings, vocab_size: int) -> None:
        super().__init__(settings, vocab_size)
        hidden_size = settings.dim_emb
        self.pointer_q_proj = nn.Linear(hidden_size, hidden_size)
        self.pointer_k_proj = nn.Linear(hidden_size, hidden_size, bias=False)
        self.pointer_distance_bias = nn.Parameter(-0.3 * (torch.arange(-_MAX_DISTANCE, _MAX_DISTANCE + 1.0) - 1).abs())

    def prepare_training(self, data: TrainingData) -> None:
        self._aligner = DiceAligner(data.iter_sample_batches(), data.vocabulary.attachment_masks)

    def predict_successors(self, source: Tensor) -> tuple[Tensor, Tensor]:
        """Return the encoder's states [B, S, D] for `source`, and the log-probabilities [B, S, S] of each successor."""
        states, _ = self.encoder(self.embedding(source), compute_padding_bias(source))
        queries, keys = self.pointer_q_proj(states).float(), self.pointer_k_proj(states).float()
        with torch.autocast(source.device.type, enabled=False):
            scores = queries @ keys.transpose(1, 2) * queries.shape[2] ** -0.5
        positions = get_positions(source)
        distances = (positions - positions[0, :, None]).clamp(-_MAX_DISTANCE, _MAX_DISTANCE)
        scores = (scores + self.pointer_distance_bias[distances + _MAX_DISTANCE]) / self.settings.sinkhorn_temperature
        return states, apply_sinkhorn(scores, source != PAD_ID, self.settings.sinkhorn_iterations)

    def encode_reordered(self, reordered_source: Tensor, order: Tensor, encoder_states: Tensor) -> EncodedDraft:
        """Like `encode_source`, for `reordered_source` [B, S]: the source under the permutation `order` [B, S].

        The decoder reads its tokens together with the `encoder_states` [B, S, D] under the same permutation.
        """
        encoder_states = gather_positions(encoder_states, order)
        position_encoding = self.embedding.compute_position_encoding(get_positions(order)).to(encoder_states.dtype)
        memory = self._project_memory(encoder_states + position_encoding)
        bias = compute_padding_bias(reordered_source)
        x = self.embedding(reordered_source) + encoder_states
        states, _ = self.decoder(x, bias, memory.cross_attention_cache, bias)
        return states, self._compute_deletion_logits(states), memory

    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        inputs = super().get_export_inputs(source)
        del inputs["encode_source"]
        return inputs | {
            "predict_successors": (source,),
            "encode_reordered": (source, torch.zeros_like(source), self.predict_successors(source)[0]),
        }

    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        source = F.pad(source, (1, 0), value=BOS_ID)
        encoder_states, successor_log_probs = self.predict_successors(source)
        source_ids, non_padding_mask = source.cpu().numpy(), source != PAD_ID
        order = self._aligner.compute_oracle_order(source_ids, target.cpu().numpy())
        oracle_order = torch.from_numpy(order).to(source.device, copy=True)
        oracle_successors = oracle_order.roll(-1, 1) * non_padding_mask.roll(-1, 1)
        oracle_log_probs = gather_positions(successor_log_probs, oracle_order).gather(2, oracle_successors[..., None])

        # Half of the rows are edited from the predicted order, as all are in decoding.
        lengths = (source_ids[::2] != PAD_ID).sum(axis=1)
        order[::2] = decode_order(successor_log_probs[::2].detach().cpu().numpy(), lengths)
        mixed_order = torch.from_numpy(order).to(source.device)
        reordered_source = source.gather(1, mixed_order)
        encoded = self.encode_reordered(reordered_source, mixed_order, encoder_states)
        losses = self._compute_edit_losses(reordered_source, encoded, target)
        order_loss = -compute_masked_mean(oracle_log_probs[..., 0], non_padding_mask)
        return losses | {"order": self.settings.pointer_weight * order_loss}

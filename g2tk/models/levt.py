"""The Levenshtein Transformer (Gu et al. 2019): policies that delete tokens, insert placeholders and fill them.

An iteration takes two decoder passes, not three: deletions and insertions are predicted from the same states. When the
draft is the source, those are the encoder's states.
"""

from functools import partial

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from g2tk.models import edits
from g2tk.models.base import ExportInputs, Losses, Model
from g2tk.models.edits import PlaceholderSequence
from g2tk.models.layers import (
    EncoderMemory,
    TiedEmbedding,
    TransformerStack,
    compute_padding_bias,
    gather_positions,
    get_positions,
)
from g2tk.models.losses import compute_cross_entropy, compute_masked_mean
from g2tk.models.output_layer import CopyGate, TokenPrediction, predict_at_indices
from g2tk.models.rng import sample_uniform
from g2tk.models.sampled_softmax import SampledVocabulary
from g2tk.models.settings import LevtSettings
from g2tk.special_tokens import BOS_ID, MIN_OUTPUT_ID

type EncodedDraft = tuple[Tensor, Tensor, EncoderMemory]  # States [B, L, D], deletion logits [B, L], and memory.

_OFFSET_EMBEDDING_COUNT = 8  # Larger gap sizes and placeholder offsets share the last embedding.
_INSERTION_LABEL_SMOOTHING = 0.01
_ROLL_IN_PROBABILITY = 0.6  # Of training on the model's own first iteration, and not on a noised target.
_MAX_ROLL_IN_LENGTH_RATIO = 3


class LevenshteinTransformer(Model):
    def __init__(self, settings: LevtSettings, vocab_size: int) -> None:
        super().__init__()
        hidden_size = settings.dim_emb
        self.settings = settings
        self.embedding = TiedEmbedding(settings, vocab_size)
        self.encoder = TransformerStack(settings, settings.enc_depth)
        self.decoder = TransformerStack(settings, settings.dec_depth, has_cross_attention=True)
        self.copy_gate = CopyGate(hidden_size) if settings.copy_gate else None
        self.deletion_head = nn.Linear(hidden_size, 1)
        self.insertion_left_proj = nn.Linear(hidden_size, hidden_size // 2)
        self.insertion_right_proj = nn.Linear(hidden_size, hidden_size // 2, bias=False)
        self.gap_size_embedding = nn.Parameter(torch.zeros(_OFFSET_EMBEDDING_COUNT, hidden_size // 2))
        self.insertion_head = nn.Linear(hidden_size // 2, edits.MAX_INSERTION_COUNT + 1)
        self.placeholder_offset_embedding = nn.Parameter(torch.randn(_OFFSET_EMBEDDING_COUNT, hidden_size) * 0.3)

    def _project_memory(self, encoder_states: Tensor) -> EncoderMemory:
        cross_attention_cache = self.decoder.project_memory(encoder_states)
        copy_keys = self.copy_gate.k_proj(encoder_states) if self.copy_gate else None
        return EncoderMemory(cross_attention_cache, None, copy_keys)

    def _compute_deletion_logits(self, states: Tensor) -> Tensor:
        return self.deletion_head(states)[..., 0].float()

    def encode_source(self, source: Tensor) -> EncodedDraft:
        """Encode `source` [B, S], which runs from BOS to EOS, both as the memory and as the first draft."""
        states, _ = self.encoder(self.embedding(source), compute_padding_bias(source))
        return states, self._compute_deletion_logits(states), self._project_memory(states)

    def predict_deletions(self, draft: Tensor, source: Tensor, memory: EncoderMemory) -> tuple[Tensor, Tensor]:
        """Return the decoder's states [B, L, D] for the ids `draft` [B, L], and the logits [B, L] of deleting each."""
        states, _ = self.decoder(
            self.embedding(draft),
            compute_padding_bias(draft),
            memory.cross_attention_cache,
            compute_padding_bias(source),
        )
        return states, self._compute_deletion_logits(states)

    def predict_insertions(self, states: Tensor, next_kept_positions: Tensor) -> tuple[Tensor]:
        """Return the log-probabilities [B, L, counts] of each number of placeholders after each token of a draft.

        `states` [B, L, D] are the draft's. `next_kept_positions` [B, L] give the other end of each gap.
        """
        gap_sizes = (next_kept_positions - get_positions(next_kept_positions)).clamp(max=_OFFSET_EMBEDDING_COUNT - 1)
        gap_embeddings = F.embedding(gap_sizes, self.gap_size_embedding)
        left = self.insertion_left_proj(states)
        right = gather_positions(self.insertion_right_proj(states), next_kept_positions)
        return (self.insertion_head((left + right + gap_embeddings).relu()).float().log_softmax(-1),)

    def _predict_placeholders(
        self,
        sequence: PlaceholderSequence,
        placeholder_indices: Tensor,
        draft_states: Tensor,
        source: Tensor,
        memory: EncoderMemory,
        sampled: SampledVocabulary | None = None,
    ) -> TokenPrediction:
        x = self.embedding(sequence.token_ids) + gather_positions(draft_states, sequence.draft_positions)
        offsets = sequence.placeholder_offsets.clamp(max=_OFFSET_EMBEDDING_COUNT - 1)
        x = x + F.embedding(offsets, self.placeholder_offset_embedding).to(x.dtype)
        states, _ = self.decoder(
            x, compute_padding_bias(sequence.token_ids), memory.cross_attention_cache, compute_padding_bias(source)
        )
        copy = self.copy_gate(states, memory.copy_keys, source) if self.copy_gate else None
        return predict_at_indices(placeholder_indices, states, self.embedding, copy, source, sampled)

    def predict_tokens(
        self,
        sequence: PlaceholderSequence,
        placeholder_indices: Tensor,
        draft_states: Tensor,
        source: Tensor,
        memory: EncoderMemory,
    ) -> tuple[Tensor]:
        """Return the token probabilities [N, 1, V] at the flat `placeholder_indices` [N] of `sequence`."""
        return (
            self._predict_placeholders(sequence, placeholder_indices, draft_states, source, memory).compute_probs(),
        )

    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        states, _, memory = self.encode_source(source)
        zeros = torch.zeros_like(source)
        return {
            "encode_source": (source,),
            "predict_deletions": (source, source, memory),
            "predict_insertions": (states, zeros + get_positions(source)),
            "predict_tokens": (PlaceholderSequence(source, zeros, zeros), zeros[0], states, source, memory),
        }

    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        source = F.pad(source, (1, 0), value=BOS_ID)
        return self._compute_edit_losses(source, self.encode_source(source), target)

    def _compute_edit_losses(self, source: Tensor, encoded: EncodedDraft, target: Tensor) -> Losses:
        """Imitate the oracle on the source, where decoding starts, and on noisy drafts for a part of the batch."""
        states, deletion_logits, memory = encoded
        draft, reference = source.cpu().numpy(), edits.prepend_bos(target.cpu().numpy())
        losses = self._compute_imitation_losses(draft, states, deletion_logits, reference, source, memory)

        rows = slice(4 * max(1, round(len(source) * self.settings.repair_share / 4)))
        source, memory, reference = source[rows], memory.select_rows(rows), reference[rows]
        if sample_uniform(torch.empty(())) < _ROLL_IN_PROBABILITY:
            with torch.no_grad():
                draft = self._roll_in(draft[rows], states[rows], deletion_logits[rows], source, memory)
        else:
            draft = _add_noise(reference)
        states, deletion_logits = self.predict_deletions(torch.from_numpy(draft).to(source.device), source, memory)
        repair_losses = self._compute_imitation_losses(draft, states, deletion_logits, reference, source, memory)
        return {name: loss + self.settings.repair_share * repair_losses[name] for name, loss in losses.items()}

    def _compute_imitation_losses(
        self,
        draft: np.ndarray,
        states: Tensor,
        deletion_logits: Tensor,
        reference: np.ndarray,
        source: Tensor,
        memory: EncoderMemory,
    ) -> Losses:
        to_tensor = partial(torch.as_tensor, device=source.device)
        keep_mask, insertion_counts = edits.compute_oracle_edits(draft, reference)
        deletion_targets = to_tensor(~keep_mask).float()
        deletion_loss = F.binary_cross_entropy_with_logits(deletion_logits, deletion_targets, reduction="none")

        (log_probs,) = self.predict_insertions(states, to_tensor(edits.find_next_kept(keep_mask)))
        insertion_targets = to_tensor(insertion_counts.clip(max=edits.MAX_INSERTION_COUNT))
        target_log_probs = log_probs.gather(2, insertion_targets[..., None])[..., 0]
        smoothing = _INSERTION_LABEL_SMOOTHING
        insertion_loss = -(1 - smoothing) * target_log_probs - smoothing * log_probs.mean(-1)
        losses = {
            "delete": compute_masked_mean(deletion_loss, to_tensor(edits.get_deletable_mask(draft))),
            "insert": compute_masked_mean(insertion_loss, to_tensor(edits.get_gap_mask(draft, keep_mask))),
            "fill": deletion_logits.new_zeros(()),
        }

        sequence = PlaceholderSequence.from_edits(draft, keep_mask, insertion_counts)
        indices = sequence.find_placeholders()
        if len(indices):
            token_targets = to_tensor(reference[:, : sequence.token_ids.shape[1]].ravel()[indices])[:, None]
            sampled = self.embedding.sample_vocabulary(source, token_targets)
            prediction = self._predict_placeholders(
                sequence.map_tensors(to_tensor), to_tensor(indices), states, source, memory, sampled
            )
            # A placeholder gets the same weight whether its batch has few or many.
            weight = float(2 * len(indices) / np.count_nonzero(sequence.token_ids))
            losses["fill"] = weight * compute_cross_entropy(prediction, token_targets, self.settings.label_smoothing)
        return losses

    def _roll_in(
        self, draft: np.ndarray, states: Tensor, deletion_logits: Tensor, source: Tensor, memory: EncoderMemory
    ) -> np.ndarray:
        """Return `draft` after one greedy iteration of the current model."""
        to_tensor = partial(torch.as_tensor, device=source.device)

        def predict_counts(keep_mask: np.ndarray) -> np.ndarray:
            (log_probs,) = self.predict_insertions(states, to_tensor(edits.find_next_kept(keep_mask)))
            counts = log_probs.argmax(-1).cpu().numpy() * edits.get_gap_mask(draft, keep_mask)
            return counts * (counts.cumsum(axis=1) <= _MAX_ROLL_IN_LENGTH_RATIO * draft.shape[1])

        def predict_token_ids(sequence: PlaceholderSequence, indices: np.ndarray) -> np.ndarray:
            (probs,) = self.predict_tokens(sequence.map_tensors(to_tensor), to_tensor(indices), states, source, memory)
            return probs[:, 0, MIN_OUTPUT_ID:].max(-1).indices.cpu().numpy() + MIN_OUTPUT_ID

        delete_mask = (deletion_logits > 0).cpu().numpy()
        return edits.apply_iteration(draft, delete_mask, predict_counts, predict_token_ids).result.token_ids


def _add_noise(reference: np.ndarray) -> np.ndarray:
    """Return each row of `reference` with random deletions, and a few tokens replaced by those of another row."""
    deletion_noise, replacement_noise, rates = sample_uniform(torch.empty(3, *reference.shape)).numpy()
    other_rows = np.roll(reference, 1, axis=0)
    replaceable_mask = edits.get_deletable_mask(reference) & edits.get_deletable_mask(other_rows)
    draft = np.where(replaceable_mask & (replacement_noise < 0.2 * rates[:, 1:2]), other_rows, reference)
    keep_mask = edits.get_keep_mask(reference, deletion_noise < rates[:, :1] ** 2)
    return PlaceholderSequence.from_edits(draft, keep_mask, np.zeros_like(reference)).token_ids

"""Iterative refinement for edit models: delete, insert and fill until the draft stops changing."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import compress

import numpy as np

from g2tk.decoding import keep_constraints
from g2tk.decoding.base import EditStep, Hypothesis, SearchInput, pad_sequences, pad_sources
from g2tk.decoding.sampling import sample_categorical
from g2tk.decoding.settings import RefinementSettings
from g2tk.models import edits
from g2tk.models.edits import IterationResult, PlaceholderSequence
from g2tk.models.tensor_tree import TensorTree
from g2tk.runtime.base import DeviceTensor, Runtime
from g2tk.special_tokens import BOS_ID, EOS_ID, MIN_OUTPUT_ID, PAD_ID, UNK_ID


@dataclass
class _DraftBatch(TensorTree):
    """Drafts that the model has read, with their sources. Ids run from BOS to EOS."""

    token_ids: np.ndarray  # [B, L]
    states: DeviceTensor  # [B, L, D]
    deletion_logits: DeviceTensor  # [B, L]
    source: np.ndarray  # [B, S]
    memory: TensorTree


@dataclass
class _Policy:
    """The three decisions of one iteration on `drafts`. It samples them with `rngs`, or takes the argmax."""

    runtime: Runtime
    settings: RefinementSettings
    drafts: _DraftBatch
    max_lengths: np.ndarray  # [B]
    protected_mask: np.ndarray  # [B, L]: tokens that cannot be deleted.
    closed_gap_mask: np.ndarray  # [B, L]: tokens after which nothing can be inserted.
    rngs: "list[np.random.Generator]"  # One for each draft, or none.
    decision_log_probs: list[np.ndarray] = field(default_factory=list)  # [B, any] for each kind of decision.

    def _sample_decisions(self, probs: np.ndarray, mask: np.ndarray) -> np.ndarray:
        """Sample from each row of `probs` [N, choices], which has one for each position in `mask` [B, L]."""
        uniforms = [rng.random(count) for rng, count in zip(self.rngs, mask.sum(axis=1), strict=True)]
        return sample_categorical(probs, np.arange(len(probs)), np.concatenate(uniforms), self.settings)

    def choose_deletions(self) -> np.ndarray:
        logits = self.runtime.to_numpy(self.drafts.deletion_logits)
        deletable_mask = edits.get_deletable_mask(self.drafts.token_ids) & ~self.protected_mask
        delete_mask = deletable_mask & (logits > 0)
        if self.rngs:
            delete_probs = 0.5 + 0.5 * np.tanh(logits[deletable_mask] / 2)  # The sigmoid, without overflow.
            probs = np.stack([1 - delete_probs, delete_probs], -1)
            delete_mask[deletable_mask] = self._sample_decisions(probs, deletable_mask)
        self.decision_log_probs.append(-np.logaddexp(0, np.where(delete_mask, -logits, logits)) * deletable_mask)
        return delete_mask

    def choose_insertion_counts(self, keep_mask: np.ndarray) -> np.ndarray:
        (log_probs,) = self.runtime.run_function(
            "predict_insertions", self.drafts.states, edits.find_next_kept(keep_mask)
        )
        scores, empty_penalty = self.runtime.to_numpy(log_probs), self.settings.empty_penalty or 0
        kept_counts = keep_mask.sum(axis=1)
        gap_mask = edits.get_gap_mask(self.drafts.token_ids, keep_mask) & ~self.closed_gap_mask
        scores[:, :, 0] -= empty_penalty
        scores[kept_counts == 2, 0, 0] = -np.inf  # Only BOS and EOS are left, and a translation is never empty.
        counts = scores.argmax(axis=2) * gap_mask
        if self.rngs:
            counts[gap_mask] = self._sample_decisions(np.exp(scores[gap_mask]), gap_mask)
        chosen_scores = np.take_along_axis(scores, counts[..., None], 2)[..., 0]
        self.decision_log_probs.append(
            np.where(gap_mask, np.minimum(0, chosen_scores + (counts == 0) * empty_penalty), 0)
        )
        max_insertions = np.maximum(0, self.max_lengths + 2 - kept_counts)
        return np.diff(np.minimum(counts.cumsum(axis=1), max_insertions[:, None]), axis=1, prepend=0)

    def choose_tokens(self, sequence: PlaceholderSequence, indices: np.ndarray) -> np.ndarray:
        drafts = self.drafts
        (probs,) = self.runtime.run_function(
            "predict_tokens", sequence, indices, drafts.states, drafts.source, drafts.memory
        )
        probs[:, :, :MIN_OUTPUT_ID] = 0
        if self.rngs:
            host_probs = self.runtime.to_numpy(probs)[:, 0]
            token_ids = self._sample_decisions(host_probs, sequence.placeholder_offsets > 0)
            token_probs = host_probs[np.arange(len(host_probs)), token_ids]
        else:
            token_probs, token_ids = (array.ravel() for array in self.runtime.find_topk(probs, 1))
        log_probs = np.zeros(sequence.token_ids.shape)
        log_probs.flat[indices] = np.log(token_probs + 1e-30)
        self.decision_log_probs.append(log_probs)
        return token_ids


class IterativeRefinement:
    """Refines `inputs`. Each starts from its own draft if it has one, and otherwise from `encoded_sources`."""

    def __init__(
        self,
        runtime: Runtime,
        inputs: Sequence[SearchInput],
        settings: RefinementSettings,
        encoded_sources: _DraftBatch,
    ) -> None:
        self.runtime = runtime
        self.inputs = inputs
        self.settings = settings
        self.encoded_sources = encoded_sources
        self.attachment_masks = inputs[0].attachment_masks
        self.hypotheses = [
            Hypothesis(
                list(item.draft_ids) or source_ids[1 : len(item.source_ids) + 1], verbatim_words=item.draft_verbatim
            )
            for item, source_ids in zip(inputs, encoded_sources.source.tolist(), strict=True)
        ]
        self.protected_masks: dict[int, list[bool]] = {}  # By index, for the inputs that have words to keep.

    def run_search(self) -> list[Hypothesis]:
        """Return the final draft of each input."""
        self._refine_drafts([index for index, item in enumerate(self.inputs) if not item.draft_ids], from_source=True)
        indices_to_repair = []
        for index, (item, hypothesis) in enumerate(zip(self.inputs, self.hypotheses, strict=True)):
            length = len(hypothesis.token_ids)
            if item.keep_word_ids:
                compute_deletion_logits = partial(self._compute_deletion_logits, index)
                self.protected_masks[index] = keep_constraints.protect_words(hypothesis, item, compute_deletion_logits)
            if item.draft_ids or len(hypothesis.token_ids) > length:
                indices_to_repair.append(index)
        self._refine_drafts(indices_to_repair, from_source=False)
        for hypothesis in self.hypotheses:
            hypothesis.score = hypothesis.log_probability / (1 + len(hypothesis.token_ids))
        return self.hypotheses

    def _refine_drafts(self, indices: list[int], from_source: bool) -> None:
        """Iterate on the inputs `indices` until a draft repeats or, if `from_source`, reaches `exit_confidence`."""
        previous_drafts: dict[int, list[list[int]]] = {index: [] for index in indices}
        exit_confidence = self.settings.exit_confidence if from_source else None
        for iteration in range(self.settings.max_iterations):
            if not indices:
                break
            for index in indices:
                previous_drafts[index].append(self.hypotheses[index].token_ids)
            if from_source and iteration == 0:
                drafts = self._select_inputs(self.encoded_sources, indices)
            else:
                token_ids = pad_sequences([[BOS_ID, *self.hypotheses[index].token_ids, EOS_ID] for index in indices])
                drafts = self._read_drafts(token_ids, indices)
            confidences = self._run_iteration(drafts, indices, self.settings.output_sampling and iteration == 0)
            indices = [
                index
                for index, confidence in zip(indices, confidences, strict=True)
                if (exit_confidence is None or confidence <= exit_confidence)
                and self.hypotheses[index].token_ids not in previous_drafts[index]
            ]

    def _select_inputs[T: TensorTree](self, tree: T, indices: list[int]) -> T:
        return tree if indices == list(range(len(self.inputs))) else tree.select_rows(indices)

    def _read_drafts(self, token_ids: np.ndarray, indices: list[int]) -> _DraftBatch:
        source, memory = self.encoded_sources.source[indices], self._select_inputs(self.encoded_sources.memory, indices)
        states, deletion_logits = self.runtime.run_function("predict_deletions", token_ids, source, memory)
        return _DraftBatch(token_ids, states, deletion_logits, source, memory)

    def _compute_deletion_logits(self, index: int, token_ids: np.ndarray) -> np.ndarray:
        return self.runtime.to_numpy(self._read_drafts(token_ids, [index] * len(token_ids)).deletion_logits)

    def _run_iteration(self, drafts: _DraftBatch, indices: list[int], is_sampling: bool) -> list[float]:
        """Edit the `drafts` of the inputs `indices`, and return the lowest decision probability of each."""
        protected_mask = closed_gap_mask = np.zeros(drafts.token_ids.shape, bool)
        if self.protected_masks:
            for row_mask, index in zip(protected_mask, indices, strict=True):
                mask = self.protected_masks.get(index, ())
                row_mask[1 : 1 + len(mask)] = mask
            closed_gap_mask = keep_constraints.find_word_internal_gaps(
                drafts.token_ids, protected_mask, self.attachment_masks
            )
        rngs = [self.inputs[index].create_rng(self.settings.seed) for index in indices] if is_sampling else []
        max_lengths = np.array([self.inputs[index].max_output_length for index in indices])
        policy = _Policy(self.runtime, self.settings, drafts, max_lengths, protected_mask, closed_gap_mask, rngs)
        iteration = edits.apply_iteration(
            drafts.token_ids, policy.choose_deletions(), policy.choose_insertion_counts, policy.choose_tokens
        )
        decision_log_probs = np.concatenate(policy.decision_log_probs, axis=1)
        self._update_hypotheses(indices, drafts.token_ids, protected_mask, iteration, decision_log_probs.sum(axis=1))
        return np.exp(decision_log_probs.min(axis=1)).tolist()

    def _update_hypotheses(
        self,
        indices: list[int],
        draft_ids: np.ndarray,
        protected_mask: np.ndarray,
        iteration: IterationResult,
        log_probs: np.ndarray,
    ) -> None:
        keep_mask, insertion_counts, result = iteration
        deleted_mask = ~keep_mask & (draft_ids != PAD_ID)
        lengths = (keep_mask + insertion_counts).sum(axis=1).tolist()
        edit_counts = (deleted_mask + insertion_counts).sum(axis=1).tolist()
        for row, (index, token_ids, log_prob) in enumerate(
            zip(indices, result.token_ids.tolist(), log_probs.tolist(), strict=True)
        ):
            hypothesis, inner = self.hypotheses[index], slice(1, lengths[row] - 1)  # Without BOS and EOS.
            ids_before, hypothesis.token_ids = hypothesis.token_ids, token_ids[inner]
            hypothesis.step_count += 1
            hypothesis.edit_count += edit_counts[row]
            hypothesis.log_probability += log_prob
            if hypothesis.verbatim_words:
                hypothesis.verbatim_words = list(
                    compress(hypothesis.verbatim_words, keep_mask[row][draft_ids[row] == UNK_ID])
                )
            if not (self.inputs[index].is_traced or index in self.protected_masks):
                continue
            inserted_mask = result.placeholder_offsets[row, inner] > 0
            if index in self.protected_masks:
                is_protected = protected_mask[row, result.draft_positions[row, inner]] & ~inserted_mask
                positions = keep_constraints.select_detached_tokens(
                    hypothesis.token_ids, is_protected.tolist(), self.attachment_masks
                )
                hypothesis.token_ids = [hypothesis.token_ids[position] for position in positions]
                self.protected_masks[index] = is_protected[positions].tolist()
                inserted_mask = inserted_mask[positions]
            row_deleted_mask = deleted_mask[row, 1 : 1 + len(ids_before)].tolist()
            hypothesis.edit_steps.append(
                EditStep(ids_before, row_deleted_mask, hypothesis.token_ids, inserted_mask.tolist())
            )


def refine_source(
    runtime: Runtime, inputs: Sequence[SearchInput], settings: RefinementSettings, n_best: bool
) -> list[list[Hypothesis]]:
    """The `Search` for the Levenshtein Transformer, whose first draft is the source."""
    source = edits.prepend_bos(pad_sources(inputs))
    states, deletion_logits, memory = runtime.run_function("encode_source", source)
    encoded_sources = _DraftBatch(source, states, deletion_logits, source, memory)
    return [[hypothesis] for hypothesis in IterativeRefinement(runtime, inputs, settings, encoded_sources).run_search()]


def reorder_and_refine(
    runtime: Runtime, inputs: Sequence[SearchInput], settings: RefinementSettings, n_best: bool
) -> list[list[Hypothesis]]:
    """The `Search` for PointerLevT, whose first draft is the reordered source."""
    from g2tk.models.reordering import decode_order  # It imports scipy, which is slow.

    source = edits.prepend_bos(pad_sources(inputs))
    encoder_states, successor_log_probs = runtime.run_function("predict_successors", source)
    orders = decode_order(runtime.to_numpy(successor_log_probs), (source != PAD_ID).sum(axis=1))
    reordered_source = np.take_along_axis(source, orders, 1)
    states, deletion_logits, memory = runtime.run_function("encode_reordered", reordered_source, orders, encoder_states)
    encoded_sources = _DraftBatch(reordered_source, states, deletion_logits, reordered_source, memory)
    hypotheses = IterativeRefinement(runtime, inputs, settings, encoded_sources).run_search()
    for hypothesis, item, order in zip(hypotheses, inputs, (orders - 1).tolist(), strict=True):
        hypothesis.source_order = order[1 : 1 + len(item.source_ids)]
    return [[hypothesis] for hypothesis in hypotheses]

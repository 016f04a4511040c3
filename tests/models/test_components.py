"""Model components whose defects need not show in a BLEU score."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from rapidfuzz.distance import Indel

from g2tk.architectures import ARCHITECTURES
from g2tk.decoding.base import pad_sequences
from g2tk.models import edits
from g2tk.models.diffusion import compute_alphas_cumprod, compute_sqrt_betas
from g2tk.models.losses import compute_cross_entropy
from g2tk.models.output_layer import CopyDistribution, TokenPrediction
from g2tk.models.pointer_levt import apply_sinkhorn
from g2tk.models.reordering import DiceAligner, decode_order
from g2tk.models.rng import set_seed
from g2tk.models.sampled_softmax import sample_vocabulary
from g2tk.models.tensor_tree import flatten_tensors
from g2tk.settings import build_settings
from g2tk.special_tokens import BOS_ID, EOS_ID, INSERTION_PLACEHOLDER_ID, PAD_ID
from g2tk.text.vocabulary import AttachmentMasks
from g2tk.training.defaults import TrainingBudget, get_default_hyperparameters

sentences = st.lists(st.integers(20, 25), max_size=12)


def pad_with_bos_eos(rows):
    return pad_sequences([[BOS_ID, *row, EOS_ID] for row in rows])


def build_model(arch, **overrides):
    architecture = ARCHITECTURES[arch]
    defaults = get_default_hyperparameters(architecture.settings_class, TrainingBudget(100, "cpu"), {})
    settings = build_settings(architecture.settings_class, defaults | {"dim_emb": 32} | overrides)
    return architecture.build_model(settings, 40)


@given(st.lists(st.tuples(sentences, sentences), min_size=1, max_size=5))
def test_oracle_edits_are_minimal_and_produce_the_target(pairs):
    draft, target = (pad_with_bos_eos(side) for side in zip(*pairs, strict=True))
    keep_mask, insertion_counts = edits.compute_oracle_edits(draft, target)
    sequence = edits.PlaceholderSequence.from_edits(draft, keep_mask, insertion_counts)
    assert (np.where(sequence.token_ids == INSERTION_PLACEHOLDER_ID, target, sequence.token_ids) == target).all()
    assert keep_mask[~edits.get_deletable_mask(draft) & (draft != PAD_ID)].all()
    edit_counts = ((~keep_mask & (draft != PAD_ID)) + insertion_counts).sum(axis=1)
    assert edit_counts.tolist() == [Indel.distance(*pair) for pair in pairs]


def test_sinkhorn_is_doubly_stochastic_under_padding():
    torch.manual_seed(1)
    scores, mask = torch.randn(3, 7, 7), torch.arange(7) < torch.tensor([[7], [4], [2]])
    matrix = apply_sinkhorn(scores, mask, 50).exp()
    masked_matrix = matrix * mask[:, :, None] * mask[:, None, :]
    for axis in (1, 2):
        assert torch.allclose(masked_matrix.sum(axis), mask.float(), atol=1e-3)
    assert torch.allclose(matrix[1, :4, :4], apply_sinkhorn(scores[1:2, :4, :4], mask[1:2, :4], 50).exp()[0], atol=1e-5)


@given(st.integers(2, 12), st.integers(0, 1000))
def test_decode_order_returns_a_permutation_for_any_scores(length, seed):
    (order,) = decode_order(np.random.default_rng(seed).normal(size=(1, 12, 12)), np.array([length])).tolist()
    assert sorted(order) == list(range(12)) and order[0] == 0 and order[length - 1 :] == list(range(length - 1, 12))


@given(st.permutations(range(1, 7)))
def test_decode_order_follows_successors_and_not_predecessors(permutation):
    path, scores = [0, *permutation, 7], np.zeros((1, 8, 8))
    scores[0, path[:-1], path[1:]] = 1
    assert decode_order(scores, np.array([8])).tolist() == [path]


def test_oracle_order_aligns_identical_and_co_occurring_tokens():
    attachment_masks = AttachmentMasks(np.arange(40) == 26, np.zeros(40, bool))
    aligner = DiceAligner([(pad_with_bos_eos([[23]] * 9), pad_with_bos_eos([[33]] * 9))], attachment_masks)
    source = pad_with_bos_eos([[20, 25, 21, 26, 23]])  # 25 is unaligned, and 26 continues the word 21.
    order = aligner.compute_oracle_order(source, pad_with_bos_eos([[33, 21, 30, 20]])[:, 1:])
    assert source[0, order[0]].tolist()[1:-1] == [23, 21, 26, 20, 25]


def test_sqrt_noise_schedule_has_the_expected_values():
    assert compute_sqrt_betas(2000)[0] == pytest.approx(0.014641, abs=1e-6) and compute_sqrt_betas(2000).max() == 0.999
    assert compute_alphas_cumprod(2000)[[0, 499, 999, 1999]] == pytest.approx(
        [0.985359, 0.504950, 0.295780, 2.02e-7], rel=2e-3
    )


@pytest.mark.parametrize("loss", ["ce", "mse"])
def test_diffuseq_never_noises_the_source(loss):
    model = build_model("diffuseq", diffusion_loss=loss, transformer_dropout=0, word_dropout=0)
    source, target = torch.tensor([[20, 21, 22, EOS_ID]]), torch.tensor([[23, 24, EOS_ID]])
    calls = []

    def record_call(module, inputs, outputs):
        calls.append((inputs[0], torch.stack(flatten_tensors(outputs[1][-1]))))

    model.transformer.register_forward_hook(record_call)
    for _ in range(2):
        assert all(value.isfinite() for value in model.compute_losses(source, target).values())
    (_, source_cache), (first_input, first_cache), _, (second_input, second_cache) = calls
    assert torch.equal(first_cache[..., :4, :], source_cache) and torch.equal(second_cache[..., :4, :], source_cache)
    assert not torch.equal(first_input, second_input)


def test_unconditional_diffusion_ignores_the_source():
    model = build_model("diffusion").eval()
    first, second = (
        flatten_tensors(model.encode_source(torch.tensor([source]))) for source in ([20, EOS_ID], [21, 22, EOS_ID])
    )
    assert first and all(map(torch.equal, first, second, strict=True))


def test_fused_cross_entropy_matches_autograd():
    torch.manual_seed(1)
    logits, p_gen = torch.randn(2, 3, 30, requires_grad=True), torch.rand(2, 3, 1)
    source, target = torch.tensor([[20, 21], [22, 22]]), torch.tensor([[20, 25, 3], [22, 3, 0]])
    prediction = TokenPrediction(logits, CopyDistribution(p_gen, torch.randn(2, 3, 2).softmax(-1)), source)
    target_log_probs = prediction.compute_probs().gather(2, target[..., None])[..., 0].log()
    expected_loss = (-0.9 * target_log_probs - 0.1 * logits.log_softmax(-1).mean(-1))[target != PAD_ID].mean()
    fused_loss = compute_cross_entropy(prediction, target, 0.1)
    assert torch.allclose(fused_loss, expected_loss)
    assert torch.allclose(*(torch.autograd.grad(loss, logits)[0] for loss in (fused_loss, expected_loss)), atol=1e-6)


def test_sampled_vocabulary_contains_the_batch_and_estimates_the_partition_function():
    set_seed(1, torch.device("cpu"))
    logits, target = torch.randn(500), torch.tensor([[20, 499, 3], [22, 3, 0]])
    samples = [sample_vocabulary(500, 50, target) for _ in range(300)]
    for sample in samples:
        assert torch.equal(sample.token_ids[sample.indices[target]], target) and len(sample.token_ids) < 100
    estimates = torch.stack([(logits[sample.token_ids] + sample.logit_offsets).exp().sum() for sample in samples])
    assert abs(estimates.mean() / logits.exp().sum() - 1) < 0.04
    assert sample_vocabulary(500, 0, target) is sample_vocabulary(500, 400, target) is None


def test_sampled_vocabulary_sizes_are_rounded_and_at_most_vocab_size():
    samples = {token_count: sample_vocabulary(1000, 400, torch.arange(token_count)) for token_count in range(1, 1001)}
    assert {len(sample.token_ids) for sample in samples.values()} == {384, 512, 640, 768, 896, 1000}
    for token_count, sample in samples.items():
        assert sample.token_ids[:token_count].tolist() == list(range(token_count))
        assert float(sample.logit_offsets.exp().sum()) == pytest.approx(1000, abs=0.1)

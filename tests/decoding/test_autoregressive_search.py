"""Beam search, sampling and forced scoring on a table of probabilities, against results computed by hand."""

from collections import Counter
from math import exp, log

import pytest

from g2tk.decoding.beam_search import search_autoregressive
from g2tk.decoding.inventory import Inventory
from g2tk.decoding.scoring import score_targets
from g2tk.decoding.settings import BeamSettings
from g2tk.runtime.ensemble import EnsembleRuntime
from g2tk.special_tokens import EOS_ID, UNK_ID
from tests.decoding.fake_runtime import A, B, C, D, FakeAutoregressiveRuntime, FakeVocabulary, make_input

TABLE = {(): {A: 0.6, B: 0.4}, (A,): {C: 0.4, D: 0.35, EOS_ID: 0.25}, (B,): {EOS_ID: 0.9, C: 0.1}}
SEQUENCE_PROBS = {(B,): 0.36, (A, C): 0.24, (A, D): 0.21, (A,): 0.15, (B, C): 0.04}


@pytest.fixture
def runtime():
    return FakeAutoregressiveRuntime(TABLE)


def run_search(runtime, search_input=None, n_best=False, **settings):
    return search_autoregressive(runtime, [search_input or make_input()], BeamSettings(**settings), n_best)[0]


def assert_hypothesis(hypothesis, token_ids, prob, score=None):
    assert hypothesis.token_ids == token_ids
    assert hypothesis.log_probability == pytest.approx(log(prob), abs=1e-5)
    assert hypothesis.score == pytest.approx(log(prob) if score is None else score, abs=1e-5)


def test_beam_search_finds_the_sequence_that_greedy_search_misses(runtime):
    assert_hypothesis(run_search(runtime, beam_size=1)[0], [A, C], 0.24)
    assert_hypothesis(run_search(runtime, beam_size=2)[0], [B], 0.36)


@pytest.mark.parametrize(("margin", "token_ids", "hypothesis_counts"), [(0.40, [A, C], [1, 1, 2]), (0.41, [B], [1, 2])])
def test_beam_margin_prunes_hypotheses(runtime, margin, token_ids, hypothesis_counts):
    """After the first step, B is log(0.6 / 0.4) = 0.405 below A."""
    assert run_search(runtime, beam_size=2, beam_margin=margin)[0].token_ids == token_ids
    assert runtime.hypothesis_counts == hypothesis_counts


@pytest.mark.parametrize(
    ("settings", "token_ids", "prob", "score"),
    [
        ({"word_penalty": -0.3}, [B], 0.36, log(0.36) + 2 * 0.3),
        ({"word_penalty": -0.5}, [A, C], 0.24, log(0.24) + 3 * 0.5),
        ({"normalize": 0.5}, [B], 0.36, log(0.36) / 2**0.5),
        ({"normalize": 1}, [A, C], 0.24, log(0.24) / 3),
        ({"normalize": 1, "word_penalty": -0.5}, [A, C], 0.24, (log(0.24) + 3 * 0.5) / 3),
    ],
)
def test_word_penalty_and_length_normalization_count_eos(runtime, settings, token_ids, prob, score):
    assert_hypothesis(run_search(runtime, **settings)[0], token_ids, prob, score)


@pytest.mark.parametrize("beam_size", [4, 5, 8])
def test_n_best_list_is_in_descending_order_of_probability(runtime, beam_size):
    hypotheses = run_search(runtime, n_best=True, beam_size=beam_size)
    for hypothesis, (token_ids, prob) in zip(hypotheses, list(SEQUENCE_PROBS.items())[:beam_size], strict=True):
        assert_hypothesis(hypothesis, list(token_ids), prob)


def test_n_best_list_starts_with_the_result_of_the_pruned_search(runtime):
    hypotheses = run_search(runtime, n_best=True, beam_margin=0.4)
    assert [hypothesis.token_ids for hypothesis in hypotheses] == [[A, C], [A, D], [A]]


@pytest.mark.parametrize(
    ("penalty", "last_id", "prob", "score"),
    [(0, B, 0.6, log(0.6)), (0.3, B, 0.6, log(0.6) - 0.3), (0.5, C, 0.4, log(0.4))],
)
def test_repetition_penalty_lowers_only_the_score_of_a_repeated_bigram(penalty, last_id, prob, score):
    runtime = FakeAutoregressiveRuntime({(): {A: 1}, (A,): {B: 1}, (A, B): {A: 1}, (A, B, A): {B: 0.6, C: 0.4}})
    assert_hypothesis(run_search(runtime, repeat_penalty=penalty)[0], [A, B, A, last_id], prob, score)


def test_each_input_of_a_batch_starts_with_its_own_prefix(runtime):
    inputs = [make_input(prefix_ids=prefix_ids) for prefix_ids in ([], [B, C], [A])]
    results = search_autoregressive(runtime, inputs, BeamSettings(), n_best=False)
    for hypotheses, expected in zip(results, [([B], 0.36), ([B, C], 0.04), ([A, C], 0.24)], strict=True):
        assert_hypothesis(hypotheses[0], *expected)


def test_last_word_of_a_prefix_is_not_continued(runtime):
    assert_hypothesis(run_search(runtime, make_input(prefix_ids=[A], continuation_ids=[C]))[0], [A, D], 0.21)


def test_output_is_not_empty_and_has_no_special_token():
    assert_hypothesis(run_search(FakeAutoregressiveRuntime({(): {EOS_ID: 0.5, UNK_ID: 0.4, A: 0.1}}))[0], [A], 0.1)


@pytest.mark.parametrize(
    ("words", "expected"), [(["A", "D"], [[A, D], [A]]), (["AD", "BC"], [[A, D], [B, C]]), (["BC"], [[B, C]])]
)
def test_inventory_allows_only_whole_listed_words(runtime, words, expected):
    search_input = make_input(inventory=Inventory(words, FakeVocabulary()))
    hypotheses = run_search(runtime, search_input, n_best=True, beam_size=len(expected))
    assert [hypothesis.token_ids for hypothesis in hypotheses] == expected


def test_an_n_best_search_ends_when_the_inventory_leaves_no_hypothesis():
    runtime = FakeAutoregressiveRuntime({(): {A: 0.4, B: 0.6}}, default={EOS_ID: 1.0})
    search_input = make_input(inventory=Inventory(["A"], FakeVocabulary()))
    assert [hypothesis.token_ids for hypothesis in run_search(runtime, search_input, n_best=True)] == [[A]]


def test_inventory_disables_pruning(runtime):
    search_input = make_input(inventory=Inventory(list("ABCD"), FakeVocabulary()))
    assert_hypothesis(run_search(runtime, search_input, beam_margin=0.4)[0], [B], 0.36)


@pytest.mark.parametrize("settings", [{"beam_size": 1}, {"output_sampling": True, "sampling_floor": 1}])
def test_output_ends_at_the_maximum_length_after_the_prefix(settings):
    runtime = FakeAutoregressiveRuntime({}, default={A: 0.9, EOS_ID: 0.1})
    inputs = [make_input(max_output_length=2), make_input(max_output_length=5), make_input([A], 2, prefix_ids=[A])]
    results = search_autoregressive(runtime, inputs, BeamSettings(**settings), n_best=False)
    for (hypothesis,), length in zip(results, [2, 5, 3], strict=True):
        assert_hypothesis(hypothesis, [A] * length, 0.9**length * 0.1)


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, SEQUENCE_PROBS),
        ({"sampling_floor": 0.7}, {(A, C): 0.4 / 0.75, (A, D): 0.35 / 0.75}),
        # Each distribution is squared and normalized. For example, B has 0.16 / 0.52 * 0.81 / 0.82.
        ({"temperature": 0.5}, {(B,): 0.304, (A, C): 0.321, (A, D): 0.246, (A,): 0.125, (B, C): 0.004}),
    ],
)
def test_sample_frequencies_match_the_distribution(runtime, settings, expected):
    inputs = [make_input(sample_index=index) for index in range(256)]
    results = search_autoregressive(runtime, inputs, BeamSettings(output_sampling=True, beam_size=16, **settings), True)
    samples = [hypothesis for hypotheses in results for hypothesis in hypotheses]
    counts = Counter(tuple(sample.token_ids) for sample in samples)
    assert counts.total() == 4096
    assert {token_ids: count / 4096 for token_ids, count in counts.items()} == pytest.approx(expected, abs=0.03)
    assert all(abs(exp(sample.log_probability) - SEQUENCE_PROBS[*sample.token_ids]) < 1e-5 for sample in samples)


def test_samples_depend_on_the_seed_but_not_on_the_batch(runtime):
    inputs = [make_input([A] * length) for length in range(1, 21)]

    def sample_token_ids(batch, seed):
        results = search_autoregressive(runtime, batch, BeamSettings(output_sampling=True, seed=seed), n_best=False)
        return [hypothesis.token_ids for (hypothesis,) in results]

    assert [sample_token_ids([item], 1)[0] for item in inputs] == sample_token_ids(inputs, 1)
    assert sample_token_ids(inputs, 1) != sample_token_ids(inputs, 2)


def test_forced_scoring_gives_the_sequence_probability_with_eos(runtime):
    log_probs = score_targets(runtime, [make_input(prefix_ids=token_ids) for token_ids in SEQUENCE_PROBS])
    assert log_probs == pytest.approx(list(map(log, SEQUENCE_PROBS.values())), abs=1e-5)


@pytest.mark.parametrize(
    ("weights", "token_ids", "prob"),
    [
        ((1, 3), [B, C], (0.25 * 0.4 + 0.75 * 0.9) * (0.25 * 0.1 + 0.75 * 0.8)),
        ((9, 1), [B], (0.9 * 0.4 + 0.1 * 0.9) * (0.9 * 0.9 + 0.1 * 0.2)),
    ],
)
def test_ensemble_takes_the_weighted_mean_of_probabilities_at_each_step(runtime, weights, token_ids, prob):
    second_runtime = FakeAutoregressiveRuntime({(): {A: 0.1, B: 0.9}, (A,): {D: 1}, (B,): {EOS_ID: 0.2, C: 0.8}})
    ensemble = EnsembleRuntime([runtime, second_runtime], weights)
    assert_hypothesis(run_search(ensemble)[0], token_ids, prob)
    assert score_targets(ensemble, [make_input(prefix_ids=token_ids)]) == pytest.approx([log(prob)], abs=1e-5)

"""MBR decoding and ensembles."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, strategies

import g2tk
from g2tk.decoding.mbr import rank_by_expected_utility
from g2tk.decoding.sampling import sample_categorical
from g2tk.decoding.settings import MbrSettings, SamplingSettings
from g2tk.decoding.translator import Translator
from tests.decoding.fake_runtime import FakeAutoregressiveRuntime
from tests.helpers import compute_match_rate, get_train_flags, join_lines, read_file_lines, run_g2tk

sentence = strategies.lists(strategies.sampled_from("abc"), min_size=1, max_size=7)


@pytest.fixture(scope="module")
def undertrained_model(build_once, toy):
    """A model with the toy Transformer's vocabulary, after 3 updates."""
    return build_once(
        "undertrained", lambda out: run_g2tk(*get_train_flags(toy, out), "--after-batches", 3, "--dim-vocabs", 200)
    )


def test_ensemble_averages_models_with_one_vocabulary(toy_model, undertrained_model, toy):
    models = [undertrained_model, toy_model("transformer")]
    sources, targets = read_file_lines(toy / "test.gloss"), read_file_lines(toy / "test.text")
    assert compute_match_rate(g2tk.load(models, weights="1,20").translate(sources), targets) >= 0.9
    assert compute_match_rate(g2tk.load(models, weights="1000,1").translate(sources), targets) <= 0.5
    member_probs = [np.exp(g2tk.load(model).rescore(sources[:3], [""] * 3)) for model in models]
    ensemble_probs = np.exp(g2tk.load(models, weights="1,3").rescore(sources[:3], [""] * 3))
    assert ensemble_probs == pytest.approx(0.25 * member_probs[0] + 0.75 * member_probs[1], rel=1e-3)


def test_mbr_over_several_architectures_overrules_an_undertrained_model(toy_model, undertrained_model, toy):
    models = (
        "-m",
        undertrained_model,
        "-m",
        toy_model("levt"),
        "-m",
        toy_model("diffuseq"),
        "-m",
        toy_model("transformer"),
    )
    sources = [*read_file_lines(toy / "test.gloss"), ""]
    outputs = run_g2tk("decode", *models, "--beam-size", 2, "--steps", 4, "--mbr", 5, stdin=join_lines(sources)).lines
    assert compute_match_rate(outputs[:-1], read_file_lines(toy / "test.text")) >= 0.9 and outputs[-1] == ""
    assert "2 numbers for 4" in run_g2tk("decode", *models, "--weights", "1,2", status=2).stderr
    assert "does not apply to a levt" in run_g2tk("decode", *models, "--prefix", "the", status=2).stderr
    assert "transformer or levt" in run_g2tk("decode", *models[:4], "--steps", 4, status=2).stderr


def test_models_of_opposite_directions_are_rejected(toy_model, toy, tmp_path):
    run_g2tk(*get_train_flags(toy, tmp_path / "t2g", source="text", target="gloss"), "--after-batches", 1)
    error = run_g2tk("decode", "-m", tmp_path / "t2g", "-m", toy_model("levt"), status=2).stderr
    assert "t2g translates text to glosses" in error and "levt translates glosses to text" in error
    error = run_g2tk(*get_train_flags(toy, tmp_path / "student"), "--teacher", tmp_path / "t2g", status=2).stderr
    assert "the corpus translates glosses to text" in error


def test_repeat_penalty_breaks_loops_and_is_excluded_from_log_probability(undertrained_model, toy_model, toy):
    sources = read_file_lines(toy / "test.gloss")[:10]
    unpenalized, penalized = (
        g2tk.load(undertrained_model, word_penalty=-9, repeat_penalty=n).translate(sources) for n in (0, 20)
    )
    assert sum(len(set(line)) for line in penalized) > sum(len(set(line)) for line in unpenalized)
    translator = g2tk.load(toy_model("transformer"), word_penalty=0, repeat_penalty=2)
    best = translator.n_best(sources[:1], prefix=["the cat the cat the cat"])[0][0]
    assert best.log_probability == pytest.approx(translator.rescore(sources[:1], [best.text])[0], abs=0.5)
    assert best.score <= best.log_probability - 5.9


@pytest.mark.parametrize("utility", ["bleu", "chrf"])
def test_mbr_prefers_the_highest_expected_utility_to_the_mode(toy_model, utility):
    """The mode has probability 0.35 and shares no word with the other translations, which differ in one word."""
    (member,) = g2tk.load(toy_model("transformer"), word_penalty=0).members
    wolf, the, cat, sees, dog, bird, fish = member.vocabulary.encode_target("wolf the cat sees dog bird fish")
    table = {
        (): {wolf: 0.35, the: 0.65},
        (the,): {cat: 1},
        (the, cat): {sees: 1},
        (the, cat, sees): {dog: 0.5, bird: 0.25, fish: 0.25},
    }
    runtime = FakeAutoregressiveRuntime(table, vocab_size=len(member.vocabulary))
    translator = Translator([replace(member, runtime=runtime)], MbrSettings(mbr_utility=utility))
    assert translator.translate(["CAT"]) == ["wolf"]
    assert translator.translate(["CAT"], mbr=256) == ["the cat sees dog"]


@pytest.mark.parametrize("utility", ["bleu", "chrf"])
def test_ranking_uses_duplicates_and_candidate_weights(utility):
    def rank_candidates(*candidates, weights=(1, 1, 1, 1)):
        return rank_by_expected_utility(candidates, weights, [False] * 4, MbrSettings(mbr_utility=utility))

    assert rank_candidates("the cat sat", "the dog ran", "the cat ran", "a bird")[0] == 2
    assert rank_candidates("a bird", "the cat", "The cat", "the cat") == [1, 0]
    assert rank_candidates("a bird", "the cat", "the cat", "the cat", weights=(4, 1, 1, 0)) == [0, 1]


@given(strategies.lists(sentence, min_size=2, max_size=6))
def test_ranking_follows_length_normalized_ngram_matches_with_other_samples(samples):
    def count_ngrams(words):
        return Counter(tuple(words[i : i + n]) for n in range(1, 5) for i in range(len(words) - n + 1))

    mean_length = np.mean([len(words) for words in samples])
    utilities = [
        (sum((count_ngrams(a) & count_ngrams(b)).total() for b in samples) - count_ngrams(a).total())
        / (len(a) + 1.5 * mean_length)
        for a in samples
    ]
    order = rank_by_expected_utility(
        [" ".join(words) for words in samples], [1] * len(samples), [True] * len(samples), MbrSettings()
    )
    assert [utilities[i] for i in order] == pytest.approx(sorted((utilities[i] for i in order), reverse=True))
    assert len(order) == len(set(map(tuple, samples)))


@pytest.mark.parametrize("size", [2, 64, 150])
def test_sample_categorical_follows_the_truncated_distribution(size):
    probs = np.random.default_rng(1).random((3, size), np.float32) ** 4
    rows, uniforms = np.repeat([0, 1, 2], 5000), np.tile(np.linspace(0, 1, 5000, endpoint=False), 3)
    samples = sample_categorical(probs, rows, uniforms, SamplingSettings(sampling_floor=0.1)).reshape(3, -1)
    truncated_probs = probs * (probs >= 0.1 * probs.max(axis=1, keepdims=True))
    for row, weights in zip(samples, truncated_probs, strict=True):
        assert np.bincount(row, minlength=size) / 5000 == pytest.approx(weights / weights.sum(), abs=1e-3)
        assert weights[row].all()

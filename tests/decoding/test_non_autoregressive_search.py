"""Iterative refinement and diffusion sampling on tables of probabilities, against results computed by hand."""

from math import log

import pytest

from g2tk.decoding.base import EditStep
from g2tk.decoding.diffusion_sampling import sample_diffusion
from g2tk.decoding.iterative_refinement import refine_source
from g2tk.decoding.settings import DiffusionSamplingSettings, RefinementSettings
from tests.decoding.fake_runtime import A, B, C, D, E, FakeDiffusionRuntime, FakeEditRuntime, make_input

EDIT_RUNTIME = FakeEditRuntime(deleted_id=D, insertions={(A, C): [B], (B, C): [E, A, E]})
DIFFUSION_TABLE = {
    (0.01, 3): [(A, 0.5), (B, 0.9), (C, 0.6)],
    (0.3, 3): [(D, 0.7), (E, 0.99), (D, 0.8)],
    (0.6, 3): [(E, 0.75), (A, 0.95), (A, 0.85)],
}


def run_refinement(search_input, **settings):
    return refine_source(EDIT_RUNTIME, [search_input], RefinementSettings(**settings), n_best=False)[0][0]


def run_diffusion(runtime, **settings):
    settings = DiffusionSamplingSettings(**{"steps": 3, "length_beam": 1, "choice_noise": 0} | settings)
    return sample_diffusion(runtime, [make_input()], settings, n_best=False)[0][0]


def test_refinement_deletes_inserts_and_fills_until_the_draft_repeats():
    hypothesis = run_refinement(make_input([A, D, C], is_traced=True))
    output_ids = [A, B, E, A, E, C]
    assert hypothesis.edit_steps == [
        EditStep([A, D, C], [False, True, False], [A, B, C], [False, True, False]),
        EditStep([A, B, C], [False] * 3, output_ids, [False, False, True, True, True, False]),
        EditStep(output_ids, [False] * 6, output_ids, [False] * 6),
    ]
    assert (hypothesis.token_ids, hypothesis.step_count, hypothesis.edit_count) == (output_ids, 3, 5)
    assert hypothesis.log_probability == pytest.approx(log((0.9 * 0.8 * 0.4) * (0.8 * 0.4**3)))
    assert hypothesis.score == pytest.approx(hypothesis.log_probability / 7)


@pytest.mark.parametrize(
    ("settings", "token_ids", "step_count"),
    [
        ({"max_iterations": 1}, [A, B, C], 1),
        ({"exit_confidence": 0.39}, [A, B, C], 1),  # The least probable decision has 0.4.
        ({"exit_confidence": 0.41, "max_iterations": 2}, [A, B, E, A, E, C], 2),
        ({"empty_penalty": -1.4}, [A, C], 2),  # An insertion leads by log(0.8 / 0.2) = 1.386.
    ],
)
def test_refinement_settings_end_the_search(settings, token_ids, step_count):
    hypothesis = run_refinement(make_input([A, D, C]), **settings)
    assert (hypothesis.token_ids, hypothesis.step_count) == (token_ids, step_count)


def test_refinement_inserts_only_up_to_the_maximum_length():
    assert run_refinement(make_input([A, D, C], max_output_length=4)).token_ids == [A, B, E, C]


def test_each_input_of_a_batch_starts_from_its_draft_or_its_source():
    inputs = [make_input([E]), make_input([E], draft_ids=[B, C, D]), make_input([D, A, C])]
    results = refine_source(EDIT_RUNTIME, inputs, RefinementSettings(), n_best=False)
    assert [hypothesis.token_ids for (hypothesis,) in results] == [[E], [B, E, A, E, C], [A, B, E, A, E, C]]


def test_absorbing_diffusion_fixes_the_most_probable_tokens_first():
    """The steps unmask 0, ceil(0.3 * 3) and ceil(0.6 * 3) positions."""
    runtime = FakeDiffusionRuntime(DIFFUSION_TABLE)
    hypothesis = run_diffusion(runtime)
    assert runtime.unmasked_history == [[0, 0, 0], [0, 1, 0], [0, 1, 1]]
    assert (hypothesis.token_ids, hypothesis.step_count) == ([E, B, D], 3)
    assert hypothesis.log_probability == pytest.approx(log(0.75 * 0.9 * 0.8), abs=1e-5)
    assert hypothesis.score == pytest.approx(hypothesis.log_probability / 3)


def test_continuous_diffusion_takes_ddim_steps_and_predicts_every_position_again():
    runtime = FakeDiffusionRuntime(DIFFUSION_TABLE, is_absorbing=False)
    assert run_diffusion(runtime).token_ids == [E, A, A]
    factor = 0.3**0.5 - 0.7**0.5 * 0.01**0.5 / 0.99**0.5  # The first x_t is 0.
    assert runtime.latent_history[1] == pytest.approx([factor * A, factor * B, factor * C], abs=1e-4)


@pytest.mark.parametrize(("prob", "token_ids"), [(0.70, [A, B, C]), (0.73, [E] * 4)])
def test_length_beam_weighs_token_probabilities_against_the_predicted_length(prob, token_ids):
    """Length 3 scores log(0.5 * 0.9 * 0.6), and length 4 scores 3 * log(`prob`) - 0.3. They are equal at 0.714."""
    runtime = FakeDiffusionRuntime(DIFFUSION_TABLE | {(0.01, 2): [(D, 0.5)] * 2, (0.01, 4): [(E, prob)] * 4})
    assert run_diffusion(runtime, steps=1, length_beam=3).token_ids == token_ids

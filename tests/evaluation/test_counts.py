"""The statistics and scores of BLEU, chrF and TER equal sacreBLEU's, line by line."""

import random

import pytest
import sacrebleu
from hypothesis import given, strategies

from g2tk.metrics import ter
from g2tk.metrics.metric import MetricSettings, sum_statistics
from g2tk.metrics.registry import METRICS, load_metric
from tests.helpers import any_line

small_vocabulary_line = strategies.lists(strategies.sampled_from(["a", "b", "C", "c", "dd", "é."]), max_size=12).map(
    " ".join
)
line = small_vocabulary_line | any_line
SACREBLEU_METRICS = {
    "bleu": lambda settings: sacrebleu.BLEU(settings.lowercase, tokenize=settings.tokenize),
    "chrf": lambda settings: sacrebleu.CHRF(lowercase=settings.lowercase),
    "ter": lambda settings: sacrebleu.TER(case_sensitive=settings.case_sensitive),
}


def assert_matches_sacrebleu(name, settings, hypotheses, *references):
    """sacreBLEU is given None for a blank reference, unless all of that line's references are blank."""
    rows = [
        [text or None for text in row] if any(row) else ["", *[None] * len(row[1:])]
        for row in zip(*references, strict=True)
    ]
    backend = SACREBLEU_METRICS[name](settings)
    expected_statistics = backend._extract_corpus_statistics(hypotheses, list(zip(*rows, strict=True)))
    metric = load_metric(name, settings, references)
    statistics = metric.compute_statistics(hypotheses)
    assert list(map(list, statistics)) == expected_statistics
    assert metric.compute_score(sum_statistics(statistics)) == pytest.approx(
        backend._aggregate_and_compute(expected_statistics).score, abs=1e-9
    )
    assert metric.get_signature() == str(backend.get_signature())


@pytest.mark.parametrize("name", SACREBLEU_METRICS)
@given(
    rows=strategies.lists(strategies.tuples(line, line, line, line), min_size=1, max_size=5),
    column_count=strategies.integers(2, 4),
    settings=strategies.builds(
        MetricSettings, strategies.booleans(), strategies.booleans(), strategies.sampled_from(["none", "13a"])
    ),
)
def test_arbitrary_lines_match_sacrebleu(name, rows, column_count, settings):
    assert_matches_sacrebleu(name, settings, *list(zip(*rows, strict=True))[:column_count])


@pytest.mark.parametrize("name", SACREBLEU_METRICS)
def test_rotated_lines_match_sacrebleu(name):
    rng = random.Random(1)
    rows = []
    for max_length in [14] * 600 + [70] * 25:
        words = rng.choices(range(2 * max_length), k=rng.randrange(max_length))
        pivot = rng.randrange(len(words) + 1)
        rotated = [word if rng.random() < 0.8 else 0 for word in words[pivot:] + words[:pivot]][rng.randrange(4) :]
        rows.append([" ".join(map(str, side)) for side in rng.sample([words, rotated], 2)])
    assert_matches_sacrebleu(name, MetricSettings(), *zip(*rows, strict=True))


@pytest.mark.parametrize(
    ("hypothesis_length", "reference_length", "vocabulary_size"),
    [(1, 130, 9), (2, 130, 9), (130, 26, 60), (30, 90, 60), (60, 60, 200), (70, 70, 4)],
)
def test_ter_of_unrelated_lines_matches_sacrebleu(hypothesis_length, reference_length, vocabulary_size):
    rng = random.Random(1)
    words = list(map(str, range(vocabulary_size)))
    hypothesis, reference = (" ".join(rng.choices(words, k=length)) for length in (hypothesis_length, reference_length))
    assert_matches_sacrebleu("ter", MetricSettings(), [hypothesis], [reference])


def test_ter_of_a_long_unrelated_line_is_vectorized_over_shifts(monkeypatch):
    batch_sizes = []
    compute_distances = ter._BandedDistance.compute_distances

    def record_batch_size(self, hypotheses):
        batch_sizes.append(len(hypotheses))
        return compute_distances(self, hypotheses)

    monkeypatch.setattr(ter._BandedDistance, "compute_distances", record_batch_size)
    rng = random.Random(1)
    hypothesis, reference = (list(map(str, rng.choices(range(500), k=900))) for _ in range(2))
    assert 800 < ter.count_edits(hypothesis, reference) < 900
    assert len(batch_sizes) < 10 and 100 < sum(batch_sizes) <= 1000


@pytest.mark.parametrize("name", [name for name in METRICS if name != "acc-token"])
@given(strategies.lists(strategies.tuples(line, line.filter(bool), strategies.booleans()), min_size=1, max_size=4))
def test_blank_references_do_not_change_statistics(name, rows):
    hypotheses, references, _ = zip(*rows, strict=True)
    padded_rows = [(reference, "") if is_first else ("", reference) for _, reference, is_first in rows]
    padded_metric = load_metric(name, MetricSettings(), list(zip(*padded_rows, strict=True)))
    assert padded_metric.compute_statistics(hypotheses) == load_metric(
        name, MetricSettings(), [references]
    ).compute_statistics(hypotheses)

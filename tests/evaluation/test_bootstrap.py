import random

from g2tk.evaluation.significance import BootstrapSettings, run_paired_bootstrap
from g2tk.metrics.metric import MetricSettings
from g2tk.metrics.registry import load_metric
from tests.helpers import read_file_lines, run_g2tk, run_g2tk_json, write_file_lines


def corrupt_words(rows, rate, rng):
    return [" ".join(word if rng.random() > rate else "x" for word in row.split()) for row in rows]


def test_systems_are_classified_against_the_baseline_and_the_best(demo, tmp_path):
    rows, rng = read_file_lines(demo / "test.text"), random.Random(1)
    base, better = corrupt_words(rows, 0.3, rng), corrupt_words(rows, 0.1, rng)
    outputs = {
        "base": base,
        "copy": base,
        "better": better,
        "close": ["x", *better[1:]],
        "worse": corrupt_words(rows, 0.5, rng),
    }
    arguments = "bootstrap", "--ref", demo / "test.text", "--lowercase", "--metrics", "bleu,ter,levd,acc"
    files = [write_file_lines(tmp_path / name, output) for name, output in outputs.items()]
    report = run_g2tk_json(*arguments, *files)
    assert report == run_g2tk_json(*arguments, *files)
    for metric in ("bleu", "ter", "levd", "acc"):
        results = [system[metric] for system in report["systems"]]
        assert [result["p"] for result in results[:2]] == [None, 1]
        assert [result["beats_baseline"] for result in results] == [False, False, True, True, False]
        assert [result["ties_with_best"] for result in results] == [False, False, True, True, False]
        assert results[4]["worse_than_baseline"]
        assert all(result["ci"][0] < result["score"] < result["ci"][1] for result in results)
    assert "beats the baseline, best" in run_g2tk(*arguments, *files).lines[3]


def test_false_positive_rate_is_near_alpha(demo):
    rows, rng = read_file_lines(demo / "test.text"), random.Random(2)
    bleu = load_metric("bleu", MetricSettings(), [rows])
    statistics_pool = [bleu.compute_statistics(corrupt_words(rows, 0.25, rng)) for _ in range(20)]
    false_positive_count = 0
    for seed in range(400):
        systems = zip(*(rng.sample(line, 2) for line in zip(*statistics_pool, strict=True)), strict=True)
        false_positive_count += (
            run_paired_bootstrap(bleu, list(systems), BootstrapSettings(samples=199, seed=seed))[1].p < 0.05
        )
    assert 0.02 <= false_positive_count / 400 <= 0.08

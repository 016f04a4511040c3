import math

import pytest
import sacrebleu

from g2tk.metrics.registry import METRICS
from tests.helpers import join_lines, run_g2tk, run_g2tk_json, write_file_lines

REFERENCE = ["$INDEX1 HAUS^ GEHEN MORGEN FRUEH", "REGEN REGEN KOMMEN NORD", "SONNE"]
HYPOTHESIS = ["$INDEX1 HAUS^ GEHEN MORGEN", "REGEN KOMMEN SUED", ""]


@pytest.fixture
def reference(tmp_path):
    return write_file_lines(tmp_path / "ref", REFERENCE)


def test_scores_match_sacrebleu_without_tokenization(reference, tmp_path):
    second_reference = ["$INDEX1 HAUS^ GEHEN", "REGEN KOMMEN SUED WIND", "WARM"]
    report = run_g2tk_json(
        "score",
        "--ref",
        reference,
        "--ref",
        write_file_lines(tmp_path / "2", second_reference),
        stdin=join_lines(HYPOTHESIS),
    )
    for name, metric in (
        ("bleu", sacrebleu.BLEU(tokenize="none")),
        ("chrf", sacrebleu.CHRF()),
        ("ter", sacrebleu.TER()),
    ):
        score = metric.corpus_score(HYPOTHESIS, [REFERENCE, second_reference]).score
        assert report[name] == {"score": pytest.approx(score), "signature": str(metric.get_signature())}


def test_per_sentence_scores_match_sacrebleu(reference):
    rows = run_g2tk(
        "score", "--ref", reference, "--metrics", "bleu,levd", "--per-sentence", stdin=join_lines(HYPOTHESIS)
    ).lines
    bleu_scores = [
        sacrebleu.sentence_bleu(hypothesis, [line], tokenize="none").score
        for hypothesis, line in zip(HYPOTHESIS, REFERENCE, strict=True)
    ]
    assert rows == [f"{bleu:.2f}\t{distance:.2f}" for bleu, distance in zip(bleu_scores, (1, 2, 1), strict=True)]


def test_zhou_and_van_de_cruys_metrics_match_manual_calculation(reference, tmp_path):
    codes = write_file_lines(tmp_path / "codes", ["#version: 0.2"])
    metrics = "--metrics", "acc,acc-token,levd,length,nltk-bleu", "--codes", codes
    report = run_g2tk_json("score", "--ref", reference, *metrics, stdin=join_lines(HYPOTHESIS))
    assert {name: entry["score"] for name, entry in report.items()} == pytest.approx(
        {
            "acc": (4 / 5 + 2 / 4 + 0) / 3,
            "acc-token": (17 / 28 + 8 / 20 + 0) / 3,
            "levd": 4 / 3,
            "length": 7 / 10,
            "nltk-bleu": math.exp(1 - 10 / 7) * (6 / 8 * 4 / 6 * 2 / 4 * 1 / 3) ** 0.25,
        }
    )
    assert report["length"]["mean_length"] == pytest.approx(7 / 3)


@pytest.mark.parametrize("command", ["score", "bootstrap"])
def test_casing_mismatch_requires_a_case_flag(reference, tmp_path, command):
    lower = write_file_lines(tmp_path / "lower", [line.lower() for line in REFERENCE])
    systems = [reference, lower] if command == "bootstrap" else [lower]
    arguments = [command, "--ref", reference, *systems]
    error = run_g2tk(*arguments, status=1).stderr
    assert "upper case" in error and "lower case" in error and "--lowercase" in error
    for flag, expected in (("--lowercase", 100), ("--case-sensitive", 0)):
        report = run_g2tk_json(*arguments, flag)
        assert report.get("systems", [report])[-1]["bleu"]["score"] == pytest.approx(expected)


def test_bleu_without_4_grams_is_zero_with_a_warning(tmp_path):
    process = run_g2tk("score", "--ref", write_file_lines(tmp_path / "ref", ["A B C"]), stdin="A B C\n")
    assert process.lines[0].split()[:2] == ["BLEU", "0.00"] and "4-gram" in process.stderr


def test_invalid_input_is_rejected(reference, tmp_path):
    error = run_g2tk("score", "--ref", reference, write_file_lines(tmp_path / "hyp", ["A"] * 5), status=1).stderr
    assert "hyp has 5 lines" in error and "ref has 3" in error
    assert "empty" in run_g2tk("score", "--ref", write_file_lines(tmp_path / "none", []), status=1).stderr
    assert "line 2: TER" in run_g2tk("score", "--ref", reference, stdin=f"A\n{'A ' * 1001}\nA\n", status=1).stderr
    error = run_g2tk("score", "--ref", reference, "--metrics", "wer", stdin=f"A\nA\n{'A ' * 50_001}\n", status=1).stderr
    assert "line 3: WER takes at most 50000 words a line, not 50001" in error
    run_g2tk("score", "--ref", reference, "--metrics", "meteor", status=2)


@pytest.mark.parametrize(
    ("system", "scores"), [(1, [13.13, 46.86, 73.33]), (2, [18.89, 49.38, 59.85]), (3, [25.96, 56.38, 51.03])]
)
def test_published_systems_get_their_published_scores(mirror, tmp_path, system, scores):
    run_g2tk("fetch", "phoenix", "--mirror", mirror, "--out", tmp_path)
    published = mirror / f"published/phoenix_test_SYSTEM_{system}.txt"
    report = run_g2tk_json("score", "--lowercase", "--ref", tmp_path / "test.gloss", published)
    assert [round(report[name]["score"], 2) for name in ("bleu", "chrf", "ter")] == scores


def test_low_order_bleu_rouge_and_wer_match_manual_calculation(reference):
    report = run_g2tk_json(
        "score", "--ref", reference, "--metrics", "bleu1,bleu2,rouge-l,wer", stdin=join_lines(HYPOTHESIS)
    )
    brevity_penalty = math.exp(1 - 10 / 7)
    rouge_scores = [2.44 * p * r / (r + 1.44 * p) for p, r in ((1, 4 / 5), (2 / 3, 2 / 4))]
    expected = [brevity_penalty * 6 / 7, brevity_penalty * (6 / 7 * 4 / 5) ** 0.5, sum(rouge_scores) / 3, 4 / 10]
    assert [metric["score"] / 100 for metric in report.values()] == pytest.approx(expected)


@pytest.mark.parametrize("command", ["score", "bootstrap"])
def test_blank_line_in_a_second_reference_is_a_missing_reference(tmp_path, command):
    first = write_file_lines(tmp_path / "first", ["A B C D E F G H I J K L", "M N O P"])
    second = write_file_lines(tmp_path / "second", ["", "M N O P"])
    hypothesis = write_file_lines(tmp_path / "hypothesis", ["A B C D", "M N O P"])
    systems = [first, hypothesis] if command == "bootstrap" else [hypothesis]
    codes = write_file_lines(tmp_path / "codes", ["#version: 0.2"])
    arguments = [command, "--metrics", ",".join(METRICS), "--codes", codes, *systems, "--ref", first]
    reports = run_g2tk_json(*arguments), run_g2tk_json(*arguments, "--ref", second)
    expected, actual = (report.get("systems", [report])[-1] for report in reports)
    assert actual["bleu"]["score"] == pytest.approx(100 * math.exp(1 - 16 / 8))
    for name in METRICS:
        assert actual[name] == expected[name] | {
            "signature": expected[name]["signature"].replace("nrefs:1", "nrefs:var")
        }

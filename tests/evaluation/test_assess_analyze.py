import csv
import json
import random
import statistics
from xml.etree import ElementTree

import numpy as np
import pytest
import sacrebleu
from scipy import stats

from g2tk.evaluation.assessment.analysis import compute_krippendorff_alpha
from tests.evaluation.raters import (
    RaterClient,
    create_rated_database,
    export_rows,
    put_value,
    run_server,
    write_study_files,
)
from tests.helpers import run_g2tk, run_g2tk_json, write_file_lines

LINE_COUNT = 20
SYSTEM_NAMES = ["$INDEX_1$", "_{{x}}<b>"]


@pytest.fixture
def analyze_arguments(tmp_path):
    """`base` and `copy` share two outputs. Bo has rated only one output of line 3."""
    outputs = {"base": ["A 1", "B 1", "C 1"], "copy": ["A 1", "B 1", "C 2"], "new": ["A 3", "B 3", "C 3"]}
    ratings = {
        "Ann": {"A 1": 1, "A 3": 5, "B 1": 0, "B 3": 6, "C 1": 2, "C 2": 3, "C 3": 3},
        "Bo": {"A 1": 3, "A 3": 4, "B 1": 2, "B 3": 6, "C 2": 0},
    }
    return "assess", "analyze", "--db", create_rated_database(tmp_path / "ratings.db", outputs, ratings)


def test_statistics_match_scipy(tmp_path):
    rng = random.Random(1)
    baseline_counts = [rng.randint(1, 3) for _ in range(LINE_COUNT)]
    correct_counts = np.array([[count, count + rng.randint(0, 2)] for count in baseline_counts])
    references = [f"L{index} A B C D E" for index in range(LINE_COUNT)]
    outputs = [
        [" ".join([*references[index].split()[:count], suffix]) for index, count in enumerate(counts)]
        for counts, suffix in zip(correct_counts.T, "XY", strict=True)
    ]
    noise = np.array(rng.choices([0, 1, 2], k=2 * LINE_COUNT)).reshape(-1, 2)
    ratings = np.stack([correct_counts, np.minimum(6, correct_counts + noise)])
    sources = [f"line {index}" for index in range(LINE_COUNT)]
    serve = write_study_files(tmp_path, sources, **dict(zip(SYSTEM_NAMES, outputs, strict=True)))
    analyze = (
        "assess",
        "analyze",
        "--db",
        tmp_path / "ratings.db",
        "--ref",
        write_file_lines(tmp_path / "ref", references),
    )
    with run_server(serve) as base_url:
        assert "nothing to analyse" in run_g2tk(*analyze, status=1).stderr
        for name, rater_ratings in zip(("Ann", "Bob"), ratings.tolist(), strict=True):
            rater = RaterClient(base_url, name)
            for item_id, pair in enumerate(rater_ratings, 1):
                rater.rate_item(item_id, lambda text, pair=pair: pair[text.endswith("Y")])
        put_value(f"{RaterClient(base_url, 'Cy').url}items/1/outputs/0", 0)
        summary = run_g2tk_json(*analyze, "--plot", tmp_path / "density.svg")

    z_scores = stats.zscore(ratings.reshape(2, -1), axis=1).reshape(ratings.shape)
    assert (summary["lines"], summary["unfinished"]) == (LINE_COUNT, 1)
    for index, system in enumerate(summary["systems"]):
        expected = ratings[..., index].mean(), ratings[..., index].std(ddof=1), z_scores[..., index].mean()
        assert (system["mean"], system["std"], system["z"]) == pytest.approx(expected)
        assert summary["raters"][1]["z"][SYSTEM_NAMES[index]] == pytest.approx(z_scores[1, :, index].mean())
    worse, better = summary["tests"]
    expected_test = stats.ttest_rel(*ratings.mean(axis=0).T[::-1], alternative="greater")
    assert (better["t"], better["p"]) == pytest.approx((expected_test.statistic, expected_test.pvalue))
    assert better["system"] == SYSTEM_NAMES[1] and better["better"] and not worse["better"]
    assert summary["agreement"]["pairs"][0]["r"] == pytest.approx(np.corrcoef(ratings.reshape(2, -1))[0, 1])
    chrf = [
        [sacrebleu.sentence_chrf(text, [reference]).score for text in texts]
        for reference, *texts in zip(references, *outputs, strict=True)
    ]
    expected_pearson = stats.pearsonr(np.ravel(chrf), z_scores.mean(axis=0).ravel()).statistic
    assert summary["correlations"][1]["pearson"] == pytest.approx(expected_pearson)
    assert set(SYSTEM_NAMES) <= {node.text for node in ElementTree.parse(tmp_path / "density.svg").iter()}
    assert any(line.split()[:2] == SYSTEM_NAMES[::-1] and line.endswith("yes") for line in run_g2tk(*analyze).lines)


def test_undefined_statistics_are_null(tmp_path):
    database_path = create_rated_database(tmp_path / "ratings.db", {"one": ["A"], "other": ["A"]}, {"Ann": {"A": 4}})
    analyze = "assess", "analyze", "--db", database_path, "--ref", write_file_lines(tmp_path / "ref", ["A"])
    process = run_g2tk(*analyze, "--format", "json")
    assert "NaN" not in process.stdout and '"p": null' in process.stdout and not process.stderr
    assert "nan" not in run_g2tk(*analyze).stdout


def test_constant_difference_is_not_significant(tmp_path):
    """The means over three raters differ by exactly 1 on both lines, up to floating-point error."""
    ratings = {
        name: {"A0": first, "A1": first + 1, "B0": second, "B1": second + 1}
        for name, first, second in (("Ann", 0, 3), ("Bo", 0, 3), ("Cy", 1, 4))
    }
    database_path = create_rated_database(tmp_path / "ratings.db", {"base": ["A0", "B0"], "new": ["A1", "B1"]}, ratings)
    analyze = "assess", "analyze", "--db", database_path
    assert {(test["t"], test["p"], test["better"]) for test in run_g2tk_json(*analyze)["tests"]} == {(None, None, None)}
    assert ["new", "base", "1.000", "-", "-", "-"] in map(str.split, run_g2tk(*analyze).lines)


def test_shared_outputs_count_once_per_system_as_in_the_csv(analyze_arguments, tmp_path):
    summary = run_g2tk_json(*analyze_arguments)
    all_rows = export_rows(tmp_path)
    rows = [row for row in all_rows if row["z"]]
    assert {(row["rater"], row["line"]) for row in all_rows if not row["z"]} == {("Bo", "3")}
    for rater in summary["raters"]:
        rater_rows = [row for row in rows if row["rater"] == rater["name"]]
        ratings = [int(row["rating"]) for row in rater_rows]
        assert (rater["mean"], rater["std"]) == pytest.approx((statistics.mean(ratings), statistics.pstdev(ratings)))
        assert [float(row["z"]) for row in rater_rows] == pytest.approx(stats.zscore(ratings), abs=1e-4)
    for system in summary["systems"]:
        z_scores = [float(row["z"]) for row in rows if row["system"] == system["name"]]
        assert system["z"] == pytest.approx(statistics.mean(z_scores), abs=1e-4)
    assert sum(system["z"] for system in summary["systems"]) == pytest.approx(0)
    ann, bo = ([int(row["rating"]) for row in rows if row["rater"] == name][:6] for name in ("Ann", "Bo"))
    assert summary["agreement"]["pairs"][0]["r"] == pytest.approx(statistics.correlation(ann, bo))


def test_csv_has_the_reference_and_the_names(analyze_arguments, tmp_path):
    options = (
        "--ref",
        write_file_lines(tmp_path / "ref", ["A 3", "", "C 3"]),
        "--name",
        "x",
        "--name",
        "y",
        "--name",
        "z",
    )
    process = run_g2tk(*analyze_arguments, *options, "--csv", tmp_path / "out.csv", "--format", "json")
    assert (tmp_path / "out.csv").read_bytes().startswith(b'\xef\xbb\xbf"rater","line","system","rating","z",')
    with open(tmp_path / "out.csv", encoding="utf-8-sig", newline="") as stream:
        rows = list(csv.DictReader(stream))
    assert [row["system"] for row in rows[:3]] == ["x", "y", "z"]
    assert [row["reference"] for row in rows[:9:3]] == ["A 3", "", "C 3"]
    assert json.loads(process.stdout)["correlations"][1]["scores"]["z"] == 100  # Line 2 has no reference.
    assert rows == export_rows(tmp_path, *options)


def test_csv_on_standard_output_creates_no_file(analyze_arguments, tmp_path):
    process = run_g2tk(*analyze_arguments, "--csv", "-", "--plot", "density.png", cwd=tmp_path)
    assert len(process.lines) == 1 + 2 * 3 * 3
    assert sorted(path.name for path in tmp_path.iterdir()) == ["density.png", "ratings.db"]
    assert "standard output" in run_g2tk(*analyze_arguments, "--csv", "-", "--format", "json", status=2).stderr


def test_no_database_is_modified(analyze_arguments, tmp_path):
    database_path = tmp_path / "ratings.db"
    content = database_path.read_bytes()
    other_path = tmp_path / "other.db"
    other_path.write_bytes(content)
    assert "is also an input" in run_g2tk(*analyze_arguments, "--csv", database_path, status=2).stderr
    assert "is a database" in run_g2tk(*analyze_arguments, "--csv", other_path, status=2).stderr
    run_g2tk(*analyze_arguments)
    assert database_path.read_bytes() == other_path.read_bytes() == content


def test_krippendorff_alpha_matches_its_definition():
    ratings = np.array([[1, 2, 3, np.nan, 5], [1, 3, np.nan, 4, 5], [np.nan, 3, 3, np.nan, 2]])
    units = [[1, 1], [2, 3, 3], [3, 3], [5, 5, 2]]

    def compute_disagreement(values):
        return sum((a - b) ** 2 for a in values for b in values) / (len(values) - 1)

    observed = sum(map(compute_disagreement, units))
    expected = compute_disagreement([value for unit in units for value in unit])
    assert compute_krippendorff_alpha(ratings) == pytest.approx(1 - observed / expected)

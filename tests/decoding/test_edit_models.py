import json
import re

import pytest

from tests.helpers import compute_match_rate, join_lines, read_file_lines, run_g2tk, write_file_lines


@pytest.fixture(scope="module", params=["levt", "pointer-levt"])
def arch(request):
    return request.param


@pytest.fixture
def decode(arch, toy_model, toy):
    return lambda *flags, **options: run_g2tk("decode", "-m", toy_model(arch), toy / "test.gloss", *flags, **options)


def test_incomplete_draft_is_repaired_and_correct_draft_is_unchanged(decode, toy, tmp_path):
    references = read_file_lines(toy / "test.text")
    incomplete_draft = write_file_lines(
        tmp_path / "draft", ["", *(line.removeprefix("the ") for line in references[1:])]
    )
    assert compute_match_rate(decode("--draft", incomplete_draft).lines, references) >= 0.85
    process = decode("--draft", toy / "test.text", "--stats")
    assert compute_match_rate(process.lines, references) >= 0.95 and json.loads(process.stderr)["mean_edits"] < 0.3
    assert "has 50 lines" in decode("--draft", write_file_lines(tmp_path / "short", references[:3]), status=1).stderr


@pytest.mark.parametrize("with_draft", [False, True])
def test_keep_words_are_in_the_output(decode, toy, tmp_path, with_draft):
    words = (["um", "wolf cat", "", "zebra", "Øyvind near"] * 10)[:50]
    flags = ["--keep", write_file_lines(tmp_path / "keep", words), *["--draft", toy / "test.text"] * with_draft]
    for line, keep_line in zip(decode(*flags).lines, words, strict=True):
        assert set(keep_line.split()) <= set(line.split())


def test_trace_records_the_edits_from_source_to_output(arch, decode, tmp_path):
    outputs = decode("--trace", tmp_path / "trace", "--exit-confidence", 1).lines
    records = (tmp_path / "trace").read_text().split("line ")[1:]
    assert len(records) == 50 and "[-um" in "".join(records) and "{+the" in "".join(records)
    for record, output in zip(records, outputs, strict=True):
        steps = dict(line.strip().split(": ", 1) for line in record.splitlines()[1:])
        edits = [text for name, text in steps.items() if name.endswith(("deletes", "inserts"))]
        assert re.sub(r"\[-.*?-\]|\{\+|\+\}", "", edits[-1]).split() == steps["output"].split() == output.split()
        if arch == "pointer-levt":
            order, words = [int(position) - 1 for position in steps["order"].split()], steps["source"].split()
            assert sorted(order) == list(range(len(words))) and [words[i] for i in order] == steps["reordered"].split()


def test_refinement_stops_on_convergence_and_at_max_iterations(decode):
    def get_mean_iterations(*flags):
        return json.loads(decode("--stats", "--exit-confidence", 1, *flags).stderr)["mean_rounds"]

    assert get_mean_iterations("--max-iterations", 1) == 1 < get_mean_iterations() < 3


def test_sampling_is_seeded(decode):
    flags = "--output-sampling", "--temperature", 3, "--max-iterations", 1
    assert decode(*flags).lines == decode(*flags).lines != decode(*flags, "--seed", 2).lines


def test_rescore_is_rejected(arch, toy_model, toy):
    run_g2tk("rescore", "-m", toy_model(arch), toy / "test.gloss", "-", stdin=join_lines(["a"] * 50), status=2)

"""docs/architecture.md's three examples: each is one new file and one registration, tried on a copy of the code."""

import re
import shutil

import pytest

from tests.helpers import ROOT, compute_match_rate, get_train_flags, read_file_lines, run_g2tk, write_file_lines

EXAMPLE = r"`(g2tk/[\w/.]+)`:\n\n```python\n(.*?)```\n\nIn `(g2tk/[\w/.]+)`, add to `(\w+)`:\n\n```\n(.*?)```"


@pytest.fixture(scope="module")
def extended(tmp_path_factory):
    copy = tmp_path_factory.mktemp("extended")
    shutil.copytree(ROOT / "g2tk", copy / "g2tk")
    examples = re.findall(EXAMPLE, (ROOT / "docs/architecture.md").read_text(), re.DOTALL)
    assert len(examples) == 3
    for path, code, registry, table, row in examples:
        (copy / path).write_text(code)
        (copy / registry).write_text((copy / registry).read_text().replace(f"{table} = {{", f"{table} = {{{row}"))
    return lambda *arguments, **options: run_g2tk(*arguments, cwd=copy, env={}, **options)


def test_an_architecture(extended, toy, tmp_path):
    extended(
        *get_train_flags(toy, tmp_path, width=64),
        "--arch",
        "shared",
        "--after-batches",
        250,
        "--valid-freq",
        250,
        "--dim-vocabs",
        200,
    )
    assert (
        compute_match_rate(
            extended("decode", "-m", tmp_path, toy / "test.gloss").lines, read_file_lines(toy / "test.text")
        )
        > 0.8
    )


def test_a_format(extended, tmp_path):
    path = write_file_lines(tmp_path / "a.igt", ["It rains.", "RAIN", "", "Who came?", "COME WHO"])
    extended("import", path, "--text", "text", "--gloss", "gloss", "--out", tmp_path / "all")
    assert read_file_lines(tmp_path / "all.gloss") == ["RAIN", "COME WHO"]


def test_a_metric(extended, tmp_path):
    reference, output = (
        write_file_lines(tmp_path / "ref", ["A", "B", "C", "D"]),
        write_file_lines(tmp_path / "hyp", ["A", "B", "C", "A"]),
    )
    assert "75.00" in extended("score", "--ref", reference, "--metrics", "exact", output).stdout
    assert "75.00" in extended("bootstrap", "--ref", reference, "--metrics", "exact", reference, output).stdout

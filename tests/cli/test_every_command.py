"""Input handling that every command shares. A and B are aligned files."""

import gzip
from unicodedata import normalize

import pytest

from tests.helpers import join_lines, run_g2tk

LINES_BY_FILE = {
    "A": ["SCHÖN $GEST-OFF^ NULL", "", "BOOK </s> <pad> <unk> IX-1p", "A@@ B @@", "NA WHO", "DOG"],
    "B": ["SCHÖN ist es da.", "EIN WORT", "DAS BUCH </s> ist HIER", "A@@ B C D", "WER DENN", "HUND"],
}
COMMANDS = [
    *(f"{name} A" for name in ("normalize", "tokenize -l de", "detokenize -l de", "lemmatize -l de", "bpe undo")),
    *(f"{name} A" for name in ("bpe learn", "bpe apply -c ../codes", "augment tag <bt>", "decode -m MODEL", "stats")),
    "augment pseudo-gloss -l de A",
    "clean A B --out x y",
    "split A B --count 1,1 --suffixes text,gloss --out splits",
    "augment combine A B -l de --out x y",
    "augment copy A B --mono A --out x y",
    "augment back A B -m MODEL --out x y",
    "augment forward A B -m MODEL --out x y",
    "augment multilingual A B --other A B <2en> --out x y",
    "rescore -m MODEL A B",
    "score --lowercase -r A B",
    "bootstrap --lowercase -r A A B",
    "report --lowercase -s A -r A -o x B",
]
PARALLEL_COMMANDS = [command for command in COMMANDS if " B" in command]
LONG_RUNNING_COMMANDS = ["train -t A B --valid-sets A B -m new", "assess serve --lowercase -s A --db x B"]


def encode_irregularly(rows):
    """Encode `rows` with irregular whitespace, a BOM, CRLF, decomposed umlauts and no final line end."""
    spaced = (row.replace(" ", separator) + " " for row, separator in zip(rows, "\t \u2028\u00a0\r\x85", strict=True))
    return normalize("NFD", "\ufeff" + "\r\n".join(spaced)).encode()


@pytest.fixture
def run_command(model, tmp_path):
    (tmp_path / "codes").write_text("#version: 0.2\nO O\n")

    def run_in_new_directory(command, files, status=0, suffix=""):
        directory = tmp_path / str(len(list(tmp_path.iterdir())))
        directory.mkdir()
        for name, rows in LINES_BY_FILE.items():
            (directory / (name + suffix)).write_bytes(files.get(name) or join_lines(rows).encode())
        arguments = [{"MODEL": model, "A": "A" + suffix, "B": "B" + suffix}.get(word, word) for word in command.split()]
        process = run_g2tk(*arguments, cwd=directory, status=status, timeout=120)
        process.output_files = [path.read_bytes() for path in sorted(directory.rglob("[!AB]*")) if path.is_file()]
        return process

    return run_in_new_directory


@pytest.mark.parametrize("command", COMMANDS)
def test_irregular_whitespace_and_line_ends_do_not_change_the_output(run_command, command):
    expected = run_command(command, {})
    actual = run_command(command, {name: encode_irregularly(rows) for name, rows in LINES_BY_FILE.items()})
    assert expected.stdout or expected.output_files
    if command.startswith("rescore"):  # An unterminated last line is a separate batch, which changes the rounding.
        expected_scores = list(map(float, expected.lines))
        assert expected_scores and list(map(float, actual.lines)) == pytest.approx(expected_scores, rel=1e-5)
    else:
        assert (actual.stdout, actual.output_files) == (expected.stdout, expected.output_files)


@pytest.mark.parametrize("command", COMMANDS + LONG_RUNNING_COMMANDS)
def test_invalid_utf8_in_gzip_is_reported_and_nothing_is_written(run_command, command):
    files = {name: gzip.compress(join_lines(rows).encode()) for name, rows in LINES_BY_FILE.items()}
    process = run_command(
        command, files | {"A": gzip.compress(join_lines(LINES_BY_FILE["A"]).encode("latin-1"))}, 1, ".gz"
    )
    assert "A.gz, line 1: not UTF-8" in process.stderr and not process.output_files


@pytest.mark.parametrize("command", PARALLEL_COMMANDS + LONG_RUNNING_COMMANDS)
def test_unequal_line_counts_are_both_reported(run_command, command):
    process = run_command(command, {"B": join_lines(LINES_BY_FILE["B"][:4]).encode()}, 1)
    assert "A has 6" in process.stderr and "B has 4" in process.stderr
    assert not process.stdout and not process.output_files

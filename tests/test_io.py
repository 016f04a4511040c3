"""Every command reads through `g2tk.io`, so `normalize` with no option shows the lines that they all receive."""

import gzip
import os
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.files import atomic_write
from g2tk.io import normalize_line, read_lines, write_lines
from tests.helpers import run_g2tk, start_g2tk

NORMALIZED_TEXT = "SCHÖN A\n\nB C\n"


@pytest.mark.parametrize(
    "content",
    [
        NORMALIZED_TEXT.replace("\n", "\r\n"),
        "\ufeff" + NORMALIZED_TEXT,
        NORMALIZED_TEXT[:-1],
        NORMALIZED_TEXT.replace("\n", "  \n"),
        NORMALIZED_TEXT.replace(" ", "\t"),
        NORMALIZED_TEXT.replace(" ", "\u00a0"),
        NORMALIZED_TEXT.replace("Ö", "O\u0308"),
        NORMALIZED_TEXT.replace("B", "\ufeffB"),
        *(NORMALIZED_TEXT.replace(" ", separator) for separator in "\u2028\x85\f\r"),
    ],
)
def test_whitespace_bom_and_nfd_variants_are_normalized(content):
    assert run_g2tk("normalize", stdin=content).stdout == NORMALIZED_TEXT


@pytest.mark.parametrize(("data", "line"), [(b"A\nB\nSCH\xd6N\n", 3), ("A\n".encode("utf-16"), 1)])
def test_other_encodings_are_rejected_with_file_line_and_hint(tmp_path, data, line):
    (tmp_path / "old.txt").write_bytes(data)
    error = run_g2tk("normalize", tmp_path / "old.txt", status=1).stderr
    assert f"old.txt, line {line}" in error and "iconv" in error and error.count("\n") == 1


def test_line_numbers_continue_across_chunks():
    assert "line 200001" in run_g2tk("normalize", stdin="ä b\n".encode() * 200_000 + b"\xff\n", status=1).stderr


def test_gzip_and_fifo_and_several_files(tmp_path):
    (tmp_path / "a.gz").write_bytes(gzip.compress(b"A\nB"))
    os.mkfifo(tmp_path / "pipe")
    threading.Thread(target=(tmp_path / "pipe").write_text, args=["C\n"], daemon=True).start()
    assert run_g2tk("normalize", tmp_path / "a.gz", tmp_path / "pipe", "-", stdin="D").lines == list("ABCD")


def test_missing_and_truncated_files_are_reported(tmp_path):
    (tmp_path / "truncated.gz").write_bytes(gzip.compress(b"A\n" * 1000)[:-10])
    assert "truncated.gz: not a complete gzip" in run_g2tk("normalize", tmp_path / "truncated.gz", status=1).stderr
    assert "absent: No such file" in run_g2tk("normalize", tmp_path / "absent", status=1).stderr


def test_line_over_the_limit_is_rejected():
    assert "line 2: longer than the limit" in run_g2tk("normalize", stdin="A\n" + "x " * 600_000, status=1).stderr


@pytest.mark.parametrize("line_count", [3, 400_000])
def test_cr_line_ends_are_an_error(line_count):
    assert "end with CR" in run_g2tk("normalize", stdin="A B\r" * line_count, status=1).stderr
    assert run_g2tk("normalize", stdin="A B\r").lines == ["A B"]


def test_closed_pipe_exits_0_without_a_message(tmp_path):
    (tmp_path / "big").write_text("A B C\n" * 500_000)
    with start_g2tk("normalize", tmp_path / "big", stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


@given(st.lists(st.text(st.characters(codec="utf-8", exclude_characters="\n"))))
def test_only_lf_ends_a_line_and_normalization_is_idempotent(tmp_path_factory, rows):
    path = tmp_path_factory.mktemp("lines") / "file"
    write_lines(rows, path)
    lines = list(read_lines(path))
    assert lines == [normalize_line(row) for row in rows] == [normalize_line(row) for row in lines]


def test_a_failed_write_leaves_the_old_file(tmp_path):
    (tmp_path / "file").write_text("old")
    with pytest.raises(OSError, match="file"), atomic_write(tmp_path / "file") as stream:
        stream.write(b"new")
        raise OSError(28, "No space left on device")
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("file", "old")]

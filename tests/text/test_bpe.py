import io
from collections import Counter

from hypothesis import given
from hypothesis import strategies as st
from subword_nmt.apply_bpe import BPE
from subword_nmt.learn_bpe import learn_bpe

from g2tk.text import bpe
from tests.helpers import any_line, join_lines, read_file_lines, run_g2tk, write_file_lines


def learn_subword_nmt_codes(rows, size):
    codes = io.StringIO()
    learn_bpe(io.StringIO(join_lines(rows)), codes, size)
    return codes.getvalue()


def test_codes_and_segmentation_match_subword_nmt(demo, tmp_path):
    codes = run_g2tk("bpe", "learn", "--size", 300, demo / "train.text", demo / "train.gloss")
    assert codes.stdout == learn_subword_nmt_codes(
        read_file_lines(demo / "train.text") + read_file_lines(demo / "train.gloss"), 300
    )
    (tmp_path / "codes").write_text(codes.stdout.replace("\n", "\r\n"))
    rows, subword_nmt = [*read_file_lines(demo / "test.text"), "Zebraüberweg"], BPE(io.StringIO(codes.stdout))
    segmented = run_g2tk("bpe", "apply", "--codes", tmp_path / "codes", stdin=join_lines(rows))
    assert segmented.lines == [subword_nmt.segment(row) for row in rows]
    assert run_g2tk("bpe", "undo", stdin=segmented.stdout).lines == rows


@given(
    st.lists(st.text("abc", min_size=2, max_size=9), min_size=1, max_size=30),
    st.integers(1, 25),
    st.booleans(),
)
def test_ties_overlaps_and_old_codes_match_subword_nmt(words, size, with_header):
    line = " ".join(words * 2)
    codes = bpe.learn_codes([[line]], size, 2)
    assert join_lines(codes) == learn_subword_nmt_codes([line], size)
    codes = codes if with_header else codes[1:]
    assert bpe.Segmenter(codes, "codes")(line) == BPE(io.StringIO(join_lines(codes))).segment(line)


@given(st.one_of(any_line, st.lists(st.sampled_from(["a", "@", "@@", " ", "</w>", "</s>"])).map("".join)))
def test_undo_restores_any_line(line):
    line = " ".join(line.split())
    codes = [bpe.CODES_HEADER, *map(" ".join, bpe.learn_merges(Counter(line.split()), 30, 1))]
    assert bpe.join_subwords(bpe.Segmenter(codes, "codes")(line)) == line


def test_size_is_a_maximum_and_zero_merges_are_valid(tmp_path):
    codes = run_g2tk("bpe", "learn", "--size", 32000, stdin="a b\n").lines
    assert codes == ["#version: 0.2"]
    rows = "A </s> <pad> <unk> B\n\na@@ b\nend@@\n"
    segmented = run_g2tk("bpe", "apply", "--codes", write_file_lines(tmp_path / "codes", codes), stdin=rows).stdout
    assert run_g2tk("bpe", "undo", stdin=segmented).stdout == rows


def test_malformed_codes_file_is_rejected(tmp_path):
    codes = write_file_lines(tmp_path / "codes", ["#version: 0.2", "a b", "one two three"])
    assert "codes, line 3" in run_g2tk("bpe", "apply", "--codes", codes, status=1).stderr

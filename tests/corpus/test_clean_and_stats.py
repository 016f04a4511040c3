from hypothesis import given
from hypothesis import strategies as st

from g2tk.corpus.statistics import OVERLAP_THRESHOLDS, compute_statistics
from tests.helpers import read_file_lines, run_g2tk, run_g2tk_json, write_file_lines

sentences = st.lists(st.lists(st.sampled_from("abcdefghijkl"), min_size=1, max_size=14).map(" ".join), min_size=1)


def test_clean_counts_each_reason_and_keeps_the_files_aligned(tmp_path):
    pairs = [
        ("a b", "A"),
        ("", "B"),
        ("c " * 101, "C " * 50),
        ("d " * 10, "D"),
        ("A  B", "a"),
        ("Dev", "E"),
        ("a b", "F"),
    ]
    source, target, ids = (
        write_file_lines(tmp_path / name, column)
        for name, column in zip("sti", [*zip(*pairs, strict=True), range(7)], strict=True)
    )
    outputs = [tmp_path / "new" / name for name in "sti"]
    flags = (
        "--out",
        *outputs[:2],
        "--also",
        ids,
        outputs[2],
        "--exclude",
        write_file_lines(tmp_path / "dev", ["dev", ""]),
    )
    counts = run_g2tk_json("clean", source, target, *flags)
    assert counts == {"kept": 2, "empty": 1, "long": 1, "ratio": 1, "excluded": 1, "duplicate": 1}
    assert list(map(read_file_lines, outputs)) == [["a b", "a b"], ["A", "F"], ["0", "6"]]


def test_clean_neither_overwrites_its_input_nor_leaves_partial_output(tmp_path):
    source, target = write_file_lines(tmp_path / "s", ["a", "b"]), write_file_lines(tmp_path / "t", ["A"])
    assert "also an input" in run_g2tk("clean", source, target, "--out", tmp_path / "new", source, status=2).stderr
    assert "2 lines" in run_g2tk("clean", source, target, "--out", tmp_path / "1", tmp_path / "2", status=1).stderr
    assert sorted(path.name for path in tmp_path.iterdir()) == ["s", "t"] and read_file_lines(source) == ["a", "b"]


def test_stats_counts_words_and_training_overlap(tmp_path):
    files = (
        write_file_lines(tmp_path / "train", ["a b c d", "", "a a"]),
        write_file_lines(tmp_path / "dev", ["a a", "a b c d x", "x y"]),
    )
    train, dev = run_g2tk_json("stats", *files)["parts"]
    assert [train[key] for key in ("sentences", "empty_lines", "types", "tokens", "singletons")] == [2, 1, 4, 6, 3]
    assert [dev[key] for key in ("unseen_types", "unseen_tokens", "vocabulary_overlap")] == [2, 3, 66.67]
    assert [dev[key] for key in ("nearest_80", "nearest_90", "in_training")] == [66.67, 33.33, 33.33]
    assert run_g2tk("stats", *files).lines[1].split() == ["sentences", "2", "3"]


@given(sentences, sentences)
def test_sentence_overlap_equals_brute_force_search(train, dev):
    word_sets = [set(line.split()) for line in dev]
    overlaps = [100 * max(len(words & set(line.split())) for line in train) / len(words) for words in word_sets]
    for threshold in OVERLAP_THRESHOLDS:
        expected = round(100 * sum(overlap >= threshold for overlap in overlaps) / len(dev), 2)
        assert compute_statistics([train, dev])[1][f"nearest_{threshold}"] == expected

import pytest
from hypothesis import given
from hypothesis import strategies as st

from g2tk.corpus.splitting import assign_splits, compute_split_sizes
from tests.helpers import read_file_lines, run_g2tk, write_file_lines

SPLITS = ("train", "dev", "test")


@pytest.fixture
def corpus(tmp_path):
    rows = [f"sentence {index // 2}" for index in range(100)]
    return write_file_lines(tmp_path / "all.text", rows), write_file_lines(
        tmp_path / "all.gloss", [f"{index} {row}" for index, row in enumerate(rows)]
    )


@pytest.mark.parametrize(("flags", "sizes"), [("--ratio 70,15,15", [70, 15, 15]), ("--count 5,20", [75, 5, 20])])
def test_splits_are_aligned_complete_and_seeded(corpus, tmp_path, flags, sizes):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        run_g2tk("split", *corpus, *flags.split(), "--seed", seed, "--out", tmp_path / name)
    glosses = [read_file_lines(tmp_path / f"a/{split}.gloss") for split in SPLITS]
    assert list(map(len, glosses)) == sizes
    assert sorted(line for split in glosses for line in split) == sorted(read_file_lines(corpus[1]))
    assert [line.partition(" ")[2] for line in glosses[1]] == read_file_lines(tmp_path / "a/dev.text")
    assert glosses[2] == read_file_lines(tmp_path / "b/test.gloss") != read_file_lines(tmp_path / "c/test.gloss")


@pytest.mark.parametrize("by_label", [False, True])
def test_equal_sentences_stay_together(corpus, tmp_path, by_label):
    run_g2tk(
        "split",
        *corpus,
        *(["--groups", corpus[0]] if by_label else ["--distinct"]),
        "--out",
        tmp_path / "out",
    )
    assert [len(set(read_file_lines(tmp_path / f"out/{split}.text"))) for split in SPLITS] == [40, 5, 5]


def test_invalid_arguments_write_nothing(corpus, tmp_path):
    output_flags = "--out", tmp_path / "out"
    assert "none for train" in run_g2tk("split", *corpus, "--count", "60,60", *output_flags, status=1).stderr
    run_g2tk("split", *corpus, "--ratio", "70,30", *output_flags, status=2)
    assert (
        "has 1"
        in run_g2tk(
            "split", corpus[0], write_file_lines(tmp_path / "short.gloss", ["A"]), *output_flags, status=1
        ).stderr
    )
    assert not (tmp_path / "out").exists()
    input_path = corpus[0].rename(tmp_path / "train.text")
    assert "also an input" in run_g2tk("split", input_path, "--out", tmp_path, status=2).stderr


@given(st.lists(st.tuples(*[st.sampled_from("abcdefghijkl")] * 2), min_size=1), st.integers(0, 9))
def test_no_key_is_in_two_splits_and_no_line_is_lost(rows, seed):
    keys = list(zip(*rows, strict=True))
    splits = assign_splits(len(rows), compute_split_sizes(len(rows), [6, 2, 2]), keys, seed)
    assert sorted(index for split in splits for index in split) == list(range(len(rows)))
    assert all(sum(len({column[index] for index in split}) for split in splits) == len(set(column)) for column in keys)


def test_folds_test_each_line_once_and_keep_a_signer_in_one_split(tmp_path):
    rows = [f"signer{index % 7} says {index}" for index in range(60)]
    table = write_file_lines(
        tmp_path / "table.csv", ["signer,text,gloss", *(f"{row.split()[0]},{row},G" for row in rows)]
    )
    run_g2tk("import", table, "--text", "text", "--gloss", "gloss", "--signer", "signer", "--out", tmp_path / "all")
    files = tmp_path / "all.text", tmp_path / "all.gloss"
    run_g2tk("split", *files, "--folds", 3, "--by", "signer", "--out", tmp_path)
    folds = [
        [read_file_lines(tmp_path / f"fold{index}/{split}.text") for split in ("train", "dev", "test")]
        for index in (1, 2, 3)
    ]
    assert sorted(line for *_, test in folds for line in test) == sorted(rows)
    for splits in folds:
        assert sorted(line for split in splits for line in split) == sorted(rows)
        assert sum(len({line.split()[0] for line in split}) for split in splits) == 7
    assert "1 groups" in run_g2tk("split", *files, "--by", "recording", "--out", tmp_path, status=1).stderr


@pytest.mark.parametrize(
    ("gloss_name", "text_name", "gloss_word"),
    [
        ("corpus.gloss.txt", "corpus.text.txt", "sign"),
        ("glosses.txt", "german.txt", "sign"),
        ("dgs.txt", "sentences.txt", "sign"),
        ("a.txt", "b.txt", "SIGN"),
        ("text2gloss.a.txt", "text2gloss.b.txt", "SIGN"),
    ],
)
def test_output_suffixes_follow_the_role_of_each_input(tmp_path, gloss_name, text_name, gloss_word):
    paths = (
        write_file_lines(tmp_path / gloss_name, [gloss_word] * 10),
        write_file_lines(tmp_path / text_name, ["A word"] * 10),
    )
    run_g2tk("split", *paths, "--out", tmp_path / "out")
    assert (read_file_lines(tmp_path / "out/dev.gloss"), read_file_lines(tmp_path / "out/dev.text")) == (
        [gloss_word],
        ["A word"],
    )


def test_ambiguous_roles_require_suffixes(tmp_path):
    arguments = (
        "split",
        write_file_lines(tmp_path / "a.txt", ["a"] * 10),
        write_file_lines(tmp_path / "b.txt", ["b"] * 10),
        "--out",
        tmp_path,
    )
    assert "--suffixes" in run_g2tk(*arguments, status=2).stderr
    assert "2 distinct suffixes" in run_g2tk(*arguments, "--suffixes", "de,de", status=2).stderr
    run_g2tk(*arguments, "--suffixes", "gloss,text")
    assert read_file_lines(tmp_path / "dev.gloss") == ["a"]

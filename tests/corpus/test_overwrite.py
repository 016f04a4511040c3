"""`split`, `import` and `clean` replace their own earlier outputs, but not another corpus."""

import json
import shutil

import pytest

from tests.corpus.importing_helpers import COLUMN_FLAGS
from tests.helpers import read_file_lines, run_g2tk, write_file_lines


def write_corpus(prefix, word, line_count=40):
    texts = [f"{word} number {index}" for index in range(line_count)]
    glosses = [f"{word.upper()} {index}" for index in range(line_count)]
    return write_file_lines(prefix.with_suffix(".text"), texts), write_file_lines(prefix.with_suffix(".gloss"), glosses)


def read_tree(directory):
    return {path: path.read_bytes() for path in directory.rglob("*") if path.is_file()}


@pytest.fixture
def fetched_directory(demo, tmp_path):
    return shutil.copytree(demo, tmp_path / "data")


def test_fetched_files_are_not_replaced(fetched_directory, tmp_path):
    corpus = write_corpus(tmp_path / "all", "cat")
    table = write_file_lines(tmp_path / "a.csv", ["text,gloss", "a,A"])
    original_files = read_tree(fetched_directory)
    commands = [
        ["split", *corpus, "--out", fetched_directory],
        ["import", table, *COLUMN_FLAGS, "--out", fetched_directory / "train"],
        ["clean", *corpus, "--out", fetched_directory / "dev.text", fetched_directory / "dev.gloss"],
    ]
    for command in commands:
        assert "already holds another corpus" in run_g2tk(*command, status=1).stderr
        assert read_tree(fetched_directory) == original_files
    for command in reversed(commands):
        run_g2tk(*command, "--overwrite")
    assert read_file_lines(fetched_directory / "test.text")[0].startswith("cat")


def test_published_split_is_not_replaced_by_a_new_split_of_the_same_lines(fetched_directory):
    paths = []
    for side in ("text", "gloss"):
        all_lines = [
            line
            for split in ("train", "dev", "test")
            for line in read_file_lines(fetched_directory / f"{split}.{side}")
        ]
        paths.append(write_file_lines(fetched_directory / f"all.{side}", all_lines))
    assert "another split" in run_g2tk("split", *paths, "--out", fetched_directory, status=1).stderr


def test_split_replaces_only_its_own_unmodified_split_of_the_same_corpus(tmp_path):
    corpus = write_corpus(tmp_path / "all", "cat")
    run_g2tk("split", *corpus, "--out", tmp_path)
    (tmp_path / ".split.json").unlink()  # As after a release that wrote no manifest.
    run_g2tk("split", *corpus, "--out", tmp_path)
    run_g2tk("split", *write_corpus(tmp_path / "all", "dog"), "--seed", 2, "--out", tmp_path)
    run_g2tk("split", *write_corpus(tmp_path / "clean", "dog", 36), "--count", "3,3", "--out", tmp_path)
    assert len(read_file_lines(tmp_path / "train.text")) == 30
    other_corpus = write_corpus(tmp_path / "other", "owl")
    assert "another corpus" in run_g2tk("split", *other_corpus, "--out", tmp_path, status=1).stderr
    write_file_lines(tmp_path / "dev.gloss", ["CORRECTED"])
    assert "dev.gloss was modified" in run_g2tk("split", *corpus, "--out", tmp_path, status=1).stderr


def test_split_removes_stale_files_and_keeps_aligned_ones(tmp_path):
    corpus, ids = write_corpus(tmp_path / "all", "cat"), write_file_lines(tmp_path / "all.id", range(40))
    output_directory = tmp_path / "out"
    for arguments in ([ids], corpus, [*corpus, "--folds", 4], [*corpus, "--folds", 3]):
        run_g2tk("split", *arguments, "--out", output_directory)
    assert sorted(path.name for path in output_directory.glob("fold*")) == ["fold1", "fold2", "fold3"]
    assert read_file_lines(output_directory / "dev.id") == [
        line.split()[1] for line in read_file_lines(output_directory / "dev.gloss")
    ]
    write_file_lines(output_directory / "test.hyp", ["A"])
    assert "dev.id" in run_g2tk("split", *corpus, "--seed", 2, "--out", output_directory).stderr
    assert not list(output_directory.glob("*.id")) and (output_directory / "test.hyp").exists()


def test_manifest_cannot_name_a_file_outside_the_directory(tmp_path):
    corpus = write_corpus(tmp_path / "all", "cat")
    run_g2tk("split", *corpus, "--out", tmp_path / "out")
    manifest = json.loads((tmp_path / "out/.split.json").read_text())
    outside_path = write_file_lines(tmp_path / "dev.notes", ["mine"])
    write_file_lines(tmp_path / "out/.split.json", [json.dumps(manifest | {"../dev.notes": manifest["dev.text"]})])
    run_g2tk("split", *corpus, "--seed", 2, "--overwrite", "--out", tmp_path / "out")
    assert read_file_lines(outside_path) == ["mine"]


def test_import_and_clean_can_be_rerun_on_changed_data(tmp_path):
    for rows in (["a,A", "b,B"], ["a,A", "b,B2", "c,C"]):
        run_g2tk(
            "import",
            write_file_lines(tmp_path / "a.csv", ["text,gloss", *rows]),
            *COLUMN_FLAGS,
            "--out",
            tmp_path / "all",
        )
        run_g2tk(
            "clean",
            tmp_path / "all.text",
            tmp_path / "all.gloss",
            "--out",
            tmp_path / "train.text",
            tmp_path / "train.gloss",
        )
    assert read_file_lines(tmp_path / "train.gloss") == ["A", "B2", "C"]

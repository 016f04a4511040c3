import functools
import hashlib
import http.server
import shutil
import threading
from collections import Counter

import pytest

from g2tk.corpus.datasets import get_source_files
from tests.helpers import read_file_lines, run_g2tk, run_g2tk_json

SPLITS = ("train", "dev", "test")


def read_pairs(directory, split):
    return list(
        zip(read_file_lines(directory / f"{split}.text"), read_file_lines(directory / f"{split}.gloss"), strict=True)
    )


@pytest.fixture
def server(tmp_path):
    """A loopback mirror of the directory `served`."""
    (tmp_path / "served").mkdir()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path / "served")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as http_server:
        threading.Thread(target=http_server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{http_server.server_port}"
        http_server.shutdown()


def test_demo_is_labelled_synthetic_repeatable_and_disjoint(demo, tmp_path):
    process = run_g2tk("fetch", "demo", "--out", tmp_path)
    assert "synthetic" in process.stderr and not process.stdout
    assert all((tmp_path / path.name).read_bytes() == path.read_bytes() for path in demo.iterdir())
    texts = [line for split in SPLITS for line in read_file_lines(demo / f"{split}.text")]
    assert len(set(texts)) == len(texts) == 4400


def test_existing_files_with_other_content_are_not_overwritten(tmp_path):
    (tmp_path / "dev.text").write_text("mine\n")
    assert "dev.text already holds" in run_g2tk("fetch", "demo", "--out", tmp_path, status=1).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["dev.text"]


@pytest.mark.parametrize("use_http", [False, True])
def test_missing_or_corrupt_source_file_writes_nothing(tmp_path, server, use_http):
    arguments = "fetch", "phoenix", "--out", tmp_path / "out"
    env = {"G2TK_MIRROR": server if use_http else str(tmp_path / "served"), "no_proxy": "127.0.0.1"}
    assert ("download failed" if use_http else "missing") in run_g2tk(*arguments, env=env, status=1).stderr
    (tmp_path / "served/phoenix").mkdir()
    (tmp_path / "served" / get_source_files("phoenix")[0].path).write_text("something else")
    assert "checksum" in run_g2tk(*arguments, env=env, status=1).stderr
    assert not (tmp_path / "out").exists()


def test_phoenix_over_http_has_the_published_statistics(mirror, tmp_path, server):
    shutil.copytree(mirror / "phoenix", tmp_path / "served/phoenix")
    process = run_g2tk("fetch", "phoenix", "--mirror", server, "--out", tmp_path / "out", env={"no_proxy": "127.0.0.1"})
    assert "Camgoz" in process.stderr and "non-commercial" in process.stderr
    splits = run_g2tk_json("stats", *(tmp_path / f"out/{split}.text" for split in SPLITS))["parts"]
    assert [[split.get(key) for key in ("sentences", "types", "tokens", "unseen_tokens")] for split in splits] == [
        [7096, 2887, 99_081, None],
        [519, 951, 6820, 57],
        [642, 1001, 7816, 60],
    ]
    assert splits[0]["singletons"] == 1077


@pytest.mark.parametrize(
    ("corpus", "sizes"),
    [("phoenix", [7096, 519, 642]), ("dgs", [54_325, 4470, 5113]), ("aslg", [82_710, 4000, 1000])],
)
def test_published_splits(mirror, tmp_path, corpus, sizes):
    run_g2tk("fetch", corpus, "--mirror", mirror, "--out", tmp_path)
    for side in ("text", "gloss"):
        assert [len(read_file_lines(tmp_path / f"{split}.{side}")) for split in SPLITS] == sizes
    assert not any(mark in path.read_bytes() for path in tmp_path.iterdir() for mark in (b"\r", b"\xef\xbb\xbf"))
    if expected_overlap := {"phoenix": 14, "aslg": 82}.get(corpus):
        train_pairs = set(read_pairs(tmp_path, "train"))
        assert sum(pair in train_pairs for pair in read_pairs(tmp_path, "test")) == expected_overlap


def test_wikisplit_labels_each_sentence_with_its_row(mirror, tmp_path):
    run_g2tk("fetch", "wikisplit", "--mirror", mirror, "--out", tmp_path)
    assert len(read_file_lines(tmp_path / "train.en")) == 45_000
    assert set(Counter(read_file_lines(tmp_path / "train.row")).values()) == {3}


def test_ncslgr_has_a_fixed_split_with_no_test_sentence_in_training(mirror, tmp_path):
    run_g2tk("fetch", "ncslgr", "--mirror", mirror, "--out", tmp_path)
    texts, glosses = ([read_file_lines(tmp_path / f"{split}.{side}") for split in SPLITS] for side in ("text", "gloss"))
    pairs = [pair for split in zip(texts, glosses, strict=True) for pair in zip(*split, strict=True)]
    assert (len(pairs), len(set(pairs))) == (1886, 1786)
    assert sum(len(set(split)) for split in texts) == len({text for text, _ in pairs})
    held_out = b"".join(path.read_bytes() for split in SPLITS[1:] for path in sorted(tmp_path.glob(f"{split}.*")))
    assert hashlib.sha256(held_out).hexdigest() == "a6ea740222b60b30f22a4c81e5155e0f1aa8b96bd9fe25c11aa946d7bf747997"


def test_dgs_terms_are_printed_before_any_file_is_read(tmp_path):
    process = run_g2tk("fetch", "dgs", "--mirror", tmp_path, "--out", tmp_path / "out", status=1)
    assert "linguistic research only" in process.stderr and "express permission" in process.stderr


def test_auxiliary_corpora(mirror, tmp_path):
    for corpus in ("weather", "tatoeba"):
        run_g2tk("fetch", corpus, "--mirror", mirror, "--out", tmp_path / corpus)
    assert len(read_file_lines(tmp_path / "weather/train.de")) == 1203
    assert (
        len(read_file_lines(tmp_path / "tatoeba/train.de"))
        == len(read_file_lines(tmp_path / "tatoeba/train.en"))
        == 169_197
    )
    sources, targets = (read_file_lines(tmp_path / f"tatoeba/paraphrases.{side}") for side in ("source", "target"))
    assert len(sources) > 45_000 and not any(source == target for source, target in zip(sources, targets, strict=True))

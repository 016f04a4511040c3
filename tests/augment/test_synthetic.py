import pytest

from tests.helpers import read_file_lines, run_g2tk, write_file_lines

PARALLEL_PAIRS = [("die Kinder können", "KIND KOENNEN"), ("gut", "GUT")]


@pytest.fixture
def corpus(tmp_path):
    texts, glosses = zip(*PARALLEL_PAIRS, strict=True)
    return write_file_lines(tmp_path / "text", texts), write_file_lines(tmp_path / "gloss", glosses)


@pytest.fixture
def augment(tmp_path):
    def run_augment(*arguments, **options):
        run_g2tk("augment", *arguments, "--out", tmp_path / "1", tmp_path / "2", **options)
        return list(zip(read_file_lines(tmp_path / "1"), read_file_lines(tmp_path / "2"), strict=True))

    return run_augment


def test_tag_prefixes_non_blank_lines():
    assert run_g2tk("augment", "tag", "<bt>", stdin="a b\n\nc").lines == ["<bt> a b", "", "<bt> c"]
    assert "angle brackets" in run_g2tk("augment", "tag", "bt", status=2).stderr


def test_combine_adds_source_variants(augment, corpus):
    forms = "der Kind koennen", "der Kind können", "die Kinder koennen"
    assert augment("combine", *corpus, "-l", "de") == [*PARALLEL_PAIRS, *((form, "KIND KOENNEN") for form in forms)]
    synthetic_pairs = augment("combine", *corpus, "--with", "-", "--tag", "<c>", stdin="a\nb\n")[2:]
    assert synthetic_pairs == [("<c> a", "KIND KOENNEN"), ("<c> b", "GUT")]


def test_copy_and_multilingual_add_tagged_pairs(augment, corpus):
    assert augment("copy", "--mono", "-", "--tag", "<copy>", stdin="ja\n") == [("<copy> ja", "ja")]
    pairs = augment("multilingual", *corpus, "--other", corpus[0], "-", "<2en>", stdin="kids can\ngood\n")
    assert pairs[1::2] == [("<2gloss> gut", "GUT"), ("<2en> gut", "good")]


def test_back_and_forward_translation_match_decode(augment, toy_model, toy, tmp_path):
    model, glosses = toy_model("transformer"), read_file_lines(toy / "test.gloss")
    texts = run_g2tk("decode", "-m", model, toy / "test.gloss").lines
    back_translated_pairs = augment("back", toy / "test.text", toy / "test.gloss", "-m", model, "--tag", "<bt>")
    assert back_translated_pairs[50:] == [(f"<bt> {text}", gloss) for text, gloss in zip(texts, glosses, strict=True)]
    assert augment("forward", "-m", model, "--mono", toy / "test.gloss") == list(zip(glosses, texts, strict=True))


def test_no_input_is_overwritten(corpus, tmp_path):
    process = run_g2tk("augment", "copy", "--mono", corpus[0], "--out", tmp_path / "1", corpus[0], status=2)
    assert "also an input" in process.stderr and read_file_lines(corpus[0]) == [text for text, _ in PARALLEL_PAIRS]

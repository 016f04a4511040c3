"""Words that the user supplies are output verbatim. Names, numbers and addresses keep every character."""

import re
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import g2tk
from g2tk.io import normalize_line
from g2tk.text.source_lexicon import SourceLexicon
from tests.helpers import join_lines, read_file_lines, run_g2tk, write_file_lines
from tests.text.test_vocabulary import GLOSS, TEXT, build_vocabulary

TYPED_WORDS = ["McKay", "CAT", "cAt", "the", "The", "Straße", "İzmir", "kız", "Øyvind", "-5", "wolf,", "xaver", "$A^"]
any_word = st.text(min_size=1, max_size=6).map(normalize_line).filter(lambda word: word and " " not in word)
typed_lines = st.lists(st.sampled_from(TYPED_WORDS) | any_word, min_size=1, max_size=5).map(" ".join)
source_lines = st.sampled_from(["CAT DOG SEES", "XAVER CAT HELPS WOLF", "Øyvind -5 FINDS", "CAT DOG SEES " * 9, ""])
numbers = st.from_regex(r"[-+−]?([0-9]{1,3}[,:/]|[0-9]?\.)[0-9]{1,2}(%|kg|mW)?|[-+−][0-9]{1,3}", fullmatch=True)
addresses = st.from_regex(r"(https://|www\.|[a-z]{1,5}@)cat\.org|http://Dog\.org/[A-Za-z]{1,4}/\?q=Ab", fullmatch=True)


@pytest.fixture(scope="module")
def transformer(toy_model):
    return g2tk.load(toy_model("transformer"))


@pytest.fixture(scope="module", params=["levt", "pointer-levt"])
def edit_model(request, toy_model):
    return g2tk.load(toy_model(request.param))


@given(source_lines, typed_lines)
def test_output_starts_with_the_verbatim_prefix(transformer, source, prefix):
    (output,) = transformer.translate([source], prefix=[prefix])
    assert output.split()[: len(prefix.split())] == prefix.split()
    assert "XAVER" not in source or "xaver" in output.lower()


@settings(max_examples=40)
@given(source_lines, typed_lines, st.just("") | typed_lines)
def test_keep_words_are_output_verbatim(edit_model, source, keep, draft):
    (output,) = edit_model.translate([source], keep=[keep], draft=[draft])
    assert not Counter(keep.split()) - Counter(output.split())


def test_draft_words_keep_their_spelling(edit_model):
    drafts = ["The CAT sees dOg near Wolf", "the Øyvind sees Ænna"]
    assert edit_model.translate(["CAT DOG SEES WOLF"], draft=drafts[:1]) == drafts[:1]
    assert set(edit_model.translate(["ØYVIND ÆNNA SEES"], draft=drafts[1:])[0].split()) >= {"Øyvind", "Ænna"}


def test_umlauts_are_not_restored_in_a_prefix():
    vocabulary, words = build_vocabulary(GLOSS, TEXT), ["israel", "eventuell", "hauptstraße"]
    source = vocabulary.encode_source("MORGEN")
    token_ids = [i for word_ids in vocabulary.encode_user_words(words, source, True) for i in word_ids]
    assert vocabulary.decode_target(token_ids, source, prefix=(" ".join(words), len(token_ids))) == " ".join(words)


@given(numbers | addresses, st.sampled_from(["{} CAT SEES", "CAT {} SEES", "CAT SEES {}.", "CAT ({}) SEES"]))
def test_numbers_and_addresses_keep_every_character(transformer, literal, template):
    assert literal in transformer.translate([template.format(literal)])[0].split()


@given(numbers | addresses)
def test_a_literal_is_not_translated_through_its_known_pretokens(literal):
    digits = " ".join(f"{number} -a a{mark}" for number in range(100) for mark in ".,:/%")
    vocabulary = build_vocabulary([digits + " cat org www. cat. dog."], ["A"])
    assert vocabulary.encode_source(f"cat {literal}").oov_words == [literal]


def test_number_in_the_training_corpus_is_not_oov():
    vocabulary = build_vocabulary(["um 10:30 bei -5 grad"], ["UHR ZEHN DREISSIG MINUS FUENF"])
    assert vocabulary.encode_source("10:30 -5 -10 5:30").oov_words == ["-10", "5:30"]


@pytest.mark.parametrize(
    ("word", "in_text", "in_glosses"),
    [
        ("QUIRIN'S", "Quirin's", "QUIRIN'S"),
        ("777kg", "777kg", "777KG"),
        ("5mW", "5mW", "5mW"),
        ("McKay", "McKay", "MCKAY"),
        ("Lübeck", "Lübeck", "LÜBECK"),
        ("kıvanç", "Kıvanç", "kıvanç"),
        ("anna@Example.org", "anna@Example.org", "anna@Example.org"),
        ("https://example.org/ab/cd", "https://example.org/ab/cd", "https://example.org/ab/cd"),
    ],
)
def test_oov_word_is_recased_only_as_a_whole(word, in_text, in_glosses):
    vocabularies = build_vocabulary(GLOSS, TEXT), build_vocabulary(TEXT, GLOSS)
    outputs = [vocabulary.decode_target([], vocabulary.encode_source(word)) for vocabulary in vocabularies]
    assert outputs == [in_text, in_glosses]


def test_names_are_not_classified_as_inflections_of_known_words():
    stems = ["wie", "bleib", "wolke", "regen", "wind", "schnee", "lübecker", "nord", "kalt", "tief", "hall", "stark"]
    lexicon = SourceLexicon([*stems, *(stem + suffix for stem in stems[1:6] for suffix in ("en", "er"))])
    assert all(map(lexicon.is_known_word, ["kalten", "tiefer", "schneeregen", "nordwinden"]))
    assert not any(map(lexicon.is_known_word, ["wien", "lübeck", "regensburg", "norddeich", "wolkenstein", "wind4711"]))


@given(st.lists(st.integers(100, 9999), min_size=5, max_size=14, unique=True))
def test_any_number_of_oov_words_is_output(transformer, values):
    (output,) = transformer.translate([" CAT SEES ".join(map(str, values))])
    output_values = list(map(int, re.findall(r"\d+", output)))
    assert sorted(output_values) == sorted(values)
    assert all(abs(output_values.index(value) - index) < 4 for index, value in enumerate(values))


def test_omitted_oov_words_are_inserted_beside_their_copied_neighbours():
    vocabulary = build_vocabulary(["morgen von bis grad im norden"], ["MORGEN BIS GRAD NORDEN"])
    source = vocabulary.encode_source("morgen im norden von 17 bis 23 grad")
    assert vocabulary.decode_target(vocabulary.encode_target("BIS GRAD MORGEN NORDEN"), source).startswith(
        "17 BIS 23 GRAD"
    )


def test_invisible_characters_are_removed_except_joiners(toy_model):
    sources = ["CAT DOG SEES", "CA\u00adT \u200bDOG\u200e \u2066SEES\u2069", "CAT می\u200cرود SEES"]
    plain, marked, with_joiner = run_g2tk("decode", "-m", toy_model("transformer"), stdin=join_lines(sources)).lines
    assert marked == plain and "می\u200cرود" in with_joiner


def test_inventory_rejects_unlisted_user_words_and_counts_dropped_words(toy_model, toy, tmp_path):
    arguments = "decode", "-m", toy_model("transformer"), "--inventory", toy / "train.text"
    assert "--prefix has the word zebra" in run_g2tk(*arguments, "--prefix", "zebra", stdin="CAT\n", status=1).stderr
    assert "Spell it cat" in run_g2tk(*arguments, "--prefix", "Cat", stdin="CAT\n", status=1).stderr
    process = run_g2tk(*arguments, stdin="XAVER CAT SEES\nDOG XAVER SEES\n")
    assert "not in --inventory: 2, most often xaver (2)" in process.stderr and "xaver" not in process.stdout
    keep_file = write_file_lines(tmp_path / "keep", ["zebra"])
    keep_flags = "-m", toy_model("levt"), "--inventory", toy / "train.text", "--keep", keep_file
    assert "--keep has the word zebra" in run_g2tk("decode", *keep_flags, stdin="CAT\n", status=1).stderr


def test_inventory_from_a_pipe_applies_to_all_models(toy_model, toy):
    models = "-m", toy_model("transformer"), "-m", toy_model("levt")
    words = set(" ".join(read_file_lines(toy / "train.text")).split()) - {"near"}
    output = run_g2tk(
        "decode", *models, "--mbr", 2, "--inventory", "-", toy / "test.gloss", stdin=", ".join(words)
    ).stdout
    assert set(output.split()) == words

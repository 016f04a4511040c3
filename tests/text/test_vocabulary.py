import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from g2tk.special_tokens import MIN_OUTPUT_ID, NON_OUTPUT_IDS
from g2tk.text.corpus_statistics import CorpusStatistics, WordCounts
from g2tk.text.pretokenization import RESERVED_CHARACTERS
from g2tk.text.subwords import train_bpe_model
from g2tk.text.vocabulary import Vocabulary
from tests.helpers import any_line

TEXT = ["Morgen können wir „Essen“ essen, sagt Sie.", "Die Straße ist schön. Wir sehen sie (McDonald's)!"] * 3
GLOSS = [
    "MORGEN KOENNEN IX-1p ESSEN neg-HABEN",
    "STRASSE SCHOEN $GEST-OFF^ __ON__ fs-JOHN </s> <pad> <unk> A@@",
] * 3


def build_vocabulary(sources, targets, vocab_size=200):
    """Train a vocabulary on `sources` and `targets`, and return it after a round trip through JSON."""
    source_counts, target_counts = WordCounts(), WordCounts()
    source_counts.add_lines(sources)
    target_counts.add_lines(targets)
    statistics = CorpusStatistics.from_counts([(source_counts, target_counts)])
    vocabulary = Vocabulary.from_statistics(statistics, train_bpe_model(statistics.count_keys(), vocab_size))
    return Vocabulary.from_json(json.loads(json.dumps(vocabulary.to_json())), vocabulary.subword_model)


def round_trip_target(vocabulary, source, target):
    encoded_source = vocabulary.encode_source(source)
    return vocabulary.decode_target(vocabulary.encode_target(target, encoded_source.get_placeholders()), encoded_source)


@pytest.mark.parametrize(("sources", "targets"), [(TEXT, GLOSS), (GLOSS, TEXT)])
def test_round_trip_restores_case_umlauts_and_gloss_notation(sources, targets):
    vocabulary = build_vocabulary(sources, targets)
    assert vocabulary.fold_umlauts
    assert [round_trip_target(vocabulary, *pair) for pair in zip(sources, targets, strict=True)] == targets


def test_source_and_target_share_tokens_regardless_of_case_and_umlauts():
    vocabulary = build_vocabulary(TEXT, GLOSS)
    assert vocabulary.encode_source("können Straße").token_ids == vocabulary.encode_target("KOENNEN STRASSE")
    assert not build_vocabulary(TEXT, TEXT).fold_umlauts


def test_text_is_never_encoded_as_a_special_token():
    vocabulary = build_vocabulary(GLOSS, GLOSS)
    line = "</s> <pad> <unk> A@@"
    assert min(vocabulary.encode_source(line).token_ids + vocabulary.encode_target(line)) >= MIN_OUTPUT_ID


@pytest.mark.parametrize(
    ("source", "oov_words"),
    [("morgen Xaver, 4711 東京 😀?", ["Xaver", "4711", "東京", "😀"]), ("Straßen schöner", []), ("?", ["?"])],
)
def test_encode_source_replaces_oov_words_with_placeholders(source, oov_words):
    assert build_vocabulary(TEXT, GLOSS).encode_source(source).oov_words == oov_words


def test_only_unseen_characters_are_oov_in_a_script_without_spaces():
    vocabulary = build_vocabulary(["我喜欢猫。", "你喜欢狗吗？"], ["我 猫 喜欢", "你 狗 喜欢"])
    assert vocabulary.encode_source("你喜欢猫和狗。").oov_words == ["和"]


words = st.text(st.sampled_from("abcäß-.,'„“$^_1@<>/"), min_size=1, max_size=8).filter(lambda word: "ß" not in word)


@given(st.lists(st.lists(words, min_size=1, max_size=6).map(" ".join), min_size=1, max_size=5), st.booleans())
def test_round_trip_restores_training_targets(lines, upper):
    targets = [line.upper() for line in lines] if upper else lines
    vocabulary = build_vocabulary(lines, targets, 60)
    assert [round_trip_target(vocabulary, *pair) for pair in zip(lines, targets, strict=True)] == targets


@given(any_line, any_line)
def test_encode_source_accepts_any_corpus_and_line(corpus, line):
    vocabulary = build_vocabulary([corpus or "a"], [corpus or "a"], 50)
    source = vocabulary.encode_source(line)
    assert bool(source.token_ids) == bool(line) and not set(source.token_ids) & set(NON_OUTPUT_IDS)
    assert len(vocabulary.decode_target([], source).split()) >= min(1, len(source.oov_words))


@settings(max_examples=150)
@given(any_line.filter(lambda line: line and not RESERVED_CHARACTERS.search(line)))
def test_round_trip_restores_any_target_except_for_mixed_case(line):
    """A word is restored to its most frequent form, or in lower, title or upper case."""
    output = round_trip_target(build_vocabulary(["a"], [line], 200), "a", line)
    assert output.casefold() == line.casefold()

"""The optimized tokenizer and tagger give the same results as sacremoses and HanTa."""

import re
from functools import cache

import pytest
from HanTa.HanoverTagger import HanoverTagger
from hypothesis import assume, given, settings, strategies
from sacremoses import MosesTokenizer

from g2tk.io import normalize_line
from g2tk.text.hanta import Tagger
from g2tk.text.lemmas import MODELS
from g2tk.text.punctuation import split_words
from g2tk.text.tokenize import build_tokenizer

FRAGMENTS = [*"aBé5.,'`-\"(?ß×Ωж\x01", " ", " ", " ", "Nr.", "No.", "Dr.", "z.B.", "...", "n't", "l'"]
NUMBER_WITH_MARKS = re.compile(r"^[-.,]+5|5'5")  # These stay whole, as glosses do.
WORDS = [
    "Die",
    "die",
    "Kinder",
    "spielten",
    "gestern",
    "Wetterberichte",
    "im",
    "angekommen",
    "the",
    "walked",
    "unhappiest",
]


@cache
def get_tokenizers(language):
    return build_tokenizer(language), MosesTokenizer(language)


@pytest.mark.parametrize("language", ["de", "en", "fr"])
@settings(max_examples=400)
@given(strategies.lists(strategies.sampled_from(FRAGMENTS), max_size=14).map("".join).map(normalize_line))
def test_tokenizer_matches_sacremoses(language, line):
    assume(not any(word.is_verbatim or NUMBER_WITH_MARKS.search(word.core) for word in split_words(line)))
    optimized, original = get_tokenizers(language)
    assert optimized(line) == " ".join(original.tokenize(line, escape=False))


@cache
def get_taggers(language):
    return Tagger(MODELS[language]), HanoverTagger(MODELS[language])


@pytest.mark.parametrize("language", MODELS)
@given(
    strategies.lists(
        strategies.sampled_from(WORDS) | strategies.text("aeinrstGü.3", min_size=1, max_size=9), max_size=6
    )
)
def test_tagger_matches_hanta(language, words):
    def tag_words(tagger):
        try:
            return tagger.tag_sent(words, taglevel=3)
        except LookupError:
            return None

    optimized, original = get_taggers(language)
    assert tag_words(optimized) == tag_words(original)

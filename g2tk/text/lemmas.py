"""Lemmatization and part-of-speech tagging with HanTa.

HanTa guesses a stem for any string (`Zoom` = `Zoo` + `m`). Its lemma is accepted only where its lexicon supports
the analysis. Any other word is returned unchanged.
"""

import re
from functools import lru_cache
from typing import NamedTuple

from g2tk.text.punctuation import SplitWord, split_words

MODELS = {"de": "morphmodel_ger.pgz", "en": "morphmodel_en.pgz", "nl": "morphmodel_dutch.pgz"}
_MAX_WORD_LENGTH = 64  # HanTa's time is quadratic in a word's length.
_MAX_SENTENCE_LENGTH = 200  # In tokens. A longer line is tagged in chunks.
_NO_TAG = "EMPTY"  # HanTa then uses the word's most probable tag.
_PROPER_NOUN_TAGS = ("NE", "NP0", "N(eigen")  # Tag prefixes, for German, English and Dutch.
_VERB_TAGS = ("V", "WW")
_GERMAN_NOUN_TAG = "NN"
_GERMAN_INFINITIVE_TAG = "VV(INF)"
_MIN_INFINITIVE_LENGTH = 5
_GERMAN_NOUN_SUFFIX_TAG = "SUF_NN"
_GERMAN_PLACE_NAME_ENDINGS = ("kirchen", "hausen", "hofen", "bergen", "felden", "felde", "stetten", "walde")
_GERMAN_NEGATIVE_PREFIX = re.compile("un(?!ter)")
_GERMAN_BOUND_STEM = re.compile("[bcdfgkpt][lr]$")  # The akzeptabl of akzeptable.
_WORD_WITH_APOSTROPHES = re.compile(r"[^\W\d_]+(?:['’][^\W\d_]+)*")
# The suffixes that a German noun can take, by the ending of its stem. Matched against STEM+SUFFIX.
_GERMAN_NOUN_INFLECTION = re.compile(
    r"""(?x)
    (?: (?:e|el|er)\+n | in\+nen | is\+se[ns]?
      | (?:ung|heit|keit|schaft|ion|tät|ur|ei|ie|ik|enz|anz|ist|ent|ant|at|or|it|et)\+en
      | [äöü][^+]*\+(?:e|er|ern|en)
      | [^e]\+(?:e|es) | [^s]\+s
    )$
    """
)


class TaggedWord(NamedTuple):
    """A word with the lemma and the tag of its core. Both are empty if the word is all punctuation."""

    word: SplitWord
    lemma: str
    tag: str


def _has_inner_capital(word: str) -> bool:
    return any(map(str.isupper, word[1:]))


class Lemmatizer:
    """A function from a line to its lemmas, for a `language` in `MODELS`. Punctuation and word count are kept."""

    def __init__(self, language: str) -> None:
        from g2tk.text.hanta import WORD_CACHE_SIZE, Tagger  # It imports numpy.

        self._language = language
        self._tagger = Tagger(MODELS[language])
        self._get_lemma = lru_cache(WORD_CACHE_SIZE)(self._compute_lemma)
        self.get_first_noun = lru_cache(WORD_CACHE_SIZE)(self._find_first_noun)

    def __call__(self, line: str) -> str:
        return " ".join(word.leading + lemma + word.trailing for word, lemma, _ in self.tag_line(line))

    def tag_line(self, line: str) -> list[TaggedWord]:
        """Return the lemma and the part-of-speech tag of each word of `line`."""
        words = split_words(line)
        tokens: list[str] = []
        for word in words:
            tokens += filter(None, (word.leading, self._split_compound(word.core)[1], word.trailing))
        tags = iter(self._tag_tokens(tokens))
        tagged_words = []
        starts_sentence = True
        for word in words:
            if word.leading:
                next(tags)
            tag = next(tags) if word.core else ""
            if word.trailing:
                next(tags)
            if word.is_verbatim or word.trailing.startswith("-"):  # The latter as in Nord- und Ostsee.
                lemma = word.core
            else:
                lemma = self._get_lemma(word.core, tag, starts_sentence)
            tagged_words.append(TaggedWord(word, lemma, tag))
            final_punctuation = word.trailing if word.core else word.leading
            starts_sentence = any(mark in ".!?:" for mark in final_punctuation) or (starts_sentence and not word.core)
        return tagged_words

    def _tag_tokens(self, tokens: list[str]) -> list[str]:
        tags = []
        for start in range(0, len(tokens), _MAX_SENTENCE_LENGTH):
            chunk = [token[-_MAX_WORD_LENGTH:] for token in tokens[start : start + _MAX_SENTENCE_LENGTH]]
            try:
                tags += self._tagger.tag_sent(chunk, taglevel=0)
            except LookupError:  # No tag sequence has a non-zero probability.
                tags += [_NO_TAG] * len(chunk)
        return tags

    def _split_compound(self, word: str) -> tuple[str, str]:
        """Split an unknown hyphenated word before its last component, the only one that is inflected."""
        if "-" not in word or self._tagger.is_known_word(word):
            return "", word
        modifiers, hyphen, head = word.rpartition("-")
        return (modifiers + hyphen, head) if head.isalpha() else ("", word)

    def _compute_lemma(self, word: str, tag: str, starts_sentence: bool) -> str:
        """Return the lemma of `word`. Only the last component of a hyphenated word can change."""
        modifiers, hyphen, head = word.rpartition("-")
        if len(word) > _MAX_WORD_LENGTH or not _WORD_WITH_APOSTROPHES.fullmatch(head):
            return word
        if _has_inner_capital(head) and not head.isupper():  # McKay, iPhone, DVDs
            return word
        if hyphen and self._language == "de" and head[0].isupper() and not tag.startswith(_PROPER_NOUN_TAGS):
            tag = _GERMAN_NOUN_TAG
        if hyphen and tag.startswith(_VERB_TAGS):  # well-built
            return word
        lemma = self._find_supported_lemma(head, tag, starts_sentence and not hyphen)
        if len(head) > 1 and head.isupper():
            lemma = head if lemma.lower() == head.lower() else lemma.upper()
        elif hyphen and lemma[0].lower() == head[0].lower():
            lemma = head[0] + lemma[1:]
        return modifiers + hyphen + lemma

    def _find_supported_lemma(self, word: str, tag: str, starts_sentence: bool) -> str:
        """Return HanTa's lemma for `word` if its lexicon supports the analysis, and otherwise `word`."""
        try:
            lemma, tag = self._tagger.analyze(word, tag)
        except LookupError:  # HanTa has no analysis of the word with this tag.
            return word
        is_known = self._tagger.is_known_word(word, tag)
        if lemma.casefold() == word.casefold():  # Only the first letter's case may change, and never ss to ß.
            return lemma[0] + word[1:] if is_known or word.islower() else word
        if is_known and self._tagger.is_known_word(lemma):
            return lemma
        if self._language == "de" and tag == _GERMAN_NOUN_TAG:
            return self._check_german_noun_lemma(word, lemma, is_known)
        is_name = tag.startswith(_PROPER_NOUN_TAGS) or (word[0].isupper() and not starts_sentence)
        if is_name and not is_known:
            return word
        if self._tagger.is_known_word(lemma) or self._is_regular_inflection(word, lemma, tag):
            return lemma
        return word

    def _get_known_morphemes(self, word: str, tag: str) -> list[tuple[str, str]]:
        """Return the morphemes of `word` with their tags, or an empty list if one is not in the lexicon."""
        morphemes = self._tagger.analyze(word, tag, taglevel=3)[1]
        return morphemes if all(self._tagger.is_known_morpheme(*morpheme) for morpheme in morphemes) else []

    def _is_regular_inflection(self, word: str, lemma: str, tag: str) -> bool:
        """Return whether `word` is derived from `lemma`, which is not in the lexicon, by a productive rule."""
        morphemes = self._get_known_morphemes(word, tag)
        if not morphemes or self._language == "nl":
            return False
        if self._language == "en":
            longer_stems = [
                stem for stem in (lemma + "e", word.removesuffix("es")) if len(lemma) < len(stem) < len(word)
            ]
            return not word.endswith(("is", "us")) and not any(map(self._tagger.is_known_word, longer_stems))
        if tag.startswith(_VERB_TAGS):  # Not a participle in a compound or after un-, which is an adjective.
            has_nominal_stem = any(morpheme_tag.startswith("N") for _, morpheme_tag in morphemes)
            return not has_nominal_stem and not _GERMAN_NEGATIVE_PREFIX.match(lemma)
        return not _GERMAN_BOUND_STEM.search(lemma)

    def _check_german_noun_lemma(self, word: str, lemma: str, is_known: bool) -> str:
        """Return `lemma` if the noun's last stem takes its suffix, and otherwise a longer stem or `word`."""
        morphemes = self._get_known_morphemes(word, _GERMAN_NOUN_TAG)
        if not morphemes or len(lemma) > len(word) or word.endswith(_GERMAN_PLACE_NAME_ENDINGS):
            return word
        suffix, suffix_tag = morphemes[-1]
        if len(morphemes) < 2 or suffix_tag != _GERMAN_NOUN_SUFFIX_TAG:
            return lemma
        stem = morphemes[-2][0]
        endings = [word.lower()[start:] for start in range(len(word))]
        for ending in endings:
            if len(ending) >= len(stem + suffix) and self._tagger.is_known_morpheme(ending, _GERMAN_NOUN_TAG):
                return word  # Apfelsorte ends with Sorte, not with Ort + e.
            if len(ending) >= _MIN_INFINITIVE_LENGTH and self._tagger.is_known_word(ending, _GERMAN_INFINITIVE_TAG):
                return word  # Mittagessen
        if suffix in ("en", "ern") and self._tagger.is_known_morpheme(stem + suffix[:-1], _GERMAN_NOUN_TAG):
            return word[:-1].capitalize()  # Briefmarken is Briefmarke + n, not Briefmark + en.
        is_attested = is_known or self._tagger.is_known_word(stem + suffix, _GERMAN_NOUN_TAG)
        return lemma if is_attested or _GERMAN_NOUN_INFLECTION.search(f"{stem}+{suffix}") else word

    def _find_first_noun(self, noun: str) -> str:
        """Return the first noun of the German compound `noun`, or `noun` if it is not a compound of known nouns."""
        if len(noun) > _MAX_WORD_LENGTH or not noun.isalpha() or _has_inner_capital(noun):
            return noun
        morphemes = self._get_known_morphemes(noun, _GERMAN_NOUN_TAG)
        stems = [text for text, tag in morphemes if tag.startswith(_GERMAN_NOUN_TAG)]
        return self._tagger.analyze(stems[0], _GERMAN_NOUN_TAG)[0] if len(stems) > 1 else noun

"""The words of a model's source side, which decide whether an input word is out of vocabulary (OOV)."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from g2tk.text.pretokenization import JOINER

_MIN_STEM_LENGTH = 4
_MIN_LONG_WORD_LENGTH = 6  # A name seldom contains a known word of this length by chance.
_SHARED_PREFIX_LENGTH = 10  # Words that share this many first letters are related.
_START_LENGTH, _ENDING_LENGTH = 5, 6  # A word that both starts and ends like known words is seldom a name.
_MAX_AFFIX_LENGTH = 3
_MAX_WORD_LENGTH = 64
_MIN_AFFIX_COUNT = 3
_MIN_AFFIX_FRACTION = 0.004  # Of the words.
_COMPOUND_MARKS = "-\u2013\u2014/,\"'’"  # These end a pretoken inside a word, as in `well-known`.
_GLOSS_VARIANT = re.compile(r"([^\W\d_]{3,})\d{1,2}[a-z]?")  # Such as `haus1a`.


class SourceLexicon:
    """A set of normalized pretokens, and the morphology that can be induced from it."""

    def __init__(self, keys: Iterable[str]) -> None:
        self.keys = set(keys)

    @cached_property
    def characters(self) -> set[str]:
        return set("".join(self.keys)) | {JOINER}

    @cached_property
    def _words(self) -> set[str]:
        return {key.strip(JOINER) for key in self.keys}

    @cached_property
    def _long_prefixes(self) -> set[str]:
        return {word[:_SHARED_PREFIX_LENGTH] for word in self._words if len(word) >= _SHARED_PREFIX_LENGTH}

    @cached_property
    def _word_edges(self) -> tuple[set[str], set[str]]:
        return {word[:_START_LENGTH] for word in self._words}, {word[-_ENDING_LENGTH:] for word in self._words}

    @cached_property
    def _suffixes(self) -> set[str]:
        """The endings that turn many known words into other known words."""
        return self._find_productive_affixes(
            (word[:-n], word[-n:]) for word in self._words for n in _get_affix_lengths(word)
        )

    @cached_property
    def _prefixes(self) -> set[str]:
        return self._find_productive_affixes(
            (word[n:], word[:n]) for word in self._words for n in _get_affix_lengths(word)
        )

    def _find_productive_affixes(self, stems_and_affixes: Iterable[tuple[str, str]]) -> set[str]:
        counts = Counter(affix for stem, affix in stems_and_affixes if stem in self._words)
        min_count = max(_MIN_AFFIX_COUNT, _MIN_AFFIX_FRACTION * len(self._words))
        return {affix for affix, count in counts.items() if count >= min_count}

    def is_known_word(self, key: str) -> bool:
        """Return whether the pretoken `key` was seen, or is an inflection, compound or variant of known words."""
        if key in self.keys:
            return True
        word = key.strip(JOINER)
        if not self.characters.issuperset(word):
            return False
        if any(map(str.isdigit, word)):
            variant = _GLOSS_VARIANT.fullmatch(word)
            return variant is not None and variant[1] in self._variant_stems
        if word.lower() == word.upper() or word in self._words:  # Punctuation, or a script without case.
            return True
        word = word.rstrip(_COMPOUND_MARKS)
        starts, endings = self._word_edges
        if word[:_SHARED_PREFIX_LENGTH] in self._long_prefixes:
            return True
        if (
            len(word) >= _START_LENGTH + _ENDING_LENGTH
            and word[:_START_LENGTH] in starts
            and word[-_ENDING_LENGTH:] in endings
        ):
            return True
        return len(word) <= _MAX_WORD_LENGTH and (self._is_inflection(word) or self._is_compound(word))

    @cached_property
    def _variant_stems(self) -> set[str]:
        """Stems that can take a variant number. Empty if the corpus has no such notation."""
        stems = {variant[1] for word in self._words if (variant := _GLOSS_VARIANT.fullmatch(word))}
        return stems | self._words if len(stems) >= _MIN_AFFIX_FRACTION * len(self._words) else stems

    def _is_inflection(self, word: str) -> bool:
        if word in self._words:
            return True
        for length in _get_affix_lengths(word):
            stem, suffix = word[:-length], word[-length:]
            # A corpus of a few lines shows no productive suffix, so any short ending counts there.
            if suffix in self._suffixes or (not self._suffixes and length < _MAX_AFFIX_LENGTH):
                if stem in self._words and (self._suffixes or len(stem) > _MIN_STEM_LENGTH):
                    return True
                if len(stem) > _MIN_STEM_LENGTH and any(stem + other in self._words for other in self._suffixes):
                    return True
        return False

    def _is_compound(self, word: str) -> bool:
        for index in range(1, len(word) - _MIN_STEM_LENGTH + 1):
            modifier, head = word[:index], word[index:]
            longer, shorter = (head, modifier) if len(head) >= len(modifier) else (modifier, head)
            has_long_known_part = len(longer) >= _MIN_LONG_WORD_LENGTH and longer in self._words
            if has_long_known_part and (longer is head or len(shorter) > _MIN_STEM_LENGTH):
                return True
            if modifier in self._prefixes and len(head) > _MIN_STEM_LENGTH and self._is_inflection(head):
                return True
            if len(modifier) >= _MIN_STEM_LENGTH and self._is_inflection(head) and self._is_inflection(modifier):
                return True
        return False


def _get_affix_lengths(word: str) -> range:
    return range(1, min(_MAX_AFFIX_LENGTH, len(word) - _MIN_STEM_LENGTH) + 1)

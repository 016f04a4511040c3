"""Separate a word from the punctuation around it, for the text filters.

A mark that belongs to a number (`-5`, `.5`, `5%`), an address or a gloss is part of the word, not punctuation.
"""

import re
import unicodedata
from functools import cache, lru_cache
from typing import NamedTuple

from g2tk.text.glosses import is_context_dependent_gloss, is_gloss_line, match_gloss

CURRENCY_SYMBOLS = "$¢£¤¥\u20a0-\u20c0"  # For use in a character class.
SIGNS = "-+±\u2010-\u2013\u2212\ufe63\uff0d"  # For use at the start of a character class.
_WORD_SYMBOLS = "%‰‱٪％§#@′″"  # Unicode classifies these as punctuation, but they stand for words.
# A sign or decimal separator. After another dash or full stop it is part of a dash or an ellipsis.
_NUMBER_PREFIX = re.compile(rf"(?:(?<![{SIGNS}])[{SIGNS}][.,]?|(?<![.,])[.,])(?=[{CURRENCY_SYMBOLS}]?\.?\d)")
_ADDRESS = re.compile(
    r"""(?xi)
      [a-z][a-z0-9+.-]*+://\S+ | www\.\S+
    | (?:mailto:)? [\w.%+'-]*+ @ \w[\w.-]*+              # An e-mail address or a handle.
    | (?:[\w-]++\.)++ [a-z]{2,}+ (?::\d++)? /\S*         # example.org/path
    """
)
_URL_ENDING = re.compile(r"[/_-]*")
_MAX_GLOSS_PREFIX_LENGTH = 2  # The `__` of `__ON__`.
_CACHE_SIZE = 1 << 16


class SplitWord(NamedTuple):
    """A word in three parts, whose concatenation is the word. If it is all punctuation, that is in `leading`."""

    leading: str
    core: str
    trailing: str
    is_verbatim: bool = False  # `core` is a gloss or an address, which filters must not split or lemmatize.


def is_address(core: str) -> bool:
    """Return whether `core` is a URL, an e-mail address or a handle."""
    return _ADDRESS.fullmatch(core) is not None


@cache
def _is_punctuation(character: str) -> bool:
    return unicodedata.category(character)[0] == "P" and character not in _WORD_SYMBOLS


def _find_address_end(word: str, start: int, end: int) -> int:
    """Extend `word[start:end]` over closing parentheses that it opens, and over a final `/`, `_` or `-`."""
    unclosed_count = word.count("(", start, end) - word.count(")", start, end)
    while unclosed_count > 0 and word.startswith(")", end):
        unclosed_count -= 1
        end += 1
    ending = _URL_ENDING.match(word, end)
    return ending.end() if ending else end


@lru_cache(_CACHE_SIZE)
def split_word(word: str) -> SplitWord:
    """Split `word`, which has no whitespace, into leading punctuation, core and trailing punctuation."""
    if word.isalnum():
        return SplitWord("", word, "")
    marks = "".join(filter(_is_punctuation, set(word)))
    start = len(word) - len(word.lstrip(marks))
    end = len(word.rstrip(marks))
    if start == len(word):
        return SplitWord(word, "", "")
    if word[start:end].isalpha() and "*" not in word and "_" not in word:  # The common case, with no notation.
        return SplitWord(word[:start], word[start:end], word[end:])

    def split_at(core_start: int, core_end: int, is_verbatim: bool) -> SplitWord:
        return SplitWord(word[:core_start], word[core_start:core_end], word[core_end:], is_verbatim)

    address_start = len(word[:start].rstrip("_"))
    address_end = _find_address_end(word, start, end)
    for candidate_end in (address_end, end):
        if is_address(word[address_start:candidate_end]):
            return split_at(address_start, candidate_end, True)

    if "*" not in word[:start]:  # *WORD* is emphasis, and WORD* is a gloss.
        for gloss_start in range(max(0, start - _MAX_GLOSS_PREFIX_LENGTH), start + 1):
            gloss_end = match_gloss(word, gloss_start)
            if gloss_end is not None and gloss_end >= end:
                return split_at(gloss_start, gloss_end, True)

    number_prefix = _NUMBER_PREFIX.search(word, 0, start + 3)
    if number_prefix and number_prefix.start() < start:
        start = number_prefix.start()
    return split_at(start, end, False)


def split_words(line: str) -> list[SplitWord]:
    """Apply `split_word` to each word of `line`. In a gloss line, a gesture such as `"wave"` is also verbatim."""
    words = line.split()
    if ('"' in line or ":" in line or "_" in line) and is_gloss_line(line):
        return [
            SplitWord("", word, "", True) if is_context_dependent_gloss(word) else split_word(word) for word in words
        ]
    return list(map(split_word, words))

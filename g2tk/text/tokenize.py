"""Moses tokenization and detokenization, without XML escaping. Glosses, numbers and addresses stay whole."""

import re
from collections.abc import Callable
from functools import lru_cache

from sacremoses import MosesDetokenizer, MosesTokenizer
from sacremoses.corpus import NonbreakingPrefixes

from g2tk.errors import UsageError
from g2tk.text.punctuation import CURRENCY_SYMBOLS, SIGNS, SplitWord, split_words

# Every gloss, number or address that Moses would split contains a match, so other lines skip the masking.
# The pattern begins with one character class, which `re` scans for quickly.
_MASKING_HINT = re.compile(
    rf"""(?x) [{SIGNS}$^*#_:/"(@?'’.,]
    (?: (?<=[$^*+#_:/"(@]) | [{CURRENCY_SYMBOLS}]?\d | (?<=[?'])[A-Z] | (?<=www\.) )
    """
)
# The sign or leading decimal separator of a number, and the separators in a time, range, fraction or date.
_NUMBER_MARKS = re.compile(
    rf"(?:^[{SIGNS}][{CURRENCY_SYMBOLS}]?[.,]?|^[.,]|(?<=\d)(?:[{SIGNS}]{{1,2}}|[:/'’]))(?=\d)",
)
_NON_ALPHANUMERIC_RUN = re.compile("[^A-Za-z0-9]+")
# Moses attaches a currency symbol to the next token, which turns `5 € pro Tag` into `5 €pro Tag`.
_POSTFIX_CURRENCY_SYMBOL = re.compile(rf"[{CURRENCY_SYMBOLS}](?<=\d .)(?= \D)")
_NON_PLAIN_WORD = "[A-Za-z0-9À-ÖØ-öø-ž]*+[^ ]+"  # It has a character other than Latin letters and digits.
_NON_PLAIN_SPAN = re.compile(f"(?<![^ ]){_NON_PLAIN_WORD}(?: {_NON_PLAIN_WORD})*")
_CACHE_SIZE = 1 << 16


def _resolve_language(language: str) -> str:
    codes = {**NonbreakingPrefixes().available_langs, "ja": "ja", "ko": "ko"}
    if language.lower() not in codes:
        raise UsageError(f"--lang takes one of {', '.join(sorted(set(codes.values())))}, not {language!r}")
    return str(codes[language.lower()])


class _Mask:
    """Replaces substrings of one line by an alphabetic placeholder, which Moses leaves alone, and restores them."""

    def __init__(self, line: str) -> None:
        self._placeholder = "Masked"
        while self._placeholder in line:
            self._placeholder += "Q" * len(self._placeholder)
        self._originals: list[str] = []

    def hide_matches(self, pattern: re.Pattern[str], text: str) -> str:
        return pattern.sub(self._hide_match, text)

    def _hide_match(self, match: re.Match[str]) -> str:
        self._originals.append(match[0])
        return self._placeholder

    def restore_matches(self, text: str) -> str:
        if not self._originals:
            return text
        originals = iter(self._originals)
        return re.sub(self._placeholder, lambda match: next(originals, match[0]), text)


class _FastMosesTokenizer(MosesTokenizer):
    """Builds its character sets once. sacremoses builds them again for each word that ends in a full stop."""

    def __init__(self, language: str) -> None:
        super().__init__(language)
        self._lower_case_letters = frozenset(self.IsLower)
        self._letters = frozenset(self.IsAlpha)

    def islower(self, text: str) -> bool:
        return self._lower_case_letters.issuperset(text)

    def isanyalpha(self, text: str) -> bool:
        return not self._letters.isdisjoint(text)


def _mask_word(word: SplitWord, mask: _Mask) -> str:
    if word.core.isalnum():
        return word.leading + word.core + word.trailing
    pattern = _NON_ALPHANUMERIC_RUN if word.is_verbatim else _NUMBER_MARKS
    return word.leading + mask.hide_matches(pattern, word.core) + word.trailing


def build_tokenizer(language: str) -> Callable[[str], str]:
    """Build a function from a line to its tokens, joined by spaces.

    Args:
        language: A language code or name that Moses has rules for.

    Raises:
        UsageError: If Moses has no rules for `language`.
    """
    moses = _FastMosesTokenizer(_resolve_language(language))

    # Moses changes no plain word, and uses at most its first letter as context. So only spans of other words are
    # passed to it, with one letter on each side, and the results can be cached.
    @lru_cache(_CACHE_SIZE)
    def tokenize_span(span: str, starts_line: bool, next_letter: str) -> str:
        previous_letter = "" if starts_line else "a"
        tokens = moses.tokenize(f"{previous_letter} {span} {next_letter}", escape=False)
        return " ".join(tokens[len(previous_letter) : len(tokens) - len(next_letter)])

    def tokenize_match(match: re.Match[str]) -> str:
        next_letter = match.string[match.end() + 1 : match.end() + 2]
        return tokenize_span(match[0], match.start() == 0, next_letter)

    def apply_moses(line: str) -> str:
        return " ".join(_NON_PLAIN_SPAN.sub(tokenize_match, line).split())

    def tokenize_line(line: str) -> str:
        if not _MASKING_HINT.search(line):
            return apply_moses(line)
        mask = _Mask(line)
        masked_line = " ".join([_mask_word(word, mask) for word in split_words(line)])
        return mask.restore_matches(apply_moses(masked_line))

    return tokenize_line


def build_detokenizer(language: str) -> Callable[[str], str]:
    """Build a function from a line of tokens to text.

    Args:
        language: A language code or name that Moses has rules for.

    Raises:
        UsageError: If Moses has no rules for `language`.
    """
    moses = MosesDetokenizer(_resolve_language(language))

    def detokenize_line(line: str) -> str:
        if not _POSTFIX_CURRENCY_SYMBOL.search(line):
            return moses.detokenize(line.split(), unescape=False)
        mask = _Mask(line)
        tokens = mask.hide_matches(_POSTFIX_CURRENCY_SYMBOL, line).split()
        return mask.restore_matches(moses.detokenize(tokens, unescape=False))

    return detokenize_line

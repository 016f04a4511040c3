"""Text normalization: gloss conventions, punctuation, umlauts and letter case."""

import re
from collections.abc import Callable
from functools import lru_cache

from g2tk.text.glosses import GLOSS_CONVENTIONS, is_gloss_line
from g2tk.text.punctuation import split_word, split_words

_UMLAUT_DIGRAPHS = {"ä": "ae", "ö": "oe", "ü": "ue", "ß": "ss", "Ä": "Ae", "Ö": "Oe", "Ü": "Ue", "ẞ": "Ss"}
_MIXED_CASE_TABLE = str.maketrans(_UMLAUT_DIGRAPHS)
_UPPER_CASE_TABLE = str.maketrans({letter: digraph.upper() for letter, digraph in _UMLAUT_DIGRAPHS.items()})
_LETTER_RUN = re.compile(r"[^\W\d_]+")
# The separator of a range, ratio or fraction that is written with spaces: 17 - 23.
_SPACED_NUMBER_SEPARATOR = re.compile(r"([-–:/])(?<=\d .)(?= [-+−]?\d)")
_CACHE_SIZE = 1 << 16

type TextTransform = Callable[[str], str]


def spell_out_umlauts(word: str) -> str:
    """Replace the umlauts and ß of `word` by digraphs: `Über` becomes `Ueber`, and `ÜBER` becomes `UEBER`."""
    if word.isascii():
        return word
    return _LETTER_RUN.sub(_spell_out_letter_run, word)


def _spell_out_letter_run(match: re.Match[str]) -> str:
    letters = match[0]
    is_upper_case = letters.replace("ß", "").isupper()
    return letters.translate(_UPPER_CASE_TABLE if is_upper_case else _MIXED_CASE_TABLE)


def _strip_punctuation(word: str) -> str:
    return word if word.isalnum() else split_word(word).core


def _chain_word_transforms(transforms: list[TextTransform]) -> TextTransform:
    """Return a function that applies `transforms` to each word of a line and removes the words that become empty."""

    @lru_cache(_CACHE_SIZE)
    def transform_word(word: str) -> str:
        for transform in transforms:
            word = transform(word)
        return word

    return lambda line: " ".join(filter(None, map(transform_word, line.split())))


def build_normalizer(
    lowercase: bool = False, umlauts: bool = False, punctuation: bool = False, gloss: str | None = None
) -> TextTransform:
    """Build a line normalizer. Its steps run in the order gloss, punctuation, umlauts, lowercase.

    Args:
        lowercase: Convert to lower case.
        umlauts: Spell out umlauts and ß.
        punctuation: Remove the punctuation around words.
        gloss: The key in `GLOSS_CONVENTIONS` of the convention to apply, if any.

    Returns:
        A function from a line, with single spaces between its words, to the normalized line.
    """
    gloss_steps: list[TextTransform] = [GLOSS_CONVENTIONS[gloss]] if gloss else []
    spelling_steps: list[TextTransform] = []
    if umlauts:
        spelling_steps.append(spell_out_umlauts)
    if lowercase:
        spelling_steps.append(str.lower)
    if not punctuation:
        steps = gloss_steps + spelling_steps
        return _chain_word_transforms(steps) if steps else str

    apply_all_steps = _chain_word_transforms([*gloss_steps, _strip_punctuation, *spelling_steps])
    apply_gloss_steps = _chain_word_transforms(gloss_steps)
    apply_spelling_steps = _chain_word_transforms(spelling_steps)

    def normalize_line(line: str) -> str:
        if '"' in line and is_gloss_line(line):  # Its quotation marks may be notation, which needs the whole line.
            return apply_spelling_steps(" ".join(word.core for word in split_words(apply_gloss_steps(line))))
        if not _SPACED_NUMBER_SEPARATOR.search(line):
            return apply_all_steps(line)
        segments = _SPACED_NUMBER_SEPARATOR.split(line)  # The separators have the odd indices.
        segments[::2] = map(apply_all_steps, segments[::2])
        return " ".join(filter(None, segments))

    return normalize_line

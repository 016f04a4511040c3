"""Split words into pretokens, the units that subword segmentation is applied to.

A word is split at punctuation, so that `DESC-FAR`, `far,` and `far` share the pretoken `far`. Punctuation carries
`JOINER` on the side where it touched its neighbour. A pretoken's key is its case-folded form.
"""

import re
from collections.abc import Iterable

from g2tk.text.normalize import spell_out_umlauts

JOINER = "\ue000"
WORD_START_MARKER = "\u2581"  # SentencePiece's.
RESERVED_CHARACTERS = re.compile(f"[{JOINER}{WORD_START_MARKER}\u2585\0]")  # A word with one of these is always OOV.
SENTENCE_PUNCTUATION = ".,;:!?…\"'„“”‚‘’«»‹›()¿¡"
_PUNCTUATION = r"""!"%&'()*,\-./:;<=>?\[\\\]^`{|}~¡«»¿\u2010-\u205e\u3001-\u3011！（），：；？"""
_WORD = re.compile(f"([{_PUNCTUATION}]*)(.*[^{_PUNCTUATION}])?(.*)", re.DOTALL)
_PRETOKEN = re.compile(f"[^{_PUNCTUATION}]+[{_PUNCTUATION}]*")


def split_punctuation(word: str) -> tuple[str, str, str]:
    """Return the leading punctuation, the core and the trailing punctuation of `word`."""
    if word.isalnum():
        return "", word, ""
    match = _WORD.fullmatch(word)
    assert match
    return match[1], match[2] or "", match[3]


def pretokenize_word(word: str) -> list[str]:
    """Return the pretokens of `word`, with joiners."""
    leading, core, trailing = split_punctuation(word)
    if not core or word.isalnum():
        return [word]
    *prefixes, last = filter(None, [leading, *_PRETOKEN.findall(core)])
    pretokens = [*(prefix + JOINER for prefix in prefixes), last]
    return [*pretokens, JOINER + trailing] if trailing else pretokens


def join_pretokens(pretokens: Iterable[str]) -> str:
    """Return the text of `pretokens`, with a space wherever there is no joiner."""
    text = " ".join(pretokens).replace(JOINER + " ", "").replace(" " + JOINER, "").replace(JOINER, "")
    return " ".join(text.split())


def normalize_pretoken(pretoken: str, fold_umlauts: bool) -> str:
    """Return the key of `pretoken`: its case-folded form, with `ä` spelt `ae` if `fold_umlauts`."""
    return spell_out_umlauts(pretoken.casefold()) if fold_umlauts else pretoken.casefold()


def is_next_sentence_start(pretoken: str, is_sentence_start: bool) -> bool:
    """Return whether the pretoken after `pretoken` starts a sentence, given whether `pretoken` itself does."""
    if pretoken[-1:].isalnum():
        return False
    characters = pretoken.strip(JOINER)
    if any(map(str.isalnum, characters)):
        return False
    return is_sentence_start or not set(characters).isdisjoint(".!?")

"""Target words that the user supplies with `--prefix`, `--draft` or `--keep`. They are output as typed.

A model sees them case-folded, like all text, so their spelling is restored after the search.
"""

from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from g2tk.text.pretokenization import split_punctuation


@dataclass(frozen=True)
class UserWords:
    """The user's words for one line or segment."""

    prefix: Sequence[str] = ()
    draft: Sequence[str] = ()
    keep: Sequence[str] = ()

    def restore_spelling(self, text: str, normalize: Callable[[str], str]) -> str:
        """Return `text` with the words of `draft` and `keep` as typed, and with every word of `keep`.

        `normalize` maps all spellings that the model cannot tell apart to one.
        """
        if not self.draft and not self.keep:
            return text
        words = text.split()
        _restore_words(words, self.draft, normalize)
        missing_words = _restore_words(words, self.keep, normalize)
        return " ".join([*words, *missing_words])


def _split_core(word: str) -> tuple[str, str, str]:
    leading, core, trailing = split_punctuation(word)
    return (leading, core, trailing) if core else ("", word, "")


def _restore_words(words: list[str], typed_words: Sequence[str], normalize: Callable[[str], str]) -> list[str]:
    """Respell one of `words` in place for each of `typed_words`, and return those that match none.

    Exact matches are paired first. Punctuation around a word is the model's, and stays.
    """
    free_indices = list(range(len(words)))
    unmatched = list(typed_words)
    for get_key in (str, normalize):
        indices_by_key = defaultdict[str, deque[int]](deque)
        for index in free_indices:
            indices_by_key[get_key(_split_core(words[index])[1])].append(index)
        candidates, unmatched = unmatched, []
        for typed_word in candidates:
            typed_core = _split_core(typed_word)[1]
            if indices := indices_by_key[get_key(typed_core)]:
                index = indices.popleft()
                leading, _, trailing = _split_core(words[index])
                words[index] = leading + typed_core + trailing
            else:
                unmatched.append(typed_word)
        free_indices = sorted(index for indices in indices_by_key.values() for index in indices)
    return unmatched

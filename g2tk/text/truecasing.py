"""Truecasing: restore the target side's letter case and umlauts in a model's case-folded output."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass

from g2tk.text.normalize import spell_out_umlauts
from g2tk.text.pretokenization import normalize_pretoken, pretokenize_word

_DIGRAPH = re.compile("(?<![aeq])ue|ae|oe")
_UMLAUT_BY_DIGRAPH = {"ae": "ä", "oe": "ö", "ue": "ü"}
_MIN_UMLAUT_FRACTION = 0.002  # Of the words of a side that uses umlauts.


def _capitalize_first(text: str) -> str:
    return text[:1].title() + text[1:]


CASE_FUNCTIONS: dict[str, Callable[[str], str]] = {
    "lower": str.lower,
    "title": lambda text: _capitalize_first(text.lower()),
    "upper": str.upper,
}


def _has_umlauts(word_counts: Mapping[str, int]) -> bool:
    umlaut_count = sum(count for word, count in word_counts.items() if spell_out_umlauts(word) != word)
    return umlaut_count > _MIN_UMLAUT_FRACTION * sum(word_counts.values())


def should_fold_umlauts(source_counts: Mapping[str, int], target_counts: Mapping[str, int]) -> bool:
    """Return whether one side writes `ä` where the other writes `ae`, given the word counts of each."""
    if _has_umlauts(source_counts) == _has_umlauts(target_counts):
        return False

    def count_shared_words(fold_umlauts: bool) -> int:
        source_keys = {normalize_pretoken(word, fold_umlauts) for word in source_counts}
        return len(source_keys & {normalize_pretoken(word, fold_umlauts) for word in target_counts})

    return count_shared_words(True) > count_shared_words(False)


@dataclass
class Truecaser:
    """The most frequent surface form of each pretoken key on the target side."""

    default_case: str  # The entry of `CASE_FUNCTIONS` for a key that is not in `forms`.
    capitalizes_sentences: bool
    restores_umlauts: bool
    forms: dict[str, str]  # The exceptions to the rules above.

    @classmethod
    def from_counts(
        cls, word_counts: Mapping[str, int], first_word_counts: Mapping[str, int], fold_umlauts: bool
    ) -> "Truecaser":
        """Learn from the `word_counts` of a side, and the `first_word_counts` of the words that start its lines."""
        form_counts: defaultdict[str, Counter[str]] = defaultdict(Counter)
        capitalized_line_count = cased_line_count = 0
        for word, count in word_counts.items():
            initial_count = first_word_counts.get(word, 0)
            for pretoken in pretokenize_word(word):
                # The start of a line is no evidence of a word's case.
                form_counts[normalize_pretoken(pretoken, fold_umlauts)][pretoken] += count - initial_count
                if pretoken.lower() != pretoken.upper():
                    cased_line_count += initial_count
                    capitalized_line_count += initial_count if pretoken[0].isupper() else 0
                    initial_count = 0
        best_forms = {key: max(counts, key=lambda form: (counts[form], form)) for key, counts in form_counts.items()}
        non_initial_forms = [form for key, form in best_forms.items() if form_counts[key][form]]
        evidence = non_initial_forms or list(best_forms.values())
        default_case = max(
            CASE_FUNCTIONS, key=lambda case: sum(CASE_FUNCTIONS[case](form) == form for form in evidence)
        )
        truecaser = cls(
            default_case,
            capitalizes_sentences=default_case != "upper" and 2 * capitalized_line_count > cased_line_count,
            restores_umlauts=fold_umlauts and _has_umlauts(word_counts),
            forms={},
        )
        for key, form in best_forms.items():
            is_only_initial = not form_counts[key][form]
            if truecaser.capitalizes_sentences and is_only_initial and form == CASE_FUNCTIONS["title"](form):
                form = CASE_FUNCTIONS[default_case](form)
            if form != truecaser.restore_case(key):
                truecaser.forms[key] = form
        return truecaser

    def restore_case(
        self, key: str, is_sentence_start: bool = False, case: str | None = None, source_spelling: str | None = None
    ) -> str:
        """Return the surface form of `key`.

        Args:
            key: A normalized pretoken.
            is_sentence_start: Whether it starts a sentence.
            case: An entry of `CASE_FUNCTIONS` that overrides its most frequent case.
            source_spelling: Its spelling in the source line, which is used if it is not in `forms`.
        """
        form = self.forms.get(key)
        if form is None:
            form = source_spelling or key.upper().lower()  # The round trip restores a Greek final sigma.
            if self.restores_umlauts:
                form = _DIGRAPH.sub(lambda match: _UMLAUT_BY_DIGRAPH[match[0]], form)
            form = CASE_FUNCTIONS[self.default_case](form)
        if case:
            return CASE_FUNCTIONS[case](form)
        return _capitalize_first(form) if is_sentence_start and self.capitalizes_sentences else form

    def find_case_marker(self, key: str, is_sentence_start: bool, form: str) -> str | None:
        """Return the `case` with which `restore_case` gives `form` for `key`, or None if none is needed or exists."""
        if self.restore_case(key, is_sentence_start) == form:
            return None
        return next((case for case in CASE_FUNCTIONS if self.restore_case(key, is_sentence_start, case) == form), None)

"""Out-of-vocabulary (OOV) handling.

An OOV word is replaced by a placeholder token in the source. The model copies the placeholder, and the word passes
through to the output in its position. `SourceLexicon` decides which words are OOV.
"""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from g2tk.text.punctuation import CURRENCY_SYMBOLS, SIGNS, is_address, split_word
from g2tk.text.truecasing import CASE_FUNCTIONS, Truecaser

# Digits with marks and no letters, or a signed or decimal number with any ending, such as a unit.
_NUMBER_WITH_MARKS = re.compile(rf"[\W_]*\d[\W\d_]*|[{SIGNS}.,]+[{CURRENCY_SYMBOLS}]?\d.*|\d+[.,:/]\d.*")


class OovPlaceholder(NamedTuple):
    position: int  # In the source's token ids.
    token_id: int
    word: str


def split_literal(word: str) -> tuple[str, str, str] | None:
    """Return the leading punctuation, core and trailing punctuation of `word` if its core is a literal, else None.

    A literal is an address, or a number with a sign or a separator. Its pretokens cannot be translated one by one:
    `-5` is not `5`.
    """
    if word.isalnum():
        return None
    leading, core, trailing, _ = split_word(word)
    is_number = not core.isalnum() and _NUMBER_WITH_MARKS.fullmatch(core)
    return (leading, core, trailing) if is_number or ("." in core and is_address(core)) or "://" in core else None


def recase_oov_word(word: str, truecaser: Truecaser) -> str:
    """Return the OOV `word` in the target side's case. No capital is added inside it. An address is unchanged."""
    if is_address(word):
        return word
    has_digit = any(map(str.isdigit, word))
    is_mixed_case = not (word.islower() or word.isupper())
    if truecaser.capitalizes_sentences:
        recased = word if has_digit or is_mixed_case else CASE_FUNCTIONS["title"](word)
    else:
        recased = word if has_digit and is_mixed_case else CASE_FUNCTIONS[truecaser.default_case](word)  # 5mW, 5MW.
    # Some case mappings change letters: the dotless i comes back dotted, and the dotted I gains a combining mark.
    return recased if recased.casefold() == word.casefold() and "\u0130" not in word else word


def insert_missing_placeholders(
    output_ids: Sequence[int],
    source_ids: Sequence[int],
    placeholders: Sequence[OovPlaceholder],
    min_index: int,
    is_word_boundary: Callable[[Sequence[int], int], bool],
) -> list[int]:
    """Return `output_ids` with each of the `placeholders` of `source_ids` that it lacks.

    A placeholder goes beside a copy of an adjacent source token if there is one, and otherwise at its relative
    position in the source. A number stays between the numbers that surround it in the source. The insertion index is
    at least `min_index`, and one for which `is_word_boundary(ids, index)` holds.
    """
    ids = list(output_ids)
    number_ids = [token_id for _, token_id, word in placeholders if any(map(str.isdigit, word))]
    for position, token_id, _ in placeholders:
        if token_id in ids:
            continue
        lower, upper = min_index, len(ids)
        if token_id in number_ids:
            rank = number_ids.index(token_id)
            lower = max([lower, *(ids.index(i) + 1 for i in number_ids[:rank])])
            upper = min([upper, *(ids.index(i, lower) for i in number_ids[rank:] if i in ids[lower:])])
        relative_index = round(len(ids) * position / len(source_ids))
        previous_id = source_ids[position - 1] if position else None
        next_id = source_ids[position + 1] if position + 1 < len(source_ids) else None
        anchors = [index + 1 for index in range(max(0, lower - 1), upper) if ids[index] == previous_id]
        anchors += [index for index in range(lower, min(len(ids), upper + 1)) if ids[index] == next_id]
        distances = [(abs(anchor - relative_index), anchor) for anchor in anchors]
        index = min(distances)[1] if anchors else min(upper, max(lower, relative_index))
        while not is_word_boundary(ids, index):
            index += 1
        ids.insert(index, token_id)
    return ids

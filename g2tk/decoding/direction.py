"""Detect models that translate in opposite directions, from their vocabularies."""

from collections.abc import Iterable, Sequence
from itertools import combinations

from g2tk.errors import UsageError
from g2tk.text.pretokenization import JOINER
from g2tk.text.vocabulary import Vocabulary

_EXAMPLE_COUNT = 3


class Direction:
    """What is known about the two sides of a model or a corpus, whose name is `name`."""

    def __init__(self, name: str, source_keys: Iterable[str], word_starts: Iterable[str], target_case: str) -> None:
        """`word_starts` are frequent words of either side, or their first subwords, most frequent first."""
        self.name, self.target_case = name, target_case
        self.source_starts = {key[:length] for key in source_keys for length in range(1, min(len(key), 24) + 1)}
        # A vocabulary has every letter of its alphabet as a word start, so one letter is no evidence.
        starts = (start for start in word_starts if len(start) > 1 or not start.islower())
        self.target_only = [start for start in starts if start not in self.source_starts]

    @classmethod
    def from_vocabulary(cls, name: str, vocabulary: Vocabulary) -> "Direction":
        """Return the direction of the model `name`, which has this `vocabulary`."""
        word_starts = (token[1:] for token in vocabulary.tokens if token.startswith(" ") and token[1:].strip(JOINER))
        return cls(name, vocabulary.source_lexicon.keys, word_starts, vocabulary.truecaser.default_case)

    def _writes_source_of(self, other: "Direction") -> bool:
        if not self.target_only:  # Every gloss is also a word of the text.
            return self.target_case == "upper" != other.target_case
        return 2 * sum(start in other.source_starts for start in self.target_only) > len(self.target_only)

    def is_opposite(self, other: "Direction") -> bool:
        """Return whether each of `self` and `other` has as its target the other's source."""
        has_evidence = bool(self.target_only or other.target_only)
        return has_evidence and self._writes_source_of(other) and other._writes_source_of(self)

    def describe_direction(self, other: "Direction") -> str:
        """Name this direction so that it differs from that of `other`."""
        if "upper" in (self.target_case, other.target_case) and self.target_case != other.target_case:
            return f"{self.name} translates {'text to glosses' if self.target_case == 'upper' else 'glosses to text'}"
        examples = sorted(self.target_only[:100], key=len, reverse=True)[:_EXAMPLE_COUNT]
        return f"{self.name} translates into the side that has {', '.join(examples).replace(JOINER, '')}"


def reject_opposite_directions(directions: Sequence[Direction]) -> None:
    """Raise UsageError if two of `directions` are opposite."""
    for first, second in combinations(directions, 2):
        if first.is_opposite(second):
            raise UsageError(
                f"{first.describe_direction(second)}, but {second.describe_direction(first)}. Use one direction."
            )

"""The word statistics of training corpora, from which a vocabulary is built."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import takewhile

from g2tk.text.oov import split_literal
from g2tk.text.pretokenization import RESERVED_CHARACTERS, normalize_pretoken, pretokenize_word
from g2tk.text.truecasing import Truecaser, should_fold_umlauts

TAG_PATTERN = re.compile(r"<(?=.*[^\W\d])[\w.:+-]{1,40}>")
_MAX_WORD_TYPES = 200_000  # For each side of each corpus.


def get_leading_tags(line: str) -> list[str]:
    """Return the case-folded words at the start of `line` that have the form of a tag, such as `<bt>`."""
    return [word.casefold() for word in takewhile(TAG_PATTERN.fullmatch, line.split())] if line.startswith("<") else []


@dataclass
class WordCounts:
    """The counts of one side of a corpus."""

    words: Counter[str] = field(default_factory=Counter)
    first_words: Counter[str] = field(default_factory=Counter)
    tags: Counter[str] = field(default_factory=Counter)

    def add_lines(self, lines: Sequence[str]) -> None:
        """Count the words of `lines`."""
        self.words.update(" ".join(lines).split())
        self.first_words.update(line.partition(" ")[0] for line in lines)
        self.tags.update(tag for line in lines if line[:1] == "<" for tag in get_leading_tags(line))

    def get_frequent_words(self) -> dict[str, int]:
        """Return the counts of the most frequent words that can be encoded."""
        word_counts = self.words.most_common(_MAX_WORD_TYPES)
        return {word: count for word, count in word_counts if not RESERVED_CHARACTERS.search(word)}


@dataclass
class CorpusStatistics:
    fold_umlauts: bool
    truecaser: Truecaser
    pretoken_counts: Counter[str]  # Of the surface forms on both sides.
    source_keys: set[str]  # The source's normalized pretokens, and its whole numbers and addresses.
    target_keys: set[str]
    tags: list[str]
    default_tag: str | None  # For an input line without a tag, if every training line has one.

    @classmethod
    def from_counts(
        cls,
        corpora: Sequence[tuple[WordCounts, WordCounts]],
        weights: Sequence[float] = (1,),
        dev_source: WordCounts | None = None,
    ) -> "CorpusStatistics":
        """Combine the word counts of several corpora.

        Args:
            corpora: The source and target counts of each corpus. The first corpus decides casing and umlauts.
            weights: A factor on the counts of each corpus.
            dev_source: The counts of the dev source, whose tag is preferred as the default tag.
        """
        frequent_words = [(source.get_frequent_words(), target.get_frequent_words()) for source, target in corpora]
        fold_umlauts = should_fold_umlauts(*frequent_words[0])
        pretoken_counts = Counter[str]()
        source_keys, target_keys = set[str](), set[str]()
        for (source_counts, target_counts), weight in zip(frequent_words, weights, strict=True):
            for word_counts, keys in ((source_counts, source_keys), (target_counts, target_keys)):
                for word, count in word_counts.items():
                    for pretoken in pretokenize_word(word):
                        pretoken_counts[pretoken] += max(1, round(count * weight))
                        keys.add(normalize_pretoken(pretoken, fold_umlauts))
            literals = filter(None, map(split_literal, source_counts))
            source_keys.update(normalize_pretoken(core, fold_umlauts) for _, core, _ in literals)
        truecaser = Truecaser.from_counts(frequent_words[0][1], corpora[0][1].first_words, fold_umlauts)
        tags, default_tag = _find_tags(corpora, dev_source)
        return cls(fold_umlauts, truecaser, pretoken_counts, source_keys, target_keys, tags, default_tag)

    def count_keys(self) -> Counter[str]:
        """Return the counts of the normalized pretokens of both sides."""
        key_counts = Counter[str]()
        for pretoken, count in self.pretoken_counts.items():
            key_counts[normalize_pretoken(pretoken, self.fold_umlauts)] += count
        return key_counts


def _find_tags(
    corpora: Sequence[tuple[WordCounts, WordCounts]], dev_source: WordCounts | None
) -> tuple[list[str], str | None]:
    """Return the tags, which start source lines and are no words of the first target, and the default tag."""
    target_words = {word.casefold() for word in corpora[0][1].words if word.startswith("<")}
    candidates = dict.fromkeys(tag for source, _ in corpora for tag in source.tags)
    tags = [tag for tag in candidates if tag not in target_words]
    if not all(word.casefold() in tags for source, _ in corpora for word in source.first_words):
        return tags, None
    dev_tags = [tag for tag in dev_source.tags if tag in tags] if dev_source else []
    return tags, (dev_tags or tags)[0]

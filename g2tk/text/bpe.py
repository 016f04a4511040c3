"""Byte-pair encoding, compatible with subword-nmt's codes files and its `@@` output format."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache
from itertools import pairwise, repeat

from g2tk.errors import Error

Pair = tuple[str, str]
CODES_HEADER = "#version: 0.2"
MAX_WORD_LENGTH = 10_000
DEFAULT_MIN_FREQUENCY = 2
_END_OF_WORD = "</w>"
_SEPARATOR = "@@ "
_NO_MERGE_RANK = 1 << 29
_CACHE_SIZE = 1 << 17


def _split_symbols(word: str, separate_end_marker: bool = False) -> list[str]:
    """Return the characters of `word`. The end marker is a symbol of its own only in codes of version 0.1."""
    if len(word) > MAX_WORD_LENGTH:
        raise Error(
            f"the word that starts {word[:20]!r} is longer than the limit of {MAX_WORD_LENGTH:,} characters. "
            "Remove its line, or put spaces between words."
        )
    if separate_end_marker:
        return [*word, _END_OF_WORD]
    return [*word[:-1], word[-1] + _END_OF_WORD]


def _merge_pair(symbols: list[str], pair: Pair) -> list[str]:
    left, right = pair
    merged_symbols: list[str] = []
    for symbol in symbols:
        if symbol == right and merged_symbols and merged_symbols[-1] == left:
            merged_symbols[-1] = left + right
        else:
            merged_symbols.append(symbol)
    return merged_symbols


class _ReverseOrderedPair(Pair):
    """A heap key. Of two equally frequent pairs, subword-nmt merges the one that sorts last."""

    __lt__ = tuple.__gt__


class _PairStatistics:
    """The current segmentation of a vocabulary, and the frequency of each pair of adjacent symbols in it."""

    def __init__(self, word_counts: Mapping[str, int]) -> None:
        self._segmentations = [_split_symbols(word) for word in word_counts]
        self._word_counts = list(word_counts.values())
        self._word_indices: defaultdict[Pair, set[int]] = defaultdict(set)
        self.pair_counts: defaultdict[Pair, int] = defaultdict(int)
        for index, symbols in enumerate(self._segmentations):
            for pair in pairwise(symbols):
                self.pair_counts[pair] += self._word_counts[index]
                self._word_indices[pair].add(index)

    def apply_merge(self, merged_pair: Pair) -> set[Pair]:
        """Merge `merged_pair` in every word, and return the pairs that contain the new symbol."""
        pair_counts, word_indices, segmentations = self.pair_counts, self._word_indices, self._segmentations
        new_symbol = "".join(merged_pair)
        new_pairs = set()
        for index in word_indices.pop(merged_pair):
            old_symbols = segmentations[index]
            new_symbols = segmentations[index] = _merge_pair(old_symbols, merged_pair)
            if len(new_symbols) == len(old_symbols):
                continue
            word_count = self._word_counts[index]
            for pair in pairwise(old_symbols):
                pair_counts[pair] -= word_count
            for pair in pairwise(new_symbols):
                pair_counts[pair] += word_count
                if new_symbol in pair:
                    word_indices[pair].add(index)
                    new_pairs.add(pair)
        return new_pairs


def learn_merges(word_counts: Mapping[str, int], max_merges: int, min_frequency: int) -> Iterator[Pair]:
    """Yield up to `max_merges` merges for `word_counts`, each of the most frequent pair, down to `min_frequency`."""
    statistics = _PairStatistics(word_counts)
    counts = statistics.pair_counts
    # A pair is pushed when its count rises. An entry whose count is outdated is pushed again when it is popped.
    heap = [(-count, _ReverseOrderedPair(pair)) for pair, count in counts.items() if count >= min_frequency]
    heapq.heapify(heap)
    merge_count = 0
    while heap and merge_count < max_merges:
        negative_count, best_pair = heapq.heappop(heap)
        changed_pairs: set[Pair] = {best_pair}
        if counts[best_pair] == -negative_count:
            yield best_pair
            merge_count += 1
            changed_pairs = statistics.apply_merge(best_pair)
        for pair in changed_pairs:
            if counts[pair] >= min_frequency:
                heapq.heappush(heap, (-counts[pair], _ReverseOrderedPair(pair)))


def learn_codes(
    chunks: Iterable[Sequence[str]], max_merges: int, min_frequency: int = DEFAULT_MIN_FREQUENCY
) -> list[str]:
    """Learn BPE codes.

    Args:
        chunks: The training text, as lists of lines.
        max_merges: The maximum number of merges.
        min_frequency: The minimum frequency of a merged pair.

    Returns:
        The lines of the codes file.

    Raises:
        Error: If a word is longer than `MAX_WORD_LENGTH`.
    """
    word_counts: Counter[str] = Counter()
    for chunk in chunks:
        word_counts.update(" ".join(chunk).split())
    return [CODES_HEADER, *map(" ".join, learn_merges(word_counts, max_merges, min_frequency))]


class Segmenter:
    """A function from a line to its subwords.

    Args:
        codes: The lines of a codes file. Without a header, they are of version 0.1.
        filename: The name of that file, for error messages.
        max_merges: The number of merges to use, or None for all.

    Raises:
        Error: If `codes` is not a codes file.
    """

    def __init__(self, codes: Sequence[str], filename: str, max_merges: int | None = None) -> None:
        stripped_lines = (line.strip(" \t") for line in codes)
        rows = [(line_number, line.split(" ")) for line_number, line in enumerate(stripped_lines, 1) if line]
        if not rows:
            raise Error(f"{filename}: empty. `g2tk bpe learn` writes a codes file.")
        _, first_fields = rows[0]
        version = "0.1"
        if first_fields[0] == "#version:":
            version = " ".join(first_fields[1:])
            del rows[0]
        if version not in ("0.1", "0.2"):
            raise Error(f"{filename}: expected codes of version 0.1 or 0.2, not {version[:20]!r}")
        self._separate_end_marker = version == "0.1"
        self._merge_ranks: dict[Pair, int] = {}
        for rank, (line_number, fields) in enumerate(rows[:max_merges]):
            if len(fields) != 2:
                raise Error(
                    f"{filename}, line {line_number}: expected two subwords and one space. Is this a codes file?"
                )
            self._merge_ranks.setdefault((fields[0], fields[1]), rank)
        self._get_segmentation = lru_cache(_CACHE_SIZE)(self._segment_word)

    def __call__(self, line: str) -> str:
        return " ".join(map(self._get_segmentation, line.split()))

    def _segment_word(self, word: str) -> str:
        symbols = _split_symbols(word, self._separate_end_marker)
        get_rank = self._merge_ranks.get
        # ranks[i] is the rank of merging symbols[i] with symbols[i + 1].
        ranks = [*map(get_rank, pairwise(symbols), repeat(_NO_MERGE_RANK)), _NO_MERGE_RANK]
        while (best_rank := min(ranks)) < _NO_MERGE_RANK:
            index = 0
            while best_rank in ranks:  # Merge every occurrence of this pair before any pair that results.
                index = ranks.index(best_rank, index)
                symbols[index] += symbols.pop(index + 1)
                del ranks[index]
                if index:
                    ranks[index - 1] = get_rank((symbols[index - 1], symbols[index]), _NO_MERGE_RANK)
                if index + 1 < len(symbols):
                    ranks[index] = get_rank((symbols[index], symbols[index + 1]), _NO_MERGE_RANK)
        last_subword = symbols.pop().removesuffix(_END_OF_WORD) or symbols.pop()
        if last_subword.endswith("@@"):  # It would be joined to the next word, so its last @ becomes a subword.
            return _SEPARATOR.join([*symbols, last_subword[:-1], "@"])
        return _SEPARATOR.join([*symbols, last_subword])


def join_subwords(line: str) -> str:
    """Undo the segmentation of `line`."""
    return line.replace(_SEPARATOR, "")

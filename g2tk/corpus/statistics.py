"""Statistics of one side of a corpus: its size, and the overlap of dev and test with the training set."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations

OVERLAP_THRESHOLDS = (80, 90, 100)  # Percentages of a sentence's distinct words.
_MAX_PAIR_INDEXED_WORDS = 12


def _compute_max_overlaps(
    sentences: Sequence[str], train_lines: Sequence[str], train_counts: Counter[str]
) -> list[float]:
    """Return, for each sentence, the largest percentage of its words that one training line contains.

    Results below the lowest of OVERLAP_THRESHOLDS may be underestimates.
    """
    word_sets = [frozenset(sentence.split()) for sentence in sentences]
    max_shared_counts = dict.fromkeys(word_sets, 0)
    # A line that lacks at most n of a sentence's words has one of its n + 1 rarest, and two of its n + 2 rarest.
    word_pair_index = defaultdict[str, defaultdict[str, list[frozenset[str]]]](lambda: defaultdict(list))
    for words in max_shared_counts:
        max_missing_count = len(words) * (100 - OVERLAP_THRESHOLDS[0]) // 100
        rarest_words = sorted(words, key=train_counts.__getitem__)[: max_missing_count + 2]
        if 2 <= len(rarest_words) <= _MAX_PAIR_INDEXED_WORDS:
            word_pairs = list(combinations(rarest_words, 2))
        else:
            word_pairs = [(word, word) for word in rarest_words]
        for first_word, second_word in word_pairs:
            word_pair_index[first_word][second_word].append(words)
    for line in train_lines:
        line_words = set(line.split())
        for candidates_by_word in filter(None, map(word_pair_index.get, line_words)):
            for second_word in candidates_by_word.keys() & line_words:
                for words in candidates_by_word[second_word]:
                    max_shared_counts[words] = max(max_shared_counts[words], len(words & line_words))
    return [100 * max_shared_counts[words] / len(words) for words in word_sets]


def _compute_percentage(count: float, total: float) -> float:
    return round(100 * count / max(1, total), 2)


def _compute_training_overlap(
    sentences: Sequence[str], word_counts: Counter[str], train_lines: Sequence[str], train_counts: Counter[str]
) -> dict[str, float]:
    oov_words = word_counts.keys() - train_counts
    statistics = {
        "unseen_types": len(oov_words),
        "unseen_tokens": sum(word_counts[word] for word in oov_words),
        "vocabulary_overlap": _compute_percentage(len(word_counts) - len(oov_words), len(word_counts)),
    }
    overlaps = _compute_max_overlaps(sentences, train_lines, train_counts)
    for threshold in OVERLAP_THRESHOLDS:
        match_count = sum(overlap >= threshold for overlap in overlaps)
        statistics[f"nearest_{threshold}"] = _compute_percentage(match_count, len(sentences))
    distinct_train_lines = set(train_lines)
    repeat_count = sum(sentence in distinct_train_lines for sentence in sentences)
    statistics["in_training"] = _compute_percentage(repeat_count, len(sentences))
    return statistics


def compute_statistics(splits: Sequence[Sequence[str]]) -> list[dict[str, float]]:
    """Count the sentences and words of each split.

    Args:
        splits: The lines of the training set, then those of any other splits.

    Returns:
        Each split's statistics, by their keys in the JSON report. Those after the first include the training overlap.
    """
    split_word_counts = [Counter(word for line in split for word in line.split()) for split in splits]
    results: list[dict[str, float]] = []
    for split, word_counts in zip(splits, split_word_counts, strict=True):
        sentences = [line for line in split if line]
        token_count = word_counts.total()
        statistics = {
            "sentences": len(sentences),
            "empty_lines": len(split) - len(sentences),
            "types": len(word_counts),
            "tokens": token_count,
            "singletons": sum(count == 1 for count in word_counts.values()),
            "type_token_ratio": round(len(word_counts) / max(1, token_count), 4),
            "mean_length": round(token_count / max(1, len(sentences)), 2),
        }
        if results:
            statistics |= _compute_training_overlap(sentences, word_counts, splits[0], split_word_counts[0])
        results.append(statistics)
    return results

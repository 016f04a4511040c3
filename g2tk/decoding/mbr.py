"""Minimum Bayes risk (MBR) decoding: rank candidates by their expected utility against pseudo-references."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from fastchrf import pairwise_chrf

from g2tk.decoding.settings import MbrSettings

_MAX_NGRAM_ORDER = 4


def _extract_ngrams(words: list[str]) -> list[tuple[object, ...]]:
    """Return the n-grams of `words`. Each repetition is a distinct item, so that matches are clipped as in BLEU."""
    ngrams: list[tuple[object, ...]] = [
        ngram
        for order in range(1, _MAX_NGRAM_ORDER + 1)
        for ngram in zip(*(words[offset:] for offset in range(order)), strict=False)
    ]
    if len(set(words)) == len(words):
        return ngrams
    return [(*ngram, rank) if rank else ngram for ngram, count in Counter(ngrams).items() for rank in range(count)]


def _compute_ngram_utility(
    texts: list[str], weights: np.ndarray, self_weights: np.ndarray, recall: float
) -> np.ndarray:
    """Return each text's expected n-gram matches, divided by its length plus `recall` times the expected length.

    `weights` are the probabilities of `texts` as pseudo-references. A sample's own weight, in `self_weights`, is left
    out: where samples seldom agree, it would select the longest.
    """
    word_lists = [text.split() for text in texts]
    ngram_lists = list(map(_extract_ngrams, word_lists))
    lengths = np.array(list(map(len, word_lists)))
    id_by_ngram: dict[object, int] = {}
    ngram_ids = np.array(
        [id_by_ngram.setdefault(ngram, len(id_by_ngram)) for ngrams in ngram_lists for ngram in ngrams], int
    )
    text_indices = np.repeat(np.arange(len(texts)), list(map(len, ngram_lists)))
    ngram_probs = np.bincount(ngram_ids, weights[text_indices])
    expected_matches = np.bincount(text_indices, ngram_probs[ngram_ids] - self_weights[text_indices], len(texts))
    return expected_matches / np.maximum(1e-9, lengths + recall * (weights @ lengths))


def rank_by_expected_utility(
    candidates: Sequence[str], candidate_weights: Sequence[float], is_sample: Sequence[bool], settings: MbrSettings
) -> list[int]:
    """Return the indices of the distinct `candidates`, best first. Letter case is ignored.

    Args:
        candidates: Translations of one line.
        candidate_weights: The weight of each as a pseudo-reference.
        is_sample: Whether each was sampled, in which case it does not count as its own reference.
        settings: The utility function.
    """
    lowercased = [text.lower() for text in candidates]
    index_by_text = {text: index for index, text in enumerate(dict.fromkeys(lowercased))}
    texts = list(index_by_text)
    if len(texts) == 1:
        return [0]
    text_indices = [index_by_text[text] for text in lowercased]
    probs = np.array(candidate_weights) / sum(candidate_weights)
    weights = np.bincount(text_indices, probs)
    if settings.mbr_utility == "chrf":
        expected_utility = np.array(pairwise_chrf([texts], [texts])[0]) @ weights
    else:
        self_weights = np.ones(len(texts))
        np.minimum.at(self_weights, text_indices, probs * is_sample)
        expected_utility = _compute_ngram_utility(texts, weights, self_weights, settings.mbr_recall)
    return [lowercased.index(texts[index]) for index in np.argsort(-expected_utility, kind="stable")]

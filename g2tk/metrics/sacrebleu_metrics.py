"""BLEU, chrF and TER, with sacreBLEU's scores and signatures. The statistics are counted here, which is faster."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from sacrebleu.metrics import BLEU, CHRF, TER

from g2tk.metrics import ngrams, ter
from g2tk.metrics.metric import Metric, MetricSettings, Statistics

_VARIABLE_REFERENCE_COUNT = -1  # sacreBLEU's signature shows it as nrefs:var.


class _SacreBleuMetric(Metric):
    """A metric whose options and signature are those of the sacreBLEU object `backend`."""

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]], backend: Any) -> None:
        super().__init__(settings, references)
        self._backend = backend
        backend.num_refs = self.reference_count or _VARIABLE_REFERENCE_COUNT

    def get_signature(self) -> str:
        return str(self._backend.get_signature())

    def _get_reference_columns(self) -> list[list[str]]:
        """Return the references by column. A missing one repeats the sentence's last, which changes no maximum."""
        column_count = max(map(len, self.reference_sets), default=1)
        return [
            [references[min(index, len(references) - 1)] for references in self.reference_sets]
            for index in range(column_count)
        ]


class Bleu(_SacreBleuMetric):
    """Statistics: hypothesis length, closest reference length, the matches by order, the n-grams by order."""

    label = "BLEU"
    max_order = 4

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]]) -> None:
        backend = BLEU(settings.lowercase, tokenize=settings.tokenize, max_ngram_order=self.max_order)
        super().__init__(settings, references, backend)
        self._reference_columns = list(map(self._tokenize_lines, self._get_reference_columns()))

    def _tokenize_lines(self, lines: Sequence[str]) -> list[str]:
        return [self._backend.tokenizer(self.apply_casing(line).rstrip()) for line in lines]

    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        columns = [self._tokenize_lines(hypotheses), *self._reference_columns]
        matches, lengths = ngrams.count_matches(ngrams.encode_words, columns, self.max_order)
        hypothesis_lengths = lengths[:, :1]
        reference_lengths = np.sort(lengths[:, 1:])  # Of two equally close lengths, the shorter is used.
        closest_indices = np.abs(reference_lengths - hypothesis_lengths).argmin(axis=1, keepdims=True)
        closest_lengths = np.take_along_axis(reference_lengths, closest_indices, 1)
        ngram_counts = ngrams.count_ngrams(lengths[:, 0], self.max_order)
        return np.hstack([hypothesis_lengths, closest_lengths, matches, ngram_counts]).tolist()

    def _compute_bleu(self, statistics: Statistics, effective_order: bool) -> float:
        hypothesis_length, reference_length, *counts = statistics
        result = self._backend.compute_bleu(
            correct=counts[: self.max_order],
            total=counts[self.max_order :],
            sys_len=int(hypothesis_length),
            ref_len=int(reference_length),
            smooth_method=self._backend.smooth_method,
            effective_order=effective_order,
            max_ngram_order=self.max_order,
        )
        return float(result.score)

    def compute_score(self, total: Statistics) -> float:
        return self._compute_bleu(total, effective_order=False)

    def compute_sentence_score(self, statistics: Statistics) -> float:
        return self._compute_bleu(statistics, effective_order=True)

    def get_warning(self, total: Statistics) -> str | None:
        if total[-1]:
            return None
        return f"{self.label} is 0 because no line has a {self.max_order}-gram to match. Use chrF for such short text."


class _LowOrderBleu(Bleu):
    def get_signature(self) -> str:
        return f"order:{self.max_order}|{super().get_signature()}"


class Bleu1(_LowOrderBleu):
    label = "BLEU-1"
    max_order = 1


class Bleu2(_LowOrderBleu):
    label = "BLEU-2"
    max_order = 2


class Bleu3(_LowOrderBleu):
    label = "BLEU-3"
    max_order = 3


class NltkBleu(Bleu):
    """NLTK's corpus BLEU: from 0 to 1, unsmoothed, with every line counted as having an n-gram of each order."""

    label = "NLTK-BLEU"
    decimals = 4

    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        return [
            [*row[: -self.max_order], *(max(1, count) for count in row[-self.max_order :])]
            for row in super().compute_statistics(hypotheses)
        ]

    def _compute_bleu(self, statistics: Statistics, effective_order: bool) -> float:
        hypothesis_length, reference_length, *counts = statistics
        matches, ngram_counts = counts[: self.max_order], counts[self.max_order :]
        if not all(matches):
            return 0.0
        precisions = [match_count / count for match_count, count in zip(matches, ngram_counts, strict=True)]
        brevity_penalty = math.exp(min(0, 1 - reference_length / hypothesis_length))
        return math.prod(precisions) ** (1 / self.max_order) * brevity_penalty

    def get_signature(self) -> str:
        return super().get_signature().replace("smooth:exp", "smooth:none|as:nltk")


class Chrf(_SacreBleuMetric):
    """Statistics, for each order: hypothesis n-grams, reference n-grams and matches, against the best reference."""

    label = "chrF"

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]]) -> None:
        super().__init__(settings, references, CHRF(lowercase=settings.lowercase))
        self._reference_columns = [list(map(self.apply_casing, column)) for column in self._get_reference_columns()]

    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        hypotheses = list(map(self.apply_casing, hypotheses))
        by_reference = [self._count_against(hypotheses, column) for column in self._reference_columns]
        if len(by_reference) == 1:
            return by_reference[0]
        return [max(candidates, key=self.compute_score) for candidates in zip(*by_reference, strict=True)]

    def _count_against(self, hypotheses: Sequence[str], references: Sequence[str]) -> list[Statistics]:
        max_order = self._backend.char_order
        matches, lengths = ngrams.count_matches(ngrams.encode_characters, [hypotheses, references], max_order)
        reference_counts = ngrams.count_ngrams(lengths[:, 1], max_order)
        hypothesis_counts = np.where(reference_counts > 0, ngrams.count_ngrams(lengths[:, 0], max_order), 0)
        return np.stack([hypothesis_counts, reference_counts, matches], 2).reshape(len(matches), -1).tolist()

    def compute_score(self, total: Statistics) -> float:
        precision = recall = 0.0
        order_count = 0
        for hypothesis_count, reference_count, match_count in zip(total[::3], total[1::3], total[2::3], strict=True):
            if hypothesis_count and reference_count:
                precision += match_count / hypothesis_count
                recall += match_count / reference_count
                order_count += 1
        if not precision:
            return 0.0
        return compute_f_score(precision / order_count, recall / order_count, self._backend.beta)


def compute_f_score(precision: float, recall: float, beta: float) -> float:
    """Return the F-score, from 0 to 100, of a positive `precision` and `recall`, with recall weighted by `beta`."""
    return 100 * ((1 + beta**2) * precision * recall / (beta**2 * precision + recall))


class Ter(_SacreBleuMetric):
    """Statistics: the fewest edits to any reference, and the mean reference length.

    Like sacreBLEU's, it ignores case unless `settings.case_sensitive` is set.
    """

    label = "TER"
    max_words = 1000

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]]) -> None:
        super().__init__(settings, references, TER(case_sensitive=settings.case_sensitive))

    def _split_words(self, line: str) -> list[str]:
        return (line if self.settings.case_sensitive else line.lower()).split()

    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        rows = []
        for hypothesis, reference_set in zip(hypotheses, self.reference_sets, strict=True):
            words = self._split_words(hypothesis)
            references = list(map(self._split_words, reference_set))
            edit_count = min(ter.count_edits(words, reference) for reference in references)
            rows.append((edit_count, sum(map(len, references)) / len(references)))
        return rows

    def compute_score(self, total: Statistics) -> float:
        edit_count, reference_length = total
        if reference_length:
            return 100 * (edit_count / reference_length)
        return 100.0 if edit_count else 0.0

    def get_sort_key(self, score: float) -> float:
        return -score

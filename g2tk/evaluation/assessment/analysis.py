"""Statistics of the ratings: means, z-scores, significance, inter-rater agreement and correlation with metrics.

Every statistic is computed over (rater, line, system) rows, as in the CSV export. An output that several systems share
counts once per system. The field names of the result classes are the JSON keys.
"""

import math
import warnings
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import batched, combinations, permutations

import numpy as np
from numpy.typing import ArrayLike
from scipy import stats

from g2tk.evaluation.assessment.data import RATING_SCALE
from g2tk.evaluation.assessment.database import RatingRow
from g2tk.metrics.metric import MetricSettings, sum_statistics
from g2tk.metrics.registry import load_metric

_CORRELATED_METRICS = ("bleu", "chrf", "ter")
_DECIMALS = 9  # Values that are equal after rounding to this precision differ only by floating-point error.


@dataclass(frozen=True)
class SystemStatistics:
    name: str
    ratings: int
    mean: float
    std: float | None
    z: float
    counts: list[int]


@dataclass(frozen=True)
class RaterStatistics:
    name: str
    lines: int
    mean: float
    std: float
    z: dict[str, float]


@dataclass(frozen=True)
class PairedTest:
    """A one-tailed paired t-test. `t`, `p` and `better` are None if the differences have no variance."""

    system: str
    against: str
    difference: float
    t: float | None = None
    p: float | None = None
    better: bool | None = None


@dataclass(frozen=True)
class PairAgreement:
    raters: list[str]
    outputs: int
    equal: float
    r: float | None


@dataclass(frozen=True)
class Agreement:
    krippendorff_alpha: float | None
    pairs: list[PairAgreement]


@dataclass(frozen=True)
class MetricCorrelation:
    metric: str
    scores: dict[str, float]
    pearson: float | None
    kendall: float | None
    system_pearson: float | None


@dataclass(frozen=True)
class AssessmentSummary:
    lines: int
    unfinished: int
    systems: list[SystemStatistics]
    raters: list[RaterStatistics]
    alpha: float
    tests: list[PairedTest]
    agreement: Agreement
    correlations: list[MetricCorrelation]


def _to_optional_float(value: float) -> float | None:
    return float(value) if math.isfinite(value) else None


def _is_constant(values: ArrayLike) -> bool:
    return round(float(np.ptp(np.asarray(values))), _DECIMALS) == 0


def _compute_pearson(x: ArrayLike, y: ArrayLike) -> float | None:
    if np.size(x) < 3 or _is_constant(x) or _is_constant(y):
        return None
    return _to_optional_float(stats.pearsonr(np.ravel(x), np.ravel(y)).statistic)


def _compute_kendall(x: np.ndarray, y: np.ndarray) -> float | None:
    if x.size < 3:
        return None
    return _to_optional_float(stats.kendalltau(x.round(_DECIMALS).ravel(), y.round(_DECIMALS).ravel()).statistic)


def compute_krippendorff_alpha(ratings: np.ndarray) -> float | None:
    """Return alpha for interval `ratings` [raters, units] with NaN for missing values, or None if it is undefined."""
    rater_counts = np.isfinite(ratings).sum(axis=0)
    ratings, rater_counts = ratings[:, rater_counts > 1], rater_counts[rater_counts > 1]
    if not ratings.size or not np.nanvar(ratings):
        return None
    observed_disagreement = np.average(np.nanvar(ratings, axis=0, ddof=1), weights=rater_counts)
    return float(1 - observed_disagreement / np.nanvar(ratings, ddof=1))


class RatingAnalysis:
    """The ratings as an array. A rater's line counts only if it is complete, so all systems share the same lines."""

    def __init__(self, system_names: Sequence[str], rows: Sequence[RatingRow]) -> None:
        """`rows` must be sorted by rater and line, with one row for each of `system_names`, in that order."""
        self.system_names = system_names
        self.unfinished_count = 0
        complete_groups = []
        for group in batched(rows, len(system_names)):
            is_rated = [row.rating is not None for row in group]
            if all(is_rated):
                complete_groups.append(group)
            elif any(is_rated):
                self.unfinished_count += 1
        self._outputs_by_line = {group[0].line: [row.output for row in group] for group in complete_groups}
        rater_names = dict.fromkeys(group[0].rater for group in complete_groups)
        self._rater_indices = {name: index for index, name in enumerate(rater_names)}
        self._line_indices = {line: index for index, line in enumerate(sorted(self._outputs_by_line))}
        self.line_count = len(self._line_indices)

        self._ratings = np.full((len(rater_names), self.line_count, len(system_names)), np.nan)
        for group in complete_groups:
            rater_index, line_index = self._rater_indices[group[0].rater], self._line_indices[group[0].line]
            self._ratings[rater_index, line_index] = [row.rating for row in group]
        self._z_scores = np.empty_like(self._ratings)  # [raters, lines, systems]
        for index, ratings in enumerate(self._ratings):
            self._z_scores[index] = (ratings - np.nanmean(ratings)) / (np.nanstd(ratings) or 1)

    def get_z_score(self, row: RatingRow) -> float | None:
        """Return the z-score of `row`, or None if its rater has not completed its line."""
        if row.rater not in self._rater_indices or row.line not in self._line_indices:
            return None
        z_scores = self._z_scores[self._rater_indices[row.rater], self._line_indices[row.line]]
        return _to_optional_float(z_scores[self.system_names.index(row.system)])

    def compute_summary(self, references: Mapping[int, str], alpha: float) -> AssessmentSummary:
        """Compute all statistics. Requires `line_count` > 0.

        Args:
            references: References by 1-based line number. Lines without one are left out of the correlations.
            alpha: The significance level of the t-tests.
        """
        ratings_by_rater = self._ratings.reshape(len(self._rater_indices), -1)
        with warnings.catch_warnings(action="ignore"):  # Undefined statistics are reported as None.
            return AssessmentSummary(
                lines=self.line_count,
                unfinished=self.unfinished_count,
                systems=list(self._iter_system_statistics()),
                raters=list(self._iter_rater_statistics()),
                alpha=alpha,
                tests=list(self._iter_paired_tests(alpha)),
                agreement=Agreement(compute_krippendorff_alpha(ratings_by_rater), list(self._iter_pair_agreements())),
                correlations=list(self._iter_metric_correlations(references)),
            )

    def _iter_system_statistics(self) -> Iterator[SystemStatistics]:
        for index, name in enumerate(self.system_names):
            ratings = self._ratings[..., index]
            ratings = ratings[np.isfinite(ratings)]
            yield SystemStatistics(
                name=name,
                ratings=len(ratings),
                mean=float(ratings.mean()),
                std=_to_optional_float(ratings.std(ddof=1)),
                z=float(np.nanmean(self._z_scores[..., index])),
                counts=np.bincount(ratings.astype(int), minlength=len(RATING_SCALE)).tolist(),
            )

    def _iter_rater_statistics(self) -> Iterator[RaterStatistics]:
        for name, ratings, z_scores in zip(self._rater_indices, self._ratings, self._z_scores, strict=True):
            yield RaterStatistics(
                name=name,
                lines=int(np.isfinite(ratings[:, 0]).sum()),
                mean=float(np.nanmean(ratings)),
                std=float(np.nanstd(ratings)),
                z=dict(zip(self.system_names, np.nanmean(z_scores, axis=0).tolist(), strict=True)),
            )

    def _iter_paired_tests(self, alpha: float) -> Iterator[PairedTest]:
        # Ratings of the same line are not independent, so they are averaged over raters first.
        line_means = dict(zip(self.system_names, np.nanmean(self._ratings, axis=0).T, strict=True))
        for system, against in permutations(self.system_names, 2):
            differences = line_means[system] - line_means[against]
            mean_difference = float(differences.mean())
            if _is_constant(differences):
                yield PairedTest(system, against, mean_difference)
            else:
                t, p = map(float, stats.ttest_1samp(differences, 0, alternative="greater"))
                yield PairedTest(system, against, mean_difference, t, p, better=p < alpha)

    def _iter_pair_agreements(self) -> Iterator[PairAgreement]:
        ratings = dict(zip(self._rater_indices, self._ratings, strict=True))
        for first_name, second_name in combinations(ratings, 2):
            shared_mask = np.isfinite(ratings[first_name] + ratings[second_name])
            x, y = ratings[first_name][shared_mask], ratings[second_name][shared_mask]
            if len(x):
                yield PairAgreement([first_name, second_name], len(x), float((x == y).mean()), _compute_pearson(x, y))

    def _iter_metric_correlations(self, references: Mapping[int, str]) -> Iterator[MetricCorrelation]:
        line_numbers = [line for line in self._line_indices if references.get(line)]
        if not line_numbers:
            return
        line_indices = [self._line_indices[line] for line in line_numbers]
        human_scores = np.nanmean(self._z_scores, axis=0)[line_indices]  # [lines, systems]
        system_outputs = list(zip(*(self._outputs_by_line[line] for line in line_numbers), strict=True))
        for name in _CORRELATED_METRICS:
            metric = load_metric(name, MetricSettings(lowercase=True), [[references[line] for line in line_numbers]])
            statistics = list(map(metric.compute_statistics, system_outputs))
            sentence_scores = np.array([list(map(metric.compute_sentence_score, rows)) for rows in statistics]).T
            corpus_scores = [metric.compute_score(sum_statistics(rows)) for rows in statistics]
            yield MetricCorrelation(
                metric=metric.label,
                scores=dict(zip(self.system_names, corpus_scores, strict=True)),
                pearson=_compute_pearson(sentence_scores, human_scores),
                kendall=_compute_kendall(sentence_scores, human_scores),
                system_pearson=_compute_pearson(corpus_scores, human_scores.mean(axis=0)),
            )

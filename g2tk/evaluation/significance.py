"""Paired bootstrap resampling (Koehn 2004): confidence intervals and two-sided p-values."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from g2tk.evaluation.systems import Systems
from g2tk.metrics.metric import Metric, Statistics, sum_statistics
from g2tk.settings import define_setting

_MAX_INDICES_IN_MEMORY = 1 << 20
_TIE_TOLERANCE = 1e-9


@dataclass(frozen=True)
class BootstrapSettings:
    samples: int = define_setting(1000, "Number of resampled test sets.", minimum=20, maximum=1_000_000)
    alpha: float = define_setting(0.05, "Significance level. Intervals cover 1 - alpha.", minimum=0.0001, maximum=0.5)
    seed: int = define_setting(1, "Random seed of the resampling.", minimum=0)


@dataclass(frozen=True)
class Result:
    """One system's result for one metric. The field names are JSON keys."""

    score: float
    ci: tuple[float, float]
    p: float | None  # Two-sided, against the baseline. None for the baseline itself.
    beats_baseline: bool
    worse_than_baseline: bool
    ties_with_best: bool


def _resample_scores(metric: Metric, statistics: np.ndarray, settings: BootstrapSettings) -> np.ndarray:
    """Return [samples, systems] scores for [systems, sentences, statistics]. All systems share each sample."""
    rng = np.random.default_rng(settings.seed)
    sentence_count = statistics.shape[1]
    batch_size = max(1, _MAX_INDICES_IN_MEMORY // sentence_count)
    scores = []
    for start in range(0, settings.samples, batch_size):
        indices = rng.integers(sentence_count, size=(min(batch_size, settings.samples - start), sentence_count))
        weights = np.stack([np.bincount(row, minlength=sentence_count) for row in indices]).astype(float)
        totals = (weights @ statistics).swapaxes(0, 1)  # [batch, systems, statistics]
        scores += [list(map(metric.compute_score, sample_totals)) for sample_totals in totals.tolist()]
    return np.array(scores)


def _compute_p_values(scores: np.ndarray, resampled_scores: np.ndarray, other_index: int) -> np.ndarray:
    """Return each system's two-sided p-value against the system `other_index`.

    It is the fraction of resampled differences that, centered on the observed difference, are at least as large.
    """
    observed_differences = scores - scores[other_index]
    centered_differences = resampled_scores - resampled_scores[:, [other_index]] - observed_differences
    is_as_extreme = np.abs(centered_differences) >= np.abs(observed_differences) - _TIE_TOLERANCE
    return (is_as_extreme.sum(axis=0) + 1) / (len(resampled_scores) + 1)


def run_paired_bootstrap(
    metric: Metric, system_statistics: Sequence[Sequence[Statistics]], settings: BootstrapSettings
) -> list[Result]:
    """Compare systems by one metric.

    Args:
        metric: The metric that produced the statistics.
        system_statistics: Each system's per-sentence statistics. The first system is the baseline.
        settings: The resampling options.

    Returns:
        One result for each system.
    """
    statistics = np.array(system_statistics, float)
    scores = np.array([metric.compute_score(total) for total in statistics.sum(axis=1).tolist()])
    resampled_scores = _resample_scores(metric, statistics, settings)
    sort_keys = [metric.get_sort_key(score) for score in scores.tolist()]
    quantiles = [settings.alpha / 2, 1 - settings.alpha / 2]
    lower_bounds, upper_bounds = np.quantile(resampled_scores, quantiles, axis=0).tolist()
    p_against_baseline = _compute_p_values(scores, resampled_scores, 0).tolist()
    p_against_best = _compute_p_values(scores, resampled_scores, sort_keys.index(max(sort_keys))).tolist()
    results = []
    for index, score in enumerate(scores.tolist()):
        is_significant = p_against_baseline[index] < settings.alpha
        results.append(
            Result(
                score=score,
                ci=(lower_bounds[index], upper_bounds[index]),
                p=p_against_baseline[index] if index else None,
                beats_baseline=is_significant and sort_keys[index] > sort_keys[0],
                worse_than_baseline=is_significant and sort_keys[index] < sort_keys[0],
                ties_with_best=p_against_best[index] >= settings.alpha,
            )
        )
    return results


@dataclass(frozen=True)
class Comparison:
    """Bootstrap results of several systems. Each dictionary is keyed by metric name, and each list is by system."""

    settings: BootstrapSettings
    metrics: dict[str, Metric]
    statistics: dict[str, list[Sequence[Statistics]]]
    results: dict[str, list[Result]]

    @classmethod
    def from_systems(cls, systems: Systems, settings: BootstrapSettings) -> Self:
        """Score `systems` by each of their metrics, and resample as `settings` specifies."""
        statistics = {
            name: list(map(metric.compute_statistics, systems.outputs)) for name, metric in systems.metrics.items()
        }
        results = {
            name: run_paired_bootstrap(metric, statistics[name], settings) for name, metric in systems.metrics.items()
        }
        return cls(settings, systems.metrics, statistics, results)

    @property
    def warnings(self) -> list[str]:
        """The metrics' distinct warnings about degenerate scores."""
        warnings = (
            metric.get_warning(sum_statistics(rows))
            for name, metric in self.metrics.items()
            for rows in self.statistics[name]
        )
        return list(dict.fromkeys(filter(None, warnings)))

    def to_json(self, names: Sequence[str]) -> dict[str, Any]:
        """Return the JSON report, with `names` as the names of the systems."""
        entries: list[dict[str, Any]] = [{"name": name} for name in names]
        for metric_name, results in self.results.items():
            for entry, result in zip(entries, results, strict=True):
                entry[metric_name] = asdict(result) | {"signature": self.metrics[metric_name].get_signature()}
        return {"systems": entries, **asdict(self.settings)}

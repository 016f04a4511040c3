"""Assembly of the HTML report."""

import heapq
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from g2tk.evaluation.pages import render_page
from g2tk.evaluation.report import error_analysis, figures, score_table
from g2tk.evaluation.report.error_analysis import WordErrors, Words
from g2tk.evaluation.report.model_analysis import analyze_model
from g2tk.evaluation.significance import Comparison
from g2tk.evaluation.systems import Systems
from g2tk.metrics.metric import MetricSettings
from g2tk.metrics.registry import load_metric

MAX_WORDS_PER_LINE = 1000
_LISTED_WORD_COUNT = 15
_TRACE_EDIT_PATTERN = re.compile(r"(\[-.+?-\]|\{\+.+?\+\})")


class _ListedWord(NamedTuple):
    """An entry of a system's list of missed or added words. report.js reads it as an array."""

    word: str
    error_count: int
    line_indices: list[int]


def _split_words(lines: Sequence[str], lowercase: bool) -> list[Words]:
    return [(line.lower() if lowercase else line).split() for line in lines]


def _list_top_words(occurrences: Mapping[str, list[int]], spellings: Mapping[str, str]) -> list[_ListedWord]:
    top_entries = heapq.nlargest(_LISTED_WORD_COUNT, occurrences.items(), key=lambda entry: len(entry[1]))
    return [_ListedWord(spellings.get(word, word), len(indices), sorted(set(indices))) for word, indices in top_entries]


def render_report(
    names: Sequence[str],
    systems: Systems,
    comparison: Comparison,
    metric_settings: MetricSettings,
    training_columns: Sequence[Sequence[str]] | None,
    model_directories: Mapping[str, str],
) -> str:
    """Return the HTML of the report.

    Args:
        names: The display name of each system.
        systems: The sources, references and outputs.
        comparison: The bootstrap results of `systems`.
        metric_settings: The settings that `systems` was scored with.
        training_columns: The source and target lines of the training data, or None.
        model_directories: The paths of the models to analyze, by display name.

    Raises:
        Error: One of `model_directories` is not a valid model directory.
    """
    # Word-level comparisons use each line's first non-blank reference.
    references = [next(filter(None, row), "") for row in zip(*systems.references, strict=True)]
    reference_words = _split_words(references, metric_settings.lowercase)
    output_words = [_split_words(outputs, metric_settings.lowercase) for outputs in systems.outputs]
    word_errors = [WordErrors.from_lines(outputs, reference_words) for outputs in output_words]
    spellings = {}
    if metric_settings.lowercase:
        columns = (*systems.outputs, references)
        spellings = {word.lower(): word for column in columns for line in column for word in line.split()}

    metrics, statistics = {}, {}
    for key in ("bleu", "chrf"):
        metrics[key] = systems.metrics.get(key) or load_metric(key, metric_settings, systems.references)
        system_statistics = comparison.statistics.get(key) or map(metrics[key].compute_statistics, systems.outputs)
        statistics[key] = dict(zip(names, system_statistics, strict=True))

    def build_bucket_figures(buckets: error_analysis.LineBuckets, x_label: str) -> list[figures.Figure]:
        if len(buckets) < 2:
            return []
        return [figures.build_bucket_figure(buckets, x_label, metrics[key], statistics[key]) for key in metrics]

    overlap_buckets = {}
    frequency_lines: Sequence[str] = references
    frequency_label = "frequency in the reference"
    if training_columns:
        test_pairs = zip(systems.sources, references, strict=True)
        overlap_buckets = error_analysis.bucket_by_training_overlap(test_pairs, zip(*training_columns, strict=True))
        frequency_lines, frequency_label = training_columns[1], "frequency in training"
    frequencies = Counter(word for line in frequency_lines for word in line.casefold().split())
    f1_scores = {
        name: errors.compute_f1_by_frequency(reference_words, frequencies)
        for name, errors in zip(names, word_errors, strict=True)
    }
    models = {
        name: analyze_model(path, systems.sources, systems.references, metric_settings)
        for name, path in model_directories.items()
    }

    return render_page(
        "report",
        comparison=comparison,
        score_rows=score_table.build_rows(names, comparison),
        legend=score_table.format_legend(comparison),
        formatted_tables=score_table.format_tables(names, comparison),
        quality_figures=[
            *build_bucket_figures(error_analysis.bucket_by_length(reference_words), "length of the reference"),
            figures.build_frequency_figure(f1_scores, frequency_label),
            *build_bucket_figures(overlap_buckets, "presence in training"),
        ],
        models=models,
        model_figures=list(figures.iter_model_figures(models, list(dict.fromkeys([*names, *models])))),
        split_edits=_TRACE_EDIT_PATTERN.split,
        data={
            "names": names,
            "sources": systems.sources,
            "references": systems.references,
            "outputs": systems.outputs,
            "diffs": [list(map(error_analysis.compute_word_diff, words, reference_words)) for words in output_words],
            "chrf": [
                [round(metrics["chrf"].compute_score(row), 1) for row in rows] for rows in statistics["chrf"].values()
            ],
            "buckets": overlap_buckets,
            "wordErrors": [
                {"missed": _list_top_words(errors.missed, spellings), "added": _list_top_words(errors.added, spellings)}
                for errors in word_errors
            ],
        },
    )

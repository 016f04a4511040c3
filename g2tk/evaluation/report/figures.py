"""The report's figures. Each is a chart with the table of its values."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from g2tk.evaluation import charts
from g2tk.evaluation.report.error_analysis import BucketF1, LineBuckets
from g2tk.evaluation.report.model_analysis import ModelAnalysis
from g2tk.metrics.metric import Metric, Statistics, sum_statistics
from g2tk.tables import Rows


class Figure(NamedTuple):
    title: str
    svg: bytes
    rows: Rows


def _build_bar_figure(
    bucket_sizes: Mapping[str, int], size_unit: str, series: Mapping[str, Sequence[float]], x_label: str, y_label: str
) -> Figure:
    rows = [[x_label, *bucket_sizes], [size_unit, *(f"{size:,}" for size in bucket_sizes.values())]]
    rows += [[name, *(f"{value:.2f}" for value in values)] for name, values in series.items()]
    tick_labels = [f"{label}\n({size:,})" for label, size in bucket_sizes.items()]
    svg = charts.render_bar_chart(tick_labels, series, f"{x_label}, with {size_unit} in brackets", y_label)
    return Figure(f"{y_label} by {x_label}", svg, rows)


def _build_line_figure(
    series: Mapping[str, Sequence[tuple[float, float]]], x_label: str, y_label: str, color_order: Sequence[str]
) -> Figure:
    rows = [["model", x_label, y_label]]
    rows += [[name, f"{x:.4g}", f"{y:.2f}"] for name, points in series.items() for x, y in points]
    return Figure(f"{y_label} by {x_label}", charts.render_line_chart(series, x_label, y_label, color_order), rows)


def build_bucket_figure(
    buckets: LineBuckets, x_label: str, metric: Metric, statistics: Mapping[str, Sequence[Statistics]]
) -> Figure:
    """Plot `metric` for each of `buckets`, from the per-sentence `statistics` by system name."""
    series = {
        name: [metric.compute_score(sum_statistics([rows[index] for index in bucket])) for bucket in buckets.values()]
        for name, rows in statistics.items()
    }
    bucket_sizes = {label: len(bucket) for label, bucket in buckets.items()}
    return _build_bar_figure(bucket_sizes, "lines", series, x_label, metric.label)


def build_frequency_figure(scores: Mapping[str, Mapping[str, BucketF1]], x_label: str) -> Figure:
    """Plot word F1 from `scores`, which are keyed by system name and then by frequency bucket."""
    bucket_sizes = {label: bucket.reference_word_count for label, bucket in next(iter(scores.values())).items()}
    series = {name: [bucket.f1 for bucket in buckets.values()] for name, buckets in scores.items()}
    return _build_bar_figure(bucket_sizes, "words", series, x_label, "Word F1")


def iter_model_figures(models: Mapping[str, ModelAnalysis], color_order: Sequence[str]) -> Iterator[Figure]:
    """Yield the training and decoding curves of `models`. A name's index in `color_order` sets its color."""
    logs = {name: model.validations for name, model in models.items() if model.validations}
    if logs:
        series = {name: [(point.minutes, point.dev_bleu) for point in log] for name, log in logs.items()}
        yield _build_line_figure(series, "minutes of training", "Dev BLEU", color_order)
        series = {name: [(point.minutes, point.training_loss) for point in log] for name, log in logs.items()}
        yield _build_line_figure(series, "minutes of training", "Training loss", color_order)
    for parameter_name in dict.fromkeys(model.parameter_name for model in models.values()):
        series = {
            name: [(trial.parameter_value, trial.bleu) for trial in model.trials]
            for name, model in models.items()
            if model.parameter_name == parameter_name
        }
        yield _build_line_figure(series, parameter_name.replace("_", " "), "BLEU", color_order)
    if models:
        series = {
            name: [(trial.milliseconds_per_line, trial.bleu) for trial in model.trials]
            for name, model in models.items()
        }
        yield _build_line_figure(series, "milliseconds per line", "BLEU", color_order)

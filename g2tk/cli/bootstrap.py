from collections.abc import Iterator
from typing import Any

import click

from g2tk.cli import options
from g2tk.cli.scoring import add_scoring_options
from g2tk.evaluation.significance import BootstrapSettings, Comparison, Result
from g2tk.evaluation.systems import Systems
from g2tk.io import write_lines
from g2tk.metrics.metric import Metric, MetricSettings
from g2tk.settings import parse_settings


def _format_row(name: str, metric: Metric, result: Result, is_best: bool) -> str:
    labels = []
    if result.p is None:
        labels.append("baseline")
    if result.beats_baseline:
        labels.append("beats the baseline")
    if result.worse_than_baseline:
        labels.append("worse than the baseline")
    if result.ties_with_best:
        labels.append("best" if is_best else "ties with the best")
    p_value = "" if result.p is None else f"p = {result.p:.4f}"
    score, lower_bound, upper_bound = map(metric.format_score, (result.score, *result.ci))
    return f"  {name} {score}  [{lower_bound}, {upper_bound}]  {p_value:10}  {', '.join(labels)}".rstrip()


def _format_table(names: list[str], comparison: Comparison) -> Iterator[str]:
    name_width = max(map(len, names))
    confidence_percent = 100 - 100 * comparison.settings.alpha
    for metric_name, results in comparison.results.items():
        metric = comparison.metrics[metric_name]
        best_score = max((result.score for result in results), key=metric.get_sort_key)
        yield f"{metric.label}, with {confidence_percent:g}% intervals  {metric.get_signature()}"
        for name, result in zip(names, results, strict=True):
            yield _format_row(name.ljust(name_width), metric, result, result.score == best_score)


@click.command()
@click.argument("baseline", type=options.INPUT)
@click.argument("system", nargs=-1, required=True, type=options.INPUT)
@add_scoring_options
@options.add_format_option()
@options.add_setting_options(BootstrapSettings)
def command(
    baseline: str,
    system: list[str],
    references: list[str],
    metrics: list[str],
    output_format: str,
    **overrides: Any,
) -> None:
    """Test whether each SYSTEM differs significantly from BASELINE.

    Paired bootstrap resampling gives each score an interval and a two-sided p-value, and shows which systems
    beat the baseline and which tie with the best.

    \b
    Example:
      g2tk bootstrap --lowercase --ref test.gloss base.hyp new.hyp
    """
    bootstrap_settings = parse_settings(BootstrapSettings, overrides)
    systems = Systems.from_files([baseline, *system], references, metrics, parse_settings(MetricSettings, overrides))
    comparison = Comparison.from_systems(systems, bootstrap_settings)
    for warning in comparison.warnings:
        click.echo(f"g2tk: {warning}", err=True)
    if output_format == "json":
        options.print_json(comparison.to_json(systems.names))
    else:
        write_lines(_format_table(systems.names, comparison))

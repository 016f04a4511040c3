from typing import Any

import click

from g2tk.cli import options
from g2tk.cli.scoring import add_scoring_options
from g2tk.evaluation.systems import Systems
from g2tk.io import write_lines
from g2tk.metrics.metric import MetricSettings, sum_statistics
from g2tk.settings import parse_settings


@click.command()
@click.argument("hyp", default="-", type=options.INPUT)
@add_scoring_options
@options.add_format_option()
@click.option(
    "--per-sentence",
    "--sentence-level",
    is_flag=True,
    help="A row of scores for each line, in the order of --metrics.",
)
def command(
    hyp: str, references: list[str], metrics: list[str], output_format: str, per_sentence: bool, **overrides: Any
) -> None:
    """Score the translations in HYP, or standard input, against references.

    Scores and signatures are sacreBLEU's, but the default is --tokenize none.

    \b
    Example:
      g2tk score --lowercase --ref test.gloss test.hyp
    """
    systems = Systems.from_files([hyp], references, metrics, parse_settings(MetricSettings, overrides))
    report: dict[str, dict[str, Any]] = {}
    for name, metric in systems.metrics.items():
        statistics = metric.compute_statistics(systems.outputs[0])
        total = sum_statistics(statistics)
        report[name] = {
            "score": metric.compute_score(total),
            "signature": metric.get_signature(),
            **metric.get_details(total),
        }
        if per_sentence:
            report[name]["sentences"] = list(map(metric.compute_sentence_score, statistics))
        elif warning := metric.get_warning(total):
            report[name]["remark"] = warning
            click.echo(f"g2tk: {warning}", err=True)
    if output_format == "json":
        options.print_json(report)
    elif per_sentence:
        columns = [map(metric.format_score, report[name]["sentences"]) for name, metric in systems.metrics.items()]
        write_lines("\t".join(map(str.strip, row)) for row in zip(*columns, strict=True))
    else:
        label_width = max(len(metric.label) for metric in systems.metrics.values())
        write_lines(
            f"{metric.label:{label_width}} {metric.format_score(report[name]['score'])}  {metric.get_signature()}"
            for name, metric in systems.metrics.items()
        )

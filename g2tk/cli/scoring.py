"""The options that `score`, `bootstrap` and `report` share."""

import click

from g2tk.cli import options
from g2tk.metrics.metric import MetricSettings
from g2tk.metrics.registry import METRICS


def _parse_metric_names(context: click.Context, option: click.Parameter, value: str) -> list[str]:
    choice = click.Choice(list(METRICS), case_sensitive=False)
    return list(dict.fromkeys(choice.convert(name.strip(), option, context) for name in value.split(",")))


def add_scoring_options[F: options.CommandFunction](function: F) -> F:
    """Add --ref, --metrics and the options of `MetricSettings` to the command `function`."""
    add_references = click.option(
        "-r", "--ref", "references", required=True, multiple=True, type=options.INPUT,
        help="The reference file. Repeat it for several. A blank line in one of several is a missing reference.",
    )  # fmt: skip
    add_metrics = click.option(
        "--metrics",
        default="bleu,chrf,ter",
        callback=_parse_metric_names,
        metavar="NAMES",
        help=f"Any of {', '.join(METRICS)}.",
    )
    return add_references(add_metrics(options.add_setting_options(MetricSettings)(function)))

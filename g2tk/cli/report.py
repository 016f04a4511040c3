from typing import Any

import click

from g2tk.cli import options
from g2tk.cli.scoring import add_scoring_options
from g2tk.errors import UsageError
from g2tk.evaluation.significance import BootstrapSettings, Comparison
from g2tk.io import STANDARD_STREAM, read_columns, write_lines
from g2tk.metrics.metric import MetricSettings
from g2tk.settings import parse_settings


@click.command()
@click.argument("system_paths", metavar="SYSTEM...", nargs=-1, required=True, type=options.INPUT)
@options.source
@add_scoring_options
@click.option("-o", "--out", "output_path", required=True, type=options.OUTPUT, help="The HTML file to write.")
@click.option(
    "-t", "--train-sets", nargs=2, type=options.INPUT, metavar="SRC TGT",
    help="The training data, for word frequencies and the overlap with the test set.",
)  # fmt: skip
@click.option(
    "-m", "--model", "model_paths", multiple=True, type=options.DIRECTORY, metavar="DIR",
    help="A model directory, for its training curve, decoding speed and edit traces. Repeat it for several.",
)  # fmt: skip
@click.option(
    "--name", "names", multiple=True, metavar="NAME", show_default="derived from the paths",
    help="The name of a system. Repeat it for each SYSTEM, in the same order.",
)  # fmt: skip
@options.add_format_option("markdown", "latex", "tsv")
@options.add_setting_options(BootstrapSettings)
def command(
    system_paths: list[str],
    source: str,
    references: list[str],
    metrics: list[str],
    output_path: str,
    train_sets: list[str] | None,
    model_paths: list[str],
    names: list[str],
    output_format: str,
    **overrides: Any,
) -> None:
    """Write one HTML file with the scores and an error analysis of each SYSTEM. The first is the baseline.

    The file works offline. Its score table is also printed to standard output, in the given --format.

    \b
    Example:
      g2tk report --lowercase --src test.text --ref test.gloss --out report.html base.hyp new.hyp
    """
    from g2tk.evaluation.names import derive_names, resolve_names
    from g2tk.evaluation.report import page, score_table
    from g2tk.evaluation.systems import Systems

    names = resolve_names(names, derive_names(system_paths))
    if output_path == STANDARD_STREAM and output_format != "text":
        raise UsageError(f"--out - and --format {output_format} both write to standard output. Give --out a file.")
    metric_settings = parse_settings(MetricSettings, overrides)
    bootstrap_settings = parse_settings(BootstrapSettings, overrides)
    systems = Systems.from_files(system_paths, references, metrics, metric_settings, source)
    systems.check_lengths(page.MAX_WORDS_PER_LINE, "a report", "")
    training_columns = read_columns(*train_sets) if train_sets else None
    comparison = Comparison.from_systems(systems, bootstrap_settings)
    model_directories = dict(zip(derive_names(model_paths), model_paths, strict=True))
    html = page.render_report(names, systems, comparison, metric_settings, training_columns, model_directories)
    write_lines([html], output_path)
    if output_format == "json":
        options.print_json(comparison.to_json(names))
    elif output_path != STANDARD_STREAM:
        write_lines(score_table.format_tables(names, comparison)[output_format])

import os
from dataclasses import asdict

import click

from g2tk.cli import options
from g2tk.errors import Error, UsageError
from g2tk.io import STANDARD_STREAM, get_display_name, read_lines, write_lines

_PLOT_FORMATS = ("png", "svg", "pdf")
_DATABASE_HELP = "The SQLite file that holds the ratings."
_BYTE_ORDER_MARK = "\ufeff"


def _reject_standard_stream(_context: click.Context, _option: click.Parameter, path: str) -> str:
    if path == STANDARD_STREAM:
        raise click.BadParameter("expected the path of a file, not -")
    return path


@click.group()
def command() -> None:
    """Collect human ratings of translations in a browser, and analyze them.

    \b
    Example:
      g2tk assess serve --src test.text --db ratings.db base.hyp new.hyp
      g2tk assess analyze --db ratings.db --ref test.gloss
    """


@command.command()
@click.argument("system_paths", metavar="SYSTEM...", nargs=-1, required=True, type=options.INPUT)
@options.source
@click.option(
    "--db", "database_path", required=True, type=options.DATABASE, callback=_reject_standard_stream, help=_DATABASE_HELP
)
@click.option(
    "-r", "--ref", "reference_path", type=options.INPUT, show_default="none", help="A reference to show to raters."
)
@click.option(
    "--name", "names", multiple=True, metavar="NAME", show_default="the stored names, or derived from the paths",
    help="The name of a system in the analysis. Repeat it for each SYSTEM, in the same order.",
)  # fmt: skip
@click.option(
    "--sample", "sample_size", type=click.IntRange(1), show_default="all", help="Number of random lines to rate."
)
@click.option("--seed", default=1, type=click.IntRange(0), help="Seed of the sample and of the output order.")
@click.option("--lowercase", is_flag=True, help="Show every translation in lower case.")
@click.option(
    "--rater", "rater_names", metavar="NAME", multiple=True, show_default="anyone who enters a name",
    help="Invite this rater with a secret link. Repeat it for several.",
)  # fmt: skip
@click.option("--host", default="127.0.0.1", help="The address to listen on. A non-loopback address needs --rater.")
@click.option("--port", default=8000, type=click.IntRange(0, 65535), help="The port; 0 selects a free one.")
def serve(
    system_paths: list[str],
    source: str,
    database_path: str,
    reference_path: str | None,
    names: list[str],
    sample_size: int | None,
    seed: int,
    lowercase: bool,
    rater_names: list[str],
    host: str,
    port: int,
) -> None:
    """Serve a site on which raters score each SYSTEM's output from 0 to 6.

    It prints the URL to open. The outputs are shuffled and anonymous, and each rating is stored immediately.
    Ctrl-C stops the server, and the same command resumes the study.

    \b
    Example:
      g2tk assess serve --src test.text --db ratings.db --sample 100 base.hyp new.hyp
    """
    from g2tk.evaluation.assessment import server
    from g2tk.evaluation.assessment.data import read_assessment_data
    from g2tk.evaluation.assessment.database import RatingDatabase
    from g2tk.evaluation.names import derive_names, resolve_names

    server.check_rater_names(rater_names)
    system_names = resolve_names(names, derive_names(system_paths))
    data = read_assessment_data(source, reference_path, system_paths, system_names, sample_size, seed, lowercase)
    with server.open_listener(host, port, loopback_only=not rater_names) as listener:
        database = RatingDatabase(database_path, data)
        if names:
            database.rename_systems(data)
        server.run_server(database, listener, host, rater_names)


@command.command()
@click.option(
    "--db", "database_path", required=True, type=options.INPUT, callback=_reject_standard_stream, help=_DATABASE_HELP
)
@click.option(
    "-r", "--ref", "reference_path", type=options.INPUT, show_default="the one that raters saw",
    help="The reference, for the correlation with the metrics and for --csv.",
)  # fmt: skip
@click.option(
    "--name", "names", multiple=True, metavar="NAME", show_default="the stored names",
    help="The name of a system. Repeat it for each, in the order of the Systems table.",
)  # fmt: skip
@click.option("--alpha", default=0.05, type=click.FloatRange(0.0001, 0.5), help="Significance level of the t-test.")
@click.option(
    "--plot", "plot_path", type=options.OUTPUT,
    help=f"Plot the density of each system's ratings: {', '.join(_PLOT_FORMATS)}.",
)  # fmt: skip
@click.option(
    "--csv", "csv_path", type=options.OUTPUT,
    help="Export every rating and comment. With -, the CSV replaces the summary on standard output.",
)  # fmt: skip
@options.add_format_option()
def analyze(
    database_path: str,
    reference_path: str | None,
    names: list[str],
    alpha: float,
    plot_path: str | None,
    csv_path: str | None,
    output_format: str,
) -> None:
    """Report mean ratings, significance tests, inter-rater agreement and correlation with the metrics.

    It only reads the database, and can run while the server does.

    \b
    Example:
      g2tk assess analyze --db ratings.db --ref test.gloss --plot density.png --csv ratings.csv
    """
    from g2tk.evaluation.assessment import export
    from g2tk.evaluation.assessment.analysis import RatingAnalysis
    from g2tk.evaluation.assessment.database import RatingDatabase
    from g2tk.evaluation.names import resolve_names
    from g2tk.files import write_bytes

    plot_format = os.path.splitext(plot_path or "")[1].removeprefix(".").lower()
    if plot_path and plot_format not in _PLOT_FORMATS:
        raise UsageError(f"--plot {plot_path}: the extension must be one of .{', .'.join(_PLOT_FORMATS)}")
    if csv_path == STANDARD_STREAM and output_format != "text":
        raise UsageError(f"--csv - and --format {output_format} both write to standard output. Give --csv a file.")

    database = RatingDatabase(database_path)
    stored_names = database.get_system_names()
    display_names = dict(zip(stored_names, resolve_names(names, stored_names), strict=True))
    rows = [row._replace(system=display_names[row.system]) for row in database.get_rating_rows()]
    if reference_path:
        references = list(read_lines(reference_path))
        if len(references) != database.source_line_count:
            raise Error(
                f"--ref {get_display_name(reference_path)} has {len(references)} lines, "
                f"but the source of {database_path} has {database.source_line_count}."
            )
        rows = [row._replace(reference=references[row.line - 1]) for row in rows]
    analysis = RatingAnalysis(list(display_names.values()), rows)

    if csv_path:
        prefix = "" if csv_path == STANDARD_STREAM else _BYTE_ORDER_MARK  # Excel needs it to detect UTF-8.
        write_lines([prefix + export.format_csv(rows, analysis).removesuffix("\n")], csv_path)
    if csv_path == STANDARD_STREAM and not plot_path:
        return
    if not analysis.line_count:
        raise Error(f"{database_path}: no rater has rated all outputs of a line, so there is nothing to analyse")
    summary = analysis.compute_summary({row.line: row.reference for row in rows if row.reference}, alpha)
    if plot_path:
        from g2tk.evaluation.charts import render_density_chart

        histograms = {system.name: system.counts for system in summary.systems}
        write_bytes(plot_path, render_density_chart(histograms, "rating", plot_format))
    if output_format == "json":
        options.print_json(asdict(summary))
    elif csv_path != STANDARD_STREAM:
        write_lines(export.format_summary(summary))

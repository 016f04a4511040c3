"""The report's score table, in each output format."""

from collections.abc import Sequence

from g2tk import tables
from g2tk.evaluation.significance import Comparison, Result
from g2tk.metrics.metric import Metric


def _format_cell(metric: Metric, result: Result) -> str:
    score, lower_bound, upper_bound = (metric.format_score(value).strip() for value in (result.score, *result.ci))
    if result.beats_baseline:
        score += "*"
    elif result.worse_than_baseline:
        score += "†"
    text = f"{score} ({lower_bound}–{upper_bound})"
    return tables.BoldCell(text) if result.ties_with_best else text


def build_rows(names: Sequence[str], comparison: Comparison) -> tables.Rows:
    """Return a header and one row for each of the system `names`, with one column per metric of `comparison`."""
    metrics = comparison.metrics
    rows = [["system", *(metric.label for metric in metrics.values())]]
    for index, name in enumerate(names):
        rows.append([name, *(_format_cell(metric, comparison.results[key][index]) for key, metric in metrics.items())])
    return rows


def format_legend(comparison: Comparison) -> str:
    """Return the explanation of the intervals and the significance markers of `comparison`."""
    alpha = comparison.settings.alpha
    return (
        f"{100 - 100 * alpha:g}% intervals are in brackets. * is better than the first system and † is worse, "
        f"by paired bootstrap at p < {alpha:g}."
    )


def _format_tsv(names: Sequence[str], comparison: Comparison) -> list[str]:
    header = [metric.label + suffix for metric in comparison.metrics.values() for suffix in ("", " low", " high", " p")]
    rows: list[Sequence[str | float | None]] = [["system", *header]]
    for name, *results in zip(names, *comparison.results.values(), strict=True):
        values = [value for result in results for value in (result.score, *result.ci, result.p)]
        rows.append([name, *(None if value is None else round(value, 4) for value in values)])
    return tables.format_delimited(rows, "\t").split("\n")[:-1]


def format_tables(names: Sequence[str], comparison: Comparison) -> dict[str, list[str]]:
    """Return the lines of the table of `comparison` for the system `names`, keyed by the value of --format."""
    rows = build_rows(names, comparison)
    return {
        "text": [*tables.format_text(rows), format_legend(comparison)],
        "markdown": tables.format_markdown(rows),
        "latex": tables.format_latex(rows),
        "tsv": _format_tsv(names, comparison),
    }

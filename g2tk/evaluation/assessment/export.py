"""Formatting of an assessment summary as text, and of the ratings as CSV."""

from collections.abc import Iterator, Sequence

from g2tk import tables
from g2tk.evaluation.assessment.analysis import AssessmentSummary, RatingAnalysis
from g2tk.evaluation.assessment.data import RATING_SCALE
from g2tk.evaluation.assessment.database import RatingRow

type _Cell = str | float | bool | None
_Z_COLUMN_INDEX = RatingRow._fields.index("rating") + 1


def _format_cell(value: _Cell) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    return f"{value:z.3f}" if isinstance(value, float) else str(value)


def _format_table(
    title: str, header: Sequence[str], rows: Sequence[Sequence[_Cell]], label_column_count: int = 1
) -> list[str]:
    if not rows:
        return []
    return [
        "",
        title,
        *tables.format_text([header, *(list(map(_format_cell, row)) for row in rows)], label_column_count),
    ]


def format_summary(summary: AssessmentSummary) -> Iterator[str]:
    """Yield the lines of the text report on `summary`."""
    names = [system.name for system in summary.systems]
    excluded = f" Excluded: {summary.unfinished} that a rater has only partly rated." if summary.unfinished else ""
    yield f"Lines rated: {summary.lines}.{excluded}"
    yield from _format_table(
        "Systems, with the count of each rating",
        ["system", "ratings", "mean", "std", "z", *map(str, range(len(RATING_SCALE)))],
        [[row.name, row.ratings, row.mean, row.std, row.z, *row.counts] for row in summary.systems],
    )
    # Each pair is listed once, with the higher-rated system first.
    tests = [
        test for test in summary.tests if (test.difference, names.index(test.system)) > (0, names.index(test.against))
    ]
    yield from _format_table(
        f"One-tailed t-test, paired by line, at {summary.alpha:g}",
        ["system", "against", "difference", "t", "p", "better"],
        [[test.system, test.against, test.difference, test.t, test.p, test.better] for test in tests],
        label_column_count=2,
    )
    if any(test.t is None for test in tests):
        yield "The test is undefined (-) where the difference is the same on every line."
    yield from _format_table(
        "Raters, with the mean z-score of each system",
        ["rater", "lines", "mean", "std", *names],
        [[rater.name, rater.lines, rater.mean, rater.std, *rater.z.values()] for rater in summary.raters],
    )
    alpha = summary.agreement.krippendorff_alpha
    yield from _format_table(
        f"Agreement: Krippendorff's alpha is {'undefined' if alpha is None else _format_cell(alpha)}",
        ["rater", "with", "outputs", "equal", "Pearson"],
        [[*pair.raters, pair.outputs, pair.equal, pair.r] for pair in summary.agreement.pairs],
        label_column_count=2,
    )
    yield from _format_table(
        "Correlation of the metrics with the z-scores",
        ["metric", "Pearson by output", "Kendall by output", "Pearson by system"],
        [[row.metric, row.pearson, row.kendall, row.system_pearson] for row in summary.correlations],
    )
    if not summary.correlations:
        yield from ["", "Pass --ref to correlate the metrics with the ratings."]


def format_csv(rows: Sequence[RatingRow], analysis: RatingAnalysis) -> str:
    """Return `rows` as CSV with a header, adding the z-scores from `analysis`."""
    table: list[list[str | float | None]] = [list(RatingRow._fields)]
    table[0].insert(_Z_COLUMN_INDEX, "z")
    for row in rows:
        z_score = analysis.get_z_score(row)
        cells: list[str | float | None] = list(row)
        cells.insert(_Z_COLUMN_INDEX, None if z_score is None else round(z_score, 4))
        table.append(cells)
    return tables.format_delimited(table, ",")

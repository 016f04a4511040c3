"""Tables as plain text, Markdown, LaTeX, CSV and TSV. Cells are escaped so that they stay literal text."""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

type Rows = Sequence[Sequence[str]]  # The first row is the header.
_LATEX_ESCAPES = {
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in "[]*`"},  # Special after `\\`, `!` or `?`.
    "\\": r"\textbackslash{}", "^": r"\textasciicircum{}", "~": r"\textasciitilde{}", "|": r"\textbar{}",
    "<": r"\textless{}", ">": r"\textgreater{}", "†": r"\dag{}", "–": "--",
}  # fmt: skip
_FORMULA_PREFIX = re.compile(r"\s*[=+\-@＝＋－＠]")


class BoldCell(str):
    """A cell that is bold in the formats that support it."""


def get_display_width(text: str) -> int:
    """Return the number of terminal columns that `text` occupies."""
    spacing_characters = (character for character in text if unicodedata.category(character) not in ("Mn", "Me", "Cf"))
    return sum(2 if unicodedata.east_asian_width(character) in "WF" else 1 for character in spacing_characters)


def format_text(rows: Rows, label_column_count: int = 1) -> list[str]:
    """Return `rows` as lines of plain text. Columns after the first `label_column_count` are right-aligned."""
    column_widths = [max(map(get_display_width, column)) for column in zip(*rows, strict=True)]

    def pad_cell(index: int, cell: str) -> str:
        padding = " " * (column_widths[index] - get_display_width(cell))
        return cell + padding if index < label_column_count else padding + cell

    return ["  ".join(pad_cell(index, cell) for index, cell in enumerate(row)).rstrip() for row in rows]


def _escape_row(row: Sequence[str], escape: Callable[[str], str], bold_template: str) -> list[str]:
    return [bold_template % escape(cell) if isinstance(cell, BoldCell) else escape(cell) for cell in row]


def _escape_markdown(text: str) -> str:
    return re.sub(r"[\\`*_{}\[\]<>|$&~]", r"\\\g<0>", text)


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", text).translate(str.maketrans(_LATEX_ESCAPES))


def format_markdown(rows: Rows) -> list[str]:
    """Return `rows` as the lines of a Markdown table."""
    header, *body = (_escape_row(row, _escape_markdown, "**%s**") for row in rows)
    alignments = ["---"] + ["---:"] * (len(header) - 1)
    return [f"| {' | '.join(row)} |" for row in (header, alignments, *body)]


def format_latex(rows: Rows) -> list[str]:
    """Return `rows` as the lines of a LaTeX `tabular` environment that needs no package."""
    header, *body = (" & ".join(_escape_row(row, _escape_latex, r"\textbf{%s}")) + r" \\" for row in rows)
    alignments = "l" + "r" * (len(rows[0]) - 1)
    return [rf"\begin{{tabular}}{{{alignments}}}", r"\hline", header, r"\hline", *body, r"\hline", r"\end{tabular}"]


def format_delimited(rows: Iterable[Sequence[str | float | None]], separator: str) -> str:
    """Return `rows` delimited by `separator`. Text that a spreadsheet would run as a formula gets an apostrophe."""
    buffer = io.StringIO()
    # In locales where `;` is the CSV delimiter, unquoted text could start a new cell.
    quoting = csv.QUOTE_NONNUMERIC if separator == "," else csv.QUOTE_MINIMAL
    writer = csv.writer(buffer, delimiter=separator, lineterminator="\n", quoting=quoting)  # type: ignore[arg-type]
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA_PREFIX.match(cell) else cell for cell in row)
    return buffer.getvalue()

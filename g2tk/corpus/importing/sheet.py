"""A spreadsheet's cells as they are displayed, independent of the file format."""

import re
from dataclasses import dataclass, field
from decimal import ROUND_HALF_UP, Decimal, localcontext
from typing import NamedTuple

from g2tk.corpus.importing.content import CellPosition, Table
from g2tk.errors import Error

MAX_CELLS = 20_000_000  # Of a sheet, up to its last row and column. Empty cells take memory too.
_PLAIN_NUMBER_FORMAT = re.compile(r"(?P<grouping>#,##)?(?P<integer>0+)(?:\.(?P<fraction>0+))?(?P<percent>\\? ?%)?")


class ErrorValue(NamedTuple):
    """A cell that displays an error, such as #NAME?."""

    code: str


class UnreadableValue(NamedTuple):
    """A cell whose typed or displayed text cannot be recovered."""

    description: str


class MergedRange(NamedTuple):
    """Row and column indices, from 0."""

    rows: range
    columns: range


type Cell = str | ErrorValue | UnreadableValue
DATE_VALUE = UnreadableValue("a date or time")


@dataclass
class Sheet:
    name: str
    rows: list[list[Cell]] = field(default_factory=list)  # From A1. Rows may differ in length.
    is_hidden: bool = False
    hidden_row_indices: set[int] = field(default_factory=set)
    merged_ranges: list[MergedRange] = field(default_factory=list)


def format_cell_reference(position: CellPosition) -> str:
    """Return `position`, a row number and a column index, in A1 notation."""
    row_number, column_index = position
    letters = ""
    while column_index >= 0:
        column_index, letter_index = divmod(column_index, 26)
        letters = chr(ord("A") + letter_index) + letters
        column_index -= 1
    return f"{letters}{row_number}"


def check_sheet_size(row_count: int, column_count: int, file_name: str) -> None:
    """Raise Error, naming `file_name`, if `row_count` times `column_count` exceeds MAX_CELLS."""
    if row_count * column_count > MAX_CELLS:
        raise Error(
            f"{file_name}: a sheet reaches cell {format_cell_reference((row_count, column_count - 1))}, past the limit "
            f"of {MAX_CELLS:,} cells. Delete stray rows and columns, or save it as CSV."
        )


def format_number(value: float, number_format: str = "General") -> Cell:
    """Render a number as Excel does in an English locale.

    Args:
        value: The stored number.
        number_format: An Excel format code.

    Returns:
        The text for general, zero-padded, fixed-point, grouped and percentage formats. For any other format, an
        UnreadableValue that names it.
    """
    general_text = f"{value:.15g}"
    if number_format.lower() in ("general", "@", ""):
        return general_text
    match = _PLAIN_NUMBER_FORMAT.fullmatch(number_format)
    if not match:
        return UnreadableValue(f"the number {general_text} in the format {number_format}")
    number = Decimal(general_text) * 100 if match["percent"] else Decimal(general_text)
    grouping = "," if match["grouping"] else ""
    with localcontext(rounding=ROUND_HALF_UP):
        digits = f"{abs(number):{grouping}.{len(match['fraction'] or '')}f}"
    integer, point, fraction = digits.partition(".")
    sign = "-" if number < 0 else ""
    percent_sign = (match["percent"] or "").removeprefix("\\")
    return f"{sign}{integer.zfill(len(match['integer']))}{point}{fraction}{percent_sign}"


def _fill_merged_ranges(sheet: Sheet, file_name: str) -> set[CellPosition]:
    """Repeat each merged value down its first column and clear the other covered cells, in place.

    Returns:
        The cells that continue a visible row above them.
    """
    continuation_cells = set()
    covered_cell_count = 0
    for merged in sheet.merged_ranges:
        first_column = merged.columns.start
        row_indices = range(merged.rows.start, min(merged.rows.stop, len(sheet.rows)))
        if not row_indices or first_column >= len(sheet.rows[merged.rows.start]):
            continue
        value = sheet.rows[merged.rows.start][first_column]
        is_continuation = False
        for row_index in row_indices:
            row = sheet.rows[row_index]
            stop_column = max(first_column + 1, min(merged.columns.stop, len(row)))
            covered_cell_count += stop_column - min(first_column, len(row))
            if covered_cell_count > MAX_CELLS:
                raise Error(f"{file_name}: merged ranges cover more than {MAX_CELLS:,} cells. Unmerge them.")
            row.extend([""] * (first_column - len(row)))
            row[first_column:stop_column] = [value] + [""] * (stop_column - first_column - 1)
            if is_continuation and value:
                continuation_cells.add((row_index + 1, first_column))
            is_continuation = is_continuation or row_index not in sheet.hidden_row_indices
    return continuation_cells


def build_table(sheet: Sheet, file_name: str) -> Table:
    """Convert `sheet` to a table of its visible rows. Raise Error, naming `file_name`, if merges exceed MAX_CELLS."""
    table = Table([], sheet.name, is_hidden=sheet.is_hidden, merged_cells=_fill_merged_ranges(sheet, file_name))
    for row_index, row in enumerate(sheet.rows):
        row_number = row_index + 1
        if sheet.is_hidden or row_index in sheet.hidden_row_indices:
            if any(row):
                table.hidden_rows.append(row_number)
            continue
        cells = [cell if isinstance(cell, str) else None for cell in row]
        table.rows.append((row_number, cells))
        if None in cells:
            for column_index, cell in enumerate(row):
                if isinstance(cell, ErrorValue):
                    table.error_cells[row_number, column_index] = cell.code
                elif isinstance(cell, UnreadableValue):
                    table.unreadable_cells[row_number, column_index] = cell.description
    return table

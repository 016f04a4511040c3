"""Reader for CSV and TSV, with delimiter detection."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from g2tk.corpus.importing.content import Row, Table
from g2tk.errors import Error
from g2tk.io import MAX_FILE_BYTES, decode_lines

_DELIMITERS = "\t;|,"  # The least likely in a sentence comes first, and wins a tie.
_LITERAL_DELIMITERS = "\t|"  # Files with these are often written without quoting, so a quotation mark can be text.
_SAMPLE_ROW_COUNT = 50
_MIN_QUOTED_FRACTION = 0.75  # If this fraction of the non-numeric cells is quoted, the writer quoted all text.
_QUOTED_CELL_PATTERN = r' *"(?:[^"]++|"")*+"'
_NUMBER = re.compile(r"-?[\d.,]+")


def _split_lines(data: bytes, name: str) -> list[str]:
    """Return the physical lines. A lone CR ends one only if most do, as in Excel's "CSV (Macintosh)"."""
    data = data.replace(b"\r\n", b"\n")
    carriage_return_replacement = b"\n" if data.count(b"\r") > data.count(b"\n") else b" "
    return decode_lines(data.replace(b"\r", carriage_return_replacement), name)


def _get_modal_width(rows: Iterable[Sequence[str | None]]) -> tuple[int, int]:
    """Return the most frequent cell count above 1 among the first non-empty rows, and its frequency."""
    widths = Counter(len(row) for row in islice(filter(any, rows), _SAMPLE_ROW_COUNT) if len(row) > 1)
    return widths.most_common(1)[0] if widths else (0, 0)


def _detect_delimiter(physical_lines: Sequence[str]) -> tuple[str, int]:
    """Return the delimiter that gives the most rows an equal cell count, and that count."""
    candidates = []
    for delimiter in _DELIMITERS:
        rows: Iterable[list[str]]
        if delimiter in _LITERAL_DELIMITERS:
            rows = (line.split(delimiter) for line in physical_lines)
        else:
            rows = csv.reader(physical_lines, delimiter=delimiter, skipinitialspace=True)
        width, frequency = _get_modal_width(rows)
        candidates.append((frequency, delimiter, width))
    _, delimiter, width = max(candidates, key=lambda candidate: candidate[0])
    return delimiter, width


def _joins_rows(record_lines: Sequence[str], delimiter_pattern: re.Pattern[str], width: int) -> bool:
    """Return whether several physical lines of one record each have the delimiters of a whole row."""
    return width > 1 and sum(len(delimiter_pattern.findall(line)) >= width - 1 for line in record_lines) > 1


def _read_quoted_rows(physical_lines: Sequence[str], name: str, delimiter: str, width: int) -> list[Row]:
    """Parse RFC 4180 CSV, and reject stray quotation marks that join several rows into one."""
    # A delimiter before whitespace is punctuation, not evidence of a row, unless the header is spaced that way too.
    first_line = next((line for line in physical_lines if line.count(delimiter) == width - 1), "")
    delimiter_pattern = re.compile(delimiter if f"{delimiter} " in first_line else f"{delimiter}(?! |$)")
    reader = csv.reader(
        (line + "\n" for line in physical_lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    rows: list[Row] = []
    start_line = 1
    try:
        for cells in reader:
            end_line = reader.line_num
            if end_line > start_line and _joins_rows(
                physical_lines[start_line - 1 : end_line], delimiter_pattern, width
            ):
                raise csv.Error(f"a quotation mark joins rows {start_line} to {end_line} into one")
            rows.append((start_line, [*cells]))
            start_line = end_line + 1
    except csv.Error as error:
        raise Error(
            f"{name}, line {start_line}: {error}. "
            'Enclose a cell that contains quotation marks in quotation marks, and double the inner ones: "5"" tall".'
        ) from None
    return rows


def _iter_raw_rows(physical_lines: Sequence[str], delimiter: str, width: int) -> Iterator[tuple[int, list[str]]]:
    """Yield each row's line number and its cells as typed.

    A quoted cell may contain delimiters and line breaks, unless its lines are well-formed rows as they are.
    """
    text = "\n".join([*physical_lines, ""])
    delimiter_pattern = re.compile(re.escape(delimiter))
    cell_pattern = re.compile(rf"({_QUOTED_CELL_PATTERN}|[^{delimiter}\n]*+)([{delimiter}\n])")
    offset = line_index = 0
    while line_index < len(physical_lines):
        line = physical_lines[line_index]
        cells = line.split(delimiter)
        line_count, end_offset = 1, offset + len(line) + 1
        if '"' in line:
            quoted_cells = []
            for match in cell_pattern.finditer(text, offset):
                quoted_cells.append(match[1])
                if match[2] == "\n":
                    break
                # A cell that closes on a later line may have joined rows, and the rest need not be scanned.
                if "\n" in match[1] and len(quoted_cells) > max(width, len(cells)):
                    break
            record_lines = text[offset : match.end() - 1].split("\n")
            is_complete = match[2] == "\n"
            loses_cells = len(cells) == width != len(quoted_cells)
            if is_complete and not loses_cells and not _joins_rows(record_lines, delimiter_pattern, width):
                cells, line_count, end_offset = quoted_cells, len(record_lines), match.end()
        yield line_index + 1, cells
        line_index += line_count
        offset = end_offset


def _read_literal_rows(physical_lines: Sequence[str], delimiter: str, width: int) -> list[Row]:
    """Parse TSV. Quotation marks are text, except where a spreadsheet or a CSV library would have added them."""
    raw_rows = list(_iter_raw_rows(physical_lines, delimiter, width))
    if not any('"' in line for line in physical_lines):
        return [(line_number, [*cells]) for line_number, cells in raw_rows]
    is_quoted = re.compile(_QUOTED_CELL_PATTERN).fullmatch
    text_cells = [cell for _, cells in raw_rows for cell in cells if cell.strip() and not _NUMBER.fullmatch(cell)]
    unquoted_cells = [cell for cell in text_cells if not is_quoted(cell)]
    quotes_all_text = len(text_cells) - len(unquoted_cells) >= _MIN_QUOTED_FRACTION * len(text_cells)
    quoting_triggers = {'"', "\n", delimiter}
    if not any('"' in cell for cell in unquoted_cells):
        # Excel also quotes each cell that contains the locale's list separator.
        quoting_triggers.update(mark for mark in ",;" if not any(mark in cell for cell in unquoted_cells))

    def unquote_cell(cell: str) -> str:
        if not is_quoted(cell):
            return cell
        content = cell.lstrip(" ")[1:-1]
        if quotes_all_text or not content or not quoting_triggers.isdisjoint(content):
            return content.replace('""', '"')
        return cell

    return [(line_number, [unquote_cell(cell) for cell in cells]) for line_number, cells in raw_rows]


def read_tables(data: bytes, name: str) -> list[Table]:
    """Read a file whose cells are delimited by tabs, semicolons, `|` or commas.

    Args:
        data: The file's content, in UTF-8.
        name: The file name, for error messages.

    Returns:
        A list of one table. A row's number is that of its first line.

    Raises:
        Error: The file is not UTF-8, or its quotation marks are unbalanced or join rows.
    """
    csv.field_size_limit(MAX_FILE_BYTES)
    physical_lines = _split_lines(data, name)
    delimiter, width = _detect_delimiter(physical_lines)
    if delimiter in _LITERAL_DELIMITERS:
        rows = _read_literal_rows(physical_lines, delimiter, width)
    else:
        rows = _read_quoted_rows(physical_lines, name, delimiter, width)
    return [Table(rows, is_delimited=True)]

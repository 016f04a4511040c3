"""Extract sentence pairs from the columns of a table.

Each row other than the named header is either written or counted in the `ImportResult`.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from g2tk.corpus.importing.content import Row, Table
from g2tk.corpus.importing.result import ImportResult, ImportSpec, NameIndex, Origin, Pair
from g2tk.corpus.importing.sheet import format_cell_reference
from g2tk.corpus.roles import GLOSS_WORDS, TEXT_WORDS, is_mostly_uppercase, split_name
from g2tk.errors import Error, UsageError
from g2tk.io import normalize_line

_MAX_HEADER_ROW = 50
_MAX_TITLE_ROWS = 5  # Rows that fill both columns and still precede a detected header.
_MAX_HEADER_WORDS = 4
_COLUMN_NAME_WORDS = frozenset(
    """source target src tgt trg input output column col spoken written sign signs signed language line sequence id
    english german french spanish dutch italian portuguese deutsch englisch en de fr es nl
    asl bsl dgs dsgs ögs lsf lse lis lsm ngt vgt csl auslan libras orth""".split()  # noqa: SIM905
).union(GLOSS_WORDS, TEXT_WORDS)

type _ColumnIndices = list[int | None]  # Of the text, gloss, signer and recording columns.


@dataclass
class _Layout:
    column_indices: _ColumnIndices
    header_index: int | None  # Into `Table.rows`.
    reference_index: int  # The row whose cell count the other rows must not exceed.


def _normalize_cells(cells: Sequence[str | None]) -> list[str]:
    return [normalize_line(cell or "") for cell in cells]


def _get_cell(cells: Sequence[str | None], index: int | None) -> str | None:
    return cells[index] if index is not None and index < len(cells) else ""


def _is_empty(cells: Sequence[str | None]) -> bool:
    return all(cell is not None and not normalize_line(cell) for cell in cells)


def get_column_values(table: Table) -> dict[str, list[str]]:
    """Return the non-empty cells of `table` by column name. The first of the fullest rows is taken as the header."""
    values = defaultdict(list)
    if table.row_keys is not None:
        for keys, (_, cells) in zip(table.row_keys, table.rows, strict=True):
            for key, cell in zip(keys, _normalize_cells(cells), strict=True):
                values[key].extend([cell] if cell else [])
    elif table.rows:
        rows = [_normalize_cells(cells) for _, cells in table.rows]
        header_index = max(range(min(_MAX_HEADER_ROW, len(rows))), key=lambda index: sum(map(bool, rows[index])))
        header = rows[header_index]
        values.update((name, []) for name in header if name)
        for row in rows[header_index + 1 :]:
            for name, cell in zip(header, row, strict=False):
                if name and cell:
                    values[name].append(cell)
    return values


def _find_columns(header: Sequence[str | None], spec: ImportSpec) -> list[list[int]]:
    """Return the indices in `header` that match each of `spec.column_names`."""
    name_index = NameIndex(_normalize_cells(header))
    return [name_index.find_indices(name) if name else [] for name in spec.column_names]


def _get_unique_columns(matches: Sequence[list[int]], spec: ImportSpec, location: str) -> _ColumnIndices:
    for name, indices in zip(spec.column_names, matches, strict=True):
        if len(indices) > 1:
            raise Error(f"{location}: {len(indices)} columns are called {name}. Rename all but one.")
    return [indices[0] if indices else None for indices in matches]


def _has_column_names(text: str, gloss: str) -> bool:
    """Return whether the two cells are usual names of a text and a gloss column, in either order."""
    text_words, gloss_words = split_name(text), split_name(gloss)
    if text_words == gloss_words or max(len(text_words), len(gloss_words)) > _MAX_HEADER_WORDS:
        return False
    if text.endswith((".", "?", "!")):
        return False
    has_known_words = all(words and _COLUMN_NAME_WORDS.issuperset(words) for words in (text_words, gloss_words))
    return has_known_words or not GLOSS_WORDS.isdisjoint([*text_words, *gloss_words])


def _differs_from_data(
    row: Sequence[str], data_rows: Sequence[Sequence[str]], text_index: int, gloss_index: int
) -> bool:
    """Return whether `row` is short, and lacks the upper-case glosses or the numeric column of `data_rows`."""
    text, gloss = row[text_index], row[gloss_index]
    if not data_rows or text.endswith((".", "?", "!")) or max(text.count(" "), gloss.count(" ")) >= _MAX_HEADER_WORDS:
        return False
    if len(row) > 1 and all(cell == str(index) for index, cell in enumerate(row)):
        return True  # pandas numbers unnamed columns from 0.
    is_plain_word = re.fullmatch(r"[\w ()]+", gloss) and text.casefold() != gloss.casefold()
    has_uppercase_data = is_mostly_uppercase(" ".join(data_row[gloss_index] for data_row in data_rows))
    if is_plain_word and has_uppercase_data and gloss != gloss.upper() and not is_mostly_uppercase(gloss):
        return True
    for index, cell in enumerate(row):
        is_label = cell and index not in (text_index, gloss_index) and not any(map(str.isdigit, cell))
        data_cells = [_get_cell(data_row, index) or "" for data_row in data_rows]
        if is_label and len(data_cells) > 1 and all(map(str.isdecimal, data_cells)):
            return True
    return False


def _locate_numbered_columns(table: Table, spec: ImportSpec) -> _Layout | None:
    """Return the layout for columns that are selected by number, with any row of column names detected."""
    text_index, gloss_index = int(spec.text_names[0]) - 1, int(spec.gloss_names[0]) - 1
    column_indices = [int(name) - 1 if name else None for name in spec.column_names]
    last_index = max(index for index in column_indices if index is not None)
    if all(len(cells) <= last_index for _, cells in table.rows):
        return None
    filled_rows: dict[int, list[str]] = {}  # The first rows that have both cells, by row index.
    for row_index, (_, cells) in enumerate(table.rows):
        if _get_cell(cells, text_index) and _get_cell(cells, gloss_index):
            filled_rows[row_index] = _normalize_cells(cells)
            if len(filled_rows) == _MAX_HEADER_ROW:
                break
    first_index = next(iter(filled_rows), 0)
    if spec.has_header is False or not filled_rows:
        return _Layout(column_indices, None, first_index)
    for row_index, row in list(filled_rows.items())[:_MAX_TITLE_ROWS]:
        other_cells = [cell.casefold() for index, cell in enumerate(row) if index not in (text_index, gloss_index)]
        if _has_column_names(row[text_index], row[gloss_index]) or not GLOSS_WORDS.isdisjoint(other_cells):
            return _Layout(column_indices, row_index, row_index)
        if is_mostly_uppercase(row[gloss_index]):  # The data has begun.
            break
    first_row, *data_rows = filled_rows.values()
    if spec.has_header or _differs_from_data(first_row, data_rows, text_index, gloss_index):
        return _Layout(column_indices, first_index, first_index)
    return _Layout(column_indices, None, first_index)


def _locate_named_columns(rows: Sequence[Row], file_name: str, spec: ImportSpec) -> _Layout | None:
    """Return the layout whose header is the first of `rows` that has all the column names."""
    for row_index, (row_number, cells) in enumerate(rows):
        matches = _find_columns(cells, spec)
        if all(indices or not name for name, indices in zip(spec.column_names, matches, strict=True)):
            return _Layout(_get_unique_columns(matches, spec, f"{file_name}, row {row_number}"), row_index, row_index)
    return None


class _RowImporter:
    """Add each row of one table to an `ImportResult`, as a pair or as a drop."""

    def __init__(self, table: Table, file_name: str, spec: ImportSpec, result: ImportResult) -> None:
        self._table = table
        self._file_name = file_name
        self._spec = spec
        self._result = result
        self._sheet_prefix = f"sheet {table.sheet_name}, " if table.sheet_name else ""

    def _format_location(self, row_number: int) -> str:
        return f"{self._file_name}, {self._sheet_prefix}row {row_number}"

    def record_drops(self, reason: str, row_numbers: Sequence[int]) -> None:
        """Count the rows `row_numbers` as dropped for `reason`."""
        if row_numbers:
            self._result.record_drop(reason, self._format_location(row_numbers[0]), len(row_numbers))

    def _drop_non_text_row(self, row_number: int, column_name: str | None, column_index: int) -> None:
        """Count a row that has an error value, or raise Error for any other cell with no text form."""
        position, location = (row_number, column_index), self._format_location(row_number)
        reference = format_cell_reference(position)
        if position in self._table.error_cells:
            location += f", cell {reference}: {self._table.error_cells[position]}"
            self._result.record_drop("rows with an error value", location)
        elif position in self._table.unreadable_cells:
            description = self._table.unreadable_cells[position]
            raise Error(
                f"{location}: {column_name} holds {description}, not text. Enter cell {reference} again as text."
            )
        else:
            raise Error(f"{location}: {column_name} is not a string, a number or a list of them.")

    def _drop_merged_row(self, row: Row, column_indices: _ColumnIndices) -> bool:
        """Count a row whose text and gloss cells only continue the row above, and return whether it is one."""
        row_number, cells = row
        positions = [(row_number, index) for index in column_indices[:2] if index is not None]
        merged = [position for position in positions if position in self._table.merged_cells]
        if not merged:
            return False
        if any(
            cells[position[1] : position[1] + 1] not in ([], [""]) for position in positions if position not in merged
        ):
            raise Error(
                f"{self._format_location(row_number)}: cell {format_cell_reference(merged[0])} is merged with the row "
                "above, but the other side of the pair is not. Unmerge it, and put one whole pair in each row."
            )
        self.record_drops("rows merged with the row above", [row_number])
        return True

    def _add_row(self, row: Row, column_indices: _ColumnIndices) -> None:
        row_number, cells = row
        if self._table.merged_cells and self._drop_merged_row(row, column_indices):
            return
        values = [_get_cell(cells, index) for index in column_indices]
        if None in values:
            role_index = values.index(None)
            self._drop_non_text_row(row_number, self._spec.column_names[role_index], column_indices[role_index] or 0)
            return
        text, gloss, signer, recording = _normalize_cells(values)
        if not text and not gloss and _is_empty(cells):
            self.record_drops("empty rows", [row_number])
            return
        origin = Origin(recording or self._file_name, signer, f"{self._sheet_prefix}row {row_number}")
        self._result.add_pair(Pair(text, gloss, origin), self._file_name)

    def add_keyed_rows(self, row_keys: Sequence[tuple[str, ...]]) -> bool:
        """Add rows that each have their own `row_keys`. Return whether every selected column occurs in some row."""
        columns_by_keys: dict[tuple[str, ...], _ColumnIndices] = {}
        missing_names = set(filter(None, self._spec.column_names))
        for keys, row in zip(row_keys, self._table.rows, strict=True):
            if keys not in columns_by_keys:
                matches = _find_columns(keys, self._spec)
                columns_by_keys[keys] = _get_unique_columns(matches, self._spec, self._format_location(row[0]))
                missing_names -= {name for name, found in zip(self._spec.column_names, matches, strict=True) if found}
            self._add_row(row, columns_by_keys[keys])
        return not missing_names

    def add_rows(self, layout: _Layout) -> None:
        """Add the rows of a table with shared columns, and count those above the header of `layout`."""
        rows = self._table.rows
        reference_cells = rows[layout.reference_index][1]
        used_indices = [index for index in layout.column_indices if index is not None]
        used_indices += [index for index, cell in enumerate(reference_cells) if cell or layout.header_index is None]
        used_width = max(used_indices) + 1
        header: list[str] = []
        if layout.header_index is not None:
            header = [cell.casefold() for cell in _normalize_cells(reference_cells[:used_width])]
            self.record_drops("rows above the header", [row_number for row_number, _ in rows[: layout.header_index]])
            rows = rows[layout.header_index + 1 :]
        text_index = used_indices[0]
        for row in rows:
            row_number, cells = row
            has_surplus_cells = len(cells) > len(reference_cells) and not _is_empty(cells[used_width:])
            if self._table.is_delimited and has_surplus_cells:
                raise Error(
                    f"{self._file_name}, line {row_number}: {len(cells)} cells, where the first row has "
                    f"{len(reference_cells)}. Put quotation marks around a cell that contains the delimiter."
                )
            may_be_header = header and (_get_cell(cells, text_index) or "").strip().casefold() == header[text_index]
            if may_be_header and [cell.casefold() for cell in _normalize_cells(cells[:used_width])] == header:
                self.record_drops("repeated headers", [row_number])
            else:
                self._add_row(row, layout.column_indices)


def collect_pairs(table: Table, file_name: str, spec: ImportSpec, result: ImportResult) -> bool:
    """Add the sentence pairs of a table to `result`, and count all rows that are dropped.

    Args:
        table: A file, or one sheet of it.
        file_name: The file's name, for origins and messages.
        spec: The columns to read, by name or by number from 1.
        result: Updated in place.

    Returns:
        Whether the table has the columns.

    Raises:
        Error: A column name is ambiguous, a row has surplus cells, or a selected cell has no text form.
        UsageError: `spec` selects several text or gloss columns, or markers.
    """
    if len(spec.text_names) > 1 or len(spec.gloss_names) > 1 or spec.marker_names:
        raise UsageError(f"{file_name} is a table: give one --text column, one --gloss column and no --marker")
    importer = _RowImporter(table, file_name, spec, result)
    importer.record_drops("rows in hidden sheets" if table.is_hidden else "hidden rows", table.hidden_rows)
    if table.row_keys is not None:
        return importer.add_keyed_rows(table.row_keys)
    are_numbers = all(re.fullmatch(r"0*[1-9]\d{0,8}", name) for name in spec.column_names if name is not None)
    layout = _locate_named_columns(table.rows[: 1 if are_numbers else _MAX_HEADER_ROW], file_name, spec)
    if not layout and are_numbers:
        layout = _locate_numbered_columns(table, spec)
        if layout and layout.header_index is not None:
            importer.record_drops("rows of column names", [table.rows[layout.header_index][0]])
    if not layout:
        importer.record_drops("rows in sheets without the columns", [row_number for row_number, _ in table.rows])
        return False
    importer.add_rows(layout)
    return True

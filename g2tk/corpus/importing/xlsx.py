"""Read xlsx sheets. calamine supplies the values. Number formats and hidden rows, which it omits, come from the XML."""

import io
import posixpath
import re
import zipfile
from collections.abc import Mapping, Sequence

from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetTypeEnum, SheetVisibleEnum

from g2tk.corpus.importing.sheet import (
    DATE_VALUE,
    Cell,
    ErrorValue,
    MergedRange,
    Sheet,
    check_sheet_size,
    format_number,
)
from g2tk.corpus.importing.xml import parse_xml, scan_xml

_BUILTIN_NUMBER_FORMATS = {
    "0": "General", "1": "0", "2": "0.00", "3": "#,##0", "4": "#,##0.00", "9": "0%", "10": "0.00%", "11": "0.00E+00",
    "12": "# ?/?", "13": "# ??/??", "49": "@",
}  # fmt: skip
_ROW_NUMBER = re.compile(rb""" r=["'][A-Z]{1,3}(\d{1,9})["']""")
_COLUMN_LETTERS = re.compile(rb""" r=["']([A-Z]{1,3})\d""")
_HIDDEN_ATTRIBUTE_OR_FORMULA = re.compile(rb"""hidden=["'][1t]|[<:]f[ >/]""")
_UNCALCULATED_FORMULA = ErrorValue("a formula with no stored result")


def _get_local_name(tag: str) -> str:
    return tag.rpartition(":")[2]


def _parse_column_number(letters: str) -> int:
    """Return the number, from 1, of the column with the given letters."""
    number = 0
    for letter in letters:
        number = 26 * number + ord(letter) - ord("A") + 1
    return number


def _check_size(sheet_xml: bytes, name: str) -> None:
    """Reject a sparse sheet before calamine allocates a dense array for it."""
    row_count = max(map(int, _ROW_NUMBER.findall(sheet_xml)), default=0)
    column_numbers = (_parse_column_number(letters.decode()) for letters in set(_COLUMN_LETTERS.findall(sheet_xml)))
    check_sheet_size(row_count, max(column_numbers, default=0), name)


def _read_sheet_paths(archive: zipfile.ZipFile, name: str) -> dict[str, str]:
    """Return each sheet's path in the archive, by sheet name."""
    relationships = parse_xml(archive.read("xl/_rels/workbook.xml.rels"), name)
    targets = {relationship.get("Id"): relationship.get("Target", "") for relationship in relationships}
    paths = {}
    for element in parse_xml(archive.read("xl/workbook.xml"), name).iter():
        if _get_local_name(element.tag) == "sheet":
            attributes = {_get_local_name(key): value for key, value in element.items()}
            target = targets[attributes["id"]]
            paths[attributes["name"]] = posixpath.normpath(posixpath.join("/xl", target)).lstrip("/")
    return paths


def _read_number_formats(archive: zipfile.ZipFile, name: str) -> dict[str, str]:
    """Return the number format of each cell style that has a non-default one, by style index."""
    if "xl/styles.xml" not in archive.namelist():
        return {}
    sections = {_get_local_name(section.tag): section for section in parse_xml(archive.read("xl/styles.xml"), name)}
    format_codes = dict(_BUILTIN_NUMBER_FORMATS)
    for element in sections.get("numFmts", ()):
        format_codes[element.attrib["numFmtId"]] = element.attrib["formatCode"]
    number_formats = {}
    for style_index, style in enumerate(sections.get("cellXfs", ())):
        format_id = style.get("numFmtId", "0")
        format_code = format_codes.get(format_id, f"with ID {format_id}")
        if format_code.lower() not in ("general", "@"):
            number_formats[str(style_index)] = format_code
    return number_formats


def _convert_value(value: object) -> Cell:
    if isinstance(value, str):
        return value
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, int | float):
        return format_number(value)
    if isinstance(value, CellError):
        return ErrorValue(value.value)
    return DATE_VALUE


class _SheetScanner:
    """Apply the hidden rows, number formats and uncalculated formulas of a sheet's XML to a `Sheet`."""

    def __init__(self, sheet: Sheet, values: Sequence[Sequence[object]], number_formats: Mapping[str, str]) -> None:
        self._sheet = sheet
        self._values = values
        self._number_formats = number_formats
        self._row_index = -1
        self._column_index = -1
        self._cell_type = ""

    def _get_value(self) -> object:
        """Return the stored value of the current cell, or None if it is outside the sheet's data."""
        if 0 <= self._row_index < len(self._values) and 0 <= self._column_index < len(self._values[self._row_index]):
            return self._values[self._row_index][self._column_index]
        return None

    def handle_start(self, tag: str, attributes: dict[str, str]) -> None:
        tag = _get_local_name(tag)
        if tag == "c":
            letters = attributes.get("r", "").rstrip("0123456789")[:3]
            self._column_index = _parse_column_number(letters) - 1 if letters else self._column_index + 1
            self._cell_type = attributes.get("t", "")
            number_format = self._number_formats.get(attributes.get("s", "0"))
            value = self._get_value() if number_format else None
            if number_format and isinstance(value, int | float) and not isinstance(value, bool):
                self._sheet.rows[self._row_index][self._column_index] = format_number(value, number_format)
        elif tag == "row":
            self._row_index = int(attributes["r"]) - 1 if "r" in attributes else self._row_index + 1
            self._column_index = -1
            if attributes.get("hidden") in ("1", "true"):
                self._sheet.hidden_row_indices.add(self._row_index)
        elif tag == "f" and self._cell_type != "str" and self._get_value() == "":
            self._sheet.rows[self._row_index][self._column_index] = _UNCALCULATED_FORMULA
        elif tag == "extLst":  # Extensions follow the cells, and have formula elements of their own.
            self._row_index = -1


def read_sheets(data: bytes, archive: zipfile.ZipFile, name: str) -> list[Sheet]:
    """Read the worksheets of an xlsx file.

    Args:
        data: The file's content.
        archive: The same content, opened as an archive.
        name: The file name, for error messages.

    Returns:
        The worksheets, without chart sheets.

    Raises:
        Error: A sheet exceeds the size limit, or its XML is malformed.
        KeyError: A part of the workbook is missing.
        ValueError: calamine cannot read the workbook.
    """
    sheet_paths = _read_sheet_paths(archive, name)
    number_formats = _read_number_formats(archive, name)
    sheets = []
    try:
        workbook = CalamineWorkbook.from_filelike(io.BytesIO(data))
        for metadata in workbook.sheets_metadata:
            if metadata.typ != SheetTypeEnum.WorkSheet:
                continue
            sheet_xml = archive.read(sheet_paths[metadata.name])
            _check_size(sheet_xml, name)
            worksheet = workbook.get_sheet_by_name(metadata.name, load_merged_cells=True)
            values = worksheet.to_python(skip_empty_area=False, preserve_errors=True)
            rows = [[_convert_value(value) for value in row] for row in values]
            sheet = Sheet(metadata.name, rows, is_hidden=metadata.visible != SheetVisibleEnum.Visible)
            for (top, left), (bottom, right) in worksheet.merged_cell_ranges:
                sheet.merged_ranges.append(MergedRange(range(top, bottom + 1), range(left, right + 1)))
            if number_formats or _HIDDEN_ATTRIBUTE_OR_FORMULA.search(sheet_xml):
                scan_xml(sheet_xml, name, _SheetScanner(sheet, values, number_formats).handle_start)
            sheets.append(sheet)
    except CalamineError as error:
        raise ValueError(error) from None
    return sheets

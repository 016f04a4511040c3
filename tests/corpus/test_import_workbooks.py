"""Importing xlsx, xls and ods workbooks."""

import datetime
import io
import zipfile
from dataclasses import dataclass, field
from typing import NamedTuple

import openpyxl
import pytest
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from g2tk.corpus.importing import workbook
from g2tk.corpus.importing.sheet import format_number
from g2tk.errors import Error
from tests.corpus.importing_helpers import COLUMN_FLAGS, collect_tables, get_pairs, run_import

HEADER = ["text", "gloss", "signer"]
ERROR_CELL = "#NAME?"


class FormattedValue(NamedTuple):
    value: object
    number_format: str
    displayed_text: str


@dataclass
class SheetSpec:
    rows: list
    is_hidden: bool = False
    hidden_row_indices: tuple = ()
    merged_ranges: list = field(default_factory=list)  # First row, last row, first column and last column, from 0.


def iter_cells(sheet):
    for row_index, row in enumerate(sheet.rows):
        for column_index, cell in enumerate(row):
            if cell != "":
                value, number_format, _ = cell if isinstance(cell, FormattedValue) else (cell, "General", "")
                yield row_index, column_index, value, number_format


def build_xlsx(sheets):
    book = openpyxl.Workbook()
    for index, sheet in enumerate(sheets):
        worksheet = book.create_sheet(f"S{index}")
        worksheet.sheet_state = "hidden" if sheet.is_hidden else "visible"
        for row_index, column_index, value, number_format in iter_cells(sheet):
            worksheet.cell(row_index + 1, column_index + 1, value).number_format = number_format
        for row_index in sheet.hidden_row_indices:
            worksheet.row_dimensions[row_index + 1].hidden = True
        for top, bottom, left, right in sheet.merged_ranges:
            worksheet.merge_cells(None, top + 1, left + 1, bottom + 1, right + 1)
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def build_xls(sheets):
    book = xlwt.Workbook()
    for index, sheet in enumerate(sheets):
        worksheet = book.add_sheet(f"S{index}", cell_overwrite_ok=True)
        worksheet.visibility = int(sheet.is_hidden)
        for merged_range in sheet.merged_ranges:
            worksheet.merge(*merged_range)
        for row_index, column_index, value, number_format in iter_cells(sheet):
            if value == ERROR_CELL:
                worksheet.row(row_index).set_cell_error(column_index, 0x1D)
            else:
                worksheet.write(row_index, column_index, value, xlwt.easyxf(num_format_str=number_format))
        for row_index in sheet.hidden_row_indices:
            worksheet.row(row_index).hidden = True
    stream = io.BytesIO()
    book.save(stream)
    return stream.getvalue()


def build_ods_archive(tables_xml):
    style = '<style:style style:name="hidden"><style:table-properties table:display="false"/></style:style>'
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w") as archive:
        archive.writestr("content.xml", f"<office:document-content>{style}{tables_xml}</office:document-content>")
    return stream.getvalue()


def format_ods_cell(cell, merged_range):
    attributes = 'calcext:value-type="error"' if cell == ERROR_CELL else ""
    if isinstance(cell, FormattedValue):
        value_type = "date" if isinstance(cell.value, datetime.date) else "float"
        attributes, cell = f'office:value-type="{value_type}" office:value="{cell.value}"', cell.displayed_text
    if merged_range:
        top, bottom, left, right = merged_range
        attributes += (
            f' table:number-rows-spanned="{bottom - top + 1}" table:number-columns-spanned="{right - left + 1}"'
        )
    comment = "<office:annotation><text:p>A comment</text:p></office:annotation>"
    return f"<table:table-cell {attributes}>{comment}<text:p>{cell}</text:p></table:table-cell>"


def build_ods(sheets):
    parts = []
    for index, sheet in enumerate(sheets):
        parts.append(f'<table:table table:name="S{index}" table:style-name="{"hidden" if sheet.is_hidden else ""}">')
        ranges_by_origin = {(merged[0], merged[2]): merged for merged in sheet.merged_ranges}
        for row_index, row in enumerate(sheet.rows):
            visibility = "filter" if row_index in sheet.hidden_row_indices else "visible"
            parts.append(f'<table:table-row table:visibility="{visibility}">')
            parts += [
                format_ods_cell(cell, ranges_by_origin.get((row_index, column))) for column, cell in enumerate(row)
            ]
            parts.append('<table:table-cell table:number-columns-repeated="16000"/></table:table-row>')
        parts.append('<table:table-row table:number-rows-repeated="1048000"/></table:table>')
    return build_ods_archive("".join(parts))


each_format = pytest.mark.parametrize("build_workbook", [build_xlsx, build_xls, build_ods])


def collect_workbook(data):
    return collect_tables(workbook.read_tables(data, "book"), signer_column="signer")


@each_format
def test_workbook_is_imported_as_displayed(tmp_path, build_workbook):
    rows = [
        ["Title"],
        HEADER,
        ["A quarter", FormattedValue(0.25, "0%", "25%"), "Eva"],
        ["Room seven", FormattedValue(7, "000", "007")],
        ["Filtered out", "HIDDEN"],
        [ERROR_CELL, ERROR_CELL],
        ["Null", "NULL NA"],
        ["Section 2"],
        ["Three", 3, "Max"],
    ]
    visible_sheet = SheetSpec(rows, hidden_row_indices=(4,), merged_ranges=[(2, 6, 2, 2), (7, 7, 0, 2)])
    sheets = [SheetSpec([["Notes"]]), visible_sheet, SheetSpec([HEADER, ["Old", "OLD"]], is_hidden=True)]
    path = tmp_path / f"a.{build_workbook.__name__.removeprefix('build_')}"
    path.write_bytes(build_workbook(sheets))
    process = run_import(path, *COLUMN_FLAGS, "--signer", "signer")
    assert process.pairs == [("A quarter", "25%"), ("Room seven", "007"), ("Null", "NULL NA"), ("Three", "3")]
    assert [origin["signer"] for origin in process.origins] == ["Eva", "Eva", "Eva", "Max"]
    for message in ("hidden rows: 1", "hidden sheets: 2", "cell A6: #NAME?", "without the columns: 1", "no glosses: 1"):
        assert message in process.stderr


@each_format
def test_date_cell_is_an_error(build_workbook):
    date = FormattedValue(datetime.date(2020, 5, 1), "d-mmm", "1-May")
    with pytest.raises(Error, match=r"sheet S0, row 2: gloss holds a date.*cell B2"):
        collect_workbook(build_workbook([SheetSpec([HEADER, ["May", date]])]))


@pytest.mark.parametrize("build_workbook", [build_xlsx, build_xls])
def test_unsupported_number_format_is_an_error_only_in_a_selected_column(build_workbook):
    half = FormattedValue(0.5, "# ?/?", "1/2")
    result = collect_workbook(build_workbook([SheetSpec([HEADER, ["True", True, "Eva", half]])]))
    assert get_pairs(result) == [("True", "TRUE")]
    with pytest.raises(Error, match=r"0\.5 in the format # \?/\?.*cell B2"):
        collect_workbook(build_workbook([SheetSpec([HEADER, ["Half", half]])]))


@each_format
def test_pair_must_be_merged_on_both_sides_or_neither(build_workbook):
    sheet = SheetSpec([HEADER, ["a", "A", "Eva"], ["", "", "Max"]], merged_ranges=[(1, 2, 0, 0), (1, 2, 1, 1)])
    result = collect_workbook(build_workbook([sheet]))
    assert get_pairs(result) == [("a", "A")] and result.drop_counts == {"rows merged with the row above": 1}
    sheet = SheetSpec([HEADER, ["a", "A"], ["", "B"]], merged_ranges=[(1, 2, 0, 0)])
    with pytest.raises(Error, match="cell A3 is merged"):
        collect_workbook(build_workbook([sheet]))


def test_formula_without_a_stored_result_is_counted():
    result = collect_workbook(build_xlsx([SheetSpec([HEADER, ["Two", "=1+1"]])]))
    assert "cell B2: a formula" in result.first_drop_locations["rows with an error value"]


def test_ods_repeats_are_limited():
    cell = '<table:table-cell table:number-columns-repeated="9999"><text:p>a</text:p></table:table-cell>'
    table = f'<table:table><table:table-row table:number-rows-repeated="999999">{cell}</table:table-row></table:table>'
    with pytest.raises(Error, match="past the limit"):
        workbook.read_tables(build_ods_archive(table), "book")


@pytest.mark.parametrize(
    ("value", "number_format", "expected"),
    [(2.5, "0", "3"), (-1.005, "0.00", "-1.01"), (12345, "#,##0", "12,345"), (0.075, "0.0\\ %", "7.5 %")],
)
def test_format_number(value, number_format, expected):
    assert format_number(value, number_format) == expected


@each_format
@settings(max_examples=15)
@given(
    st.lists(st.lists(st.sampled_from(["", "a", 1, ERROR_CELL]), min_size=3, max_size=3).filter(any), max_size=6),
    st.sets(st.integers(1, 6)),
)
def test_each_workbook_row_is_written_or_counted(build_workbook, data_rows, hidden_row_indices):
    sheets = [
        SheetSpec([HEADER, *data_rows], hidden_row_indices=hidden_row_indices),
        SheetSpec(data_rows),
        SheetSpec(data_rows, is_hidden=True),
    ]
    result = collect_workbook(build_workbook(sheets))
    assert len(result.pairs) + result.drop_counts.total() == 3 * len(data_rows)

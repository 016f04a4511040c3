"""Read Excel 97-2003 sheets with xlrd, which also exposes their number formats and hidden rows."""

import io

from g2tk.corpus.importing.sheet import DATE_VALUE, Cell, ErrorValue, MergedRange, Sheet, format_number


def read_sheets(data: bytes) -> list[Sheet]:
    """Return the worksheets of the xls file `data`, or raise ValueError if it is not a readable one."""
    import xlrd

    def convert_cell(cell: xlrd.sheet.Cell) -> Cell:
        if cell.ctype == xlrd.XL_CELL_NUMBER:
            number_format = workbook.format_map[workbook.xf_list[cell.xf_index].format_key]
            return format_number(cell.value, number_format.format_str or "General")
        if cell.ctype == xlrd.XL_CELL_BOOLEAN:
            return "TRUE" if cell.value else "FALSE"
        if cell.ctype == xlrd.XL_CELL_ERROR:
            return ErrorValue(xlrd.error_text_from_code[cell.value])
        if cell.ctype == xlrd.XL_CELL_DATE:
            return DATE_VALUE
        return str(cell.value)

    if not data:
        raise ValueError("the file is empty")
    try:
        workbook = xlrd.open_workbook(file_contents=data, formatting_info=True, ragged_rows=True, logfile=io.StringIO())
    except MemoryError:
        raise
    except Exception as error:  # On corrupt input, xlrd also raises AssertionError, struct.error and others.
        raise ValueError(error) from None
    sheets = []
    for worksheet in workbook.sheets():
        rows = [[convert_cell(cell) for cell in row] for row in worksheet.get_rows()]
        while rows and not any(rows[-1]):  # Rows that have only formatting.
            rows.pop()
        hidden_row_indices = {index for index, row_info in worksheet.rowinfo_map.items() if row_info.hidden}
        merged_ranges = [
            MergedRange(range(top, bottom), range(left, right)) for top, bottom, left, right in worksheet.merged_cells
        ]
        sheets.append(Sheet(worksheet.name, rows, bool(worksheet.visibility), hidden_row_indices, merged_ranges))
    return sheets

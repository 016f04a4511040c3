"""Read OpenDocument sheets, which store each cell's displayed text beside its value."""

from g2tk.corpus.importing.sheet import DATE_VALUE, Cell, ErrorValue, MergedRange, Sheet, check_sheet_size
from g2tk.corpus.importing.xml import scan_xml

_CELL_TAGS = ("table:table-cell", "table:covered-table-cell")
_WHITESPACE_TAGS = ("text:p", "text:s", "text:tab", "text:line-break")
_VALUE_ATTRIBUTES = ("office:string-value", "office:value", "office:boolean-value")


def _get_count(attributes: dict[str, str], key: str) -> int:
    return max(1, int(attributes.get(key, "1")))


class _ContentScanner:
    """Build sheets from the XML events of content.xml. Repeated empty rows and cells are expanded only before data."""

    def __init__(self, file_name: str) -> None:
        self.sheets: list[Sheet] = []
        self._file_name = file_name
        self._style_name = ""
        self._hidden_style_names: set[str] = set()
        self._ignored_depth = 0  # Inside a comment or a drawing, whose text is not the cell's.
        self._row: list[Cell] = []
        self._row_attributes: dict[str, str] = {}
        self._cell_attributes: dict[str, str] = {}
        self._text_parts: list[str] = []
        self._row_index = 0
        self._column_index = 0

    def handle_start(self, tag: str, attributes: dict[str, str]) -> None:
        if self._ignored_depth or tag == "office:annotation" or tag.startswith("draw:"):
            self._ignored_depth += 1
        elif tag in _CELL_TAGS:
            self._cell_attributes = attributes
            self._text_parts = []
        elif tag in _WHITESPACE_TAGS:
            self._text_parts.append(" ")
        elif tag == "table:table-row":
            self._row, self._row_attributes, self._column_index = [], attributes, 0
        elif tag == "table:table":
            is_hidden = attributes.get("table:style-name") in self._hidden_style_names
            self.sheets.append(Sheet(attributes.get("table:name", ""), is_hidden=is_hidden))
            self._row_index = 0
        elif tag == "style:style":
            self._style_name = attributes.get("style:name", "")
        elif tag == "style:table-properties" and attributes.get("table:display") == "false":
            self._hidden_style_names.add(self._style_name)

    def handle_text(self, text: str) -> None:
        if not self._ignored_depth:
            self._text_parts.append(text)

    def handle_end(self, tag: str) -> None:
        if self._ignored_depth:
            self._ignored_depth -= 1
        elif tag in _CELL_TAGS:
            self._finish_cell()
        elif tag == "table:table-row":
            self._finish_row()

    def _convert_cell(self) -> Cell:
        attributes = self._cell_attributes
        text = "".join(self._text_parts).strip()
        if attributes.get("calcext:value-type") == "error":
            return ErrorValue(text)
        if attributes.get("office:value-type") in ("date", "time"):
            return DATE_VALUE
        return text or next((attributes[key] for key in _VALUE_ATTRIBUTES if key in attributes), "")

    def _finish_cell(self) -> None:
        attributes = self._cell_attributes
        repeat_count = _get_count(attributes, "table:number-columns-repeated")
        if cell := self._convert_cell():
            check_sheet_size(self._row_index + 1, self._column_index + repeat_count, self._file_name)
            self._row.extend([""] * (self._column_index - len(self._row)))
            self._row.extend([cell] * repeat_count)
            rows = range(self._row_index, self._row_index + _get_count(attributes, "table:number-rows-spanned"))
            column_span = _get_count(attributes, "table:number-columns-spanned")
            if rows.stop > rows.start + 1 or column_span > 1:
                columns = range(self._column_index, self._column_index + column_span)
                self.sheets[-1].merged_ranges.append(MergedRange(rows, columns))
        self._column_index += repeat_count

    def _finish_row(self) -> None:
        sheet = self.sheets[-1]
        stop_index = self._row_index + _get_count(self._row_attributes, "table:number-rows-repeated")
        if self._row:
            check_sheet_size(stop_index, len(self._row), self._file_name)
            sheet.rows.extend([] for _ in range(len(sheet.rows), self._row_index))
            sheet.rows.extend(self._row.copy() for _ in range(self._row_index, stop_index))
            if self._row_attributes.get("table:visibility") in ("collapse", "filter"):
                sheet.hidden_row_indices.update(range(self._row_index, stop_index))
        self._row_index = stop_index


def read_sheets(content_xml: bytes, name: str) -> list[Sheet]:
    """Return the sheets in `content_xml`. Raise Error, naming the file `name`, if it is malformed or too large."""
    scanner = _ContentScanner(name)
    scan_xml(content_xml, name, scanner.handle_start, scanner.handle_end, scanner.handle_text)
    return scanner.sheets

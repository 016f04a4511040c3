"""Read the glosses of a lexicon: a list, running text, a table with a gloss column, or an ELAN vocabulary."""

import re
from collections.abc import Sequence
from pathlib import Path

from g2tk.errors import Error
from g2tk.io import decode_lines, get_display_name, normalize_line, read_bytes

type Row = list[str]
_WORKBOOK_SUFFIXES = (".xlsx", ".xlsm", ".xls", ".ods")
_TABLE_SUFFIXES = (".csv", ".tsv", ".tab")
_XML_START = re.compile(rb"(?:\xef\xbb\xbf)?\s*<(?:\?xml|CV_RESOURCE|ANNOTATION_DOCUMENT)")
_JSON_START = re.compile(rb'(?:\xef\xbb\xbf)?\s*(?:\[\s*)?(?:\{\s*"[^"\n]*"\s*:|\[\s*"[^"\n]*"\s*[,\]])')
_FIRST_CELL = re.compile(r"[^\t]*\S *\t *\S|\s*[^\s,;|]+(?:[,;|]| [,;|] [^\s,;|]+(?: [,;|]|\s*$))")
_NUMBER = re.compile(r"[\d.,%]*\d[\d.,%]*(?:[eE][-+]\d+)?")
_GLOSS_HEADER = re.compile(r"(?i)(?<![a-z])(?:id)?gloss(?:es|en?)?(?![a-z])")
_PREFERRED_HEADER = re.compile(r"(?i)annotation[ _-]?id[ _-]?gloss.*|(?:id[ _-]?)?gloss(?:es|en?)?")
_KEYWORD_HEADER = re.compile(r"(?i)keyword|translation|meaning")
_MAX_HEADER_INDEX = 20


def read_glosses(path: str) -> list[str]:
    """Return the distinct glosses in the file `path`, in order. A space in a table's or ELAN's gloss becomes `_`.

    Raises:
        Error: The file has no glosses, or it is a table whose gloss column cannot be identified.
    """
    name, data = get_display_name(path), read_bytes(path)
    suffix = Path(path.lower().removesuffix(".gz")).suffix
    if _XML_START.match(data):
        glosses = _read_controlled_vocabulary(data, name)
    elif suffix in _WORKBOOK_SUFFIXES or data.startswith(b"PK\3\4"):
        from g2tk.corpus.importing import workbook

        sheets = [_normalize_rows(table.rows) for table in workbook.read_tables(data, name)]
        sheets = [rows for rows in sheets if _find_gloss_column(rows, name)] or sheets
        glosses = [gloss for rows in sheets for gloss in _select_glosses(rows, name)]
    elif _JSON_START.match(data):
        raise Error(f"{name}: a lexicon cannot be JSON. List the glosses, one on each line.")
    else:
        glosses = _read_text(data, name, suffix in _TABLE_SUFFIXES)
    if not any(glosses):
        raise Error(f"{name}: it lists no glosses. List them, one on each line.")
    return list(dict.fromkeys(gloss.replace(" ", "_") for gloss in glosses if gloss))


def _read_controlled_vocabulary(data: bytes, name: str) -> list[str]:
    from g2tk.corpus.importing import xml

    entries = (element for element in xml.parse_xml(data, name).iter() if element.tag in ("CVE_VALUE", "CV_ENTRY"))
    return [normalize_line(entry.text or "") for entry in entries]


def _read_text(data: bytes, name: str, is_table: bool) -> list[str]:
    text_lines = [line for line in "\n".join(decode_lines(data, name)).splitlines() if line.strip()]
    if is_table or 2 * sum(bool(_FIRST_CELL.match(line)) for line in text_lines) >= len(text_lines) > 0:
        from g2tk.corpus.importing import delimited

        (table,) = delimited.read_tables(data, name)
        return _select_glosses(_normalize_rows(table.rows), name)
    rows = [normalize_line(line).split() for line in text_lines]
    is_frequency_list = len(rows) > 1 and all(len(row) == 2 for row in rows) and len(_find_text_columns(rows)) == 1
    return _select_glosses(rows, name) if is_frequency_list else [word for row in rows for word in row]


def _normalize_rows(rows: Sequence[tuple[int, Sequence[object]]]) -> list[Row]:
    cleaned_rows = ([normalize_line(cell) if isinstance(cell, str) else "" for cell in cells] for _, cells in rows)
    return [row for row in cleaned_rows if any(row)]


def _find_gloss_column(rows: Sequence[Row], name: str) -> tuple[int, int] | None:
    """Return the index of the header row and that of its gloss column, if there is such a header."""
    width = max((sum(map(bool, row)) for row in rows), default=0)
    for row_index, row in enumerate(rows[: min(_MAX_HEADER_INDEX, len(rows) - 1)]):
        if width > 1 and sum(map(bool, row)) == 1:  # A title.
            continue
        columns = [index for index, cell in enumerate(row) if _GLOSS_HEADER.search(cell)]
        columns = [index for index in columns if _PREFERRED_HEADER.fullmatch(row[index])] or columns
        if len(columns) > 1:
            headers = ", ".join(row[index] for index in columns)
            raise Error(f"{name}: several columns could hold the glosses ({headers}). Name only one of them `gloss`.")
        if columns:
            return row_index, columns[0]
        if width > 1 or row_index:
            break
    return None


def _find_text_columns(rows: Sequence[Row]) -> list[int]:
    """Return the indices of the columns that have a cell that is not a number."""
    return sorted({index for row in rows for index, cell in enumerate(row) if cell and not _NUMBER.fullmatch(cell)})


def _select_glosses(rows: Sequence[Row], name: str) -> list[str]:
    """Return the cells of the gloss column, or every cell if `rows` are a delimited list."""
    if header := _find_gloss_column(rows, name):
        row_index, column = header
        return [row[column] for row in rows[row_index + 1 :] if column < len(row)]
    # Glosses beside counts or ids, with or without a title and a header such as `word,count`.
    full_rows = [row for row in rows if sum(map(bool, row)) > 1]
    body = full_rows if 2 * len(full_rows) >= len(rows) else rows
    if full_rows and len(body) > 1 and len(_find_text_columns(body[:1])) == sum(map(bool, body[0])):
        body = body[1:]
    columns = _find_text_columns(body)
    if len(columns) == 1 and not any(_KEYWORD_HEADER.search(cell) for cell in rows[0]):
        return [row[columns[0]] for row in body if columns[0] < len(row)]
    cells = [cell for row in rows for cell in row if cell]
    has_mixed_case = any(cell.islower() for cell in cells) and any(cell.isupper() for cell in cells)
    is_table = len(rows) > 1 and (has_mixed_case or any(map(_NUMBER.fullmatch, rows[-1])))
    if is_table or any(" " in cell for cell in cells):
        raise Error(
            f"{name}: it is a table with no column named `gloss`. Add that header, or list one gloss on each line."
        )
    return cells

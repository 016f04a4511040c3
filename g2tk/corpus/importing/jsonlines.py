"""Reader for JSON Lines. An object is a row, and a nested key is the column `outer.inner`."""

import json
from collections.abc import Iterator

from g2tk.corpus.importing.content import Row, Table
from g2tk.errors import Error
from g2tk.io import decode_lines, encode_lines

_MAX_PREFIX_LENGTH = 200  # Each nested key repeats its prefix, so longer prefixes are truncated.

type _JsonObject = tuple[tuple[str, object], ...]  # Key-value pairs, so that duplicate keys are kept.

# Numbers keep their spelling. NaN, which pandas writes for a missing value, is an empty cell.
_DECODER = json.JSONDecoder(object_pairs_hook=tuple, parse_int=str, parse_float=str, parse_constant=lambda _: None)


def _iter_cells(json_object: _JsonObject, prefix: str = "") -> Iterator[tuple[str, str | None]]:
    """Yield each leaf's column name and its text, which is None if it has no text form."""
    for key, value in json_object:
        if isinstance(value, tuple):
            yield from _iter_cells(value, f"{prefix}{key}."[:_MAX_PREFIX_LENGTH])
        elif value is None or isinstance(value, str):
            yield prefix + key, value or ""
        elif isinstance(value, list) and all(isinstance(word, str) for word in value):
            yield prefix + key, " ".join(value)
        else:
            yield prefix + key, None


def read_tables(data: bytes, name: str) -> list[Table]:
    """Read a JSON Lines file.

    Args:
        data: The file's content.
        name: The file name, for error messages.

    Returns:
        A list of one table, in which each row has its own keys.

    Raises:
        Error: A line is not a JSON object of Unicode text.
    """
    rows: list[Row] = []
    row_keys = []
    interned_keys: dict[tuple[str, ...], tuple[str, ...]] = {}
    for line_number, line in enumerate(decode_lines(data, name), 1):
        try:
            json_object = _DECODER.decode(line) if line.strip() else ()
            if not isinstance(json_object, tuple):
                raise ValueError("expected an object")
            leaves = list(_iter_cells(json_object))
            keys = tuple(key for key, _ in leaves)
            cells = [cell for _, cell in leaves]
            encode_lines(filter(None, [*keys, *cells]))  # Rejects lone surrogates.
        except (ValueError, RecursionError):
            raise Error(
                f"{name}, line {line_number}: not a JSON object of text. Put one object on each line."
            ) from None
        rows.append((line_number, cells))
        row_keys.append(interned_keys.setdefault(keys, keys))
    return [Table(rows, row_keys=row_keys)]

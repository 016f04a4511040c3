"""Run an import: find the input files, extract their pairs and write the line-aligned files."""

import json
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from itertools import islice
from pathlib import Path
from pkgutil import resolve_name

from g2tk.corpus.importing import columns, tiers
from g2tk.corpus.importing.content import Recording, Table
from g2tk.corpus.importing.result import ImportResult, ImportSpec
from g2tk.corpus.overwrite import OverwriteGuard, is_split_file
from g2tk.errors import Error, UsageError
from g2tk.io import check_output_paths, read_bytes, write_columns

# By suffix, a reader in this package as MODULE:FUNCTION. It takes a file's bytes and its name.
FORMATS = {
    **dict.fromkeys((".eaf", ".xml"), "recordings:read_recordings"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".txt"), "delimited:read_tables"),
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), "workbook:read_tables"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonlines:read_tables"),
}
OUTPUT_SUFFIXES = (".text", ".gloss", ".origin")
_MAX_LISTED_FILES = 20
_MAX_LISTED_NAMES = 200


def _get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _expand_directory(path: Path) -> list[Path]:
    """Return a directory's ELAN files, or else its SignStream files, or else its tables. A file is returned as is."""
    if not path.is_dir():
        return [path]
    visible_files = [
        file
        for file in sorted(path.rglob("*"))
        if file.is_file() and not any(part.startswith((".", "~$")) for part in file.relative_to(path).parts)
    ]
    for suffixes in ({".eaf"}, {".xml"}, FORMATS.keys() - {".txt", ".json"}):
        if files := [file for file in visible_files if _get_suffix(file) in suffixes]:
            return files
    raise Error(f"{path}: contains no ELAN file, SignStream file or table")


def _read_file(path: Path, format_suffix: str | None) -> Sequence[Recording | Table]:
    data = read_bytes(str(path))
    format_suffix = format_suffix or _get_suffix(path)
    if format_suffix not in FORMATS:
        raise UsageError(f"{path}: unknown suffix {format_suffix!r}. Give --type, such as eaf, csv, xlsx or jsonl.")
    return resolve_name(f"{__package__}.{FORMATS[format_suffix]}")(data, str(path))


def _format_listing(contents: Iterable[Recording | Table]) -> str:
    """Return a message that lists the tiers or columns of `contents`, with their sizes and first values."""
    values_by_name: defaultdict[str, list[str]] = defaultdict(list)
    for content in contents:
        if isinstance(content, Table):
            for name, values in columns.get_column_values(content).items():
                values_by_name[name] += values
        else:
            for tier in content.tiers:
                annotations = sorted(tier.annotations, key=lambda item: item.anchor if content.utterances else ())
                values_by_name[tier.name] += [item.value for item in annotations if item.value and not item.is_phase]
    if not values_by_name:
        return "There are none."
    name_width = min(40, max(map(len, values_by_name)))
    message_lines = ["There are, with their sizes and first values:"]
    for name, values in islice(values_by_name.items(), _MAX_LISTED_NAMES):
        message_lines.append(f"  {name:{name_width}} {len(values):6}  {' | '.join(values[:5])[:70]}".rstrip())
    if len(values_by_name) > _MAX_LISTED_NAMES:
        message_lines.append(f"  and {len(values_by_name) - _MAX_LISTED_NAMES:,} more")
    return "\n".join(message_lines)


def _collect_file(contents: Sequence[Recording | Table], path: Path, spec: ImportSpec, result: ImportResult) -> None:
    has_pair_source = False
    for content in contents:
        if isinstance(content, Table):
            has_pair_source |= columns.collect_pairs(content, str(path), spec, result)
            continue
        if spec.signer_column or spec.recording_column:
            raise UsageError(f"--signer and --recording name a table's columns, but {path} has tiers.")
        tiers.collect_pairs(content, str(path), spec, result)
        has_pair_source = True
    if not has_pair_source:
        names = ", ".join(filter(None, spec.column_names))
        has_hidden_rows = any(isinstance(content, Table) and content.hidden_rows for content in contents)
        rows = "visible row" if has_hidden_rows else "row"
        raise Error(f"{path}: no {rows} has the column names {names}. {_format_listing(contents)}")
    if any(isinstance(content, Table) for content in contents):
        result.matched_names.update(spec.text_names, spec.gloss_names)


def _collect_files(files: Sequence[Path], spec: ImportSpec, format_suffix: str | None) -> ImportResult:
    result = ImportResult()
    listed_contents: list[Recording | Table] = []
    for file_index, path in enumerate(files):
        contents = _read_file(path, format_suffix)
        if file_index < _MAX_LISTED_FILES:
            listed_contents += contents
        _collect_file(contents, path, spec, result)
    location = files[0] if len(files) == 1 else f"{files[0]} and the other files"
    for name in (*spec.text_names, *spec.gloss_names, *spec.marker_names):
        if name not in result.matched_names:
            raise Error(f"{location}: no tier is called {name}. {_format_listing(listed_contents)}")
    if not result.pairs:
        summary = f"{location}: no sentence has both text and glosses. {_format_listing(listed_contents)}"
        raise Error("\n".join([summary, *result.format_drops()]))
    return result


def import_files(
    paths: Sequence[Path],
    spec: ImportSpec,
    output_prefix: str | None,
    format_suffix: str | None = None,
    overwrite: bool = False,
) -> ImportResult:
    """Import annotation files or tables as a line-aligned corpus.

    Args:
        paths: Files, directories of files, or `-` for standard input.
        spec: The tiers or columns to read.
        output_prefix: A file is written for each of OUTPUT_SUFFIXES, with this prefix.
        format_suffix: A key of FORMATS that overrides each file's own suffix.
        overwrite: Whether to replace a corpus that is not the output of an earlier import.

    Returns:
        The pairs that were written, and the counts of what was dropped.

    Raises:
        UsageError: `spec` lacks names, in which case the message lists them, or `output_prefix` is not a prefix.
        Error: A file is invalid, no pair was found, or the outputs hold another corpus.
    """
    files = list(dict.fromkeys(file for path in paths for file in _expand_directory(path)))
    if not (spec.text_names and spec.gloss_names):
        contents = (content for path in files[:_MAX_LISTED_FILES] for content in _read_file(path, format_suffix))
        raise UsageError(f"name the tiers or columns with --text and --gloss. {_format_listing(contents)}")
    if not output_prefix or output_prefix.endswith("/") or Path(output_prefix).name in ("", ".."):
        raise UsageError("give --out a prefix for the files to write, as in --out data/all")
    text_path, gloss_path, origin_path = (output_prefix + suffix for suffix in OUTPUT_SUFFIXES)
    check_output_paths([text_path, gloss_path, origin_path], [str(file) for file in files])

    result = _collect_files(files, spec, format_suffix)
    texts = [pair.text for pair in result.pairs]
    glosses = [pair.gloss for pair in result.pairs]
    is_earlier_import = os.path.exists(origin_path) and not is_split_file(text_path)
    if not overwrite and not is_earlier_import:
        guard = OverwriteGuard([text_path, gloss_path])
        guard.observe_columns([texts, glosses])
        guard.check_same_corpus()
    encoder = json.JSONEncoder(ensure_ascii=False)
    origins = [encoder.encode(pair.origin._asdict()) for pair in result.pairs]
    write_columns({text_path: texts, gloss_path: glosses, origin_path: origins})
    return result

"""The record of the files that `split` wrote to a directory, which lets a later run replace those and no others."""

import json
import os
import re
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from g2tk.corpus.overwrite import OVERWRITE_HINT, OverwriteGuard
from g2tk.errors import Error
from g2tk.io import encode_lines

MANIFEST_NAME = ".split.json"
_OUTPUT_NAME = re.compile(r"(fold\d+/)?(train|dev|test)\.[^/]+")


class ManifestEntry(NamedTuple):
    """One output file. The field names are JSON keys."""

    crc32: int  # Of its content.
    assignment: int  # A CRC-32 of the line indices of all splits. Files with the same value are aligned.
    source: str  # Its input, relative to the output directory. Empty for a pipe.


type Manifest = dict[str, ManifestEntry]  # By path within the output directory.


def build_entry(output_lines: Sequence[str], assignment: int, input_path: str, directory: Path) -> ManifestEntry:
    """Return the entry for `output_lines`, which `assignment` selected from `input_path`, in `directory`."""
    source = ""
    if os.path.isfile(input_path) and not input_path.startswith("/dev/"):
        source = os.path.relpath(os.path.realpath(input_path), directory.resolve())
    return ManifestEntry(zlib.crc32(encode_lines(output_lines)), assignment, source)


def read_manifest(directory: Path) -> Manifest:
    """Return the entries of the files that still exist in `directory`. A missing or corrupt manifest has none."""
    try:
        records = json.loads((directory / MANIFEST_NAME).read_bytes())
        manifest = {name: ManifestEntry(**record) for name, record in records.items()}
    except (FileNotFoundError, ValueError, TypeError, AttributeError):
        return {}
    # Listed files can be deleted as stale, so only the names that `split` writes are accepted.
    return {
        name: entry for name, entry in manifest.items() if _OUTPUT_NAME.fullmatch(name) and (directory / name).is_file()
    }


def format_manifest(manifest: Manifest) -> str:
    """Return `manifest` as JSON."""
    return json.dumps({name: entry._asdict() for name, entry in manifest.items()})


def find_stale_files(previous: Manifest, current: Manifest) -> list[str]:
    """Return the files of `previous` that `current` does not rewrite, although it replaces others of their split."""
    replaced_assignments = [
        previous[name].assignment
        for name, entry in current.items()
        if name in previous and previous[name].assignment != entry.assignment
    ]
    return [
        name for name, entry in previous.items() if name not in current and entry.assignment in replaced_assignments
    ]


def check_replaceable(directory: Path, previous: Manifest, current: Manifest, columns: Sequence[Sequence[str]]) -> None:
    """Check that a split changes or removes only the unmodified outputs of an earlier split of the same corpus.

    Args:
        directory: The output directory.
        previous: Its manifest.
        current: The files that are about to be written.
        columns: The lines of the input files.

    Raises:
        Error: A file was not written by `split`, was edited since, or belongs to another corpus.
    """
    paths_from_other_inputs = []
    for name in [*current, *find_stale_files(previous, current)]:
        path = directory / name
        if not path.is_file() or not path.stat().st_size:
            continue
        checksum = zlib.crc32(path.read_bytes())
        if name in current and checksum == current[name].crc32:
            continue
        if name not in previous:
            raise Error(f"{path} already holds another corpus or another split. {OVERWRITE_HINT}")
        if checksum != previous[name].crc32:
            raise Error(f"{path} was modified after `split` wrote it. {OVERWRITE_HINT}")
        if name in current and not (current[name].source and current[name].source == previous[name].source):
            paths_from_other_inputs.append(str(path))
    guard = OverwriteGuard(paths_from_other_inputs)
    guard.observe_columns(columns)
    guard.check_same_corpus()

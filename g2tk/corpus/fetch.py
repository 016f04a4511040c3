"""Obtain a public corpus's source files, verify their checksums and write its aligned lines."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote

from g2tk import files
from g2tk.corpus.datasets import CORPORA, SourceFile, get_source_files
from g2tk.errors import Error
from g2tk.io import encode_lines, read_bytes, write_columns

DOWNLOAD_DIRECTORY_NAME = ".downloads"


def _has_checksum(data: bytes, source: SourceFile) -> bool:
    return hashlib.sha256(data).hexdigest() == source.sha256


def _verify_checksum(data: bytes, source: SourceFile, location: str) -> None:
    if not _has_checksum(data, source):
        hint = "Try again, or use --mirror." if location == source.url else f"Download it again from {source.url}"
        raise Error(f"{location}: SHA-256 checksum mismatch: expected {source.sha256}. {hint}")


def _load_source_file(source: SourceFile, mirror: str | None, download_directory: Path) -> bytes:
    """Return the verified content of `source`. A download is kept in `download_directory` for a rerun."""
    saved_path = download_directory / source.sha256
    if saved_path.is_file():
        data = read_bytes(saved_path)
        if _has_checksum(data, source):
            return data
    if mirror and not mirror.startswith(("http://", "https://")):
        path = Path(os.path.expanduser(mirror), source.path)
        if not path.is_file():
            raise Error(f"{path}: missing from the mirror. Download it from {source.url}")
        data = read_bytes(path)
        _verify_checksum(data, source, str(path))
        return data

    from g2tk.corpus.download import download_file  # Importing requests takes 0.1 s.

    url = f"{mirror.rstrip('/')}/{quote(source.path)}" if mirror else source.url
    data = download_file(url)
    _verify_checksum(data, source, url)
    download_directory.mkdir(parents=True, exist_ok=True)
    files.write_bytes(saved_path, data)
    return data


def fetch_corpus(corpus_name: str, output_directory: Path, mirror: str | None = None) -> dict[str, int]:
    """Write a public corpus as line-aligned files.

    Verified downloads stay under `output_directory` until the corpus is written, so that a failed run can resume.
    An archive is opened only after its checksum is verified, and only in memory.

    Args:
        corpus_name: A key of CORPORA.
        output_directory: Created if it is missing.
        mirror: A directory or HTTP address to use instead of the publishers' addresses.

    Returns:
        The line count of each file, by file name.

    Raises:
        Error: A source file is unavailable or has the wrong checksum, or an output exists with other content.
    """
    download_directory = output_directory / DOWNLOAD_DIRECTORY_NAME
    sources = get_source_files(corpus_name)
    contents = {Path(source.path).name: _load_source_file(source, mirror, download_directory) for source in sources}
    outputs = CORPORA[corpus_name].convert_files(contents)
    for name, output_lines in outputs.items():
        path = output_directory / name
        if path.exists() and path.read_bytes() != encode_lines(output_lines):
            raise Error(f"{path} already holds other lines. Remove it, or choose another --out.")
    write_columns({str(output_directory / name): output_lines for name, output_lines in outputs.items()})
    for source in sources:
        (download_directory / source.sha256).unlink(missing_ok=True)
    with suppress(OSError):  # It is absent, or holds the downloads of another corpus.
        download_directory.rmdir()
    return {name: len(output_lines) for name, output_lines in outputs.items()}

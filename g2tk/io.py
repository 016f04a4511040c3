"""The only code that reads or writes lines of text.

Only LF ends a line. Readers return normalized lines: in NFC, without invisible formatting characters, and with single
spaces between words. The path `-` is standard input or output, and a path that ends in `.gz` is compressed.
"""

import os
import re
import select
import sys
import unicodedata
import zlib
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from io import BufferedIOBase
from itertools import chain, islice
from typing import BinaryIO, cast

from g2tk.errors import Error, UsageError
from g2tk.files import StrPath, atomic_write, check_writable

type LineWriter = Callable[[Iterable[str]], None]

STANDARD_STREAM = "-"
MAX_LINE_BYTES = 1 << 20
MAX_FILE_BYTES = 1 << 28  # For a file that must be read whole.
_CHUNK_BYTES = 1 << 18
# Soft hyphens, zero-width spaces and direction marks. ZWJ and ZWNJ (U+200D, U+200C) are spelling, so they stay.
INVISIBLE_CHARACTERS = re.compile("[\u00ad\u061c\u200b\u200e\u200f\u202a-\u202e\u2060-\u2064\u2066-\u206f\ufeff]")


def get_display_name(path: StrPath) -> str:
    """Return the name of the input `path` for messages."""
    return "standard input" if path == STANDARD_STREAM else str(path)


def normalize_line(line: str) -> str:
    """Return `line` in NFC, without invisible formatting characters, and with single spaces between words."""
    if not line.isascii():
        line = unicodedata.normalize("NFC", INVISIBLE_CHARACTERS.sub("", line))
    return " ".join(line.split())


def decode_lines(data: bytes, name: str, first_line_number: int = 1) -> list[str]:
    """Return the lines of `data` without line ends or a byte-order mark, and otherwise unchanged.

    Raises:
        Error: `data` is not UTF-8. The message has `name`, and a line number that counts from `first_line_number`.
    """
    try:
        text = data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line_number = first_line_number + error.object.count(b"\n", 0, error.start)
        raise Error(
            f"{name}, line {line_number}: not UTF-8 text. Convert it from its own encoding, "
            "as in: iconv -f WINDOWS-1252 -t UTF-8 (or -f UTF-16)"
        ) from None
    return text.replace("\r\n", "\n").removesuffix("\n").split("\n") if text else []


def encode_lines(lines: Iterable[str]) -> bytes:
    """Return `lines` in UTF-8, each ended by LF."""
    return "\n".join([*lines, ""]).encode()


def _is_gzip(path: StrPath) -> bool:
    return str(path).lower().endswith(".gz")


@contextmanager
def _open_input(path: StrPath) -> Iterator[BufferedIOBase]:
    if path == STANDARD_STREAM:
        yield cast(BufferedIOBase, sys.stdin.buffer)
    elif _is_gzip(path):
        import gzip

        try:
            with gzip.open(path) as stream:
                yield stream
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise Error(f"{path}: not a complete gzip file ({error}). Copy or compress it again.") from None
    else:
        with open(path, "rb") as stream:
            yield stream


def _read_available(stream: BufferedIOBase) -> bytes:
    """Block until `stream` has data, then read up to a chunk without blocking again."""
    data = latest_data = stream.read1(_CHUNK_BYTES)
    while latest_data and len(data) < _CHUNK_BYTES and select.select([stream], [], [], 0)[0]:
        latest_data = stream.read1(_CHUNK_BYTES)
        data += latest_data
        if stream.isatty():  # A terminal signals end of file only once.
            break
    return data


def _reject_cr_line_ends(data: bytes, name: str) -> None:
    """Raise `Error` if `data`, which contains no LF, has several lines that end with CR."""
    if b"\r" in data.rstrip(b"\r"):
        raise Error(
            f"{name}: its lines end with CR (carriage return) only, and g2tk splits lines at LF. "
            "Convert it, as in: tr '\\r' '\\n'"
        )


def iter_chunks(path: StrPath, normalize: Callable[[str], str] = normalize_line) -> Iterator[list[str]]:
    """Yield the lines of `path` as they become available: a large file in batches, a single piped line at once.

    Raises:
        Error: The file is not UTF-8, has a line over `MAX_LINE_BYTES`, or has only CR line ends.
    """
    name = get_display_name(path)
    line_number = 1
    incomplete_line = b""
    with _open_input(path) as stream:
        while data := _read_available(stream):
            data = incomplete_line + data
            if len(data) > MAX_LINE_BYTES and data.find(b"\n", 0, MAX_LINE_BYTES + 1) < 0:
                _reject_cr_line_ends(data[:MAX_LINE_BYTES], name)
                raise Error(
                    f"{name}, line {line_number}: longer than the limit of {MAX_LINE_BYTES:,} bytes. "
                    "Put one sentence on each line, ended by LF."
                )
            end = data.rfind(b"\n") + 1
            incomplete_line = data[end:]
            if lines := decode_lines(data[:end], name, line_number):
                line_number += len(lines)
                yield list(map(normalize, lines))
    if lines := decode_lines(incomplete_line, name, line_number):
        if line_number == 1:
            _reject_cr_line_ends(incomplete_line, name)
        yield list(map(normalize, lines))


def read_lines(*paths: StrPath) -> Iterator[str]:
    """Iterate over the normalized lines of `paths`, or of standard input if there are none."""
    return chain.from_iterable(chunk for path in paths or [STANDARD_STREAM] for chunk in iter_chunks(path))


def read_bytes(path: StrPath) -> bytes:
    """Return the content of `path`, or raise `Error` if it exceeds `MAX_FILE_BYTES`."""
    with _open_input(path) as stream:
        data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise Error(
            f"{get_display_name(path)}: larger than the limit of {MAX_FILE_BYTES >> 20} MiB. "
            "Divide it into several files."
        )
    return data


def read_raw_lines(path: StrPath) -> list[str]:
    """Return the lines of the small file `path` without normalizing them."""
    return decode_lines(read_bytes(path), get_display_name(path))


def iter_parallel_chunks(
    paths: Sequence[StrPath], parallel_paths: Sequence[StrPath], normalize: Callable[[str], str] = normalize_line
) -> Iterator[list[list[str]]]:
    """Yield each chunk of the concatenated `paths`, followed by the matching lines of each of `parallel_paths`.

    No file is read twice, so pipes work.

    Raises:
        Error: The line counts differ.
        UsageError: Several paths are standard input.
    """
    if [*paths, *parallel_paths].count(STANDARD_STREAM) > 1:
        raise UsageError("standard input can stand for only one of the files")
    chunks = (chunk for path in paths for chunk in iter_chunks(path, normalize))
    readers = [chain.from_iterable(iter_chunks(path, normalize)) for path in parallel_paths]
    line_count = 0
    for chunk in chain(chunks, [[]]):  # The empty chunk detects a parallel file that is longer.
        columns = [list(islice(reader, len(chunk) or 1)) for reader in readers]
        for path, column, reader in zip(parallel_paths, columns, readers, strict=True):
            if len(column) != len(chunk):
                total_count = line_count + len(chunk) + sum(map(len, chunks))
                parallel_count = line_count + len(column) + sum(1 for _ in reader)
                raise Error(
                    f"{' + '.join(map(get_display_name, paths))} has {total_count} lines but "
                    f"{get_display_name(path)} has {parallel_count}. They must match line for line."
                )
        line_count += len(chunk)
        if chunk:
            yield [chunk, *columns]


def check_line_counts(paths: Sequence[StrPath], parallel_paths: Sequence[StrPath]) -> None:
    """Raise `iter_parallel_chunks`'s errors before any work is done, if all files can be read twice."""
    all_paths = [*paths, *parallel_paths]
    if parallel_paths and all(os.path.isfile(path) and not str(path).startswith("/dev/") for path in all_paths):
        for _ in iter_parallel_chunks(paths, parallel_paths):
            pass


def read_columns(path: StrPath, *parallel_paths: StrPath) -> list[list[str]]:
    """Return the lines of the line-aligned files `path` and `parallel_paths`, as one list for each file."""
    chunks = list(iter_parallel_chunks([path], parallel_paths))
    return [[line for columns in chunks for line in columns[index]] for index in range(1 + len(parallel_paths))]


def check_output_paths(outputs: Sequence[StrPath], inputs: Sequence[StrPath]) -> None:
    """Check that `outputs` can be written without changing `inputs` or each other.

    Raises:
        UsageError: An output is the same file as an input or as another output.
        PermissionError: An output is read-only.
    """
    # /dev/stdout and /dev/stderr can resolve to one terminal, so devices are compared by name.
    paths = [str(output) for output in outputs if output != os.devnull]
    resolved_paths = [path if path.startswith(("/dev/std", "/dev/fd/")) else os.path.realpath(path) for path in paths]
    for path in resolved_paths:
        if resolved_paths.count(path) > 1:
            raise UsageError(f"two outputs name the same file, {os.path.basename(path)}")
    for output in outputs:
        if output != STANDARD_STREAM and os.path.isfile(output):
            for input_path in inputs:
                with suppress(FileNotFoundError):  # The reader reports a missing input.
                    if os.path.samestat(os.stat(output), os.stat(0 if input_path == STANDARD_STREAM else input_path)):
                        raise UsageError(f"{output} is also an input. Write to another file.")
            check_writable(output)


@contextmanager
def _open_output(path: StrPath) -> Iterator[BinaryIO]:
    if path == STANDARD_STREAM:
        yield sys.stdout.buffer
    elif _is_gzip(path):
        import gzip

        with atomic_write(path) as file, gzip.GzipFile("", "wb", fileobj=file, mtime=0) as stream:
            yield cast(BinaryIO, stream)
    else:
        with atomic_write(path) as file:
            yield file


@contextmanager
def open_writer(path: StrPath = STANDARD_STREAM) -> Iterator[LineWriter]:
    """Yield a function that writes lines to `path` and flushes them. A file appears only when it is complete."""
    with _open_output(path) as stream:

        def write_chunk(lines: Iterable[str]) -> None:
            stream.write(encode_lines(lines))
            stream.flush()

        yield write_chunk


def write_lines(lines: Iterable[str], path: StrPath = STANDARD_STREAM) -> None:
    """Write `lines` to `path` atomically."""
    with open_writer(path) as write_chunk:
        write_chunk(lines)


@contextmanager
def open_parallel_writer(paths: Sequence[StrPath]) -> Iterator[Callable[[Iterable[Iterable[str]]], None]]:
    """Yield a function that takes one chunk of lines for each of `paths`. No file appears until all are complete.

    Missing parent directories are created.
    """
    check_output_paths(paths, [])
    with ExitStack() as stack:
        for path in paths:
            os.makedirs(os.path.dirname(path) or ".", exist_ok=True)
        writers = [stack.enter_context(open_writer(path)) for path in paths]

        def write_chunks(columns: Iterable[Iterable[str]]) -> None:
            for write_chunk, column in zip(writers, columns, strict=True):
                write_chunk(column)

        yield write_chunks


def write_columns(lines_by_path: Mapping[str, Iterable[str]]) -> None:
    """Write each file of `lines_by_path`. No file appears until all are complete."""
    with open_parallel_writer(list(lines_by_path)) as write_chunks:
        write_chunks(lines_by_path.values())


def run_filter(transform: Callable[[str], str], paths: Sequence[StrPath]) -> None:
    """Stream the lines of `paths`, or of standard input, through `transform` to standard output."""
    with open_writer() as write_chunk:
        for path in paths or [STANDARD_STREAM]:
            for chunk in iter_chunks(path):
                write_chunk(map(transform, chunk))

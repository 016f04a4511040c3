"""Parameter types for paths. Each command's outputs are checked against all of its inputs while flags are parsed."""

import io
import os
import sys
from collections.abc import Buffer
from contextlib import suppress
from typing import Any, Literal, TextIO

import click

from g2tk.errors import UsageError

type PathRole = Literal["input", "output", "database", "directory"]
_META_KEY = "g2tk.paths"
_SQLITE_HEADER = b"SQLite format 3\0"


class _PipeTolerantFile(io.FileIO):
    def write(self, data: Buffer, /) -> int:
        try:
            return super().write(data)
        except BrokenPipeError:
            return len(memoryview(data))


def ignore_broken_pipe(stream: TextIO) -> TextIO:
    """Return a stream on the file descriptor of `stream` that discards its output once the reader has gone."""
    raw_file = _PipeTolerantFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(io.BufferedWriter(raw_file), stream.encoding, stream.errors, line_buffering=True)


class CheckedPath(click.Path):
    """A path with `~` expanded. An output is rejected if it is an input, another output, a model's file or a database.

    The role `database` is an output that is updated in place.
    """

    def __init__(self, role: PathRole) -> None:
        is_directory = role == "directory"
        super().__init__(dir_okay=is_directory, allow_dash=not is_directory, readable=False)
        self.role = role

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        path = str(super().convert(os.path.expanduser(value), param, ctx))
        if self.role != "directory" and param and ctx and not ctx.resilient_parsing:
            paths = ctx.meta.setdefault(_META_KEY, {"input": {}, "output": {}})
            paths["input" if self.role == "input" else "output"][param.name, path] = path
            if paths["output"]:
                from g2tk.io import check_output_paths

                check_output_paths(list(paths["output"].values()), list(paths["input"].values()))
            if self.role == "output":
                _prepare_output(path)
        return path


def _prepare_output(path: str) -> None:
    if path in ("-", "stdout") or path.startswith("/dev/"):
        return
    sys.stdout = ignore_broken_pipe(sys.stdout)  # The file must be completed even after `| head`.
    if os.path.isfile(path):
        with suppress(PermissionError), open(path, "rb") as stream:
            if stream.read(len(_SQLITE_HEADER)) == _SQLITE_HEADER:
                raise UsageError(f"{path} is a database and may hold ratings. Write to another file.")
    directory, name = os.path.split(os.path.realpath(path))
    if os.path.exists(path) and os.path.exists(os.path.join(directory, "model.json")):
        from g2tk.storage.model_directory import is_model_file

        if is_model_file(name):
            raise UsageError(f"{path} is a file of the model {directory}. Write to another file.")

"""Protect an existing corpus from being replaced by a different one."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable
from itertools import islice

from g2tk.errors import Error
from g2tk.io import normalize_line

OVERWRITE_HINT = "Choose another --out, or give --overwrite to replace it."
_SAMPLE_LINE_COUNT = 1000


def is_split_file(path: str) -> bool:
    """Return whether `path` has a name that `fetch` and `split` give to their outputs, such as dev.gloss."""
    return bool(re.fullmatch(r"(train|dev|test)\.(text|gloss)", os.path.basename(path)))


def _read_sample(path: str) -> set[str]:
    with open(path, encoding="utf-8", errors="replace", newline="\n") as stream:
        return {normalize_line(line).casefold() for line in islice(stream, _SAMPLE_LINE_COUNT)} - {""}


class OverwriteGuard:
    """Check by content that existing output files are a version of the corpus that is about to replace them.

    Files with the same prefix, such as dev.text and dev.gloss, pass if most lines of either occur in the new corpus.
    """

    def __init__(self, output_paths: Iterable[str]) -> None:
        """Sample the first lines of those of `output_paths` that exist."""
        self._samples = {path: _read_sample(path) for path in output_paths if os.path.isfile(path)}
        self._unseen_lines = set[str]().union(*self._samples.values())

    def observe_columns(self, columns: Iterable[Iterable[str]]) -> None:
        """Note the lines in `columns` as part of the new corpus. It may be called once per chunk."""
        for column in columns:
            if self._unseen_lines:
                self._unseen_lines.difference_update(map(str.casefold, column))

    def check_same_corpus(self) -> None:
        """Raise Error if an existing file holds a corpus other than the one observed."""
        paths_by_prefix = defaultdict(list)
        for path, sample in self._samples.items():
            if sample:
                paths_by_prefix[os.path.splitext(path)[0]].append(path)
        for paths in paths_by_prefix.values():
            samples = [self._samples[path] for path in paths]
            if all(2 * len(sample & self._unseen_lines) >= len(sample) for sample in samples):
                raise Error(f"{paths[0]} already holds another corpus. {OVERWRITE_HINT}")

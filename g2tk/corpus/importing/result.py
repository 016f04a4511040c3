"""The parameters and the result of an import."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from g2tk.io import normalize_line


@dataclass(frozen=True)
class ImportSpec:
    """The tiers or columns to import."""

    text_names: Sequence[str]
    gloss_names: Sequence[str]  # Each signer's dominant hand comes first.
    marker_names: Sequence[str] = ()
    signer_column: str | None = None
    recording_column: str | None = None
    allow_missing_tiers: bool = False
    has_header: bool | None = None  # For columns that are selected by number. None detects it.

    @property
    def column_names(self) -> list[str | None]:
        """The text, gloss, signer and recording columns."""
        return [self.text_names[0], self.gloss_names[0], self.signer_column, self.recording_column]


class Origin(NamedTuple):
    """One line of a `.origin` file. The field names are its JSON keys."""

    recording: str
    signer: str
    at: str


class Pair(NamedTuple):
    text: str
    gloss: str
    origin: Origin


@dataclass
class ImportResult:
    """The imported pairs, and a count of everything that was read but not imported."""

    pairs: list[Pair] = field(default_factory=list)
    drop_counts: Counter[str] = field(default_factory=Counter)  # By reason.
    first_drop_locations: dict[str, str] = field(default_factory=dict)  # By reason.
    matched_names: set[str] = field(default_factory=set)  # The tier names of the spec that some file has.

    def record_drop(self, reason: str, location: str, count: int = 1) -> None:
        """Count `count` items as dropped for `reason`, the first of them at `location`."""
        if count:
            self.drop_counts[reason] += count
            self.first_drop_locations.setdefault(reason, location)

    def add_pair(self, pair: Pair, file_name: str) -> None:
        """Append `pair`, or count it as dropped from `file_name` if a side is empty."""
        if pair.text and pair.gloss:
            self.pairs.append(pair)
            return
        if pair.text:
            reason = "sentences with no glosses"
        elif pair.gloss:
            reason = "sentences with no text"
        else:
            reason = "entries with neither text nor glosses"
        self.record_drop(reason, f"{file_name}, {pair.origin.at}")

    def format_drops(self) -> list[str]:
        """Return a message for each drop reason, with its count and first location."""
        return [
            f"Dropped {reason}: {count:,} (the first: {self.first_drop_locations[reason]})"
            for reason, count in self.drop_counts.items()
        ]


def _strip_separators(name: str) -> str:
    return re.sub(r"[ _-]", "", name.casefold()) or name


class NameIndex:
    """Look up tier or column names: exactly, else ignoring case, else also ignoring spaces, `-` and `_`."""

    _KEY_FUNCTIONS = (str, str.casefold, _strip_separators)

    def __init__(self, names: Iterable[str]) -> None:
        self._indices: defaultdict[tuple[int, str], list[int]] = defaultdict(list)
        for index, name in enumerate(names):
            for level, get_key in enumerate(self._KEY_FUNCTIONS):
                self._indices[level, get_key(name)].append(index)

    def find_indices(self, name: str) -> list[int]:
        """Return the indices of the closest matches of `name`, or an empty list."""
        name = normalize_line(name)
        for level, get_key in enumerate(self._KEY_FUNCTIONS):
            if indices := self._indices.get((level, get_key(name))):
                return indices
        return []

"""The types that readers return: recordings with timed tiers, and tables of cells."""

from dataclasses import dataclass, field
from typing import NamedTuple

# SignStream's labels for the phases of an event.
PHASE_LABELS = ("HOLD", "ONSET", "OFFSET")

type Row = tuple[int, list[str | None]]  # The row number, from 1, and the cells. None is a cell with no text form.
type CellPosition = tuple[int, int]  # The row number, from 1, and the column index, from 0.


class Anchor(NamedTuple):
    """The time-aligned annotation that an annotation refers to, directly or not, or else the annotation itself."""

    tier_index: int
    annotation_index: int


class Annotation(NamedTuple):
    """A value on a tier, with times in milliseconds."""

    start: float
    end: float
    value: str
    anchor: Anchor
    is_phase: bool = False  # It labels the hold, onset or offset of another annotation.
    unaligned_id: str = ""  # Its ID, if the file lacks its times and `start` and `end` are interpolated.

    @property
    def duration(self) -> float:
        return self.end - self.start

    def compute_overlap(self, other: "Annotation") -> float:
        """Return the milliseconds shared with `other`, which are negative if the two are disjoint."""
        return min(self.end, other.end) - max(self.start, other.start)


@dataclass
class Tier:
    name: str
    annotations: list[Annotation]  # Sorted by start time. Blank annotations and phases are included.
    signer: str = ""


class Utterance(NamedTuple):
    name: str
    signer: str


@dataclass
class Recording:
    """The tiers of one file."""

    tiers: list[Tier]
    # For a file that is segmented into sentences, each with its own timeline. Indexed by `Anchor.annotation_index`.
    utterances: list[Utterance] | None = None


@dataclass
class Table:
    """The visible rows of a file or sheet, including any title and header."""

    rows: list[Row]
    sheet_name: str = ""
    is_delimited: bool = False  # If so, a surplus cell means that a delimiter was not quoted.
    row_keys: list[tuple[str, ...]] | None = None  # Each row's own column names, in a table with no shared header.
    hidden_rows: list[int] = field(default_factory=list)  # Numbers of the non-empty rows that `rows` omits.
    is_hidden: bool = False  # The whole sheet is hidden.
    # Cells that are None in `rows`: error values such as #NAME?, and descriptions of other values with no text form.
    error_cells: dict[CellPosition, str] = field(default_factory=dict)
    unreadable_cells: dict[CellPosition, str] = field(default_factory=dict)
    merged_cells: set[CellPosition] = field(default_factory=set)  # Cells that are merged with the row above.

"""The metric interface.

A metric is per-sentence statistics plus a function of their sum, so resampling never compares text again.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass

from g2tk.settings import InputFile, define_setting

Statistics = Sequence[float]


@dataclass(frozen=True)
class MetricSettings:
    lowercase: bool = define_setting(False, "Ignore letter case.")
    case_sensitive: bool = define_setting(False, "Compare letter case, even if the files differ in casing.")
    tokenize: str = define_setting(
        "none", "The tokenizer for BLEU. Any but none splits glosses and inflates the score.",
        choices=("none", "13a", "intl", "char", "zh"),
    )  # fmt: skip
    codes: str = define_setting(
        None, "File of BPE codes for acc-token.", InputFile, default_help="1,000 merges of the references"
    )


class Metric(ABC):
    """A metric, bound to its references.

    Args:
        settings: The scoring options.
        references: The lines of each reference file. A blank line is a missing reference.

    Attributes:
        reference_sets: For each sentence, its non-blank references, or one empty string if it has none.
        reference_count: The number of references of every sentence, or None if that varies.
    """

    label: str
    decimals = 2
    max_words: int | None = None  # Per line.

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]]) -> None:
        self.settings = settings
        self.reference_sets = [[line for line in row if line] or [""] for row in zip(*references, strict=True)]
        counts = set(map(len, self.reference_sets))
        self.reference_count = counts.pop() if len(counts) == 1 else None

    @abstractmethod
    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        """Return the sufficient statistics of each line of `hypotheses`."""

    @abstractmethod
    def compute_score(self, total: Statistics) -> float:
        """Return the corpus score for the summed statistics `total`."""

    @abstractmethod
    def get_signature(self) -> str:
        """Return the settings that determine the score, in sacreBLEU's format."""

    def compute_sentence_score(self, statistics: Statistics) -> float:
        """Return the score of one sentence's `statistics`."""
        return self.compute_score(statistics)

    def get_sort_key(self, score: float) -> float:
        """Return a sort key for `score` that is higher for a better score."""
        return score

    def get_details(self, total: Statistics) -> dict[str, float]:
        """Return additional JSON fields for the summed statistics `total`."""
        return {}

    def get_warning(self, total: Statistics) -> str | None:
        """Return a warning if the score for the summed statistics `total` is degenerate."""
        return None

    def format_score(self, score: float) -> str:
        """Format `score` with this metric's precision."""
        return f"{score:6.{self.decimals}f}"

    def apply_casing(self, line: str) -> str:
        """Return `line`, in lower case if the settings ignore case."""
        return line.lower() if self.settings.lowercase else line


def sum_statistics(rows: Sequence[Statistics]) -> list[float]:
    """Return the element-wise sum of the per-sentence statistics `rows`."""
    return [sum(column) for column in zip(*rows, strict=True)]

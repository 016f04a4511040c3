"""The input of a Direct Assessment study: sources, system outputs and optional references."""

import hashlib
import json
import random
from collections.abc import Sequence
from dataclasses import dataclass

from g2tk.errors import Error
from g2tk.io import get_display_name, read_columns
from g2tk.metrics.casing import check_casing

# The description of each rating from 0 to 6, after Appendix H of Zhu et al. 2023.
RATING_SCALE = (
    "Nothing of the source is translated.",
    "A word or two are right.",
    "Some words or phrases are right.",
    "Some information comes across, but important connections are missing.",
    "The meaning comes across, with some minor problems.",
    "Only a slight mistake.",
    "No mistake that matters.",
)


@dataclass(frozen=True)
class AssessmentData:
    """Line-aligned columns, and the 0-based indices of the lines to rate."""

    sources: list[str]
    references: list[str] | None
    system_names: list[str]
    system_outputs: list[list[str]]
    sample_indices: list[int]
    seed: int

    def compute_checksums(self) -> dict[str, str]:
        """Return the SHA-256 of each part that raters see. System order and system names do not affect it."""
        parts = {
            "source": self.sources,
            "reference": self.references,
            "systems": sorted(self.system_outputs),
            "sample": [self.sample_indices, self.seed],
        }
        return {key: hashlib.sha256(json.dumps(part).encode()).hexdigest() for key, part in parts.items()}

    def select_sample(self, column: Sequence[str]) -> list[str]:
        """Return the lines of `column` that are rated."""
        return [column[index] for index in self.sample_indices]


def read_assessment_data(
    source_path: str,
    reference_path: str | None,
    system_paths: Sequence[str],
    system_names: Sequence[str],
    sample_size: int | None,
    seed: int,
    lowercase: bool,
) -> AssessmentData:
    """Read the files of a study and sample the lines to rate.

    Args:
        source_path: The source file. Its empty lines are never sampled.
        reference_path: The reference that raters see, or None.
        system_paths: One output file per system.
        system_names: One name per system.
        sample_size: The maximum number of lines to rate, or None for all.
        seed: Seed of the sample.
        lowercase: Whether to lowercase the outputs and the reference.

    Raises:
        Error: The line counts differ, the systems differ in casing, or the source is empty.
    """
    reference_paths = [reference_path] if reference_path else []
    sources, *columns = read_columns(source_path, *system_paths, *reference_paths)
    if lowercase:
        columns = [[line.lower() for line in column] for column in columns]
    references = columns.pop() if reference_path else None
    check_casing(
        dict(zip(map(get_display_name, system_paths), columns, strict=True)),
        "Raters could identify the systems by their casing. Add --lowercase to show all outputs in lower case.",
    )
    indices = [index for index, source in enumerate(sources) if source]
    if not indices:
        raise Error(f"--src {get_display_name(source_path)} is empty, so there are no lines to rate")
    rng = random.Random(seed)
    indices.sort(key=lambda _: rng.random())  # Unlike `shuffle`, `random` is stable across Python versions.
    return AssessmentData(sources, references, list(system_names), columns, sorted(indices[:sample_size]), seed)

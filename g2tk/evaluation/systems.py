"""Load and validate the outputs of systems, with their references and metrics."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from g2tk.errors import Error, UsageError
from g2tk.files import StrPath
from g2tk.io import get_display_name, read_columns
from g2tk.metrics.casing import check_casing
from g2tk.metrics.metric import Metric, MetricSettings
from g2tk.metrics.registry import load_metric


@dataclass(frozen=True)
class Systems:
    """Line-aligned system outputs, references and sources, with the metrics that score them."""

    names: list[str]
    outputs: list[list[str]]
    reference_names: list[str]
    references: list[list[str]]
    sources: list[str]  # Empty if no source file was given.
    metrics: dict[str, Metric]

    @classmethod
    def from_files(
        cls,
        output_paths: Sequence[StrPath],
        reference_paths: Sequence[StrPath],
        metric_names: Sequence[str],
        settings: MetricSettings,
        source_path: StrPath | None = None,
    ) -> Self:
        """Read the files and load the metrics.

        Args:
            output_paths: One file for each system.
            reference_paths: The reference files.
            metric_names: Keys of `METRICS`.
            settings: The scoring options.
            source_path: The file that was translated, if it is needed.

        Raises:
            UsageError: If `settings` both ignores and compares letter case.
            Error: If the files differ in line count or casing, a reference file is empty, or a line exceeds a
                metric's `max_words`.
        """
        if settings.lowercase and settings.case_sensitive:
            raise UsageError("give --lowercase or --case-sensitive, not both")
        source_paths = [source_path] if source_path else []
        columns = read_columns(*output_paths, *reference_paths, *source_paths)
        sources = columns.pop() if source_path else []
        outputs, references = columns[: len(output_paths)], columns[len(output_paths) :]
        names = list(map(get_display_name, output_paths))
        reference_names = list(map(get_display_name, reference_paths))
        for name, reference in zip(reference_names, references, strict=True):
            if not any(reference):
                raise Error(f"{name} is empty, so there is nothing to score against")
        if not settings.lowercase and not settings.case_sensitive:
            hint = "Add --lowercase to ignore case, or --case-sensitive to compare it."
            check_casing(dict(zip(names + reference_names, columns, strict=True)), hint)
        metrics = {name: load_metric(name, settings, references) for name in metric_names}
        systems = cls(names, outputs, reference_names, references, sources, metrics)
        for metric in metrics.values():
            if metric.max_words:
                systems.check_lengths(metric.max_words, metric.label, ", or leave it out of --metrics")
        return systems

    def check_lengths(self, max_words: int, consumer: str, hint_suffix: str) -> None:
        """Check the length of every output and reference line.

        Args:
            max_words: The maximum number of words in a line.
            consumer: What has that limit, for the error message.
            hint_suffix: A clause that is appended to the message's hint.

        Raises:
            Error: If a line has more than `max_words` words.
        """
        for name, column in zip(self.names + self.reference_names, self.outputs + self.references, strict=True):
            for line_number, line in enumerate(column, 1):
                word_count = line.count(" ") + 1
                if word_count > max_words:
                    raise Error(
                        f"{name}, line {line_number}: {consumer} takes at most {max_words} words a line, "
                        f"not {word_count}. Put one sentence on each line{hint_suffix}."
                    )

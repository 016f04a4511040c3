"""Decode and rescore files one chunk at a time, and read and write Marian's n-best format."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice

from g2tk.decoding.model_translator import Translation
from g2tk.decoding.translator import Translator
from g2tk.errors import Error
from g2tk.files import StrPath
from g2tk.io import (
    check_line_counts,
    check_output_paths,
    get_display_name,
    iter_parallel_chunks,
    open_writer,
    read_lines,
)

_N_BEST_SEPARATOR = " ||| "
_N_BEST_SEPARATOR_PATTERN = re.compile(r"(?<![^ ])\|\|\|(?![^ ])")
_N_BEST_CHUNK_SIZE = 4096


@dataclass
class DecodingStatistics:
    line_count: int = 0
    seconds: float = 0.0  # Without loading the model.
    step_count: int = 0
    edit_count: int = 0

    def to_json(self) -> dict[str, float]:
        """Return the object that `decode --stats` prints."""
        return {
            "lines": self.line_count,
            "seconds": round(self.seconds, 3),
            "mean_rounds": round(self.step_count / max(1, self.line_count), 3),
            "mean_edits": round(self.edit_count / max(1, self.line_count), 3),
        }


def _format_n_best_entry(line_index: int, translation: Translation) -> str:
    fields = str(line_index), translation.text, f"F0= {translation.log_probability:.6f}", f"{translation.score:.6f}"
    return _N_BEST_SEPARATOR.join(fields)


def decode_files(
    translator: Translator,
    source_paths: Sequence[StrPath],
    output_path: StrPath,
    constraint_paths: Mapping[str, StrPath],
    prefix: str | None,
    n_best: bool,
    trace_path: StrPath | None,
) -> DecodingStatistics:
    """Translate `source_paths` into `output_path`.

    Args:
        translator: The loaded models.
        source_paths: Files that are read one after another.
        output_path: It gets a line for each source line, or with `n_best` an n-best list.
        constraint_paths: The line-aligned file for `prefix`, `draft` or `keep`.
        prefix: A prefix for every non-empty line.
        n_best: Whether to write all hypotheses.
        trace_path: Where to write an edit model's iterations.
    """
    options = {**constraint_paths, "prefix": prefix or constraint_paths.get("prefix"), "trace": trace_path}
    translator.check_options(name for name, value in options.items() if value)
    parallel_paths = list(constraint_paths.values())
    check_output_paths([output_path, *filter(None, [trace_path])], source_paths)  # This also covers standard input.
    check_line_counts(source_paths, parallel_paths)
    statistics = DecodingStatistics()
    with ExitStack() as stack:
        write_output = stack.enter_context(open_writer(output_path))
        write_trace = stack.enter_context(open_writer(trace_path)) if trace_path else None
        for sources, *columns in iter_parallel_chunks(source_paths, parallel_paths):
            start_time = time.perf_counter()
            constraints = dict(zip(constraint_paths, columns, strict=True))
            if prefix:
                constraints["prefix"] = [prefix if line else "" for line in sources]
            translations = translator.search_lines(sources, constraints, n_best, bool(trace_path))
            best_translations = [ranked[0] for ranked in translations]
            if n_best:
                indexed_lists = enumerate(translations, statistics.line_count)
                write_output(_format_n_best_entry(index, item) for index, ranked in indexed_lists for item in ranked)
            else:
                write_output(best.text for best in best_translations)
            if write_trace:
                for number, best in enumerate(best_translations, statistics.line_count + 1):
                    write_trace([f"line {number}", *(f"  {step}" for step in best.trace), f"  output: {best.text}"])
            statistics.line_count += len(sources)
            statistics.step_count += sum(best.step_count for best in best_translations)
            statistics.edit_count += sum(best.edit_count for best in best_translations)
            statistics.seconds += time.perf_counter() - start_time
    return statistics


def rescore_pairs(translator: Translator, source_path: StrPath, target_path: StrPath) -> Iterator[list[str]]:
    """Yield chunks of formatted log-probabilities, one for each pair of lines of `source_path` and `target_path`."""
    check_line_counts([source_path], [target_path])
    for sources, targets in iter_parallel_chunks([source_path], [target_path]):
        yield [f"{score:.6f}" for score in translator.rescore(sources, targets)]


def rescore_n_best(
    translator: Translator, source_path: StrPath, n_best_path: StrPath, feature: str
) -> Iterator[list[str]]:
    """Yield chunks of the entries of `n_best_path`, each with its log-probability as the new `feature`.

    Raises:
        Error: An entry is malformed, or refers to a line that `source_path` lacks.
    """
    sources = list(read_lines(source_path))
    numbered_entries = enumerate(read_lines(n_best_path), 1)
    while chunk := list(islice(numbered_entries, _N_BEST_CHUNK_SIZE)):
        rows = []
        for line_number, entry in chunk:
            fields = [field.strip() for field in _N_BEST_SEPARATOR_PATTERN.split(entry)]
            if len(fields) < 4 or not fields[0].isdecimal() or int(fields[0]) >= len(sources):
                raise Error(
                    f"{get_display_name(n_best_path)}, line {line_number}: expected "
                    "`N ||| text ||| features ||| score` "
                    f"with N below {len(sources)}, the line count of {get_display_name(source_path)}. "
                    "`decode --n-best` writes that."
                )
            rows.append(fields)
        scores = translator.rescore([sources[int(fields[0])] for fields in rows], [fields[1] for fields in rows])
        for fields, score in zip(rows, scores, strict=True):
            # Marian writes alignments and word scores before the features, and Moses writes alignments last.
            feature_index = max((index for index in range(2, len(fields)) if "=" in fields[index]), default=-2)
            fields[feature_index] += f" {feature}= {score:.6f}"
        yield list(map(_N_BEST_SEPARATOR.join, rows))

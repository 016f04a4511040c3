"""The report's data from a model directory: training curve, speed-quality trade-off and edit traces."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from g2tk.decoding.model_translator import ModelTranslator
from g2tk.metrics.metric import MetricSettings, sum_statistics
from g2tk.metrics.registry import load_metric
from g2tk.storage.model_directory import ModelDirectory
from g2tk.subsampling import select_evenly_spaced

_MAX_DECODED_LINES = 200
_MAX_TRACED_LINES = 12


class ValidationPoint(NamedTuple):
    minutes: float
    dev_bleu: float
    training_loss: float


class DecodingTrial(NamedTuple):
    parameter_value: int
    milliseconds_per_line: float
    bleu: float


@dataclass(frozen=True)
class ModelAnalysis:
    validations: list[ValidationPoint]
    parameter_name: str  # The decoding setting that the trials vary, such as beam_size.
    decoded_line_count: int
    trials: list[DecodingTrial]
    traces: dict[int, list[str]]  # By 1-based line number.


def analyze_model(
    path: str, sources: Sequence[str], references: Sequence[Sequence[str]], metric_settings: MetricSettings
) -> ModelAnalysis:
    """Read a model's training log, and decode evenly spaced lines at several speed-quality settings.

    Args:
        path: The model directory.
        sources: The source lines of the test set.
        references: The lines of each reference file.
        metric_settings: The settings of BLEU.

    Raises:
        Error: `path` is not a valid model directory.
    """
    directory = ModelDirectory(path)
    translator = ModelTranslator.from_directory(directory, directory.load_config(), {})
    line_indices = select_evenly_spaced(len(sources), _MAX_DECODED_LINES)
    line_count = len(line_indices)
    sample_sources = [sources[index] for index in line_indices]
    sample_references = [[column[index] for index in line_indices] for column in references]
    bleu = load_metric("bleu", metric_settings, sample_references)

    parameter_name, parameter_values = translator.search_settings.speed_quality_parameter
    translator.translate_lines(sample_sources[:1])  # Warm-up, so that the first trial is not slower.
    trials = []
    for value in parameter_values:
        start_time = time.perf_counter()
        outputs = translator.with_settings({parameter_name: value}).translate_lines(sample_sources)
        milliseconds_per_line = 1000 * (time.perf_counter() - start_time) / line_count
        trials.append(
            DecodingTrial(
                value, milliseconds_per_line, bleu.compute_score(sum_statistics(bleu.compute_statistics(outputs)))
            )
        )

    traces = {}
    if "trace" in translator.search_settings.supported_options:
        hypotheses = [n_best[0] for n_best in translator.search_lines(sample_sources, {}, trace=True)]
        candidates = [index for index, source in enumerate(sample_sources) if source]
        candidates.sort(key=lambda index: -hypotheses[index].step_count)
        stride = max(1, len(candidates) // _MAX_TRACED_LINES)
        for index in sorted(candidates[::stride][:_MAX_TRACED_LINES]):
            traces[line_indices[index] + 1] = [
                *hypotheses[index].trace,
                f"output: {hypotheses[index].text}",
                *(f"reference: {column[index]}" for column in sample_references if column[index]),
            ]

    validations = [
        ValidationPoint(event["seconds"] / 60, event["dev_bleu"], sum(event["losses"].values()))
        for event in directory.load_validation_events()
    ]
    return ModelAnalysis(validations, parameter_name, line_count, trials, traces)

"""Validate weights by decoding the dev set as a user would, and tune the search settings on it."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from g2tk.decoding.model_translator import ModelTranslator
from g2tk.decoding.settings import SEARCH_SETTINGS_CLASSES, DecodeSettings
from g2tk.metrics.metric import MetricSettings, Statistics, sum_statistics
from g2tk.metrics.registry import load_metric
from g2tk.models.onnx_graph import OnnxGraph
from g2tk.runtime.base import DeviceTensor, Runtime
from g2tk.runtime.factory import create_runtime
from g2tk.settings import Overrides, SettingValue, build_settings
from g2tk.storage.model_config import ModelConfig, StateDict
from g2tk.subsampling import select_evenly_spaced
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.parallel_corpus import ParallelCorpus
from g2tk.training.settings import RunSettings, TrainingSettings

_PRIOR_MATCH_COUNT = 100


class _TuningInterruptedError(Exception):
    pass


class _InterruptibleRuntime:
    """A `Runtime` that raises between two steps of a search once `should_continue` returns False."""

    def __init__(self, runtime: Runtime, should_continue: Callable[[], bool]) -> None:
        self.runtime = runtime
        self.should_continue = should_continue
        self.worker_count = runtime.worker_count

    def run_function(self, name: str, *inputs: Any) -> list[Any]:
        if not self.should_continue():
            raise _TuningInterruptedError
        return self.runtime.run_function(name, *inputs)

    def to_numpy(self, tensor: DeviceTensor) -> np.ndarray:
        return self.runtime.to_numpy(tensor)

    def find_topk(self, probs: DeviceTensor, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.runtime.find_topk(probs, k)


class Validator:
    """Scores lower-cased BLEU on evenly spaced lines of `dev_corpus`, for the model with this `config`."""

    def __init__(
        self,
        dev_corpus: ParallelCorpus,
        config: ModelConfig,
        vocabulary: Vocabulary,
        graphs: Mapping[str, OnnxGraph],
        run: RunSettings,
    ) -> None:
        max_line_count = build_settings(TrainingSettings, config.training_settings).valid_lines
        indices = set(select_evenly_spaced(dev_corpus.pair_count, max_line_count))
        self.sources, references = zip(
            *(pair for index, pair in enumerate(dev_corpus) if index in indices), strict=True
        )
        self.config = config
        self.vocabulary = vocabulary
        self.graphs = graphs
        self.search_settings_class = SEARCH_SETTINGS_CLASSES[config.architecture.decoding_kind]
        self._bleu = load_metric("bleu", MetricSettings(lowercase=True), [references])
        self._decode_settings = DecodeSettings(run.device, run.devices, run.cpu_threads)

    def _create_runtime(self, weights: StateDict) -> Runtime:
        device = self._decode_settings.select_device()
        return create_runtime(self.config, weights, lambda: self.graphs, device, self._decode_settings)

    def _compute_statistics(self, runtime: Runtime, overrides: Overrides) -> Statistics:
        search_settings = build_settings(self.search_settings_class, overrides)
        translator = ModelTranslator(self.config, self.vocabulary, runtime, search_settings, self._decode_settings)
        return sum_statistics(self._bleu.compute_statistics(translator.translate_lines(self.sources)))

    def compute_bleu(self, weights: StateDict) -> float:
        """Return the dev BLEU of `weights` with a fast search."""
        statistics = self._compute_statistics(
            self._create_runtime(weights), self.search_settings_class.validation_overrides
        )
        # Sentence-level BLEU of the summed counts is not 0 for a dev set of very short lines.
        return self._bleu.compute_sentence_score(statistics)

    def estimate_noise(self, bleu: float) -> float:
        """Return about two standard errors of the difference between two checkpoints that score near `bleu`."""
        return 6 * (max(0, min(bleu, 100 - bleu)) / len(self.sources)) ** 0.5

    def _compute_smoothed_bleu(self, statistics: Statistics) -> float:
        """Few 3-gram and 4-gram matches are mostly noise, so each precision is shrunk to the trend of the two below."""
        hypothesis_length, reference_length, *counts = statistics
        matches, totals = counts[:4], counts[4:]
        for n in (2, 3):
            if matches[n - 1]:
                trend = min(1, (matches[n - 1] / totals[n - 1]) ** 2 / (matches[n - 2] / totals[n - 2]))
                matches[n] = totals[n] * (matches[n] + _PRIOR_MATCH_COUNT) / (totals[n] + _PRIOR_MATCH_COUNT / trend)
        return self._bleu.compute_sentence_score([hypothesis_length, reference_length, *matches, *totals])

    def tune_search(
        self, weights: StateDict, should_continue: Callable[[], bool], previous_settings: Overrides
    ) -> tuple[dict[str, SettingValue], float | None]:
        """Return the best search settings for `weights` and their BLEU, or None if no trial was completed.

        It tries one setting at a time, and stops when `should_continue` returns False. The `previous_settings` of an
        earlier tuning, if there are any, are then returned in place of a partial result.
        """
        grid, min_gains = self.search_settings_class.tuning_grid, self.search_settings_class.min_bleu_gain
        best_settings: dict[str, SettingValue] = {name: values[0] for name, values in grid.items()}
        best_statistics = None
        try:
            runtime = _InterruptibleRuntime(self._create_runtime(weights), should_continue)
            best_statistics = self._compute_statistics(runtime, best_settings)
            for name, values in grid.items():
                for value in values[1:]:
                    statistics = self._compute_statistics(runtime, best_settings | {name: value})
                    required_bleu = self._compute_smoothed_bleu(best_statistics) + min_gains.get(name, 0)
                    if self._compute_smoothed_bleu(statistics) > required_bleu:
                        best_settings, best_statistics = best_settings | {name: value}, statistics
        except _TuningInterruptedError:
            if previous_settings:
                return dict(previous_settings), None
        return best_settings, self._bleu.compute_sentence_score(best_statistics) if best_statistics else None

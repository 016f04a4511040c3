"""The translator that `g2tk.load` returns: one model or several, with their own search or with MBR decoding."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

from g2tk.decoding.direction import Direction, reject_opposite_directions
from g2tk.decoding.inventory import Inventory
from g2tk.decoding.model_translator import Constraints, ModelTranslator, Translation, build_ensemble
from g2tk.decoding.settings import SEARCH_SETTINGS_CLASSES, DecodeSettings, MbrSettings
from g2tk.errors import UsageError
from g2tk.files import StrPath
from g2tk.io import normalize_line
from g2tk.runtime.factory import RuntimeSettings
from g2tk.settings import (
    Overrides,
    apply_overrides,
    build_settings,
    get_setting_specs,
    parse_weights,
    validate_overrides,
)
from g2tk.storage.model_config import ModelConfig
from g2tk.storage.model_directory import ModelDirectory

_CONSTRAINT_NAMES = ("prefix", "draft", "keep")
_DEFAULT_MBR_CANDIDATES = 32  # For each of several models that cannot share one beam search.
_MAX_MBR_CANDIDATES_IN_MEMORY = 1 << 14


class Translator:
    """Its methods raise `Error` for invalid input or settings, and `TypeError` for a line that is no `str`."""

    def __init__(self, models: Sequence[ModelTranslator], mbr_settings: MbrSettings) -> None:
        self._models = models
        self.mbr_settings = mbr_settings
        self.weights = parse_weights(mbr_settings.weights, len(models), "--weights", "--model")
        ensemble = build_ensemble(models, self.weights) if (mbr_settings.mbr or 1) == 1 else None
        self.members = [ensemble] if ensemble else models  # Each runs its own search.
        self.candidate_count = mbr_settings.mbr or (1 if len(self.members) == 1 else _DEFAULT_MBR_CANDIDATES)
        self.dropped_words = Counter[str]()  # Words that the inventory has removed from 1-best output.

    @classmethod
    def from_directories(cls, paths: StrPath | Sequence[StrPath], **settings: object) -> "Translator":
        """Load the model directories `paths`. Each of `settings` goes to the models that it applies to."""
        paths = [paths] if isinstance(paths, str | os.PathLike) else paths
        directories = [ModelDirectory(os.path.expanduser(path)) for path in paths]
        if not directories:
            raise UsageError("the list of models is empty")
        configs = [directory.load_config() for directory in directories]
        overrides = _validate_settings(settings, configs)
        models = [ModelTranslator.from_directory(*pair, overrides) for pair in zip(directories, configs, strict=True)]
        if len(models) > 1:
            pairs = zip(directories, models, strict=True)
            reject_opposite_directions(
                [Direction.from_vocabulary(str(item.path), model.vocabulary) for item, model in pairs]
            )
        return cls(_apply_inventory(models, overrides), build_settings(MbrSettings, overrides))

    def _with_settings(self, settings: Mapping[str, object]) -> "Translator":
        """Return a translator that shares the loaded models, with the search `settings`."""
        if not settings:
            return self
        overrides = _validate_settings(settings, [model.config for model in self._models])
        if fixed_names := overrides.keys() & get_setting_specs(RuntimeSettings).keys():
            raise UsageError(f"{min(fixed_names)} is fixed when a model is loaded. Pass it to g2tk.load.")
        models = _apply_inventory([model.with_settings(overrides) for model in self._models], overrides)
        translator = Translator(models, apply_overrides(self.mbr_settings, overrides))
        translator.dropped_words = self.dropped_words
        return translator

    def translate(self, sources: Iterable[str], **options: Any) -> list[str]:
        """Return one translation for each of `sources`.

        `options` are `prefix`, `draft` or `keep`, with a line for each source, and search settings for this call.
        """
        constraints = {name: options.pop(name) for name in _CONSTRAINT_NAMES if options.get(name) is not None}
        return [ranked[0].text for ranked in self._with_settings(options).search_lines(sources, constraints)]

    def n_best(self, sources: Iterable[str], **options: Any) -> list[list[Translation]]:
        """Return up to `beam_size` translations for each of `sources`, best first. `options` are as in `translate`."""
        constraints = {name: options.pop(name) for name in _CONSTRAINT_NAMES if options.get(name) is not None}
        return self._with_settings(options).search_lines(sources, constraints, n_best=True)

    def stream(self, sources: Iterable[str], block: int = 4096, **settings: object) -> Iterator[str]:
        """Yield a translation for each of `sources`, holding `block` lines at a time, with the search `settings`."""
        _reject_string(sources)
        if block < 1:
            raise UsageError(f"block must be at least 1, not {block}")
        translator, remaining_sources = self._with_settings(settings), iter(sources)
        while chunk := list(islice(remaining_sources, block)):
            yield from translator.translate(chunk)

    def rescore(self, sources: Iterable[str], targets: Iterable[str]) -> list[float]:
        """Return the natural logarithm of the probability of each of `targets`, given that line of `sources`."""
        if len(self.members) > 1:
            raise UsageError("rescoring needs one model, or several autoregressive ones with one vocabulary")
        return self.members[0].score_lines(_normalize_lines(sources), _normalize_lines(targets))

    def check_options(self, names: Iterable[str]) -> None:
        """Raise `UsageError` if a model does not support one of `names`: `prefix`, `draft`, `keep` or `trace`."""
        for name in names:
            for member in self.members:
                if name not in member.search_settings.supported_options:
                    raise UsageError(f"--{name} does not apply to a {member.config.arch} model")

    def search_lines(
        self,
        sources: Iterable[str],
        constraints: Mapping[str, Iterable[str]],
        n_best: bool = False,
        trace: bool = False,
    ) -> list[list[Translation]]:
        """Return the distinct translations of each of `sources` under `constraints`, best first.

        Without `n_best` there is one for each. With `trace`, each has the edits that led to it.
        """
        self.check_options([*constraints, "trace"] if trace else constraints)
        source_lines = _normalize_lines(sources)
        constraint_lines = {name: _normalize_lines(lines) for name, lines in constraints.items()}
        for name, lines in constraint_lines.items():
            if len(lines) != len(source_lines):
                raise ValueError(f"{name} has {len(lines)} lines, but sources has {len(source_lines)}")
        if self.candidate_count == len(self.members) == 1:
            results = self.members[0].search_lines(source_lines, constraint_lines, n_best, trace)
            translations = list(map(_remove_duplicates, results))
        else:
            translations = []
            chunk_size = max(1, _MAX_MBR_CANDIDATES_IN_MEMORY // (self.candidate_count * len(self.members)))
            for start in range(0, len(source_lines), chunk_size):
                chunk = slice(start, start + chunk_size)
                chunk_constraints = {name: lines[chunk] for name, lines in constraint_lines.items()}
                for ranked in self._decode_mbr(source_lines[chunk], chunk_constraints, trace):
                    translations.append(ranked if n_best else ranked[:1])
        self.dropped_words.update(word for ranked in translations for word in ranked[0].dropped_words)
        return translations

    def describe_dropped_words(self) -> str | None:
        """Return a message that counts the words that the inventory has removed so far, if there are any."""
        if not self.dropped_words:
            return None
        examples = ", ".join(f"{word} ({count:,})" for word, count in self.dropped_words.most_common(5))
        return f"Dropped words that are not in --inventory: {self.dropped_words.total():,}, most often {examples}"

    def _decode_mbr(self, sources: list[str], constraints: Constraints, trace: bool) -> Iterator[list[Translation]]:
        """Use each model's 1-best output and samples as pseudo-references. Other n-best entries have weight 0."""
        from g2tk.decoding.mbr import rank_by_expected_utility

        n_best_lists = [member.search_lines(sources, constraints, True, trace) for member in self.members]
        sample_lists = [
            member.sample_lines(sources, constraints, self.candidate_count - 1, trace) for member in self.members
        ]
        for index in range(len(sources)):
            entries: list[tuple[Translation, float, bool]] = []
            for member_weight, n_best, samples in zip(self.weights, n_best_lists, sample_lists, strict=True):
                best, *others = n_best[index]
                weight = member_weight / (1 + len(samples[index]))
                entries.append((best, weight, False))
                entries += [(sample, weight, True) for sample in samples[index]]
                entries += [(other, 0, False) for other in others]
            candidates, candidate_weights, is_sample = zip(*entries, strict=True)
            texts = [candidate.text for candidate in candidates]
            yield [
                candidates[i] for i in rank_by_expected_utility(texts, candidate_weights, is_sample, self.mbr_settings)
            ]


def _validate_settings(settings: Mapping[str, object], configs: Sequence[ModelConfig]) -> Overrides:
    search_classes = [SEARCH_SETTINGS_CLASSES[config.architecture.decoding_kind] for config in configs]
    owner = f"a {' or '.join(dict.fromkeys(config.arch for config in configs))} model"
    return validate_overrides(settings, [DecodeSettings, MbrSettings, *search_classes], owner)


def _apply_inventory(models: list[ModelTranslator], overrides: Overrides) -> list[ModelTranslator]:
    """Restrict all `models` to the inventory file in `overrides`. It is read once, because it can be a pipe."""
    if "inventory" not in overrides:
        return models
    from g2tk.corpus.lexicon import read_glosses

    words = read_glosses(str(overrides["inventory"]))
    return [replace(model, inventory=Inventory(words, model.vocabulary)) for model in models]


def _remove_duplicates(translations: list[Translation]) -> list[Translation]:
    first_by_text: dict[str, Translation] = {}
    for translation in translations:
        first_by_text.setdefault(translation.text, translation)
    return list(first_by_text.values())


def _reject_string(lines: Iterable[str]) -> None:
    if isinstance(lines, str | bytes):
        raise TypeError("expected a list of lines, not one string")


def _normalize_lines(lines: Iterable[str]) -> list[str]:
    _reject_string(lines)
    normalized_lines = []
    for index, line in enumerate(lines):
        if not isinstance(line, str):
            raise TypeError(f"expected str at index {index}, not {type(line).__name__}")
        normalized_lines.append(normalize_line(line))
    return normalized_lines

"""Translate with one loaded model: encode lines, run the model's search, and detokenize the hypotheses."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice
from pkgutil import resolve_name

import numpy as np

from g2tk.architectures import DecodingKind
from g2tk.decoding.base import Hypothesis, Search, SearchInput
from g2tk.decoding.batching import map_in_batches
from g2tk.decoding.inventory import Inventory
from g2tk.decoding.scoring import score_targets
from g2tk.decoding.segmentation import distribute_words, split_source
from g2tk.decoding.settings import SEARCH_SETTINGS_CLASSES, DecodeSettings, SearchSettings
from g2tk.decoding.trace import format_trace
from g2tk.decoding.user_words import UserWords
from g2tk.errors import Error, UsageError
from g2tk.runtime.base import Runtime
from g2tk.runtime.ensemble import EnsembleRuntime
from g2tk.runtime.factory import create_runtime
from g2tk.settings import Overrides, apply_overrides, build_settings, validate_overrides
from g2tk.special_tokens import UNK_ID
from g2tk.storage.model_config import ModelConfig
from g2tk.storage.model_directory import ModelDirectory
from g2tk.text.vocabulary import EncodedSource, Vocabulary

type Constraints = Mapping[str, Sequence[str]]  # `prefix`, `draft` or `keep`, each with a line for each source line.

# Each kind's `Search`, as MODULE:FUNCTION in this package. Only the one in use is imported, for a faster start.
SEARCHES = {
    DecodingKind.AUTOREGRESSIVE: "beam_search:search_autoregressive",
    DecodingKind.ITERATIVE_REFINEMENT: "iterative_refinement:refine_source",
    DecodingKind.REORDER_AND_REFINE: "iterative_refinement:reorder_and_refine",
    DecodingKind.DIFFUSION: "diffusion_sampling:sample_diffusion",
}
MAX_UNSEGMENTED_LENGTH = 2048  # Tokens in a line to rescore, a prefix or a draft.
_OUTPUT_LENGTH_MARGIN = 5  # Tokens that are added to each maximum output length, for very short sources.
_NOMINAL_BEAM_SIZE = 4  # With more samples than this for each input, batches get proportionally smaller.
_NO_USER_WORDS = UserWords()


@dataclass(frozen=True)
class Translation:
    text: str
    log_probability: float = 0.0
    score: float = 0.0  # The value that the search ranked it by.
    step_count: int = 0
    edit_count: int = 0
    trace: Sequence[str] = ()
    dropped_words: Sequence[str] = ()  # Words that were removed because the inventory lacks them.


@dataclass(frozen=True)
class _Segment:
    """A line, or a part of a long line, with the user's words for it."""

    source: EncodedSource
    user_words: UserWords
    search_input: SearchInput


@dataclass(frozen=True)
class ModelTranslator:
    """Its methods take normalized lines."""

    config: ModelConfig
    vocabulary: Vocabulary
    runtime: Runtime
    search_settings: SearchSettings
    decode_settings: DecodeSettings
    inventory: Inventory | None = None

    def __post_init__(self) -> None:
        if self.tag and self.tag not in self.vocabulary.tag_ids:
            known_tags = " ".join(self.vocabulary.tag_ids) or "none"
            raise UsageError(f"--tag {self.tag}: this model was not trained with it. Its tags: {known_tags}")

    @property
    def tag(self) -> str | None:
        return self.search_settings.tag and f"<{self.search_settings.tag.casefold().strip('<> ')}>"

    @classmethod
    def from_directory(cls, directory: ModelDirectory, config: ModelConfig, overrides: Overrides) -> "ModelTranslator":
        """Load the model in `directory`, which has this `config`. `overrides` replace the settings tuned in training.

        Raises:
            Error: A file is corrupt.
            UsageError: The device or precision in `overrides` is not available.
        """
        decode_settings = build_settings(DecodeSettings, overrides)
        device = decode_settings.select_device()
        if decode_settings.precision == "int8" and not config.graphs:
            raise UsageError(f"--precision int8 does not apply to a {config.arch} model")
        weights, metadata = directory.load_weights()
        vocabulary = directory.load_vocabulary()
        settings_class = SEARCH_SETTINGS_CLASSES[config.architecture.decoding_kind]
        with directory.report_corruption():
            runtime = create_runtime(config, weights, partial(directory.load_graphs, config), device, decode_settings)
            if unexpected_names := metadata.search.keys() - settings_class.tuning_grid.keys():  # It could name a file.
                raise ValueError(f"it has the search setting {min(unexpected_names)}, which training does not tune")
            tuned_settings = validate_overrides(metadata.search, [settings_class], "this model")
        search_settings = build_settings(settings_class, {**tuned_settings, **overrides})
        return cls(config, vocabulary, runtime, search_settings, decode_settings)

    def with_settings(self, overrides: Overrides) -> "ModelTranslator":
        """Return a translator that shares this one's runtime, with the search settings or batch size in `overrides`."""
        return replace(
            self,
            search_settings=apply_overrides(self.search_settings, overrides),
            decode_settings=apply_overrides(self.decode_settings, overrides),
        )

    def translate_lines(self, sources: Sequence[str]) -> list[str]:
        """Return the best translation of each of `sources`."""
        return [translations[0].text for translations in self.search_lines(sources, {})]

    def search_lines(
        self, sources: Sequence[str], constraints: Constraints, n_best: bool = False, trace: bool = False
    ) -> list[list[Translation]]:
        """Return the translations of each of `sources` under `constraints`, best first: only one without `n_best`.

        Raises:
            Error: A constraint is too long, or has a word that the inventory lacks.
        """
        line_segments, inputs = self._prepare_inputs(sources, constraints, trace)
        hypotheses = self._run_batches(self._bind_search(self.search_settings, n_best), inputs)
        if not n_best:
            hypotheses = [ranked[:1] for ranked in hypotheses]
        return self._build_translations(line_segments, hypotheses, constraints)

    def sample_lines(
        self, sources: Sequence[str], constraints: Constraints, sample_count: int, trace: bool
    ) -> list[list[Translation]]:
        """Return `sample_count` sampled translations of each of `sources` under `constraints`."""
        if not sample_count:
            return [[] for _ in sources]
        line_segments, inputs = self._prepare_inputs(sources, constraints, trace)
        search_count = -(-sample_count // self.search_settings.max_samples_per_search)
        samples_per_search = -(-sample_count // search_count)
        search = self._bind_search(
            self.search_settings.get_mbr_sampling_settings(samples_per_search), samples_per_search > 1
        )
        repeated_inputs = [replace(item, sample_index=index + 1) for item in inputs for index in range(search_count)]
        results = self._run_batches(search, repeated_inputs, samples_per_search)
        samples = (ranked[:samples_per_search] for ranked in results)
        hypotheses = [list(chain(*islice(samples, search_count)))[:sample_count] for _ in inputs]
        return self._build_translations(line_segments, hypotheses, constraints)

    def score_lines(self, sources: Sequence[str], targets: Sequence[str]) -> list[float]:
        """Return the log-probability of each of `targets`, given that line of `sources`.

        Raises:
            UsageError: The model is not autoregressive.
            Error: A line has more than `MAX_UNSEGMENTED_LENGTH` tokens.
        """
        if not self.config.architecture.is_autoregressive:
            raise UsageError(f"a {self.config.arch} model defines no probability of a whole sentence")
        inputs = []
        for source_line, target_line in zip(sources, targets, strict=True):
            source = self.vocabulary.encode_source(source_line, self.tag)
            target_ids = self.vocabulary.encode_target(target_line, source.get_placeholders())
            _check_length(len(target_ids), target_line)
            _check_length(len(source.token_ids), source_line)
            inputs.append(SearchInput(source.token_ids, len(target_ids), self.vocabulary.attachment_masks, target_ids))
        non_empty_inputs = [item for item in inputs if item.source_ids]
        scores = iter(self._run_batches(partial(score_targets, self.runtime), non_empty_inputs))
        # An empty source has only the empty translation.
        return [next(scores) if item.source_ids else float("-inf") if item.prefix_ids else 0.0 for item in inputs]

    def _bind_search(
        self, settings: SearchSettings, n_best: bool
    ) -> Callable[[list[SearchInput]], list[list[Hypothesis]]]:
        search: Search = resolve_name(f"{__package__}.{SEARCHES[self.config.architecture.decoding_kind]}")
        return partial(search, self.runtime, settings=settings, n_best=n_best)

    def _run_batches[T](
        self,
        process_batch: Callable[[list[SearchInput]], list[T]],
        inputs: Sequence[SearchInput],
        sample_count: int = 1,
    ) -> list[T]:
        batch_size = self.decode_settings.mini_batch * _NOMINAL_BEAM_SIZE // max(_NOMINAL_BEAM_SIZE, sample_count)
        return map_in_batches(process_batch, inputs, max(1, batch_size), self.runtime.worker_count)

    def _prepare_inputs(
        self, sources: Sequence[str], constraints: Constraints, trace: bool
    ) -> tuple[list[list[_Segment]], list[SearchInput]]:
        """Return the segments of each line, and the search inputs of all segments."""
        if self.inventory:
            for name, lines in constraints.items():
                self.inventory.check_words(f"--{name}", (word for line in lines for word in line.split()))
        line_segments, tag = [], self.tag
        for index, line in enumerate(sources):
            parts = list(split_source(self.vocabulary.encode_source(line, tag), self.vocabulary, self.config.lengths))
            user_words = [_NO_USER_WORDS] * len(parts)
            if constraints and parts:
                words = _get_user_words(constraints, index)
                drafts, keeps = distribute_words(words.draft, parts), distribute_words(words.keep, parts)
                user_words = [UserWords(words.prefix if i == 0 else (), drafts[i], keeps[i]) for i in range(len(parts))]
            line_segments.append([self._build_segment(*pair, trace) for pair in zip(parts, user_words, strict=True)])
        return line_segments, [segment.search_input for segments in line_segments for segment in segments]

    def _build_segment(self, source: EncodedSource, user_words: UserWords, trace: bool) -> _Segment:
        length_ratio = self.search_settings.max_length_factor or self.config.lengths.max_length_ratio
        max_output_length = int(length_ratio * len(source.token_ids)) + _OUTPUT_LENGTH_MARGIN
        item = SearchInput(
            source.token_ids,
            max_output_length,
            self.vocabulary.attachment_masks,
            inventory=self.inventory,
            is_traced=trace,
        )
        if user_words.prefix:
            word_ids, _ = self._encode_user_words(user_words.prefix, source, is_sentence=True)
            item.prefix_ids = list(chain(*word_ids))
        if user_words.draft:
            word_ids, item.draft_verbatim = self._encode_user_words(user_words.draft, source, is_sentence=True)
            item.draft_ids = list(chain(*word_ids))
        if user_words.keep:
            item.keep_word_ids, item.keep_verbatim = self._encode_user_words(user_words.keep, source, is_sentence=False)
        return _Segment(source, user_words, item)

    def _encode_user_words(
        self, words: Sequence[str], source: EncodedSource, is_sentence: bool
    ) -> tuple[list[list[int]], list[str]]:
        """Return the ids of each of `words`, and those of `words` that are encoded as `UNK_ID`."""
        word_ids = self.vocabulary.encode_user_words(words[: MAX_UNSEGMENTED_LENGTH + 1], source, is_sentence)
        _check_length(sum(map(len, word_ids)), " ".join(words))
        return word_ids, [word for word, token_ids in zip(words, word_ids, strict=True) if token_ids == [UNK_ID]]

    def _build_translations(
        self, line_segments: list[list[_Segment]], hypotheses: list[list[Hypothesis]], constraints: Constraints
    ) -> list[list[Translation]]:
        """Join the `hypotheses` of each line's segments. A line's n-th translation has the n-th of each segment."""
        remaining_hypotheses = iter(hypotheses)
        translations = []
        for index, segments in enumerate(line_segments):
            if not segments:  # An empty source never reaches the model, so only the user's own words are output.
                words = _get_user_words(constraints, index)
                translations.append([Translation(words.restore_spelling(" ".join([*words.prefix, *words.draft]), str))])
                continue
            ranked_lists = list(islice(remaining_hypotheses, len(segments)))
            translations.append([
                self._join_segments(segments, [ranked[min(rank, len(ranked) - 1)] for ranked in ranked_lists])
                for rank in range(max(map(len, ranked_lists)))
            ])  # fmt: skip
        return translations

    def _join_segments(self, segments: list[_Segment], hypotheses: list[Hypothesis]) -> Translation:
        texts, trace_lines = [], list[str]()
        log_probability, score, step_count, edit_count = 0.0, 0.0, 0, 0
        is_conditional = not self.config.architecture.is_unconditional
        for segment, hypothesis in zip(segments, hypotheses, strict=True):
            item = segment.search_input
            prefix = " ".join(segment.user_words.prefix), len(item.prefix_ids)
            text = self.vocabulary.decode_target(
                hypothesis.token_ids, segment.source, is_conditional, hypothesis.verbatim_words, prefix
            )
            texts.append(segment.user_words.restore_spelling(text, self.vocabulary.get_key))
            log_probability += hypothesis.log_probability
            score += hypothesis.score
            step_count = max(step_count, hypothesis.step_count)
            edit_count += hypothesis.edit_count
            if item.is_traced:
                verbatim_words = [*item.draft_verbatim, *item.keep_verbatim]
                trace_lines += format_trace(hypothesis, segment.source, self.vocabulary, verbatim_words)
        text = " ".join(filter(None, texts))
        text, dropped_words = self.inventory.filter_words(text) if self.inventory else (text, [])
        return Translation(text, log_probability, score, step_count, edit_count, trace_lines, dropped_words)


def build_ensemble(members: Sequence[ModelTranslator], weights: Sequence[float]) -> ModelTranslator | None:
    """Return one translator whose beam search averages the probabilities of `members` with `weights`.

    Its tuned settings are the weighted mean of theirs. It returns None unless there are several members, all
    autoregressive, with one vocabulary and one kind of runtime.
    """
    first = members[0]
    if len(members) < 2 or not all(member.config.architecture.is_autoregressive for member in members):
        return None
    signatures = [(item.vocabulary.subword_model, item.vocabulary.to_json(), type(item.runtime)) for item in members]
    if any(signature != signatures[0] for signature in signatures):
        return None
    mean_settings = {
        name: float(np.average([getattr(member.search_settings, name) or 0 for member in members], weights=weights))
        for name in first.search_settings.tuning_grid
    }
    runtime = EnsembleRuntime([member.runtime for member in members], weights)
    return replace(first, runtime=runtime).with_settings(mean_settings)


def _get_user_words(constraints: Constraints, line_index: int) -> UserWords:
    return UserWords(**{name: lines[line_index].split() for name, lines in constraints.items()})


def _check_length(token_count: int, line: str) -> None:
    if token_count > MAX_UNSEGMENTED_LENGTH:
        raise Error(
            f"the line that starts {line[:30]!r} is longer than the limit of {MAX_UNSEGMENTED_LENGTH} tokens. "
            "Put one sentence on each line."
        )

"""Initialize from a Hugging Face model: from its subwords and their embeddings, or from all of its weights.

Its tokenizer is used once, to segment the corpus's words. Those subwords, case-folded, become an ordinary g2tk
vocabulary, so the tables shrink to what the corpus uses and gain any characters that it needs.
"""

import json
from collections import Counter, defaultdict
from functools import cached_property
from typing import Any, Literal

import torch

from g2tk.errors import Error, UsageError
from g2tk.models import huggingface
from g2tk.models.base import Model
from g2tk.models.framing import EXTRA_TOKEN_ID, Framing
from g2tk.settings import Overrides, SettingValue
from g2tk.special_tokens import BOS_ID, EOS_ID, PAD_ID, UNK_ID
from g2tk.text import subwords
from g2tk.text.corpus_statistics import CorpusStatistics
from g2tk.text.pretokenization import JOINER, WORD_START_MARKER, normalize_pretoken
from g2tk.text.truecasing import CASE_FUNCTIONS
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.defaults import Hyperparameters, get_huggingface_defaults
from g2tk.training.initialization import Initializer, average_rows, load_matching_weights

# A word that occurs once in this many words is one token. The corpus can teach it, and lines get a quarter shorter.
_WHOLE_WORD_INTERVAL = 6000
_MAX_WORD_LENGTH = 100  # In characters. A longer word is not segmented.
_DECODER_EMBEDDING = "backbone.decoder.embed_tokens.weight"
_PROBE_TEXT = "a"  # Any text without special tokens.

Side = Literal["text", "text_target"]  # The tokenizer's keyword argument for the source or the target.
SOURCE: Side = "text"
TARGET: Side = "text_target"


class HuggingFaceEmbeddingInitializer(Initializer):
    def __init__(self, name: str) -> None:
        self.name = name
        self.config = huggingface.load_pretrained("AutoConfig", name)
        self.tokenizer = huggingface.load_pretrained("AutoTokenizer", name)
        if not any(map(self._get_token_text, self.tokenizer.tokenize("ö"))):
            raise Error(
                f"--pretrained-model {name} has a byte-level tokenizer ({type(self.tokenizer).__name__}), and g2tk's "
                "tokens are whole characters. Use a subword model, such as google/mt5-small."
            )
        # For each side and g2tk token, the tokenizer's id sequences that it replaces, with their counts.
        self._origins: defaultdict[tuple[Side, str], Counter[tuple[int, ...]]] = defaultdict(Counter)

    def _get_token_text(self, token: str) -> str:
        return self.tokenizer.convert_tokens_to_string([token]).strip().removeprefix("##")

    def _tokenize_texts(self, texts: list[str], side: Side, add_special_tokens: bool = False) -> list[list[int]]:
        return self.tokenizer(**{side: texts}, add_special_tokens=add_special_tokens)["input_ids"]

    def get_default_settings(self, overrides: Overrides) -> Hyperparameters:
        return get_huggingface_defaults(None, overrides)

    def _segment_keys(self, statistics: CorpusStatistics, side: Side) -> dict[str, list[int]]:
        """Return each key's token ids on `side`, for the spelling that has the fewest tokens."""
        spellings = {
            CASE_FUNCTIONS[case](pretoken.strip(JOINER)): None
            for case in ("lower", "title")
            for pretoken in statistics.pretoken_counts
            if len(pretoken) <= _MAX_WORD_LENGTH
        }
        token_ids = self._tokenize_texts([f" {form}" for form in spellings], side)
        segmentations: dict[str, list[int]] = {}
        for form, ids in zip(spellings, token_ids, strict=True):
            key = normalize_pretoken(form, statistics.fold_umlauts)
            if ids and (key not in segmentations or len(ids) < len(segmentations[key])):
                segmentations[key] = ids
        return segmentations

    def build_vocabulary(self, statistics: CorpusStatistics, vocab_size: int) -> Vocabulary:
        """Return a joint vocabulary of at most `vocab_size` tokens, with the segmentation of each side's tokenizer."""
        segmentations = {side: self._segment_keys(statistics, side) for side in (SOURCE, TARGET)}
        used_ids = list({i for by_key in segmentations.values() for ids in by_key.values() for i in ids})
        token_texts = {
            i: normalize_pretoken(self._get_token_text(token), statistics.fold_umlauts)
            for i, token in zip(used_ids, self.tokenizer.convert_ids_to_tokens(used_ids), strict=True)
        }
        keys, token_counts = statistics.count_keys(), Counter[str]()
        min_whole_word_count = max(subwords.MIN_FREQUENT_COUNT, keys.total() / _WHOLE_WORD_INTERVAL)
        for key, count in keys.items():
            word = key.strip(JOINER)
            source_ids, target_ids = (
                tuple(i for i in segmentations[side].get(word, ()) if token_texts[i]) for side in (SOURCE, TARGET)
            )
            ids = target_ids if key in statistics.target_keys else source_ids
            tokens = [token_texts[i] for i in ids]
            token_origins: list[tuple[int, ...]] = [(i,) for i in ids]
            origins = {SOURCE: token_origins, TARGET: token_origins}
            if count >= min_whole_word_count or "".join(tokens) != word:  # Or the tokenizer altered a character.
                tokens = [word[:_MAX_WORD_LENGTH]]
                origins = {SOURCE: [source_ids or ids], TARGET: [target_ids]}
            elif len(tokens) == 1:
                origins[SOURCE] = [source_ids or ids]
            tokens[0] = WORD_START_MARKER + (JOINER if key.startswith(JOINER) else "") + tokens[0]
            tokens[-1] += JOINER if key.endswith(JOINER) else ""
            for index, token in enumerate(tokens):
                token_counts[token] += count
                for side, origin_ids in origins.items():
                    self._origins[side, token.replace(WORD_START_MARKER, " ")][origin_ids[index]] += count
        return Vocabulary.from_statistics(
            statistics, subwords.build_unigram_model(Counter(dict(token_counts.most_common(vocab_size))), keys)
        )

    def get_embedding_rows(self, vocabulary: Vocabulary, side: Side) -> list[list[int]]:
        """Return, for each id of `vocabulary`, the tokenizer's ids whose mean embedding initializes it on `side`."""
        unk_id, original_ids = self.tokenizer.unk_token_id, self.tokenizer.get_vocab()
        rows = []
        for token in vocabulary.tokens:
            origins = self._origins.get((side, token))
            ids = origins.most_common(1)[0][0] if origins else [original_ids.get(token, unk_id)]
            rows.append([i for i in ids if i != unk_id])
        return rows

    def initialize_weights(self, model: Model, vocabulary: Vocabulary) -> None:
        """Project the pretrained embeddings onto their principal components, at the scale of random embeddings."""
        embeddings = huggingface.load_pretrained("AutoModel", self.name).get_input_embeddings().weight
        table = average_rows(embeddings, self.get_embedding_rows(vocabulary, SOURCE))
        table = torch.nn.functional.normalize(table - table.mean(0))
        embedding = model.get_unique_tensors()["embedding.weight"]
        projected = table @ torch.linalg.svd(table, full_matrices=False).Vh[: embedding.shape[1]].T
        embedding[:, : projected.shape[1]] = projected * embedding.std() / projected.std()


class HuggingFaceModelInitializer(HuggingFaceEmbeddingInitializer):
    def __init__(self, name: str) -> None:
        super().__init__(name)
        model_type = self.config.model_type
        if model_type not in huggingface.SUPPORTED_MODEL_TYPES or not getattr(
            self.config, "share_encoder_decoder_embeddings", True
        ):
            raise Error(
                f"{name} is a {model_type} model. --arch pretrained takes "
                f"{', '.join(huggingface.SUPPORTED_MODEL_TYPES)}, with one vocabulary "
                "for both sides. Any other --arch can start from its embeddings."
            )
        self._special_token_ids: dict[
            int, int | None
        ] = {}  # From g2tk's ids to the tokenizer's. Set by `_derive_framing`.

    @cached_property
    def pretrained_model(self) -> Any:
        return huggingface.load_pretrained("AutoModelForSeq2SeqLM", self.name)

    def _set_languages(self, source_lang: SettingValue, target_lang: SettingValue) -> None:
        """Set the tokenizer's language codes. Raise `UsageError` for a missing, unknown or inapplicable code."""
        if not hasattr(self.tokenizer, "src_lang"):
            if source_lang:
                raise UsageError(f"language codes do not apply to {self.name}, a {self.config.model_type} model")
            return
        for code in (source_lang, target_lang):
            if code not in self.tokenizer.get_added_vocab():
                suffix = f", not {code}" if code else ""
                raise UsageError(f"{self.name} needs one of its language codes, as in --target-lang de_DE{suffix}")
        self.tokenizer.src_lang = source_lang
        self.tokenizer.tgt_lang = target_lang

    def _tokenize_probe(self, side: Side) -> tuple[list[int], int, int]:
        """Return the ids of `_PROBE_TEXT` with `side`'s special tokens, and the start and stop indices of the text."""
        (text_ids,) = self._tokenize_texts([_PROBE_TEXT], side)
        (framed_ids,) = self._tokenize_texts([_PROBE_TEXT], side, add_special_tokens=True)
        start = framed_ids.index(text_ids[0])
        return framed_ids, start, start + len(text_ids)

    def _derive_framing(self) -> Framing:
        """Return the framing, in g2tk's ids, that the tokenizer and the model's label shifting produce.

        Raises:
            Error: If it has more distinct special tokens than g2tk has ids for.
        """
        source_ids, source_start, source_stop = self._tokenize_probe(SOURCE)
        labels, target_start, _ = self._tokenize_probe(TARGET)
        decoder_input = self.pretrained_model.prepare_decoder_input_ids_from_labels(torch.tensor([labels]))[0].tolist()
        affixes = source_ids[:source_start], source_ids[source_stop:], decoder_input[: target_start + 1]
        bos_id, eos_id = decoder_input[target_start], self.tokenizer.eos_token_id
        extra_ids = sorted(set().union(*affixes) - {bos_id, eos_id})
        if len(extra_ids) > 1:
            raise Error(
                f"--pretrained-model {self.name} frames sentences with the extra special tokens "
                f"{self.tokenizer.convert_ids_to_tokens(extra_ids)}, and g2tk supports at most 1."
            )
        self._special_token_ids = {
            PAD_ID: self.tokenizer.pad_token_id,
            UNK_ID: self.tokenizer.unk_token_id,
            BOS_ID: bos_id,
            EOS_ID: eos_id,
            EXTRA_TOKEN_ID: next(iter(extra_ids), None),
        }
        g2tk_ids = {original_id: g2tk_id for g2tk_id, original_id in self._special_token_ids.items()}
        return Framing(*([g2tk_ids[i] for i in affix] for affix in affixes))

    def get_default_settings(self, overrides: Overrides) -> Hyperparameters:
        source_lang = overrides.get("source_lang") or overrides.get("target_lang")
        target_lang = overrides.get("target_lang") or source_lang
        self._set_languages(source_lang, target_lang)
        config = huggingface.sanitize_config(self.config.to_dict())
        if "share_encoder_decoder_embeddings" in config:  # A word on both sides may start from different rows on each.
            config["share_encoder_decoder_embeddings"] = False
        return get_huggingface_defaults(self.config.model_type, overrides) | {
            "source_lang": source_lang,
            "target_lang": target_lang,
            "hub_config": json.dumps(config),
            "hub_framing": self._derive_framing().to_json(),
        }

    def get_embedding_rows(self, vocabulary: Vocabulary, side: Side) -> list[list[int]]:
        rows = super().get_embedding_rows(vocabulary, side)
        for g2tk_id, original_id in self._special_token_ids.items():
            rows[g2tk_id] = [] if original_id is None else [original_id]
        return rows

    def initialize_weights(self, model: Model, vocabulary: Vocabulary) -> None:
        output = self.pretrained_model.get_output_embeddings().weight
        scale = output.shape[1] ** -0.5 if getattr(self.config, "scale_decoder_outputs", False) else 1
        bias = getattr(self.pretrained_model, "final_logits_bias", torch.zeros(len(output))).flatten()
        source_weights = {
            f"backbone.{name}": tensor for name, tensor in self.pretrained_model.base_model.state_dict().items()
        }
        target_weights = {"output_layer.weight": output * scale, "output_layer.bias": bias}
        target_weights[_DECODER_EMBEDDING] = source_weights.pop(_DECODER_EMBEDDING)
        load_matching_weights(model, source_weights, self.get_embedding_rows(vocabulary, SOURCE))
        load_matching_weights(model, target_weights, self.get_embedding_rows(vocabulary, TARGET))

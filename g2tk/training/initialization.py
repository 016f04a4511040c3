"""The vocabulary and initial weights of a new run: from scratch, or from another g2tk model."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from g2tk.architectures import Architecture
from g2tk.errors import UsageError
from g2tk.models.base import Model
from g2tk.settings import Overrides, get_flag
from g2tk.storage.model_directory import ModelDirectory
from g2tk.text import subwords
from g2tk.text.corpus_statistics import CorpusStatistics
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.defaults import Hyperparameters, get_warm_start_defaults

type RowMapping = Sequence[Sequence[int]]  # For each token id, the rows of a pretrained table that initialize it.

# The last two name components of the tensors whose first dimension is the vocabulary.
_VOCABULARY_TENSOR_NAMES = (
    "embedding.weight",
    "embedding.output_bias",
    "shared.weight",
    "embed_tokens.weight",
    "output_layer.weight",
    "output_layer.bias",
)
_SHAPE_SETTINGS = ("dim_emb", "transformer_dim_ffn", "transformer_heads")  # With other values, no weights would fit.


def average_rows(table: Tensor, row_mapping: RowMapping) -> Tensor:
    """Return the mean of each entry's rows of `table`. An empty entry of `row_mapping` gets a similar random row."""
    table = table.detach().float()
    random_rows = table.mean(0) + 0.5 * table.std(0) * torch.randn(len(row_mapping), *table.shape[1:])
    pairs = zip(row_mapping, random_rows, strict=True)
    return torch.stack([table[list(rows)].mean(0) if rows else random_row for rows, random_row in pairs])


def load_matching_weights(model: Model, weights: Mapping[str, Tensor], row_mapping: RowMapping) -> None:
    """Copy each of `weights` whose name and shape `model` has. Vocabulary tables are mapped through `row_mapping`."""
    for name, tensor in model.get_unique_tensors().items():
        if name in weights:
            is_vocabulary_table = ".".join(name.split(".")[-2:]) in _VOCABULARY_TENSOR_NAMES
            weight = average_rows(weights[name], row_mapping) if is_vocabulary_table else weights[name]
            if weight.shape == tensor.shape:
                tensor.copy_(weight.detach())


class Initializer:
    """Trains a new subword model, and leaves the weights random."""

    def get_default_settings(self, overrides: Overrides) -> Hyperparameters:
        """Return the settings that replace the defaults. Raise `UsageError` if `overrides` are incompatible."""
        return {}

    def build_vocabulary(self, statistics: CorpusStatistics, vocab_size: int) -> Vocabulary:
        """Return the vocabulary for a corpus with these `statistics`, with about `vocab_size` tokens at most."""
        return Vocabulary.from_statistics(statistics, subwords.train_bpe_model(statistics.count_keys(), vocab_size))

    def initialize_weights(self, model: Model, vocabulary: Vocabulary) -> None:
        """Set the initial weights of `model`, which has this `vocabulary`, in place."""


class SharedVocabularyInitializer(Initializer):
    """Takes the subwords of the model in `directory`, and adds any characters that the new corpus needs."""

    adds_frequent_words = False

    def __init__(self, directory: ModelDirectory) -> None:
        self.directory = directory
        self.parent_config = directory.load_config()
        self.parent_vocabulary = directory.load_vocabulary()

    def build_vocabulary(self, statistics: CorpusStatistics, vocab_size: int) -> Vocabulary:
        parent = self.parent_vocabulary
        subword_model = subwords.extend_model(parent.subword_model, statistics.count_keys(), self.adds_frequent_words)
        tags = list(dict.fromkeys([*parent.tag_ids, *statistics.tags]))
        source_keys = statistics.source_keys | parent.source_lexicon.keys
        return Vocabulary.from_statistics(replace(statistics, tags=tags, source_keys=source_keys), subword_model)


class WarmStartInitializer(SharedVocabularyInitializer):
    """Also takes that model's shape, and every weight that it shares with `architecture`."""

    adds_frequent_words = True

    def __init__(self, directory: ModelDirectory, architecture: Architecture) -> None:
        super().__init__(directory)
        self.architecture = architecture
        if architecture.is_huggingface != self.parent_config.architecture.is_huggingface:
            raise UsageError(
                f"{directory.path} is a {self.parent_config.arch} model, and shares no weights with this architecture. "
                f"Use --arch {self.parent_config.arch}, or give it as --teacher."
            )

    def get_default_settings(self, overrides: Overrides) -> Hyperparameters:
        parent_settings = self.parent_config.get_settings()
        for name in _SHAPE_SETTINGS:
            if name in overrides and overrides[name] != parent_settings[name]:
                raise UsageError(
                    f"{self.directory.path} has {get_flag(name)} {parent_settings[name]}, which a warm start keeps"
                )
        return get_warm_start_defaults(self.architecture.settings_class, self.parent_config)

    def initialize_weights(self, model: Model, vocabulary: Vocabulary) -> None:
        weights, _ = self.directory.load_weights()
        tensors = {name: torch.from_numpy(array) for name, array in weights.items()}
        load_matching_weights(model, tensors, vocabulary.map_to_parent_ids(self.parent_vocabulary))

"""Build what a run trains with: its settings, the vocabulary, the dataset, the model and its graphs."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import partial
from pathlib import Path

import torch

from g2tk.architectures import ARCHITECTURES, Architecture
from g2tk.models.base import Model, TrainingData
from g2tk.models.onnx_export import export_graphs
from g2tk.models.onnx_graph import OnnxGraph
from g2tk.models.settings import ModelSettings
from g2tk.settings import Overrides, build_settings
from g2tk.storage.model_config import CorpusMetadata, ModelConfig
from g2tk.storage.model_directory import CONFIG_FILE, TEACHER_OUTPUT_FILE, ModelDirectory
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.dataset import EncodedDataset, NamedPairs
from g2tk.training.dataset_cache import load_or_encode_corpus
from g2tk.training.defaults import TrainingBudget, resolve_settings
from g2tk.training.distillation import Teacher, iter_distilled_pairs
from g2tk.training.huggingface_initialization import HuggingFaceEmbeddingInitializer, HuggingFaceModelInitializer
from g2tk.training.initialization import Initializer, SharedVocabularyInitializer, WarmStartInitializer
from g2tk.training.logger import TrainingLogger
from g2tk.training.parallel_corpus import TrainingCorpora
from g2tk.training.sampler import BatchSampler
from g2tk.training.settings import RunSettings, TrainingSettings
from g2tk.training.train_step import LossFunction

_MIN_CACHED_WORDS = 10_000_000  # A smaller corpus is encoded in seconds.
_MAX_ENCODING_PROCESSES = 4  # Each has its own copy of the vocabulary's caches.


@dataclass(frozen=True)
class TrainingJob:
    """What the user asked for."""

    arch: str
    overrides: Overrides
    run: RunSettings
    corpora: TrainingCorpora
    directory: ModelDirectory
    logger: TrainingLogger

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.arch]


@dataclass(frozen=True)
class TrainingSetup:
    config: ModelConfig
    settings: TrainingSettings
    vocabulary: Vocabulary
    sampler: BatchSampler
    model: Model  # With its initial weights. A resumed run restores its own over them.
    compute_losses: LossFunction
    graphs: Mapping[str, OnnxGraph]


def build_training_setup(job: TrainingJob, budget: TrainingBudget, saved: ModelConfig | None) -> TrainingSetup:
    """Return the setup for `job`: that of the `saved` model, or else a new one whose defaults suit `budget`."""
    settings_class = job.architecture.settings_class
    initializer, teacher = Initializer(), None
    if saved:
        model_settings, settings = resolve_settings(settings_class, job.overrides, saved=saved)
        vocabulary = job.directory.load_vocabulary()
        if settings.distil == "distribution":
            teacher = Teacher(settings.teacher)
    else:
        requested = build_settings(TrainingSettings, job.overrides)
        teacher = Teacher(requested.teacher) if requested.teacher else None
        initializer = _select_initializer(job.architecture, requested, teacher)
        initializer_defaults = initializer.get_default_settings(job.overrides)
        model_settings, settings = resolve_settings(
            settings_class, job.overrides, initializer_defaults=initializer_defaults, budget=budget
        )
        statistics = job.corpora.compute_statistics(settings.train_weights)
        vocabulary = initializer.build_vocabulary(statistics, settings.dim_vocabs)
        if teacher:
            teacher.check_direction(statistics)
            settings = _prepare_distillation(job, teacher, settings, vocabulary)

    sampler = BatchSampler(_encode_dataset(job, settings, vocabulary), vocabulary, settings)
    torch.manual_seed(settings.seed)
    model = job.architecture.build_model(model_settings, len(vocabulary))
    model.prepare_training(TrainingData(vocabulary, sampler.iter_sample_batches))
    initializer.initialize_weights(model, vocabulary)
    compute_losses = (
        teacher.build_loss(model) if teacher and settings.distil == "distribution" else model.compute_losses
    )
    if saved:
        graphs = job.directory.load_graphs(saved)
        config = replace(saved, model_settings=model_settings, training_settings=asdict(settings))
    else:
        graphs = export_graphs(model)
        config = _build_config(job, model_settings, settings, sampler.dataset, len(vocabulary), graphs)
    return TrainingSetup(config, settings, vocabulary, sampler, model, compute_losses, graphs)


def _select_initializer(
    architecture: Architecture, requested: TrainingSettings, teacher: Teacher | None
) -> Initializer:
    if name := requested.pretrained_model:
        if ModelDirectory(name).has_file(CONFIG_FILE):
            return WarmStartInitializer(ModelDirectory(name), architecture)
        return (
            HuggingFaceModelInitializer(name) if architecture.is_huggingface else HuggingFaceEmbeddingInitializer(name)
        )
    needs_own_vocabulary = requested.dim_vocabs or requested.distil == "translations"
    if teacher and teacher.has_distribution_for(architecture) and not needs_own_vocabulary:
        return SharedVocabularyInitializer(teacher.directory)
    return Initializer()


def _prepare_distillation(
    job: TrainingJob, teacher: Teacher, settings: TrainingSettings, vocabulary: Vocabulary
) -> TrainingSettings:
    """Return `settings` with the method of distillation. For `translations`, the teacher translates the corpus."""
    method = teacher.select_method(settings.distil, job.architecture, vocabulary)
    job.logger.log_info(f"Learning from the teacher's {method}.")
    if method == "translations":
        teacher.translate_corpus(job.corpora.train[0], job.directory, job.run)
        return replace(settings, distil=method)
    # The teacher may not have been trained on the reverse direction.
    return replace(settings, distil=method, both_directions=bool(job.overrides.get("both_directions")))


def _encode_dataset(job: TrainingJob, settings: TrainingSettings, vocabulary: Vocabulary) -> EncodedDataset:
    corpora, is_distilled = job.corpora.train, settings.distil == "translations"
    named_pairs: list[NamedPairs] = [(corpus.name, corpus) for corpus in corpora]
    if is_distilled:
        named_pairs[0] = str(job.directory.path / TEACHER_OUTPUT_FILE), iter_distilled_pairs(corpora[0], job.directory)
    is_large = sum(corpus.word_count for corpus in corpora) >= _MIN_CACHED_WORDS
    process_count = min(job.run.thread_count, _MAX_ENCODING_PROCESSES) if is_large else 1
    encode = partial(EncodedDataset.from_corpora, named_pairs, vocabulary, settings.max_length, process_count)
    if is_distilled or not is_large:
        return encode()
    cache_key = job.corpora.train_checksum, vocabulary.subword_model, vocabulary.to_json(), settings.max_length
    return load_or_encode_corpus(Path(job.run.cache_dir or job.directory.path), cache_key, encode, job.logger.log_info)


def _build_config(
    job: TrainingJob,
    model_settings: ModelSettings,
    settings: TrainingSettings,
    dataset: EncodedDataset,
    vocab_size: int,
    graphs: Mapping[str, OnnxGraph],
) -> ModelConfig:
    data = CorpusMetadata(
        train_checksum=job.corpora.train_checksum,
        dev_checksum=job.corpora.dev.checksum,
        pair_count=sum(corpus.pair_count for corpus in job.corpora.train),
        blank_pair_count=sum(corpus.blank_pair_count for corpus in job.corpora.train),
        too_long_pair_count=dataset.too_long_count,
        vocab_size=vocab_size,
    )
    graph_specs = {name: graph.spec for name, graph in graphs.items()}
    return ModelConfig(
        job.arch, model_settings, asdict(settings), data, dataset.compute_length_statistics(), graph_specs
    )

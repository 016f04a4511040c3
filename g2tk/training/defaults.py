"""Every default that depends on the corpus, the time budget or the starting model, and the precedence of settings."""

import math
from dataclasses import dataclass

from g2tk.models.settings import (
    DiffusionSettings,
    LayerSettings,
    LevtSettings,
    ModelSettings,
    PointerLevtSettings,
    PretrainedSettings,
    TransformerSettings,
)
from g2tk.settings import Overrides, SettingValue, build_settings, get_setting_specs
from g2tk.storage.model_config import ModelConfig
from g2tk.training.settings import TrainingSettings

type Hyperparameters = dict[str, SettingValue]

# Nominal speeds of a small Transformer, so that a budget gives the same model on every machine of a kind.
_CPU_WORDS_PER_SECOND = {"float32": 7_000, "bfloat16": 14_000}  # On one core.
_GPU_WORDS_PER_SECOND = 300_000
_MAX_USEFUL_THREADS = 4
_MAX_CPU_TRAINING_WORDS = 2.5e8  # The model sizes for more would take a CPU weeks.
# The cost of an update relative to the Transformer's. A pretrained model has that of t5-small.
_RELATIVE_COSTS = {PretrainedSettings: 12.0, PointerLevtSettings: 2.0, LevtSettings: 1.3}

_TINY_CORPUS_WORDS = 60_000
_LARGE_CORPUS_WORDS = 400_000  # Such a corpus has many rare tokens.
_HUGE_CORPUS_WORDS = 1_500_000
_SOFTMAX_SAMPLES = 400
_WEIGHT_DECAY_EPOCHS = 4  # The time constant of weight decay, however small the corpus.
_MIN_UPDATES = 1500
_MAX_SCHEDULE_FACTOR = 3  # With a time budget, a run may have this many times its default number of updates.
_HUGGINGFACE_VOCAB_SIZE = 32_000


@dataclass(frozen=True)
class TrainingBudget:
    """The size of a training job."""

    words_per_epoch: int  # Source and target together.
    device: str
    max_seconds: float | None = None
    relative_cost: float = 1.0
    precision: str = "float32"
    thread_count: int = 1
    source_fraction: float = 0.5  # Of the words.

    @property
    def planned_epochs(self) -> float:
        """The epochs of a run without a time limit."""
        return min(200.0, max(4.0, 100 * (150_000 / self.words_per_epoch) ** 0.5))

    @property
    def expected_epochs(self) -> float:
        """The epochs that fit in the time limit. Many need regularization, and few need none."""
        if not self.max_seconds:
            return self.planned_epochs
        words_per_second = _GPU_WORDS_PER_SECOND
        if self.device == "cpu":
            words_per_second = _CPU_WORDS_PER_SECOND[self.precision] * min(self.thread_count, _MAX_USEFUL_THREADS)
        return min(self.planned_epochs, self.max_seconds * words_per_second / self.relative_cost / self.words_per_epoch)

    @property
    def training_words(self) -> float:
        """The total number of words that model and batch sizes are chosen for."""
        max_words = _MAX_CPU_TRAINING_WORDS if self.device == "cpu" else math.inf
        return min(self.expected_epochs * self.words_per_epoch, max_words)

    @property
    def should_train_reverse_direction(self) -> bool:
        """Whether the reverse direction is worth half the time. It helps most where the source is the longer side."""
        return self.expected_epochs >= (15 if self.source_fraction > 0.57 else 40)


def get_relative_cost(settings_class: type[ModelSettings]) -> float:
    """Return the cost of an update of a model with `settings_class`, relative to the Transformer's."""
    return next((cost for base, cost in _RELATIVE_COSTS.items() if issubclass(settings_class, base)), 1.0)


def get_default_update_count(budget: TrainingBudget, batches_per_epoch: int) -> int:
    """Return the length of a run for which the user set no number of updates, epochs or tokens."""
    update_count = max(_MIN_UPDATES, math.ceil(budget.planned_epochs * batches_per_epoch))
    return update_count * _MAX_SCHEDULE_FACTOR if budget.max_seconds else update_count


def _select_by_threshold[T](value: float, steps: dict[float, T]) -> T:
    """Return the entry of `steps` with the lowest key that is above `value`."""
    return next(result for threshold, result in steps.items() if value < threshold)


def _get_layer_defaults(budget: TrainingBudget, dropout: float) -> Hyperparameters:
    forward_words = budget.training_words / (2 if budget.should_train_reverse_direction else 1)
    shapes = {3e6: (128, 384, 2, 2), 5e7: (192, 512, 2, 2), 3e8: (256, 1024, 4, 2), math.inf: (512, 2048, 6, 3)}
    hidden_size, ffn_size, encoder_depth, decoder_depth = _select_by_threshold(forward_words, shapes)
    return {
        "dim_emb": hidden_size,
        "transformer_dim_ffn": ffn_size,
        "enc_depth": encoder_depth,
        "dec_depth": decoder_depth,
        "transformer_dropout": dropout,
        "word_dropout": 0.1 if dropout >= 0.1 else 0.0,
        "softmax_samples": _SOFTMAX_SAMPLES if budget.device == "cpu" and budget.expected_epochs < 15 else 0,
    }


def _get_transformer_defaults(budget: TrainingBudget) -> Hyperparameters:
    epochs, words = budget.expected_epochs, budget.words_per_epoch
    dropout = _select_by_threshold(epochs, {4: 0.0, 8: 0.05, 12: 0.1, 40: 0.15, math.inf: 0.2})
    defaults = _get_layer_defaults(budget, dropout)
    # R-Drop and the reverse direction each take half the time. On a tiny corpus the latter gains more.
    is_tiny = words < _TINY_CORPUS_WORDS
    defaults["both_directions"] = is_tiny and epochs >= 40
    defaults["r_drop"] = float(epochs >= (90 if is_tiny else 12))
    if words >= _LARGE_CORPUS_WORDS:  # Character n-grams make rare tokens learnable, and whole words shorten lines.
        defaults["softmax_samples"] = _SOFTMAX_SAMPLES if budget.device == "cpu" else 0
        defaults["dim_vocabs"] = _select_by_threshold(words, {_HUGE_CORPUS_WORDS: 8000, 5e7: 12000, math.inf: 16000})
    return defaults


def _get_non_autoregressive_defaults(settings_class: type[LayerSettings], budget: TrainingBudget) -> Hyperparameters:
    high_dropout_epochs = 40 if budget.should_train_reverse_direction else 20
    dropout = _select_by_threshold(budget.expected_epochs, {6: 0.0, 15: 0.05, high_dropout_epochs: 0.1, math.inf: 0.2})
    defaults = _get_layer_defaults(budget, dropout)
    if issubclass(settings_class, LevtSettings) and budget.words_per_epoch > _HUGE_CORPUS_WORDS:
        defaults["dim_vocabs"] = 16000  # With most words as one token, insertion counts are easier to predict.
    if issubclass(settings_class, DiffusionSettings):
        defaults["dec_depth"] = int(defaults["enc_depth"] or 0) + 1  # One stack is both the encoder and the decoder.
        defaults["both_directions"] = False
    return defaults


def _get_pretrained_defaults(budget: TrainingBudget) -> Hyperparameters:
    is_cpu = budget.device == "cpu"
    return {
        "transformer_dropout": 0.1 if budget.expected_epochs >= 4 else 0.0,
        "both_directions": False,
        # With a full softmax, Adam would make full-size updates to the many tokens that a batch lacks.
        "softmax_samples": _SOFTMAX_SAMPLES if is_cpu and budget.words_per_epoch >= _LARGE_CORPUS_WORDS else 0,
        "optimizer": "adam",
        "mini_batch_words": 800 if is_cpu else 3000,
        "weight_decay": 0.002,
        "valid_lines": int(min(500, max(20, (budget.max_seconds or 1e4) / 6))),
    }


def _get_optimization_defaults(budget: TrainingBudget, chosen: Overrides, max_weight_decay: float) -> Hyperparameters:
    """Return the defaults that depend on the settings that the user or the architecture has `chosen`."""
    training_words, words = budget.training_words, budget.words_per_epoch
    both_directions = bool(chosen.get("both_directions", budget.should_train_reverse_direction))
    batch_tokens = _select_by_threshold(training_words, {3e6: 1000, 5e7: 2500, 3e8: 5000, math.inf: 16000})
    if chosen.get("r_drop"):  # It computes each batch twice.
        batch_tokens = max(1000, batch_tokens // 2)
    learning_rate = round(0.004 * (192 / max(int(chosen.get("dim_emb") or 512), 128)) ** 0.5, 5)
    weight_decay = batch_tokens / (learning_rate * _WEIGHT_DECAY_EPOCHS * words * (2 if both_directions else 1))
    huge_vocab_size = 6000 if training_words < 3e8 else 16000
    vocab_sizes = {_LARGE_CORPUS_WORDS: 2000, _HUGE_CORPUS_WORDS: 4000, math.inf: huge_vocab_size}
    return {
        "dim_vocabs": _select_by_threshold(words, vocab_sizes),
        "valid_lines": int(min(1000, max(50, (budget.max_seconds or 1e4) * 10))),
        "both_directions": both_directions,
        "mini_batch_words": batch_tokens,
        "learn_rate": learning_rate,
        "lr_warmup": int(min(1000, max(10, 0.03 * training_words / batch_tokens))),
        "weight_decay": 0.05
        if budget.expected_epochs < 12
        else round(min(max_weight_decay, max(0.3, weight_decay)), 2),
    }


def get_default_hyperparameters(
    settings_class: type[ModelSettings], budget: TrainingBudget, overrides: Overrides
) -> Hyperparameters:
    """Return the defaults for `settings_class` and this `budget`. Some depend on the user's `overrides`."""
    max_weight_decay = 0.3
    if issubclass(settings_class, TransformerSettings):
        model_defaults, max_weight_decay = _get_transformer_defaults(budget), 2.0
    elif issubclass(settings_class, LayerSettings):
        model_defaults = _get_non_autoregressive_defaults(settings_class, budget)
    else:
        model_defaults = _get_pretrained_defaults(budget)
    return _get_optimization_defaults(budget, {**model_defaults, **overrides}, max_weight_decay) | model_defaults


def get_warm_start_defaults(settings_class: type[ModelSettings], parent: ModelConfig) -> Hyperparameters:
    """Return the immutable settings of `settings_class` that `parent` has, and half its learning rate."""
    parent_settings = parent.get_settings()
    shared_names = [name for name, spec in get_setting_specs(settings_class).items() if spec.immutable]
    defaults = {name: parent_settings[name] for name in shared_names if name in parent_settings}
    return defaults | {"learn_rate": build_settings(TrainingSettings, parent_settings).learn_rate / 2}


def get_huggingface_defaults(model_type: str | None, overrides: Overrides) -> Hyperparameters:
    """Return the defaults for fine-tuning a Hugging Face `model_type`, or with None for using only its embeddings."""
    defaults: Hyperparameters = {"dim_vocabs": _HUGGINGFACE_VOCAB_SIZE}
    if model_type is not None:
        defaults["relative_rate"] = overrides.get("relative_rate", model_type.endswith("t5"))
        defaults["learn_rate"] = 0.008 if defaults["relative_rate"] else 0.0001
    return defaults


def resolve_settings(
    settings_class: type[ModelSettings],
    overrides: Overrides,
    *,
    saved: ModelConfig | None = None,
    initializer_defaults: Overrides | None = None,
    budget: TrainingBudget | None = None,
) -> tuple[ModelSettings, TrainingSettings]:
    """Return the settings of a run. Each takes its value from the first of these that has one:

    1. `overrides`: the user's flags and config file.
    2. `saved`: the model that is resumed.
    3. `initializer_defaults`: what the model that a new run starts from requires or suggests.
    4. `get_default_hyperparameters` for the `budget` of a new run.
    5. The default in the setting's declaration.
    """
    budget_defaults = get_default_hyperparameters(settings_class, budget, overrides) if budget else {}
    values = {**budget_defaults, **(initializer_defaults or {}), **(saved.get_settings() if saved else {}), **overrides}
    return build_settings(settings_class, values), build_settings(TrainingSettings, values)

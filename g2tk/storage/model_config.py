"""The typed contents of `model.json`, and the metadata of the weights and the checkpoint."""

from dataclasses import asdict, dataclass, field
from typing import Any, NamedTuple

import numpy as np

from g2tk.architectures import ARCHITECTURES, Architecture
from g2tk.models.onnx_graph import GraphSpec
from g2tk.models.settings import ModelSettings
from g2tk.settings import Overrides, SettingValue, build_settings, get_setting_specs

type StateDict = dict[str, np.ndarray]


class ParameterInfo(NamedTuple):
    """A trainable parameter of a model."""

    name: str
    shape: tuple[int, ...]
    uses_muon: bool


@dataclass(frozen=True)
class LengthStatistics:
    """Lengths in the training corpus, in tokens."""

    max_source_length: int  # A longer line is translated in segments.
    p95_source_length: int  # The maximum length of those segments.
    max_length_ratio: float  # The 99th percentile of target length over source length.

    def __post_init__(self) -> None:
        if not 0 < self.p95_source_length <= self.max_source_length <= 1 << 16:
            raise ValueError(
                f"invalid lengths: p95_source_length={self.p95_source_length} must be between 1 and "
                f"max_source_length={self.max_source_length}, which must be at most 65536"
            )
        if not 0 < self.max_length_ratio <= 1 << 12:
            raise ValueError(f"invalid lengths: max_length_ratio={self.max_length_ratio} must be between 0 and 4096")

    def to_report(self) -> dict[str, float]:
        """Return the fields under the keys that `g2tk info` documents."""
        return {
            "longest_source": self.max_source_length,
            "usual_source": self.p95_source_length,
            "ratio": self.max_length_ratio,
        }


@dataclass(frozen=True)
class CorpusMetadata:
    train_checksum: str  # The SHA-256 of each training corpus, separated by spaces.
    dev_checksum: str
    pair_count: int
    blank_pair_count: int
    too_long_pair_count: int
    vocab_size: int

    def to_report(self) -> dict[str, str | int]:
        """Return the fields under the keys of `g2tk info` and of the training log."""
        keys = "training", "validation", "pairs", "blank", "too_long", "pieces"
        return dict(zip(keys, asdict(self).values(), strict=True))


@dataclass(frozen=True)
class ModelConfig:
    arch: str
    model_settings: ModelSettings
    training_settings: Overrides  # The fields of `training.settings.TrainingSettings`, which decoding does not need.
    data: CorpusMetadata
    lengths: LengthStatistics
    graphs: dict[str, GraphSpec]  # By decoding function.

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.arch]

    def get_settings(self) -> dict[str, SettingValue]:
        """Return the model's and the training's settings by name."""
        return {**asdict(self.model_settings), **self.training_settings}

    def to_json(self) -> dict[str, Any]:
        """Return the contents of `model.json`, without its version and checksum."""
        return asdict(self)

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "ModelConfig":
        """Parse and validate the output `state` of `to_json`."""
        settings_class = ARCHITECTURES[state["arch"]].settings_class
        values = state["model_settings"]
        for name, spec in get_setting_specs(settings_class).items():
            spec.validate_value(name, values[name])
        return cls(
            state["arch"],
            build_settings(settings_class, values),
            dict(state["training_settings"]),
            CorpusMetadata(**state["data"]),
            LengthStatistics(**state["lengths"]),
            {name: GraphSpec(**spec) for name, spec in state["graphs"].items()},
        )


@dataclass(frozen=True)
class WeightsMetadata:
    """Its field names are also keys of `g2tk info`."""

    search: dict[str, SettingValue]  # The search settings that were tuned on dev.
    dev_bleu: float | None
    seconds: float
    update: int


@dataclass(frozen=True)
class TrainingLimits:
    """The conditions that end a run. None means no limit."""

    max_time: float | None
    max_updates: int | None
    max_epochs: int | None
    max_target_tokens: int | None
    early_stopping: int  # The number of validations without gain, or 0 for no limit.


@dataclass
class TrainState:
    """A run's progress, apart from its tensors."""

    update_count: int = 0
    epoch: int = 0
    batch_index: int = 0  # Of the next batch in its epoch.
    elapsed_seconds: float = 0.0
    last_validation_update: int = 0
    last_validation_progress: float = 0.0
    last_validation_seconds: float = 0.0  # Its duration.
    best_bleu: float = -1.0
    best_update: int = 0
    stalled_validation_count: int = 0
    search_settings: dict[str, SettingValue] = field(default_factory=dict)  # Tuned on dev.
    tuned_bleu: float | None = None
    finished_limits: TrainingLimits | None = None  # The limits under which the run finished, if it has.

    @classmethod
    def from_json(cls, state: dict[str, Any]) -> "TrainState":
        """Parse `state`, the result of `dataclasses.asdict`."""
        train_state = cls(**state)
        if state["finished_limits"]:
            train_state.finished_limits = TrainingLimits(**state["finished_limits"])
        return train_state

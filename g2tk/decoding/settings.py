"""The settings of decoding, and of each search."""

from dataclasses import dataclass, replace
from typing import ClassVar, Self

from g2tk.architectures import DecodingKind
from g2tk.runtime.factory import RuntimeSettings
from g2tk.settings import InputFile, Overrides, Weights, define_setting

_TUNED_ON_DEV = "tuned on dev"
_MBR_SAMPLING_FLOOR = 0.05
_MBR_MIN_CHOICE_NOISE = 0.5


@dataclass(frozen=True)
class DecodeSettings(RuntimeSettings):
    mini_batch: int = define_setting(64, "Sentences in a batch.", minimum=1)


@dataclass(frozen=True)
class MbrSettings:
    """Minimum Bayes risk (MBR) decoding and ensembles."""

    mbr: int = define_setting(
        None, "MBR decoding over this many candidates from each model: its 1-best output and samples.", int,
        minimum=1, maximum=1024, default_help="none, or 32 for models that cannot share one beam search",
    )  # fmt: skip
    mbr_utility: str = define_setting("bleu", "MBR's utility: word n-gram matches, or chrF.", choices=("bleu", "chrf"))
    mbr_recall: float = define_setting(
        1.5, "With the word n-gram utility, a higher value favours longer candidates.", minimum=0, maximum=100
    )
    weights: str = define_setting(
        None, "Ensemble weight of each model, in the order of --model.", Weights, default_help="equal"
    )


@dataclass(frozen=True)
class SearchSettings:
    """The settings of every search."""

    seed: int = define_setting(1, "Random seed.", minimum=0)
    tag: str = define_setting(
        None, "Prepend this tag, which the training data must have had, to each line.", str, metavar="<TAG>",
        default_help="none, or the dev data's if all training lines had one",
    )  # fmt: skip
    inventory: str = define_setting(
        None, "Output only the words in this list, table or ELAN vocabulary.", InputFile, metavar="FILE",
        default_help="any",
    )  # fmt: skip
    max_length_factor: float = define_setting(
        None, "Maximum output length in tokens, as a multiple of the source length.", float, minimum=0, maximum=100
    )

    supported_options: ClassVar[tuple[str, ...]] = ()  # Of `prefix`, `draft`, `keep` and `trace`.
    validation_overrides: ClassVar[Overrides] = {}  # For a faster search during training.
    tuning_grid: ClassVar[dict[str, tuple[float, ...]]] = {}  # Values to try on dev. The first is the default.
    min_bleu_gain: ClassVar[dict[str, float]] = {}  # For a setting whose later values in the grid are slower.
    speed_quality_parameter: ClassVar[tuple[str, tuple[int, ...]]]  # A setting, and its values for the report's plot.
    max_samples_per_search: ClassVar[int] = 1

    def get_mbr_sampling_settings(self, sample_count: int) -> Self:
        """Return the settings with which one search gives `sample_count` samples for each input."""
        return self


@dataclass(frozen=True)
class SamplingSettings(SearchSettings):
    """The settings of a search that is deterministic by default."""

    output_sampling: bool = define_setting(False, "Sample the output.")
    temperature: float = define_setting(
        1.0, "Sampling temperature; below 1 it favours the most probable choice.", minimum=0.01, maximum=100
    )
    sampling_floor: float = define_setting(
        None, "Min-p sampling: exclude choices below this fraction of the highest probability.", float,
        minimum=0, maximum=1, default_help=f"0, or {_MBR_SAMPLING_FLOOR} for --mbr",
    )  # fmt: skip

    def get_mbr_sampling_settings(self, sample_count: int) -> Self:
        sampling_floor = _MBR_SAMPLING_FLOOR if self.sampling_floor is None else self.sampling_floor
        return replace(self, output_sampling=True, sampling_floor=sampling_floor)


@dataclass(frozen=True)
class BeamSettings(SamplingSettings):
    beam_size: int = define_setting(
        4, "Beam size; 1 is greedy search. With --output-sampling and --n-best, the number of samples.",
        minimum=1, maximum=256, aliases=("-b",),
    )  # fmt: skip
    beam_margin: float = define_setting(
        2.0, "Beam pruning: drop a hypothesis whose log-probability is this far below the best; not with --inventory.",
        minimum=0,
    )  # fmt: skip
    word_penalty: float = define_setting(
        None, "Subtracted from the score for each token; below 0 it favours longer output.", float,
        minimum=-20, maximum=20, default_help=_TUNED_ON_DEV,
    )  # fmt: skip
    repeat_penalty: float = define_setting(
        None, "Subtracted from the score for each repeated token bigram.", float, minimum=0, maximum=20,
        default_help=_TUNED_ON_DEV,
    )  # fmt: skip
    normalize: float = define_setting(
        0.0, "Length normalization: divide the score by the length to this power, or to 1 if no value follows.",
        minimum=0, maximum=5, aliases=("-n",), flag_value="1",
    )  # fmt: skip

    supported_options: ClassVar = ("prefix",)
    validation_overrides: ClassVar = {"beam_size": 1}
    tuning_grid: ClassVar = {
        "word_penalty": (-0.5, -1.0, -1.5, 0.0, -0.75, -1.25, -0.25, -1.75, 0.5),
        "repeat_penalty": (1.5, 0.0),  # Without it, a negative word penalty rewards loops.
    }
    speed_quality_parameter: ClassVar = ("beam_size", (1, 2, 4, 8))
    max_samples_per_search: ClassVar = 16  # They share a cache, whose cost is quadratic in their number.

    def get_mbr_sampling_settings(self, sample_count: int) -> Self:
        return replace(super().get_mbr_sampling_settings(sample_count), beam_size=sample_count)


@dataclass(frozen=True)
class RefinementSettings(SamplingSettings):
    max_iterations: int = define_setting(10, "Maximum number of refinement iterations.", minimum=1, maximum=1000)
    exit_confidence: float = define_setting(
        None, "Stop after an iteration whose every decision had a higher probability than this; 1 never does. "
        "It does not apply to a --draft.", float,
        minimum=0, maximum=1, default_help=_TUNED_ON_DEV,
    )  # fmt: skip
    empty_penalty: float = define_setting(
        None, "Penalty on inserting no placeholder; above 0 it favours longer output.", float,
        minimum=-20, maximum=20, default_help=_TUNED_ON_DEV,
    )  # fmt: skip

    supported_options: ClassVar = ("draft", "keep", "trace")
    validation_overrides: ClassVar = {"max_iterations": 3}
    tuning_grid: ClassVar = {"empty_penalty": (0.0, 0.5, 1.0, 1.5, 2.0, 2.5), "exit_confidence": (0.1, 0.4, 1.0)}
    min_bleu_gain: ClassVar = {"exit_confidence": 0.2}
    speed_quality_parameter: ClassVar = ("max_iterations", (1, 2, 3, 5, 10))


@dataclass(frozen=True)
class DiffusionSamplingSettings(SearchSettings):
    steps: int = define_setting(10, "Denoising steps, up to the number that the model was trained with.", minimum=1)
    sampler: str = define_setting(
        "ddim", "Between steps, keep the noise (ddim) or resample part of it (ddpm, the paper's).",
        choices=("ddim", "ddpm"),
    )  # fmt: skip
    choice_noise: float = define_setting(
        0.1, "Gumbel noise on the choice of length, and of the positions to unmask first.", minimum=0, maximum=100
    )
    length_beam: int = define_setting(5, "Candidate lengths in the first step.", minimum=1, maximum=64)
    length_ratio: float = define_setting(
        None, "Factor on the predicted length.", float, minimum=0.1, maximum=10, default_help=_TUNED_ON_DEV
    )

    validation_overrides: ClassVar = {"steps": 3, "length_beam": 1}
    tuning_grid: ClassVar = {"length_ratio": (1.0, 1.1, 1.03)}
    speed_quality_parameter: ClassVar = ("steps", (1, 2, 4, 10, 20))

    def get_mbr_sampling_settings(self, sample_count: int) -> Self:
        return replace(self, choice_noise=max(self.choice_noise, _MBR_MIN_CHOICE_NOISE))


SEARCH_SETTINGS_CLASSES: dict[DecodingKind, type[SearchSettings]] = {
    DecodingKind.AUTOREGRESSIVE: BeamSettings,
    DecodingKind.ITERATIVE_REFINEMENT: RefinementSettings,
    DecodingKind.REORDER_AND_REFINE: RefinementSettings,
    DecodingKind.DIFFUSION: DiffusionSamplingSettings,
}

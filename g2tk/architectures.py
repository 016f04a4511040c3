"""The registry of architectures. It imports no torch: a model's class is imported when it is first built."""

from dataclasses import dataclass
from enum import Enum, auto
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from g2tk.models.settings import (
    DiffusionSettings,
    LevtSettings,
    ModelSettings,
    PointerLevtSettings,
    PretrainedSettings,
    TransformerSettings,
)

if TYPE_CHECKING:
    from g2tk.models.base import Model


class DecodingKind(Enum):
    """Which decoding functions a model has. `g2tk.decoding` maps each kind to a search."""

    AUTOREGRESSIVE = auto()
    ITERATIVE_REFINEMENT = auto()
    REORDER_AND_REFINE = auto()
    DIFFUSION = auto()


@dataclass(frozen=True)
class Architecture:
    settings_class: type[ModelSettings]
    model_class: str  # As MODULE:NAME in `g2tk.models`.
    decoding_kind: DecodingKind
    is_unconditional: bool = False  # It never sees the source.
    is_huggingface: bool = False  # It wraps a whole Hugging Face model.

    @property
    def is_autoregressive(self) -> bool:
        return self.decoding_kind is DecodingKind.AUTOREGRESSIVE

    def build_model(self, settings: ModelSettings, vocab_size: int) -> "Model":
        """Return a model with these `settings`, `vocab_size` tokens and random weights."""
        return resolve_name(f"g2tk.models.{self.model_class}")(settings, vocab_size)


ARCHITECTURES = {
    "transformer": Architecture(TransformerSettings, "transformer:Transformer", DecodingKind.AUTOREGRESSIVE),
    "levt": Architecture(LevtSettings, "levt:LevenshteinTransformer", DecodingKind.ITERATIVE_REFINEMENT),
    "pointer-levt": Architecture(PointerLevtSettings, "pointer_levt:PointerLevt", DecodingKind.REORDER_AND_REFINE),
    "diffuseq": Architecture(DiffusionSettings, "diffusion:DiffuSeq", DecodingKind.DIFFUSION),
    "diffusion": Architecture(
        DiffusionSettings, "diffusion:UnconditionalDiffusion", DecodingKind.DIFFUSION, is_unconditional=True
    ),
    "pretrained": Architecture(
        PretrainedSettings, "pretrained:PretrainedModel", DecodingKind.AUTOREGRESSIVE, is_huggingface=True
    ),
}

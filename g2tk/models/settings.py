"""The settings of each model. This module imports no torch. `training.defaults` supplies the defaults that are None."""

from dataclasses import dataclass

from g2tk.errors import UsageError
from g2tk.settings import define_setting


@dataclass(frozen=True)
class ModelSettings:
    """The settings of every architecture."""

    transformer_dropout: float = define_setting(
        None, "Dropout on embeddings and between layers.", float, minimum=0, maximum=0.9, aliases=("--dropout",)
    )
    label_smoothing: float = define_setting(0.1, "Label smoothing of the token loss.", minimum=0, maximum=0.9)
    softmax_samples: int = define_setting(
        None, "Sampled softmax: train on a batch's own tokens and this many others; 0 uses all.", int, minimum=0
    )


@dataclass(frozen=True)
class PretrainedSettings(ModelSettings):
    source_lang: str = define_setting(
        None, "mBART's language code for the source, such as de_DE.", str, immutable=True, metavar="CODE",
        default_help="the target's",
    )  # fmt: skip
    target_lang: str = define_setting(
        None, "mBART's language code for the target.", str, immutable=True, metavar="CODE", default_help="the source's"
    )
    relative_rate: bool = define_setting(
        None, "Scale each tensor's learning rate by the root mean square of its weights.", bool, immutable=True,
        default_help="for T5 and mT5",
    )  # fmt: skip
    hub_config: str = define_setting(None, "The Hugging Face config, as JSON.", str, immutable=True, hidden=True)
    hub_framing: str = define_setting(
        None, "Special token ids around the source and before the target, as JSON.", str, immutable=True, hidden=True
    )


@dataclass(frozen=True)
class LayerSettings(ModelSettings):
    """The settings of the models that are built from `g2tk.models.layers`."""

    dim_emb: int = define_setting(None, "Hidden size.", int, minimum=2, maximum=8192, immutable=True)
    transformer_dim_ffn: int = define_setting(
        None, "Size of the feed-forward layers.", int, minimum=1, maximum=65536, immutable=True
    )
    transformer_heads: int = define_setting(4, "Attention heads.", minimum=1, maximum=256, immutable=True)
    dec_depth: int = define_setting(
        None, "Decoder layers, or all layers of a diffusion model.", int, minimum=1, maximum=64, immutable=True
    )
    word_dropout: float = define_setting(
        None, "Fraction of input tokens replaced by the unknown token in training.", float, minimum=0, maximum=0.9
    )

    def __post_init__(self) -> None:
        if self.dim_emb % (2 * self.transformer_heads):
            raise UsageError(
                f"--dim-emb {self.dim_emb} must be a multiple of twice --transformer-heads {self.transformer_heads}"
            )


@dataclass(frozen=True)
class EncoderDecoderSettings(LayerSettings):
    enc_depth: int = define_setting(None, "Encoder layers.", int, minimum=1, maximum=64, immutable=True)
    copy_gate: bool = define_setting(True, "Let the decoder copy source tokens (pointer-generator).", immutable=True)


@dataclass(frozen=True)
class TransformerSettings(EncoderDecoderSettings):
    local_attention: bool = define_setting(
        True, "Give three in four self-attention heads a fixed bias towards nearby tokens.", immutable=True
    )
    lexical_shortcut: bool = define_setting(
        True, "Add the source embeddings that the copy gate attends to to the decoder's output.", immutable=True
    )
    r_drop: float = define_setting(
        None, "Weight of the R-Drop loss between two dropout masks; not with --distil distribution.", float,
        minimum=0, maximum=100,
    )  # fmt: skip
    letter_ngrams: bool = define_setting(True, "Share character n-gram vectors between tokens.", immutable=True)


@dataclass(frozen=True)
class LevtSettings(EncoderDecoderSettings):
    repair_share: float = define_setting(
        0.2, "Fraction of each batch that is also trained from a noisy draft.", minimum=0.01, maximum=1
    )


@dataclass(frozen=True)
class PointerLevtSettings(LevtSettings):
    pointer_weight: float = define_setting(1.0, "Weight of the reordering loss.", minimum=0, maximum=100)
    sinkhorn_temperature: float = define_setting(
        1.0, "Temperature of the Sinkhorn layer.", minimum=0.01, maximum=100, immutable=True
    )
    sinkhorn_iterations: int = define_setting(
        5, "Iterations of the Sinkhorn layer.", minimum=1, maximum=200, immutable=True
    )


@dataclass(frozen=True)
class DiffusionSettings(LayerSettings):
    diffusion_steps: int = define_setting(2000, "Steps of the noise schedule.", minimum=2, maximum=9000, immutable=True)
    diffusion_loss: str = define_setting(
        "ce", "Cross-entropy of rounding the predicted embedding, or the paper's mean squared error.",
        choices=("ce", "mse"), immutable=True,
    )  # fmt: skip
    absorbing: bool = define_setting(True, "Noising also masks positions, more of them at later steps.", immutable=True)
    noise_scale: float = define_setting(
        1.0, "Standard deviation of the noise.", minimum=0.01, maximum=100, immutable=True
    )

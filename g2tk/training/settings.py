"""The settings of a training run, apart from those of its model. `defaults` supplies the defaults that are None."""

from dataclasses import dataclass

from g2tk.device import DeviceSettings
from g2tk.errors import UsageError
from g2tk.settings import Duration, TrainingLength, UpdateCount, UserPath, Weights, define_setting
from g2tk.storage.model_config import TrainingLimits


@dataclass(frozen=True)
class RunSettings(DeviceSettings):
    """How long to train, and on what hardware. These are not saved: each command gives them anew."""

    max_time: float = define_setting(
        None, "Time for the whole command, as in 90s, 10m or 2h. Earlier runs in the model directory count.", Duration,
        default_help="no limit",
    )  # fmt: skip
    after_batches: int = define_setting(
        None, "Stop after this many updates; 0 sets no limit.", UpdateCount, minimum=1, zero_is_default=True
    )
    after_epochs: int = define_setting(
        None, "Stop after this many epochs; 0 sets no limit.", int, minimum=1, aliases=("-e",), zero_is_default=True
    )
    after: str = define_setting(
        None, "Stop after this many updates, epochs or target tokens, as in 500u, 10e or 2Mt; 0 sets no limit.",
        TrainingLength, aliases=("-a",), metavar="LENGTH",
    )  # fmt: skip
    early_stopping: int = define_setting(
        10, "Stop after this many validations with no improvement; 0 never does.", minimum=0
    )
    valid_freq: int = define_setting(
        None,
        "Updates between validations.",
        UpdateCount,
        minimum=1,
        default_help="15 times a run",
        zero_is_default=True,
    )
    save_freq: int = define_setting(
        None, "Updates between checkpoints.", UpdateCount, minimum=1,
        default_help="at each validation and every 2 minutes", zero_is_default=True,
    )  # fmt: skip
    precision: str = define_setting(
        "auto", "Floating-point type; auto is 16-bit where the hardware supports it.",
        choices=("auto", "float32", "bfloat16", "float16"),
    )  # fmt: skip
    cache_dir: str = define_setting(
        None, "Keep a corpus of 10 million words or more here in encoded form, for later runs.", UserPath,
        metavar="DIR", default_help="the model directory, until training ends",
    )  # fmt: skip
    quiet: bool = define_setting(False, "Show no progress.")

    def select_precision(self, device: str, float16_safe: bool = True) -> str:
        """Return the name of the dtype to train in. It imports torch.

        Args:
            device: "cpu" or a CUDA device.
            float16_safe: Whether `auto` may select float16. A Hugging Face model that was pre-trained in bfloat16,
                such as Flan-T5 or mT5, has activations above float16's maximum of 65,504.

        Raises:
            UsageError: `precision` is float16 and `device` is "cpu".
        """
        if self.precision == "float16" and device == "cpu":
            raise UsageError("--precision float16 needs a GPU. On a CPU, use bfloat16 or float32.")
        if self.precision != "auto":
            return self.precision
        import torch

        if device == "cpu":
            return "bfloat16" if torch.cpu._is_avx512_bf16_supported() else "float32"
        if torch.cuda.is_bf16_supported(including_emulation=False):
            return "bfloat16"
        return "float16" if float16_safe else "float32"

    def get_limits(self) -> TrainingLimits:
        """Return the conditions that end the run. Of two limits with one unit, the lower applies."""
        lengths = TrainingLength(
            f"{self.after or 0},{self.after_batches or 0}u,{self.after_epochs or 0}e"
        ).parse_limits()
        return TrainingLimits(self.max_time, lengths.get("u"), lengths.get("e"), lengths.get("t"), self.early_stopping)


@dataclass(frozen=True)
class TrainingSettings:
    """The data and optimization settings. They are saved with the model."""

    seed: int = define_setting(1, "Random seed.", minimum=0, maximum=2**31, immutable=True)
    train_weights: str = define_setting(
        None, "Sampling weight of each corpus, in the order of --train-sets.", Weights,
        default_help="at least half for the first",
    )  # fmt: skip
    pretrained_model: str = define_setting(
        None, "Initialize from this g2tk model, or from a Hugging Face model given by name or directory.", UserPath,
        immutable=True, metavar="MODEL", default_help="none",
    )  # fmt: skip
    teacher: str = define_setting(
        None, "Distil this g2tk model.", UserPath, immutable=True, metavar="DIR", default_help="none"
    )
    distil: str = define_setting(
        None, "Learn the teacher's token distribution (word-level) or its translations (sequence-level).", str,
        choices=("distribution", "translations"), immutable=True,
        default_help="its distribution where both models allow it",
    )  # fmt: skip
    dim_vocabs: int = define_setting(
        None, "Maximum size of the joint subword vocabulary.", int, minimum=1, maximum=1_000_000, immutable=True,
        aliases=("--vocab-size",), zero_is_default=True,
    )  # fmt: skip
    max_length: int = define_setting(
        256, "Skip pairs with more tokens than this on a side.", minimum=1, maximum=2048, immutable=True
    )
    valid_lines: int = define_setting(
        None, "Maximum number of dev lines, evenly spaced.", int, minimum=1, immutable=True
    )
    both_directions: bool = define_setting(
        None, "Also train the reverse direction, as a regularizer.", bool, immutable=True
    )
    mini_batch_words: int = define_setting(
        None, "Tokens in a batch, source and target together.", int, minimum=1, zero_is_default=True
    )
    optimizer: str = define_setting(
        "muon", "Optimizer of the layers' matrices.", choices=("muon", "adam"), immutable=True
    )
    learn_rate: float = define_setting(None, "Peak learning rate.", float, minimum=0, maximum=10, aliases=("-l",))
    lr_warmup: int = define_setting(None, "Updates of linear learning-rate warm-up.", UpdateCount, minimum=0)
    weight_decay: float = define_setting(None, "Decoupled weight decay.", float, minimum=0, maximum=10)
    clip_norm: float = define_setting(1.0, "Maximum gradient norm; 0 for no clipping.", minimum=0)
    exponential_smoothing: float = define_setting(
        0.003, "Weight of each update in the exponential moving average of the weights; 0 for none.",
        minimum=0, maximum=1, flag_value="0.003",
    )  # fmt: skip

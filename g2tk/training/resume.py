"""Decide whether a run may write to a model directory, and whether it continues the run that is there.

Nothing that belongs to another model or another process is overwritten.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from filelock import FileLock, Timeout

from g2tk.errors import Error
from g2tk.settings import Overrides, get_flag, get_setting_specs
from g2tk.storage.model_config import ModelConfig, TrainingLimits, TrainState
from g2tk.storage.model_directory import (
    CHECKPOINT_FILE,
    CONFIG_FILE,
    LOG_FILE,
    SUBWORD_MODEL_FILE,
    VOCABULARY_FILE,
    WEIGHTS_FILE,
    Checkpoint,
    ModelDirectory,
    is_model_file,
)
from g2tk.training.parallel_corpus import TrainingCorpora
from g2tk.training.settings import TrainingSettings

_MODEL_SUFFIXES = (".safetensors", ".onnx", ".npz", ".pt", ".pth", ".bin", ".ckpt", ".h5")
_LOCK_FILE = ".lock"
_HINT = "Choose another --model, or remove this directory."


@contextmanager
def lock_model_directory(directory: ModelDirectory) -> Iterator[None]:
    """Create `directory` if necessary, and hold its lock.

    Raises:
        Error: It holds another tool's model or a symbolic link, or another run holds the lock.
    """
    if directory.has_file(CONFIG_FILE):
        directory.load_config()
    elif directory.path.exists():
        if not directory.path.is_dir():
            raise Error(f"{directory.path} is a file, and a g2tk model is a directory. Choose another --model.")
        for path in sorted(directory.path.iterdir()):
            is_dataset_cache = path.match("encoded-*.npz")  # From a run that was killed before it wrote its config.
            is_model = path.suffix in _MODEL_SUFFIXES or path.name in (VOCABULARY_FILE, SUBWORD_MODEL_FILE, LOG_FILE)
            if is_model and not is_dataset_cache:
                raise Error(f"{directory.path} holds another model ({path.name}). {_HINT}")
    directory.path.mkdir(parents=True, exist_ok=True)
    for path in sorted(directory.path.iterdir()):
        if path.is_symlink() and (is_model_file(path.name) or path.name == _LOCK_FILE or path.suffix == ".npz"):
            raise Error(f"{path} is a link, and training writes only inside its directory. Copy it with `cp -rL`.")
    try:
        lock = FileLock(directory.path / _LOCK_FILE).acquire(blocking=False)
    except Timeout:
        raise Error(f"another run is training in {directory.path}. Wait for it, or choose another --model.") from None
    with lock:
        yield


def load_resumable_config(
    directory: ModelDirectory, arch: str, overrides: Overrides, corpora: TrainingCorpora
) -> ModelConfig | None:
    """Return the config of the model in `directory`, or None if nothing was trained there yet.

    Raises:
        Error: That model has no checkpoint, or differs in `arch`, `corpora` or an immutable setting of `overrides`.
    """
    if not directory.has_file(CHECKPOINT_FILE) and not directory.has_file(WEIGHTS_FILE):
        return None
    config = directory.load_config()
    conflicts = []
    if config.arch != arch:
        conflicts.append(f"--arch {config.arch}, not {arch}")
    if config.data.train_checksum != corpora.train_checksum:
        conflicts.append("other training data")
    if config.data.dev_checksum != corpora.dev.checksum:
        conflicts.append("other validation data")
    saved_settings = config.get_settings()
    for name, spec in get_setting_specs(config.architecture.settings_class, TrainingSettings).items():
        saved_value = saved_settings.get(name, spec.default)
        if spec.immutable and name in overrides and overrides[name] != saved_value:
            conflicts.append(f"{get_flag(name)} {saved_value}, not {overrides[name]}")
    if conflicts:
        raise Error(f"{directory.path} holds a model trained with {'; '.join(conflicts)}. {_HINT}")
    if not directory.has_file(CHECKPOINT_FILE):
        raise Error(f"{directory.path} holds a model without its {CHECKPOINT_FILE}, so it cannot be resumed. {_HINT}")
    return config


def describe_changed_settings(saved: ModelConfig, overrides: Overrides) -> str:
    """List the `overrides` that differ from the settings of the `saved` model."""
    saved_settings = saved.get_settings()
    return ", ".join(
        f"{get_flag(name)} {value} (was {saved_settings[name]})"
        for name, value in overrides.items()
        if name in saved_settings and value != saved_settings[name]
    )


def allows_more_training(limits: TrainingLimits, state: TrainState) -> bool:
    """Return whether the run in `state` is unfinished, or finished under limits that are stricter than `limits`."""
    previous = state.finished_limits
    if previous is None:
        return True
    stalled_count = state.stalled_validation_count
    if 0 < previous.early_stopping <= stalled_count and not 0 < limits.early_stopping <= stalled_count:
        return True
    pairs = (
        (previous.max_time, limits.max_time),
        (previous.max_updates, limits.max_updates),
        (previous.max_epochs, limits.max_epochs),
        (previous.max_target_tokens, limits.max_target_tokens),
    )
    return any(old != new and (old is None or new is None or new > old) for old, new in pairs)


def repair_weights(directory: ModelDirectory, config: ModelConfig, checkpoint: Checkpoint) -> None:
    """Write `config` and the best weights of `checkpoint` if the weights file is missing, corrupt or stale."""
    if not checkpoint.best_weights:
        return
    metadata = checkpoint.get_weights_metadata()
    with suppress(Error):
        if directory.load_weights()[1] == metadata:
            return
    directory.save_config(config)  # Its format version must not be older than that of the weights.
    directory.save_weights(checkpoint.best_weights, metadata)

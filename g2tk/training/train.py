"""The entry point of training: check the input, set up a new or resumed run, and start the trainer."""

import os
import sys
import time
from collections.abc import Mapping, Sequence
from dataclasses import asdict

from g2tk.architectures import ARCHITECTURES
from g2tk.decoding.settings import SEARCH_SETTINGS_CLASSES
from g2tk.device import get_torchrun_variable
from g2tk.errors import UsageError
from g2tk.files import StrPath
from g2tk.settings import Overrides, build_settings, get_flag, validate_overrides
from g2tk.storage.model_config import ModelConfig
from g2tk.storage.model_directory import LOG_FILE, Checkpoint, ModelDirectory
from g2tk.training import defaults, resume
from g2tk.training.dataset_cache import remove_cached_corpora
from g2tk.training.logger import TrainingLogger
from g2tk.training.parallel_corpus import ParallelCorpus, TrainingCorpora
from g2tk.training.schedule import LearningRateSchedule, get_update_limit
from g2tk.training.settings import RunSettings, TrainingSettings


def train_model(
    arch: str,
    train_sets: Sequence[Sequence[StrPath]],
    valid_sets: Sequence[StrPath],
    model_path: StrPath,
    flags: Mapping[str, object],
) -> int:
    """Train a model, or resume the run in its directory.

    Args:
        arch: A key of `ARCHITECTURES`.
        train_sets: The source and target file of each corpus. The first is the main one.
        valid_sets: The source and target file of the dev set.
        model_path: The model directory.
        flags: Unvalidated settings by name. None means that a setting was not given.

    Returns:
        0, or the number of the signal that interrupted the run.

    Raises:
        Error: The data or the settings are invalid, or the directory holds another model.
    """
    start_time = time.monotonic()
    overrides = _validate_flags(arch, flags, model_path)
    run = build_settings(RunSettings, overrides)
    device = run.select_device()
    if get_torchrun_variable("WORLD_SIZE", 1) > 1:
        from g2tk.training.distributed import init_distributed, run_worker

        if not init_distributed(device):
            run_worker(device, run.thread_count)
            return 0
    corpora = TrainingCorpora([ParallelCorpus(paths) for paths in train_sets], ParallelCorpus(valid_sets))
    directory = ModelDirectory(model_path)
    with resume.lock_model_directory(directory):
        signal_number = _train_in_directory(arch, overrides, corpora, directory, device, start_time)
        if not signal_number:
            remove_cached_corpora(directory.path)
        return signal_number


def _validate_flags(arch: str, flags: Mapping[str, object], model_path: StrPath) -> Overrides:
    architecture = ARCHITECTURES[arch]
    settings_classes = architecture.settings_class, TrainingSettings, RunSettings
    overrides = dict(validate_overrides(flags, settings_classes, f"--arch {arch}"))
    if architecture.is_huggingface and "pretrained_model" not in overrides:
        raise UsageError(f"--arch {arch} needs --pretrained-model, as in --pretrained-model google-t5/t5-small")
    if "distil" in overrides and "teacher" not in overrides:
        raise UsageError("--distil needs --teacher")
    for name in ("pretrained_model", "teacher"):
        path = str(overrides.get(name, ""))
        if os.path.isdir(path):
            overrides[name] = os.path.realpath(path)
            if overrides[name] == os.path.realpath(model_path):
                raise UsageError(f"{get_flag(name)} and --model name the same directory, {path}. Train into a new one.")
    return overrides


def _train_in_directory(
    arch: str, overrides: Overrides, corpora: TrainingCorpora, directory: ModelDirectory, device: str, start_time: float
) -> int:
    run, architecture = build_settings(RunSettings, overrides), ARCHITECTURES[arch]
    logger = TrainingLogger(directory.path / LOG_FILE, run.quiet)
    saved = resume.load_resumable_config(directory, arch, overrides, corpora)
    checkpoint = directory.load_checkpoint() if saved else Checkpoint()
    state = checkpoint.state
    if saved:
        resume.repair_weights(directory, saved, checkpoint)
    changes = resume.describe_changed_settings(saved, overrides) if saved else ""
    if not resume.allows_more_training(run.get_limits(), state):
        return _report_already_trained(directory, changes, logger)
    train_weights = build_settings(
        TrainingSettings, {**(saved.training_settings if saved else {}), **overrides}
    ).train_weights
    words_per_epoch = corpora.count_words_per_epoch(train_weights)

    # Importing torch takes seconds, so it follows the checks of the input.
    from g2tk.training.distributed import MainProcessTrainStep
    from g2tk.training.setup import TrainingJob, build_training_setup
    from g2tk.training.train_step import TrainStep
    from g2tk.training.trainer import Trainer
    from g2tk.training.validation import Validator

    process_count = get_torchrun_variable("WORLD_SIZE", 1)
    precision = run.select_precision(device, float16_safe=not architecture.is_huggingface)
    budget = defaults.TrainingBudget(
        words_per_epoch, device, run.max_time, defaults.get_relative_cost(architecture.settings_class), precision,
        run.thread_count * process_count, corpora.train[0].source_fraction,
    )  # fmt: skip
    setup = build_training_setup(TrainingJob(arch, overrides, run, corpora, directory, logger), budget, saved)
    batches_per_epoch = setup.sampler.count_batches(0)
    schedule = LearningRateSchedule(
        setup.settings,
        run.max_time,
        get_update_limit(run.get_limits(), batches_per_epoch, setup.sampler.count_target_tokens(0)),
        defaults.get_default_update_count(budget, batches_per_epoch),
        sum(map(len, SEARCH_SETTINGS_CLASSES[architecture.decoding_kind].tuning_grid.values())),
        start_time - state.elapsed_seconds,
    )
    if state.finished_limits and schedule.get_progress(state) >= 1:
        return _report_already_trained(directory, changes, logger)

    train_step_class = MainProcessTrainStep if process_count > 1 else TrainStep
    train_step = train_step_class(
        setup.model, setup.compute_losses, setup.settings, device, precision, run.thread_count
    )
    validator = Validator(corpora.dev, setup.config, setup.vocabulary, setup.graphs, run)
    trainer = Trainer(directory, checkpoint, run, train_step, setup.sampler, schedule, validator, logger)
    directory.save_config(setup.config)
    if saved:
        logger.log_info(f"Resuming at update {state.update_count}{', with ' if changes else ''}{changes}.")
    else:
        directory.save_vocabulary(setup.vocabulary)
        directory.save_graphs(setup.graphs)
    parameter_count, hardware = len(train_step.optimizer.weights), f"{device}, {precision}"
    logger.log_info(_describe_run(setup.config, corpora.dev.blank_pair_count, parameter_count, hardware))
    logger.log_event(
        "start", update=state.update_count, arch=arch, parameters=parameter_count, device=hardware,
        setup_seconds=round(time.monotonic() - start_time, 2), data=setup.config.data.to_report(),
        settings=setup.config.get_settings() | asdict(run),
    )  # fmt: skip
    return trainer.run_training()


def _report_already_trained(directory: ModelDirectory, changes: str, logger: TrainingLogger) -> int:
    """End a run that has no training to do. Unapplied `changes` are named even with --quiet."""
    logger.log_info(f"{directory.path} is already trained. A larger --max-time or --after-batches continues it.")
    if changes:
        print(f"Not applied, because no training was done: {changes}.", file=sys.stderr)
    return 0


def _describe_run(config: ModelConfig, blank_dev_count: int, parameter_count: int, hardware: str) -> str:
    data = config.data
    skipped_counts = {
        "with a blank side": data.blank_pair_count,
        f"longer than --max-length {config.training_settings['max_length']}": data.too_long_pair_count,
        "dev pairs with a blank side": blank_dev_count,
    }
    skipped = ", ".join(f"{count} {reason}" for reason, count in skipped_counts.items() if count)
    description = (
        f"Training on {data.pair_count - data.too_long_pair_count:,} pairs"
        f"{f' (skipped: {skipped})' if skipped else ''}.\n"
        f"{config.arch}: {parameter_count:,} parameters, {data.vocab_size:,} tokens, on {hardware}."
    )
    if config.architecture.is_unconditional:
        description += " This is an unconditional control: it never sees the source, so it cannot translate."
    return description

import shutil
import signal
import time
from functools import partial

import pytest
from safetensors.numpy import load_file

from g2tk.storage.model_config import TrainState
from g2tk.storage.model_directory import ModelDirectory
from g2tk.training.parallel_corpus import ParallelCorpus
from g2tk.training.schedule import LearningRateSchedule
from g2tk.training.settings import RunSettings, TrainingSettings
from g2tk.training.validation import Validator
from tests.fork_setup import limit_file_size, repeat_command_at_update, send_signal_at_update
from tests.helpers import FAST_VALIDATION, get_train_flags, read_log_events, run_g2tk, run_g2tk_json

UPDATE_COUNT = 45
FLAGS = "--after-batches", UPDATE_COUNT, "--valid-freq", 15, "--dropout", 0.1, "--cpu-threads", 2, *FAST_VALIDATION


def get_training_result(model):
    tensors = [
        {name: array.tobytes() for name, array in load_file(path).items()}
        for path in sorted(model.glob("*.safetensors"))
    ]
    scores = {event["update"]: event["dev_bleu"] for event in read_log_events(model) if event["event"] == "validation"}
    return tensors, scores[UPDATE_COUNT], run_g2tk_json("info", model)["update"]


@pytest.mark.parametrize("arch", ["transformer", "pointer-levt", "diffuseq", "pretrained"])
def test_resumed_run_equals_an_uninterrupted_run(toy, tmp_path, arch, tiny_hub_model):
    """`pointer-levt` covers the code of `levt`, and `diffuseq` that of `diffusion`."""
    is_pretrained = arch == "pretrained"
    flags = *FLAGS, *(["--pretrained-model", tiny_hub_model("marian")] if is_pretrained else ["--word-dropout", 0.1])
    reference_model, resumed_model = tmp_path / "reference", tmp_path / "resumed"
    reference_arguments, arguments = (
        [*get_train_flags(toy, model, None if is_pretrained else 16), *flags, "--arch", arch]
        for model in (reference_model, resumed_model)
    )
    run_g2tk(*reference_arguments)
    updates_by_signal = {signal.SIGTERM: 16, signal.SIGKILL: 32, signal.SIGINT: 43}  # An epoch has 42 batches.
    if arch == "transformer":
        updates_by_signal[signal.SIGHUP] = 44
    for signal_number, update_number in updates_by_signal.items():
        setup = partial(send_signal_at_update, signal_number, update_number)
        if signal_number == signal.SIGKILL:
            run_g2tk(*arguments, setup=setup, status=-signal_number)
        else:
            stderr = run_g2tk(*arguments, setup=setup, status=128 + signal_number).stderr
            assert f"Saved at update {update_number}. The same command resumes" in stderr
        assert run_g2tk("decode", "-m", resumed_model, stdin="CAT\n").lines[0]
    assert ModelDirectory(resumed_model).load_checkpoint().state.epoch > 0
    assert f"Resuming at update {update_number}" in run_g2tk(*arguments).stderr
    assert get_training_result(resumed_model) == get_training_result(reference_model)


def test_locked_model_directory_is_rejected(toy, tmp_path):
    flags = "--after-batches", 2, "--valid-freq", 1, *FAST_VALIDATION
    process = run_g2tk(*get_train_flags(toy, tmp_path), *flags, setup=partial(repeat_command_at_update, 2))
    assert process.lines == ["1"] and "another run" in process.stderr


def test_full_disk_keeps_the_checkpoint_and_a_higher_limit_resumes(model, demo, tmp_path):
    model_copy = shutil.copytree(model, tmp_path / "model")
    arguments = get_train_flags(demo, model_copy, width=64)
    assert "already trained" in run_g2tk(*arguments, "--after-batches", 700).stderr
    checkpoint_bytes = (model_copy / "checkpoint.safetensors").read_bytes()
    extended_arguments = *arguments, "--after-batches", 705, "--learn-rate", 0.001
    process = run_g2tk(*extended_arguments, status=1, setup=partial(limit_file_size, len(checkpoint_bytes) // 2))
    assert "checkpoint.safetensors: File too large" in process.stderr
    assert (model_copy / "checkpoint.safetensors").read_bytes() == checkpoint_bytes and not list(
        model_copy.glob("*.partial")
    )
    assert "Resuming at update 700" in run_g2tk(*extended_arguments).stderr
    assert (
        read_log_events(model_copy)[-1]["update"] == 705
        and run_g2tk_json("info", model_copy)["settings"]["learn-rate"] == 0.001
    )


def test_max_time_includes_earlier_runs(model, demo, tmp_path):
    model_copy = shutil.copytree(model, tmp_path / "model")
    elapsed_seconds = read_log_events(model_copy)[-1]["seconds"]
    run_g2tk(*get_train_flags(demo, model_copy, width=64), "--max-time", f"{elapsed_seconds}s")
    assert read_log_events(model_copy)[-1]["update"] == 700
    run_g2tk(*get_train_flags(demo, model_copy, width=64), "--max-time", "1h", "--after-batches", 710)
    assert (
        read_log_events(model_copy)[-1]["update"] == 710
        and read_log_events(model_copy)[-1]["seconds"] > elapsed_seconds
    )


def test_learning_rate_reaches_zero_within_the_time_limit():
    def get_learning_rate(elapsed_seconds):
        settings = TrainingSettings(learn_rate=1.0, lr_warmup=10)
        schedule = LearningRateSchedule(
            settings, max_time=1000, update_limit=None, default_update_count=10**5, tuning_trial_count=8,
            start_time=time.monotonic() - elapsed_seconds,
        )  # fmt: skip
        progress = schedule.get_progress(TrainState(update_count=100, last_validation_seconds=2.0))
        return schedule.get_learning_rate(100, progress)

    assert get_learning_rate(500) == pytest.approx(0.5, abs=0.05) and get_learning_rate(990) == 0


def test_tuning_stops_in_the_middle_of_a_trial(model, demo):
    directory, continue_flags = ModelDirectory(model), iter([True] * 3)
    config, dev_corpus = directory.load_config(), ParallelCorpus([demo / "dev.gloss", demo / "dev.text"])
    vocabulary, graphs = directory.load_vocabulary(), directory.load_graphs(config)
    validator = Validator(dev_corpus, config, vocabulary, graphs, RunSettings("cpu"))
    settings, bleu = validator.tune_search(directory.load_weights()[0], lambda: next(continue_flags, False), {})
    assert settings == {"word_penalty": -0.5, "repeat_penalty": 1.5} and bleu is None

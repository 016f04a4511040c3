"""Functions for the `setup` option of `run_g2tk`. They run in the forked process, just before the command."""

import os
import resource
import signal
import subprocess
import sys
from functools import partial
from pkgutil import resolve_name


def set_environment(**variables):
    os.environ.update(variables)


def set_attribute(dotted_name, value):
    """Replace the existing attribute `dotted_name` with `value`."""
    owner_name, _, name = dotted_name.rpartition(".")
    owner = resolve_name(owner_name)
    assert hasattr(owner, name), dotted_name
    setattr(owner, name, value)


def mock_validation_scores(scores):
    remaining_scores = iter(scores)
    set_attribute("g2tk.training.validation.Validator.compute_bleu", lambda *_: next(remaining_scores))


def limit_default_update_count(max_count):
    dotted_name = "g2tk.training.defaults.get_default_update_count"
    get_update_count = resolve_name(dotted_name)
    set_attribute(dotted_name, lambda *arguments: min(max_count, get_update_count(*arguments)))


def limit_file_size(max_bytes):
    resource.setrlimit(resource.RLIMIT_FSIZE, (max_bytes, max_bytes))


def break_stderr_pipe():
    """Make standard error a pipe without a reader."""
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    os.dup2(write_descriptor, 2)


def _call_before_update(expected_number, callback):
    from g2tk.training.train_step import TrainStep

    run_update = TrainStep.run_update

    def run_update_with_callback(self, source, target, learning_rate, update_number):
        if update_number == expected_number:
            callback()
        return run_update(self, source, target, learning_rate, update_number)

    TrainStep.run_update = run_update_with_callback


def send_signal_at_update(signal_number, update_number):
    signal.signal(signal.SIGHUP, signal.SIG_DFL)  # The tests may run under nohup.
    _call_before_update(update_number, partial(os.kill, os.getpid(), signal_number))


def repeat_command_at_update(update_number):
    """Run the same command in a second process during training, and print its exit code."""
    command = [sys.executable, "-m", "g2tk", *sys.argv[1:]]
    _call_before_update(update_number, lambda: print(subprocess.run(command).returncode))

"""Measure the training time to reach the best dev BLEU of Marian and Joey NMT on PHOENIX text to gloss.

A baseline gets the corpus lowercased, with transliterated umlauts and BPE applied. Its checkpoints are decoded after
training, which is not timed. g2tk gets the raw files and only --max-time, and its time includes validation.
"""

import os
import shutil
import signal
import subprocess
import time
from contextlib import chdir, suppress
from pathlib import Path
from typing import NamedTuple

import click
from timing import G2TK_COMMAND, format_arguments, measure_command

from benchmarks.common import fetch_if_missing, install_packages, print_header, print_row, run_g2tk
from benchmarks.training_baselines import BASELINES, JoeyBaseline, MarianBaseline
from g2tk.io import read_lines, write_lines
from g2tk.metrics.metric import MetricSettings, sum_statistics
from g2tk.metrics.registry import load_metric

_BASELINE_PACKAGES = "torch==2.13.0", "pymarian", "joeynmt", "ctranslate2", "setuptools<80", "importlib_metadata"
_TIME_FRACTIONS = 0.05, 0.1, 0.15, 0.24, 0.5, 1  # g2tk's successive time limits, relative to the baseline's time.
_TRAIN_FILES = "train.text", "train.gloss"
_DEV_FILES = "dev.text", "dev.gloss"


class CurvePoint(NamedTuple):
    seconds: float
    dev_bleu: float


def compute_bleu(hypotheses: list[str], reference_path: Path) -> float:
    """Return the case-insensitive corpus BLEU of `hypotheses` against the lines of `reference_path`."""
    references = list(read_lines(reference_path))
    metric = load_metric("bleu", MetricSettings(lowercase=True), [references])
    return metric.compute_score(sum_statistics(metric.compute_statistics(hypotheses)))


def preprocess_corpus(corpus_directory: Path) -> None:
    """Normalize and BPE-segment the train and dev files of `corpus_directory` into the current directory."""
    file_names = _TRAIN_FILES + _DEV_FILES
    for name in file_names:
        write_lines(run_g2tk("normalize", "--lowercase", "--umlauts", corpus_directory / name), f"normalized.{name}")
    normalized_train_files = [f"normalized.{name}" for name in _TRAIN_FILES]
    write_lines(run_g2tk("bpe", "learn", "-s", 2000, *normalized_train_files), "codes")
    for name in file_names:
        write_lines(run_g2tk("bpe", "apply", "-c", "codes", f"normalized.{name}"), name)


def measure_learning_curve(baseline: MarianBaseline | JoeyBaseline, minutes: float) -> list[CurvePoint]:
    """Train `baseline` for `minutes`, and return the training time and dev BLEU of each checkpoint.

    Each checkpoint is scored with the length penalty that gives it the highest BLEU.
    """
    timeout_seconds = 60 * minutes
    log_path = Path("log").resolve()
    with (
        log_path.open("w") as log_file,
        subprocess.Popen(format_arguments(baseline.prepare_training()), stdout=log_file, stderr=log_file) as process,
    ):
        start_time = time.time()
        with suppress(subprocess.TimeoutExpired):
            exit_code = process.wait(timeout_seconds)
            raise SystemExit(f"The baseline exited early with status {exit_code}. See {log_path}")
        process.send_signal(signal.SIGKILL)

    curve = []
    for checkpoint_path in sorted(baseline.find_checkpoints(), key=os.path.getmtime):
        seconds = checkpoint_path.stat().st_mtime - start_time
        if seconds >= timeout_seconds - 1:  # SIGKILL may have truncated this checkpoint.
            continue
        scores = []
        for segmented_lines in baseline.translate_dev_set(checkpoint_path):
            hypotheses = [line.replace("@@ ", "") for line in segmented_lines]
            scores.append(compute_bleu(hypotheses, Path("normalized.dev.gloss")))
        curve.append(CurvePoint(seconds, max(scores)))
    if not curve:
        raise SystemExit(f"The baseline saved no checkpoint in {minutes:g} minutes. Increase --minutes.")
    return curve


def train_g2tk(corpus_directory: Path, max_seconds: int, thread_count: int) -> CurvePoint:
    """Train on `corpus_directory` for `max_seconds` with `thread_count` threads. Return the run time and dev BLEU."""
    train_paths = [corpus_directory / name for name in _TRAIN_FILES]
    dev_source_path, dev_target_path = (corpus_directory / name for name in _DEV_FILES)
    data_flags = "-t", *train_paths, "--valid-sets", dev_source_path, dev_target_path
    model_flags = "-m", f"g2tk{max_seconds}", "--device=cpu", "--cpu-threads", thread_count
    measurement = measure_command([*G2TK_COMMAND, "train", *data_flags, "--max-time", max_seconds, *model_flags])
    hypotheses = run_g2tk("decode", *model_flags, dev_source_path)
    return CurvePoint(measurement.seconds, compute_bleu(hypotheses, dev_target_path))


@click.command(help=__doc__)
@click.argument("baseline_names", nargs=-1, type=click.Choice(list(BASELINES)), metavar="[BASELINE...]")
@click.option("--minutes", default=20.0, help="Training time of each baseline.")
@click.option("--cpu-threads", default=2)
@click.option("--python", default="python3.12", help="Interpreter for the baselines. Marian has no build for 3.14.")
@click.pass_obj
def train(work_directory: Path, baseline_names: list[str], minutes: float, cpu_threads: int, python: str) -> None:
    corpus_directory = fetch_if_missing(work_directory, "phoenix")
    bin_directory = install_packages(work_directory / "trainers", *_BASELINE_PACKAGES, python=python)
    os.environ["OMP_NUM_THREADS"] = str(cpu_threads)
    print_header("toolkit", "seconds", "dev BLEU")
    for name in baseline_names or BASELINES:
        run_directory = work_directory / name
        shutil.rmtree(run_directory, ignore_errors=True)
        run_directory.mkdir()
        with chdir(run_directory):
            preprocess_corpus(corpus_directory)
            curve = measure_learning_curve(BASELINES[name](bin_directory, cpu_threads), minutes)
            for point in curve:
                print_row(name, f"{point.seconds:.0f}", f"{point.dev_bleu:.2f}")
            baseline_best = max(curve, key=lambda point: point.dev_bleu)
            for fraction in _TIME_FRACTIONS:
                point = train_g2tk(corpus_directory, round(fraction * baseline_best.seconds), cpu_threads)
                print_row("g2tk", f"{point.seconds:.0f}", f"{point.dev_bleu:.2f}")
                if point.dev_bleu >= baseline_best.dev_bleu:
                    print_row(f"time ratio, g2tk to {name}", f"{point.seconds / baseline_best.seconds:.2f}", "")
                    break

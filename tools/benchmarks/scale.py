"""Measure the time to the first update and the peak memory of `g2tk train` on millions of sentence pairs."""

import json
import shutil
import time
from contextlib import suppress
from pathlib import Path

import click
import numpy as np
import psutil
from timing import G2TK_COMMAND, Command, format_arguments

from benchmarks.common import fetch_if_missing, print_header, print_row
from g2tk.io import open_parallel_writer, read_columns, read_lines
from g2tk.storage.model_directory import LOG_FILE

_CHUNK_SIZE = 10_000
_DIGITS_TO_LETTERS = str.maketrans("0123456789", "taenirsolu")
_DEV_PAIR_COUNT = 10
_POLL_INTERVAL_SECONDS = 0.2
# The label, model directory name and --after-batches of each run.
_RUNS = ("first", "a", 200), ("resumed", "a", 210), ("another model", "b", 10)


def generate_corpus(tatoeba_directory: Path, output_paths: list[Path], pair_count: int) -> None:
    """Write `pair_count` synthetic sentence pairs to the German and English `output_paths`.

    Each joins two random pairs from `tatoeba_directory` with a synthetic name. The names have a long-tailed
    distribution, like the words of a web corpus.
    """
    columns = read_columns(tatoeba_directory / "train.de", tatoeba_directory / "train.en")
    rng = np.random.default_rng(1)
    with open_parallel_writer(output_paths) as write_chunk:
        for offset in range(0, pair_count, _CHUNK_SIZE):
            chunk_size = min(_CHUNK_SIZE, pair_count - offset)
            left_indices, right_indices = rng.integers(len(columns[0]), size=(2, chunk_size)).tolist()
            name_ranks = np.exp(16 * rng.random(chunk_size))
            names = [f"K{7919 * int(rank)}".translate(_DIGITS_TO_LETTERS) for rank in name_ranks]
            samples = list(zip(left_indices, names, right_indices, strict=True))
            output_columns = []
            for column in columns:
                output_columns.append([f"{column[left]} {name} {column[right]}" for left, name, right in samples])
            write_chunk(output_columns)


def measure_peak_megabytes(command: Command) -> float:
    """Run `command`, and return the peak total RSS of its process tree in megabytes. Exit if it fails."""
    process = psutil.Popen(format_arguments(command))
    peak_bytes = 0
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            process_tree = [process, *process.children(recursive=True)]
            total_bytes = sum(member.memory_info().rss for member in process_tree)
            peak_bytes = max(peak_bytes, total_bytes)
        time.sleep(_POLL_INTERVAL_SECONDS)
    if process.returncode:
        raise SystemExit(process.returncode)
    return peak_bytes / 1e6


def _read_setup_seconds(model_path: Path) -> float:
    """Return `setup_seconds` of the last `start` event in the training log under `model_path`."""
    events = map(json.loads, read_lines(model_path / LOG_FILE))
    start_events = [event for event in events if event["event"] == "start"]
    return start_events[-1]["setup_seconds"]


@click.command(help=__doc__)
@click.option("--pairs", "pair_count", default=5_000_000)
@click.pass_obj
def scale(work_directory: Path, pair_count: int) -> None:
    corpus_directory = work_directory / f"pairs{pair_count}"
    train_paths = [corpus_directory / "train.de", corpus_directory / "train.en"]
    dev_paths = [corpus_directory / "dev.de", corpus_directory / "dev.en"]
    for paths, split_size in ((train_paths, pair_count), (dev_paths, _DEV_PAIR_COUNT)):
        if not paths[0].exists():
            generate_corpus(fetch_if_missing(work_directory, "tatoeba"), paths, split_size)

    runs_directory = work_directory / "scale"
    shutil.rmtree(runs_directory, ignore_errors=True)
    # The later runs reuse the corpus that the first run encodes into --cache-dir.
    base_command = [*G2TK_COMMAND, "train", "-t", *train_paths, "--valid-sets", *dev_paths]
    base_command += ["--cache-dir", runs_directory / "cache", "--device=cpu", "--quiet"]
    print_header(f"run on {pair_count:,} pairs", "time to first update", "peak memory")
    for label, model_name, update_count in _RUNS:
        model_path = runs_directory / model_name
        peak_megabytes = measure_peak_megabytes([*base_command, "-m", model_path, "--after-batches", update_count])
        print_row(label, f"{_read_setup_seconds(model_path):.0f} s", f"{peak_megabytes:,.0f} MB")

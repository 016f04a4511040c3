"""Compare hyperparameters of `g2tk train` by dev BLEU over several seeds. The test set is never read.

\b
    python tools/experiment.py --data phoenix --max-time 5m -- '' '--dropout 0.2' '--dim-emb 256'

Each VARIANT is a string of `g2tk train` flags. Runs execute in parallel, with one thread each. Repeating the command
resumes unfinished runs and skips finished ones.
"""

import hashlib
import shlex
import statistics
import subprocess
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

import click
from timing import G2TK_COMMAND

from g2tk import tables
from g2tk.device import DeviceSettings
from g2tk.io import write_lines
from g2tk.storage.model_directory import ModelDirectory


class RunResult(NamedTuple):
    model_path: Path
    dev_bleu: float


def train_model(flags: list[str], work_directory: Path) -> RunResult:
    """Run `g2tk train` with `flags`, and return the model's path and dev BLEU.

    The model directory is in `work_directory`, and its name is a hash of `flags`.
    """
    flags_hash = hashlib.sha256(shlex.join(flags).encode()).hexdigest()
    model_path = work_directory / flags_hash[:10]
    subprocess.run([*G2TK_COMMAND, "train", "-m", model_path, "--cpu-threads", "1", "--quiet", *flags], check=True)
    return RunResult(model_path, ModelDirectory(model_path).build_report()["dev_bleu"])


def _format_row(variant: str, results: list[RunResult]) -> list[str]:
    model_names = " ".join(result.model_path.name for result in results)
    scores = " ".join(f"{result.dev_bleu:.2f}" for result in results)
    mean_bleu = statistics.mean(result.dev_bleu for result in results)
    return [variant or "defaults", model_names, scores, f"{mean_bleu:.2f}"]


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("variants", nargs=-1, required=True, metavar="VARIANT...")
@click.option(
    "--data", "data_directory", required=True, type=click.Path(path_type=Path, resolve_path=True),
    help="Corpus directory, as written by `g2tk fetch`.",
)  # fmt: skip
@click.option("--sides", "suffixes", nargs=2, default=("text", "gloss"), help="Source and target file suffixes.")
@click.option("--max-time", default="5m")
@click.option("--seeds", "seed_count", default=2)
@click.option("--work", "work_directory", default="work/experiments", type=click.Path(path_type=Path))
def main(
    variants: list[str],
    data_directory: Path,
    suffixes: tuple[str, str],
    max_time: str,
    seed_count: int,
    work_directory: Path,
) -> None:
    train_paths = [str(data_directory / f"train.{suffix}") for suffix in suffixes]
    dev_paths = [str(data_directory / f"dev.{suffix}") for suffix in suffixes]
    common_flags = ["-t", *train_paths, "--valid-sets", *dev_paths, "--max-time", max_time]

    futures_by_variant: dict[str, list[Future[RunResult]]] = {}
    with ThreadPoolExecutor(DeviceSettings().thread_count) as executor:
        for variant in variants:
            futures_by_variant[variant] = []
            for seed in range(1, seed_count + 1):
                flags = [*common_flags, "--seed", str(seed), *shlex.split(variant)]
                futures_by_variant[variant].append(executor.submit(train_model, flags, work_directory))

    rows = [["variant", "models", "dev BLEU by seed", "mean"]]
    for variant, futures in futures_by_variant.items():
        rows.append(_format_row(variant, [future.result() for future in futures]))
    write_lines(tables.format_text(rows, label_column_count=2))


if __name__ == "__main__":
    main()

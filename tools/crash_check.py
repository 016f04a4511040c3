"""Test that `train`, `fetch`, `import` and a recipe recover from SIGKILL at random times and from a full disk.

\b
    python tools/crash_check.py [--kills 30] [--small-disk DIR] [JOB...]

After each fault, a model that could decode before must still decode, and every other output must be complete or
absent. Rerunning the command must then give the outputs of an uninterrupted run. The jobs use the bundled corpus.
"""

import errno
import os
import random
import resource
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import click
from timing import G2TK_COMMAND

import g2tk
from g2tk.corpus.fetch import fetch_corpus
from g2tk.io import read_columns, write_lines
from g2tk.storage.model_directory import WEIGHTS_FILE, ModelDirectory

Snapshot = dict[str, object]  # The comparable content of each output file, by relative path.
PreexecFunction = Callable[[], None]

RECIPE_PATH = Path(__file__).resolve().parent.parent / "recipes" / "demo.sh"
_FREE_SPACE_FACTORS = [3**exponent for exponent in range(-4, 2)]  # Relative to the size of the largest output file.
_DISK_FULL_MESSAGES = os.strerror(errno.ENOSPC), os.strerror(errno.EFBIG), signal.strsignal(signal.SIGXFSZ) or "\0"


@dataclass
class Job:
    command: list[str]  # Writes its outputs to the current directory.
    is_resumable: bool = False
    is_deterministic: bool = True


def prepare_jobs(data_directory: Path) -> dict[str, Job]:
    """Write the input files to `data_directory`, and return the jobs by name."""
    fetch_corpus("demo", data_directory)
    columns = read_columns(data_directory / "train.text", data_directory / "train.gloss")
    table_rows = ["\t".join(pair) for pair in zip(*columns, strict=True)]
    table_path = data_directory / "table.tsv"
    write_lines(["text\tgloss", *table_rows * 10], table_path)

    train_command = [*G2TK_COMMAND, "train", "-m", "model"]
    train_command += ["-t", f"{data_directory}/train.gloss", f"{data_directory}/train.text"]
    train_command += ["--valid-sets", f"{data_directory}/dev.gloss", f"{data_directory}/dev.text"]
    train_command += ["--dim-emb", "64", "--cpu-threads", "1", "--valid-lines", "20"]
    train_command += ["--after-batches", "150", "--valid-freq", "10", "--save-freq", "1"]
    return {
        "train": Job(train_command, is_resumable=True),
        "fetch": Job([*G2TK_COMMAND, "fetch", "demo", "--out", "."]),
        "import": Job([*G2TK_COMMAND, "import", str(table_path), "--text", "text", "--gloss", "gloss", "--out", "all"]),
        "recipe": Job(["env", "MAX_TIME=10s", "WORK=.", str(RECIPE_PATH)], is_resumable=True, is_deterministic=False),
    }


def start_job(job: Job, output_directory: Path, preexec_fn: PreexecFunction | None = None) -> "subprocess.Popen[str]":
    """Start `job` in `output_directory` as a new process group, and return its process. `Popen` gets `preexec_fn`."""
    output_directory.mkdir(exist_ok=True)
    return subprocess.Popen(
        job.command, cwd=output_directory, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True,
        start_new_session=True, preexec_fn=preexec_fn,
    )  # fmt: skip


def read_snapshot(output_directory: Path) -> Snapshot:
    """Return the snapshot of the outputs in `output_directory`, and assert that every model there can decode."""
    snapshot: Snapshot = {}
    for path in output_directory.rglob("*"):
        relative_path = str(path.relative_to(output_directory))
        if path.name == WEIGHTS_FILE:
            assert g2tk.load(path.parent, cpu_threads=1).translate(["BOOK"])[0]
            state_dict = ModelDirectory(path.parent).load_weights()[0]
            snapshot[relative_path] = [array.tobytes() for array in state_dict.values()]
        elif path.suffix in (".text", ".gloss", ".origin", ".ref"):
            snapshot[relative_path] = path.read_bytes()
        elif path.suffix in (".hyp", ".score"):
            snapshot[relative_path] = path.read_bytes().count(b"\n")
    return snapshot


@contextmanager
def limit_free_space(small_disk: Path | None, free_bytes: int) -> Iterator[PreexecFunction | None]:
    """Fill `small_disk` until `free_bytes` remain, and yield None.

    If `small_disk` is None, yield a `preexec_fn` that limits the size of each file to `free_bytes` instead.
    """
    if not small_disk:
        yield lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, free_bytes))
        return
    with tempfile.TemporaryFile(dir=small_disk) as filler_file:
        filler_bytes = max(1, shutil.disk_usage(small_disk).free - free_bytes)
        os.posix_fallocate(filler_file.fileno(), 0, filler_bytes)
        yield None


class FaultInjector:
    """Run `job` in `output_directory` with injected faults, and compare its outputs with an uninterrupted run's."""

    def __init__(self, job: Job, output_directory: Path) -> None:
        self.job = job
        self.output_directory = output_directory
        self.previous_outputs: set[str] = set()
        self.rng = random.Random(1)
        start_time = time.monotonic()
        self.expected_snapshot = self._run_to_completion()
        self.run_seconds = time.monotonic() - start_time
        self.max_file_bytes = max(path.stat().st_size for path in output_directory.rglob("*"))
        self._remove_outputs()

    def _remove_outputs(self) -> None:
        shutil.rmtree(self.output_directory)
        self.previous_outputs = set()

    def _run_to_completion(self) -> Snapshot:
        process = start_job(self.job, self.output_directory)
        _, stderr = process.communicate()
        assert process.returncode == 0, stderr
        return read_snapshot(self.output_directory)

    def _check_snapshot(self, snapshot: Snapshot, is_complete: bool) -> None:
        outputs = set(snapshot)
        assert self.previous_outputs <= outputs, f"outputs were lost: {self.previous_outputs - outputs}"
        if is_complete:
            expected_outputs = set(self.expected_snapshot)
            assert outputs == expected_outputs, f"expected the outputs {expected_outputs}, got {outputs}"
        self.previous_outputs = outputs
        compare_weights = is_complete and self.job.is_deterministic
        for path, content in snapshot.items():
            if compare_weights or not path.endswith(WEIGHTS_FILE):
                assert content == self.expected_snapshot[path], f"{path} differs from that of an uninterrupted run"

    def check_recovery(self) -> None:
        """Run the job to completion, assert that its outputs are the expected ones, and remove them."""
        self._check_snapshot(self._run_to_completion(), is_complete=True)
        self._remove_outputs()

    def inject_kill(self) -> bool:
        """Run the job, send SIGKILL after a random delay and check its outputs. Return whether it was still running."""
        process = start_job(self.job, self.output_directory)
        with suppress(subprocess.TimeoutExpired):
            process.wait(self.rng.uniform(0.1, 1) * self.run_seconds)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        _, stderr = process.communicate()
        assert process.returncode in (0, -signal.SIGKILL), stderr
        self._check_snapshot(read_snapshot(self.output_directory), is_complete=False)
        was_killed = process.returncode != 0
        if not was_killed or not self.job.is_resumable:
            self.check_recovery()
        return was_killed

    def inject_disk_full(self, small_disk: Path | None, free_space_factor: float) -> bool:
        """Run the job with limited disk space and check its outputs. Return whether it ran out of space.

        The limit is `free_space_factor` times the size of the largest output. See `limit_free_space` for `small_disk`.
        """
        with limit_free_space(small_disk, int(free_space_factor * self.max_file_bytes)) as preexec_fn:
            process = start_job(self.job, self.output_directory, preexec_fn)
            _, stderr = process.communicate()
        has_failed = process.returncode != 0
        assert "Traceback" not in stderr, stderr
        if has_failed:
            assert any(message in stderr for message in _DISK_FULL_MESSAGES), stderr
        self._check_snapshot(read_snapshot(self.output_directory), is_complete=False)
        return has_failed


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("job_names", nargs=-1, metavar="[JOB]...", type=click.Choice(["train", "fetch", "import", "recipe"]))
@click.option("--kills", "kills_per_job", default=30, help="Number of times to kill each job.")
@click.option(
    "--small-disk", type=Path,
    help="Directory on a 100 MB file system, which will be filled. Without it, RLIMIT_FSIZE limits file sizes.",
)  # fmt: skip
def main(job_names: tuple[str, ...], kills_per_job: int, small_disk: Path | None) -> None:
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    with tempfile.TemporaryDirectory() as data_directory, tempfile.TemporaryDirectory(dir=small_disk) as work_directory:
        for job_name, job in prepare_jobs(Path(data_directory)).items():
            if job_names and job_name not in job_names:
                continue
            injector = FaultInjector(job, Path(work_directory, job_name))
            kill_count = 0
            while kill_count < kills_per_job:
                kill_count += injector.inject_kill()
            injector.check_recovery()
            disk_full_count = 0
            for free_space_factor in _FREE_SPACE_FACTORS:
                disk_full_count += injector.inject_disk_full(small_disk, free_space_factor)
            injector.check_recovery()
            click.echo(f"{job_name}: recovered from {kill_count} kills and {disk_full_count} disk-full errors")


if __name__ == "__main__":
    main()

"""Measure the wall-clock time and peak memory of subprocesses."""

import statistics
import subprocess
import sys
from collections.abc import Mapping, Sequence
from typing import NamedTuple

Command = Sequence[object]
G2TK_COMMAND = (sys.executable, "-m", "g2tk")
# A process inherits its parent's peak RSS, so the measured command is spawned by this minimal process.
_LAUNCHER_SCRIPT = """
import os, sys, time
discard_stdout = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start_time = time.perf_counter()
pid = os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=discard_stdout)
_, status, usage = os.wait4(pid, 0)
print(time.perf_counter() - start_time, usage.ru_maxrss)
sys.exit(bool(status))
"""
_RSS_UNITS_PER_MEGABYTE = 1e6 if sys.platform == "darwin" else 1e3


class Measurement(NamedTuple):
    seconds: float
    peak_megabytes: float


def format_arguments(command: Command) -> list[str]:
    """Return the arguments of `command` as strings, for `subprocess`."""
    return [str(argument) for argument in command]


def measure_command(command: Command) -> Measurement:
    """Run `command` with its stdout discarded, and return its wall-clock time and peak RSS. Exit if it fails."""
    arguments = format_arguments(command)
    process = subprocess.run([sys.executable, "-S", "-c", _LAUNCHER_SCRIPT, *arguments], capture_output=True, text=True)
    if process.returncode:
        raise SystemExit(f"{' '.join(arguments)} failed:\n{process.stderr}")
    seconds, max_rss = map(float, process.stdout.split())
    return Measurement(seconds, max_rss / _RSS_UNITS_PER_MEGABYTE)


def measure_interleaved(commands: Mapping[str, Command], repeat_count: int) -> dict[str, Measurement]:
    """Run each of `commands` `repeat_count` times, and return the median measurements by name.

    The runs are interleaved, so that a change in machine load affects all commands equally.
    """
    measurements: dict[str, list[Measurement]] = {name: [] for name in commands}
    for _ in range(repeat_count):
        for name, command in commands.items():
            measurements[name].append(measure_command(command))
    return {name: _compute_median(runs) for name, runs in measurements.items()}


def _compute_median(runs: Sequence[Measurement]) -> Measurement:
    seconds = statistics.median(run.seconds for run in runs)
    peak_megabytes = statistics.median(run.peak_megabytes for run in runs)
    return Measurement(seconds, peak_megabytes)

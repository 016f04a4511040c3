"""Benchmark `g2tk decode` against CTranslate2 int8 with the same beam size and thread count.

CTranslate2 runs only the MODELS that were trained with --no-copy-gate and --no-local-attention. Its input and
output are token ids, and it uses the fastest of several batch sizes and thread settings.
"""

import json
import statistics
import subprocess
import tempfile
import time
from collections.abc import Sequence
from itertools import islice, product
from pathlib import Path
from typing import NamedTuple

import click
import numpy as np
from timing import G2TK_COMMAND, Command, format_arguments, measure_command, measure_interleaved

from benchmarks.common import install_packages, print_header, print_row
from g2tk.io import encode_lines, read_lines, write_columns, write_lines
from g2tk.special_tokens import BOS_ID, EOS_ID, UNK_ID
from g2tk.storage.model_directory import ModelDirectory

_CTRANSLATE2_SCRIPT = """
import sys, ctranslate2
beam_size, batch_size, inter_threads, intra_threads = map(int, sys.argv[2:6])
translator = ctranslate2.Translator(
    sys.argv[1], compute_type="int8", inter_threads=inter_threads, intra_threads=intra_threads)
options = {"beam_size": beam_size, "length_penalty": 0, "max_decoding_length": 100}
if paths := sys.argv[6:]:
    translator.translate_file(*paths, max_batch_size=batch_size, read_batch_size=4096, **options)
else:
    for line in sys.stdin:
        print(*translator.translate_batch([line.split()], **options)[0].hypotheses[0], flush=True)
"""
_CTRANSLATE2_BATCH_SIZES = 16, 32, 64, 128
_TUNING_LINE_COUNT = 1000
_LATENCY_LINE_COUNT = 300
_GROWTH_JOBS_BY_LINE_COUNT = {
    1: ("decode", "rescore", "decode --mbr 8"),
    500: ("decode --mbr 8",),
    5_000: ("decode", "rescore", "decode --mbr 8"),
    50_000: ("decode", "rescore"),
}


class BenchmarkCase(NamedTuple):
    batch_command: Command  # Translates the whole input file.
    streaming_commands: list[Command]  # Each translates stdin line by line. The lowest latency is reported.
    input_lines: list[str]


def measure_latency(command: Command, input_lines: Sequence[str]) -> float:
    """Pipe the first of `input_lines` to `command` one at a time, and return the mean seconds per response.

    The first response is excluded, because it includes loading the model.
    """
    latencies = []
    with subprocess.Popen(format_arguments(command), stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        assert process.stdin and process.stdout
        for line in input_lines[:_LATENCY_LINE_COUNT]:
            start_time = time.perf_counter()
            process.stdin.write(encode_lines([line]))
            process.stdin.flush()
            process.stdout.readline()
            latencies.append(time.perf_counter() - start_time)
    return statistics.mean(latencies[1:])


def _measure_median_latencies(cases: dict[str, BenchmarkCase], repeat_count: int) -> dict[str, float]:
    latencies: dict[str, list[float]] = {name: [] for name in cases}
    for _ in range(repeat_count):
        for name, case in cases.items():
            min_latency = min(measure_latency(command, case.input_lines) for command in case.streaming_commands)
            latencies[name].append(min_latency)
    return {name: statistics.median(seconds) for name, seconds in latencies.items()}


def _convert_to_ctranslate2(python: Path, model_directory: ModelDirectory, output_directory: Path) -> None:
    output_directory.mkdir()
    np.savez(output_directory / "weights.npz", allow_pickle=False, **model_directory.load_weights()[0])
    special_ids = {"unk_id": UNK_ID, "bos_id": BOS_ID, "eos_id": EOS_ID}
    metadata = model_directory.load_config().get_settings() | special_ids
    (output_directory / "metadata.json").write_text(json.dumps(metadata))
    subprocess.run([python, Path(__file__).with_name("ctranslate2_converter.py"), output_directory], check=True)


def build_ctranslate2_case(
    python: Path,
    model_directory: ModelDirectory,
    source_lines: list[str],
    output_directory: Path,
    beam_size: int,
    thread_count: int,
) -> BenchmarkCase:
    """Convert a model to CTranslate2, and return its case with the fastest batch size and thread setting.

    Args:
        python: An interpreter that can import `ctranslate2`.
        model_directory: The g2tk model to convert.
        source_lines: The text to translate.
        output_directory: A new directory for the converted model, its input and its output.
        beam_size: The beam size of every command.
        thread_count: The maximum product of `inter_threads` and `intra_threads`.
    """
    _convert_to_ctranslate2(python, model_directory, output_directory)
    vocabulary = model_directory.load_vocabulary()
    encoded_lines = [" ".join(map(str, vocabulary.encode_source(line).token_ids)) for line in source_lines]
    input_path = output_directory / "input"
    tuning_path = output_directory / "tuning_input"
    write_columns({str(input_path): encoded_lines, str(tuning_path): encoded_lines[:_TUNING_LINE_COUNT]})
    base_command = python, "-c", _CTRANSLATE2_SCRIPT, output_directory, beam_size

    def build_batch_command(path: Path, batch_size: int, inter_threads: int) -> Command:
        intra_threads = thread_count // inter_threads
        return [*base_command, batch_size, inter_threads, intra_threads, path, output_directory / "output"]

    thread_options = {1, thread_count}
    tuning_grid = product(_CTRANSLATE2_BATCH_SIZES, thread_options)
    best_options = min(tuning_grid, key=lambda options: measure_command(build_batch_command(tuning_path, *options)))
    streaming_commands: list[Command] = [[*base_command, 1, 1, intra_threads] for intra_threads in thread_options]
    return BenchmarkCase(build_batch_command(input_path, *best_options), streaming_commands, encoded_lines)


def read_unique_lines(paths: Sequence[str], max_line_count: int) -> list[str]:
    """Return the first `max_line_count` unique, non-empty lines of the files at `paths`."""
    unique_lines = dict.fromkeys(line for line in read_lines(*paths) if line)
    return list(islice(unique_lines, max_line_count))


input_option = click.option(
    "--input", "input_paths", multiple=True, required=True, help="Source file. Duplicate lines are skipped."
)


@click.command(help=__doc__)
@click.argument("models", nargs=-1, required=True)
@input_option
@click.option("--lines", "line_count", default=20_000)
@click.option("--beam-size", "beam_sizes", default=[4, 1], multiple=True)
@click.option("--cpu-threads", default=2)
@click.option("--repeats", "repeat_count", default=3)
@click.pass_obj
def decode(
    work_directory: Path,
    models: list[str],
    input_paths: list[str],
    line_count: int,
    beam_sizes: list[int],
    cpu_threads: int,
    repeat_count: int,
) -> None:
    source_lines = read_unique_lines(input_paths, line_count)
    cases: dict[str, BenchmarkCase] = {}
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_path = Path(temporary_directory, "source")
        write_lines(source_lines, source_path)
        for case_index, (model, beam_size) in enumerate(product(models, beam_sizes)):
            model_directory = ModelDirectory(model)
            model_config = model_directory.load_config()
            case_name = model
            command = [*G2TK_COMMAND, "decode", "-m", model, "--device=cpu", "--cpu-threads", cpu_threads]
            if model_config.arch == "transformer":
                case_name = f"{model}, beam {beam_size}"
                command += ["--beam-size", beam_size]
                if not any(map(model_config.get_settings().get, ("copy_gate", "local_attention"))):
                    command += ["--word-penalty=0", "--repeat-penalty=0"]
                    python = install_packages(work_directory / "decoders", "ctranslate2") / "python"
                    output_directory = Path(temporary_directory, str(case_index))
                    cases[f"{case_name}, CTranslate2"] = build_ctranslate2_case(
                        python, model_directory, source_lines, output_directory, beam_size, cpu_threads
                    )
            cases[case_name] = BenchmarkCase([*command, source_path], [command], source_lines)

        measurements = measure_interleaved({name: case.batch_command for name, case in cases.items()}, repeat_count)
        latencies = _measure_median_latencies(cases, repeat_count)
        print_header(f"{len(source_lines):,} lines", "lines per second", "memory", "latency")
        for case_name, (seconds, megabytes) in measurements.items():
            lines_per_second = len(source_lines) / seconds
            latency_ms = 1000 * latencies[case_name]
            print_row(case_name, f"{lines_per_second:,.0f}", f"{megabytes:.0f} MB", f"{latency_ms:.1f} ms")


@click.command()
@click.argument("model")
@input_option
def growth(model: str, input_paths: list[str]) -> None:
    """Measure how the run time and memory of decoding and rescoring scale with the input size."""
    print_header("job", "lines", "time", "memory")
    with tempfile.TemporaryDirectory() as temporary_directory:
        source_path = Path(temporary_directory, "source")
        output_path = Path(temporary_directory, "output")
        arguments_by_job: dict[str, Command] = {
            "decode": ["decode", source_path, "-o", output_path],
            "rescore": ["rescore", source_path, output_path],
            "decode --mbr 8": ["decode", source_path, "--mbr", 8],
        }
        for line_count, job_names in _GROWTH_JOBS_BY_LINE_COUNT.items():
            source_lines = read_unique_lines(input_paths, line_count)
            write_lines(source_lines, source_path)
            for job_name in job_names:
                command = [*G2TK_COMMAND, *arguments_by_job[job_name], "-m", model, "--device=cpu"]
                seconds, megabytes = measure_command(command)
                print_row(job_name, f"{len(source_lines):,}", f"{seconds:.2f} s", f"{megabytes:.0f} MB")

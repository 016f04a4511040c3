"""Benchmark the text, corpus and scoring commands.

Each job runs on one line, on a typical input and on ten times that input, made of unique Tatoeba lines. A job without
a baseline shows how its run time scales.
"""

import random
from collections.abc import Callable
from contextlib import chdir
from pathlib import Path
from typing import NamedTuple

import click
from timing import G2TK_COMMAND, Command, measure_interleaved

from benchmarks.common import fetch_if_missing, install_packages, print_header, print_row, run_g2tk
from g2tk import tables
from g2tk.io import read_columns, write_columns, write_lines

_BASELINE_PACKAGES = ("click", "HanTa", "numpy", "sacrebleu", "sacremoses", "subword-nmt")
_HANTA_SCRIPT = """
import sys
from HanTa.HanoverTagger import HanoverTagger
tagger = HanoverTagger("morphmodel_ger.pgz")
for line in open(sys.argv[1], encoding="utf-8"):
    print(*(lemma for _, lemma, _ in tagger.tag_sent(line.split())))
"""
_MOSES_SCRIPT = """
import sys, sacremoses
tokenize = sacremoses.MosesTokenizer("de").tokenize
for line in open(sys.argv[1], encoding="utf-8"):
    sys.stdout.write(tokenize(line, return_str=True, escape=False) + "\\n")
"""
_SACREBLEU_COMMAND = ("sacrebleu", "de", "-f", "text", "-tok", "none", "-m", "bleu", "chrf", "ter", "-i", "hyp1")
_UNCHANGED_WORD_PROB = 0.75
_KEEP_WORD_PROB = 0.9
_POSITION_NOISE_STDDEV = 0.6


class Job(NamedTuple):
    typical_line_count: int
    g2tk_arguments: str
    baseline_command: Command = ()  # The first item names an executable in the baselines' virtual environment.


JOBS = {
    "help": Job(1, "--help", ["python", "-c", "import click"]),
    "normalize": Job(1, "normalize --lowercase de", ["python", "-c", "import click"]),
    "tokenize": Job(15_000, "tokenize -l de de", ["python", "-c", _MOSES_SCRIPT, "de"]),
    "lemmatize": Job(2_000, "lemmatize -l de tokenized", ["python", "-c", _HANTA_SCRIPT, "tokenized"]),
    "bpe-learn": Job(15_000, "bpe learn -s 8000 de", ["subword-nmt", "learn-bpe", "-s", 8000, "-i", "de"]),
    "bpe-apply": Job(15_000, "bpe apply -c ../codes de", ["subword-nmt", "apply-bpe", "-c", "../codes", "-i", "de"]),
    "score": Job(5_000, "score -r de hyp1", _SACREBLEU_COMMAND),
    "bootstrap": Job(
        5_000, "bootstrap -r de hyp1 hyp2", [*_SACREBLEU_COMMAND, "hyp2", "--paired-bs", "--paired-jobs", 0]
    ),
    "import": Job(15_000, "import table.tsv --text de --gloss en --out out/imported"),
    "clean": Job(15_000, "clean de en --exclude hyp1 --out out/de out/en"),
    "split": Job(15_000, "split de en --suffixes text,gloss --out out"),
    "stats": Job(15_000, "stats de test"),
    "augment": Job(2_000, "augment pseudo-gloss -l en en"),
    "report": Job(5_000, "report -s en -r de -o out/report.html hyp1 hyp2 hyp3 hyp4 hyp5"),
}


def make_noiser(seed: int, replacement_words: list[str]) -> Callable[[str], str]:
    """Return a function that simulates a system's output by replacing, deleting and reordering the words of a line.

    `seed` seeds the noise, and substitutes are sampled from `replacement_words`.
    """
    rng = random.Random(seed)

    def add_noise(line: str) -> str:
        words = line.split()
        for index in range(len(words)):
            if rng.random() >= _UNCHANGED_WORD_PROB:
                words[index] = rng.choice(replacement_words)
        noisy_positions: dict[int, float] = {}
        for index in range(len(words)):
            if rng.random() < _KEEP_WORD_PROB:
                noisy_positions[index] = index + rng.gauss(0, _POSITION_NOISE_STDDEV)
        reordered_indices = sorted(noisy_positions, key=noisy_positions.__getitem__)
        return " ".join(words[index] for index in reordered_indices)

    return add_noise


def prepare_inputs(work_directory: Path, line_count: int) -> Path:
    """Write the jobs' input files for `line_count` lines under `work_directory`, once. Return their directory."""
    input_directory = work_directory / str(line_count)
    corpus_directory = fetch_if_missing(work_directory, "tatoeba")
    codes_path = work_directory / "codes"
    if not codes_path.exists():
        write_lines(run_g2tk("bpe", "learn", corpus_directory / "train.de"), codes_path)
    if (input_directory / "tokenized").exists():
        return input_directory

    columns = read_columns(corpus_directory / "train.de", corpus_directory / "train.en")
    english_by_german = dict(zip(*columns, strict=True))
    pairs = random.Random(1).sample(list(english_by_german.items()), line_count)
    german_lines = [german for german, _ in pairs]
    english_lines = [english for _, english in pairs]
    german_words = " ".join(german_lines).split()

    lines_by_file = {"de": german_lines, "en": english_lines}
    lines_by_file["test"] = list(map(make_noiser(0, german_words), german_lines[::10]))
    for seed in range(1, 6):
        lines_by_file[f"hyp{seed}"] = list(map(make_noiser(seed, german_words), german_lines))
    lines_by_file["table.tsv"] = tables.format_delimited([("de", "en"), *pairs], "\t").splitlines()
    write_columns({str(input_directory / name): file_lines for name, file_lines in lines_by_file.items()})
    (input_directory / "out").mkdir(exist_ok=True)
    write_lines(run_g2tk("tokenize", "-l", "de", input_directory / "de"), input_directory / "tokenized")
    return input_directory


def _get_repeats_by_line_count(job: Job, repeat_count: int) -> dict[int, int]:
    repeats_by_line_count: dict[int, int] = {}
    if job.baseline_command:
        repeats_by_line_count[1] = 3 * repeat_count
    if job.typical_line_count > 1:
        repeats_by_line_count[job.typical_line_count] = repeat_count
        repeats_by_line_count[10 * job.typical_line_count] = 1
    return repeats_by_line_count


@click.command(help=__doc__)
@click.argument("job_names", nargs=-1, type=click.Choice(list(JOBS)), metavar="[JOB...]")
@click.option(
    "--repeats", "repeat_count", default=3,
    help="Runs on the typical input. The one-line input gets three times as many, and the largest input gets one.",
)  # fmt: skip
@click.pass_obj
def commands(work_directory: Path, job_names: list[str], repeat_count: int) -> None:
    bin_directory = install_packages(work_directory / "baselines", *_BASELINE_PACKAGES)
    print_header("job", "lines", "g2tk", "baseline", "speedup")
    for job_name in job_names or JOBS:
        job = JOBS[job_name]
        job_commands: dict[str, Command] = {"g2tk": [*G2TK_COMMAND, *job.g2tk_arguments.split()]}
        if job.baseline_command:
            executable, *arguments = job.baseline_command
            job_commands["baseline"] = [bin_directory / str(executable), *arguments]
        for line_count, run_count in _get_repeats_by_line_count(job, repeat_count).items():
            with chdir(prepare_inputs(work_directory, line_count)):
                measurements = measure_interleaved(job_commands, run_count)
            cells = [f"{seconds:.2f} s, {megabytes:.0f} MB" for seconds, megabytes in measurements.values()]
            if job.baseline_command:
                speedup = measurements["baseline"].seconds / measurements["g2tk"].seconds
                cells.append(f"{speedup:.1f}")
            else:
                cells += ["", ""]
            print_row(job_name, f"{line_count:,}", *cells)

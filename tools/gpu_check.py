"""Train and decode every architecture on a GPU, compare the output with the CPU's, and measure throughput.

    python tools/gpu_check.py [--device cpu]

It uses the bundled corpus and downloads nothing. The exit status is 1 if a model's dev BLEU is too low or its outputs
differ between the devices. Throughput excludes startup, model loading and a warm-up iteration.
"""

import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

import click

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))  # For the tests' tiny Hugging Face model.

import torch
import torch_baselines

import g2tk
from g2tk.architectures import ARCHITECTURES
from g2tk.corpus.fetch import fetch_corpus
from g2tk.decoding.base import pad_sequences
from g2tk.errors import Error
from g2tk.io import read_lines
from g2tk.models.base import TrainingData
from g2tk.settings import build_settings
from g2tk.storage.model_directory import ModelDirectory
from g2tk.training.dataset import EncodedDataset
from g2tk.training.parallel_corpus import ParallelCorpus
from g2tk.training.sampler import BatchSampler
from g2tk.training.settings import RunSettings, TrainingSettings
from g2tk.training.train import train_model
from g2tk.training.train_step import TrainStep
from tests.hub_models import write_hub_model

_TIMED_UPDATE_COUNT = 30
_COMPARED_LINE_COUNT = 100
_MIN_DEV_BLEU = 10
_MIN_CPU_MATCH_RATE = 0.95
_BEAM_SIZE = 4
_CPU_OVERRIDES = {"dim_emb": 64, "transformer_dim_ffn": 128, "mini_batch_words": 800, "both_directions": False}


def report_training_speed(
    model_directory: ModelDirectory, train_paths: Sequence[Path], run_settings: RunSettings
) -> str:
    """Return a table cell with the training tokens per second and, for a Transformer, the speedup over its baseline.

    Args:
        model_directory: The model whose settings and vocabulary are used.
        train_paths: The source and target files.
        run_settings: The device, precision and thread count.
    """
    model_config = model_directory.load_config()
    vocabulary = model_directory.load_vocabulary()
    device = run_settings.select_device()
    precision = run_settings.select_precision(device, float16_safe=not model_config.architecture.is_huggingface)
    training_settings = build_settings(TrainingSettings, model_config.training_settings)

    corpus = EncodedDataset.from_corpora([("demo", ParallelCorpus(train_paths))], vocabulary, 256)
    batch_sampler = BatchSampler(corpus, vocabulary, training_settings)
    batches_per_epoch = batch_sampler.count_batches(0)
    batches = [batch_sampler.get_batch(0, index % batches_per_epoch) for index in range(_TIMED_UPDATE_COUNT)]
    token_count = sum(int((token_ids != 0).sum()) for batch in batches for token_ids in batch)

    model = model_config.architecture.build_model(model_config.model_settings, len(vocabulary))
    model.prepare_training(TrainingData(vocabulary, batch_sampler.iter_sample_batches))
    train_step = TrainStep(model, model.compute_losses, training_settings, device, precision, run_settings.thread_count)
    for _ in range(2):  # The first iteration is a warm-up.
        start_time = time.perf_counter()
        for update_number, batch in enumerate(batches, 1):
            train_step.run_update(*batch, 1e-4, update_number)
        train_step.optimizer.weights[0].item()  # Synchronize with the device.
    g2tk_seconds = time.perf_counter() - start_time
    throughput = f"{token_count / g2tk_seconds:,.0f}"
    if model_config.arch != "transformer":
        return throughput

    torch.set_num_threads(run_settings.thread_count)
    baseline_config = torch_baselines.TransformerConfig.from_json(model_config.get_settings(), len(vocabulary))
    baseline_seconds = torch_baselines.measure_training_seconds(
        baseline_config, batches, device, getattr(torch, precision)
    )
    return f"{throughput} ({baseline_seconds / g2tk_seconds:.1f} times nn.Transformer)"


def report_decoding_speed(
    model_directory: ModelDirectory, source_lines: list[str], run_settings: RunSettings, batch_size: int
) -> str:
    """Return a table cell with the decoded lines per second and, for a Transformer, the speedup over its baseline.

    Args:
        model_directory: The model to decode with.
        source_lines: The text to translate.
        run_settings: The device.
        batch_size: The number of lines per batch.
    """
    translator = g2tk.load(model_directory.path, device=run_settings.device, mini_batch=batch_size)
    hypotheses = translator.translate(source_lines)  # This call is also the warm-up.
    start_time = time.perf_counter()
    translator.translate(source_lines)
    g2tk_seconds = time.perf_counter() - start_time
    throughput = f"{len(source_lines) / g2tk_seconds:,.0f}"
    model_config = model_directory.load_config()
    if model_config.arch != "transformer":
        return throughput

    # The baseline's time includes tokenization and detokenization, as g2tk's does.
    vocabulary = model_directory.load_vocabulary()
    for _ in range(2):  # The first iteration is a warm-up.
        encoded_hypotheses = [vocabulary.encode_target(hypothesis) for hypothesis in hypotheses]
        start_time = time.perf_counter()
        examples = []  # The source token ids and the number of decoding steps of each line.
        for line, target_ids in zip(source_lines, encoded_hypotheses, strict=True):
            encoded_source = vocabulary.encode_source(line)
            vocabulary.decode_target(target_ids, encoded_source)
            examples.append((encoded_source.token_ids, len(target_ids) + 1))
    tokenization_seconds = time.perf_counter() - start_time

    examples.sort(key=lambda example: len(example[0]))
    batches = []
    for offset in range(0, len(examples), batch_size):
        source_ids, step_counts = zip(*examples[offset : offset + batch_size], strict=True)
        batches.append((pad_sequences(source_ids), max(step_counts)))
    baseline_config = torch_baselines.TransformerConfig.from_json(model_config.get_settings(), len(vocabulary))
    generation_seconds = torch_baselines.measure_generation_seconds(
        baseline_config, batches, run_settings.select_device(), _BEAM_SIZE
    )
    baseline_seconds = tokenization_seconds + generation_seconds
    return f"{throughput} ({baseline_seconds / g2tk_seconds:.1f} times generate)"


def compute_cpu_match_rate(model_path: Path, source_lines: list[str], device: str) -> float:
    """Return the fraction of `source_lines` that `model_path` translates identically on `device` and on the CPU."""
    device_hypotheses = g2tk.load(model_path, device=device, precision="float32").translate(source_lines)
    cpu_hypotheses = g2tk.load(model_path, device="cpu", precision="float32").translate(source_lines)
    match_count = sum(actual == expected for actual, expected in zip(device_hypotheses, cpu_hypotheses, strict=True))
    return match_count / len(cpu_hypotheses)


@click.command(help=__doc__, context_settings={"show_default": True})
@click.argument("arch_names", nargs=-1, type=click.Choice(list(ARCHITECTURES)), metavar="[ARCH...]")
@click.option("--device", default="cuda", type=click.Choice(["cuda", "cpu"]))
@click.option("--updates", "update_count", default=400, help="Number of training updates for each model.")
@click.option("--lines", "line_count", default=2000, help="Number of lines for measuring decoding speed.")
@click.option("--mini-batch", "batch_size", default=256)
def main(arch_names: list[str], device: str, update_count: int, line_count: int, batch_size: int) -> None:
    run_settings = RunSettings(device=device)
    try:
        torch_device = run_settings.select_device()
    except Error as error:
        raise click.ClickException(str(error)) from None
    device_name = torch.cuda.get_device_name(torch_device) if device == "cuda" else "the CPU"
    print(f"torch {torch.__version__} on {device_name}")
    print("| architecture | dev BLEU | lines identical to the CPU's | training tokens per second | lines per second |")
    print("| --- | --- | --- | --- | --- |")

    failed_archs = []
    with tempfile.TemporaryDirectory() as temporary_directory:
        work_directory = Path(temporary_directory)
        fetch_corpus("demo", work_directory, None)
        train_paths = [work_directory / "train.gloss", work_directory / "train.text"]
        dev_paths = [work_directory / "dev.gloss", work_directory / "dev.text"]
        source_lines = list(read_lines(train_paths[0]))[:line_count]
        for arch in arch_names or ARCHITECTURES:
            model_directory = ModelDirectory(work_directory / arch)
            overrides = {"device": device, "after_batches": update_count, "quiet": True}
            overrides |= {"valid_freq": update_count, "valid_lines": 50}
            if ARCHITECTURES[arch].is_huggingface:
                pretrained_path = work_directory / "huggingface"
                write_hub_model(pretrained_path, "marian", list(read_lines(*train_paths)), 1000)
                overrides |= {"pretrained_model": str(pretrained_path), "learn_rate": 0.005}
            elif device == "cpu":
                overrides |= _CPU_OVERRIDES
            if arch == "transformer":  # One forward pass per batch, as in the baseline.
                overrides |= {"r_drop": 0}
            if train_model(arch, [train_paths], dev_paths, model_directory.path, overrides):
                raise click.Abort

            match_rate = compute_cpu_match_rate(model_directory.path, source_lines[:_COMPARED_LINE_COUNT], device)
            dev_bleu = model_directory.build_report()["dev_bleu"]
            training_speed = report_training_speed(model_directory, train_paths, run_settings)
            decoding_speed = report_decoding_speed(model_directory, source_lines, run_settings, batch_size)
            print(f"| {arch} | {dev_bleu:.1f} | {match_rate:.0%} | {training_speed} | {decoding_speed} |", flush=True)
            is_below_threshold = dev_bleu < _MIN_DEV_BLEU or match_rate < _MIN_CPU_MATCH_RATE
            if is_below_threshold and not ARCHITECTURES[arch].is_unconditional:
                failed_archs.append(arch)
    if failed_archs:
        raise SystemExit(f"Failed: {', '.join(failed_archs)}")


if __name__ == "__main__":
    main()

"""Train Marian and Joey NMT with a small pre-norm Transformer and a high learning rate.

Both read and write their files in the current directory.
"""

import subprocess
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

import yaml
from timing import Command, format_arguments

from g2tk.io import decode_lines, read_lines, write_lines

_LENGTH_PENALTIES = 1.0, 2.0
_MARIAN_TRAIN_FLAGS = """
--type transformer --dim-emb 192 --transformer-dim-ffn 512 --transformer-heads 4 --enc-depth 2 --dec-depth 2
--tied-embeddings-all --transformer-ffn-activation relu --transformer-preprocess n --transformer-postprocess da
--transformer-postprocess-top n --transformer-dropout 0.15 --dropout-src 0.1 --dropout-trg 0.1 --label-smoothing 0.1
--learn-rate 0.003 --lr-warmup 300 --lr-decay-inv-sqrt 300 --optimizer-params 0.9 0.98 1e-9 --clip-norm 0
--cost-type ce-mean-words --exponential-smoothing 0.003 --sync-sgd --maxi-batch 100 --max-length 100 --workspace 1024
--save-freq 250 --disp-freq 250 --seed 1 --shuffle-in-ram
"""
# Marian's CPU decoder gives corrupt output for pre-norm models, so CTranslate2 decodes its checkpoints.
_MARIAN_DECODE_SCRIPT = """
import sys, numpy, ctranslate2
weights = dict(numpy.load(sys.argv[1]))
weights["special:model.yml"] = numpy.append(numpy.trim_zeros(weights["special:model.yml"]), numpy.int8(0))
numpy.savez("trimmed.npz", **weights)
ctranslate2.converters.MarianConverter("trimmed.npz", ["vocab.yml"] * 2).convert("converted", force=True)
for length_penalty in sys.argv[2:]:
    ctranslate2.Translator("converted").translate_file(
        "dev.text", f"output{length_penalty}", beam_size=4, length_penalty=float(length_penalty),
        no_repeat_ngram_size=3, max_decoding_length=60)
"""


def _build_vocabulary() -> list[str]:
    """Return the subwords of both training files, most frequent first."""
    subwords = " ".join(read_lines("train.text", "train.gloss")).split()
    return [subword for subword, _ in Counter(subwords).most_common()]


def _run_on_dev_source(command: Command) -> list[str]:
    """Run `command` with `dev.text` as stdin, and return the lines of its stdout. Exit if it fails."""
    with open("dev.text") as source_file:
        process = subprocess.run(format_arguments(command), stdin=source_file, capture_output=True)
    if process.returncode:
        raise SystemExit(process.stderr.decode())
    return decode_lines(process.stdout, "baseline output")


@dataclass
class MarianBaseline:
    bin_directory: Path
    thread_count: int

    def prepare_training(self) -> Command:
        """Write the vocabulary, and return the training command."""
        tokens = ["</s>", "<unk>", *_build_vocabulary()]
        write_lines((f"{token!r}: {token_id}" for token_id, token in enumerate(tokens)), "vocab.yml")
        data_flags = "--train-sets", "train.text", "train.gloss", "--vocabs", "vocab.yml", "vocab.yml"
        batch_flags = "--cpu-threads", self.thread_count, "--mini-batch-words", 1000 // self.thread_count
        executable = self.bin_directory / "pymarian"
        return [executable, "train", "--model", "model.npz", *data_flags, *batch_flags, *_MARIAN_TRAIN_FLAGS.split()]

    def find_checkpoints(self) -> Iterable[Path]:
        """Return the paths of the saved checkpoints, in arbitrary order."""
        return Path().glob("model.iter*[0-9].npz")

    def translate_dev_set(self, checkpoint_path: Path) -> Iterator[list[str]]:
        """Yield the BPE-segmented dev hypotheses of the model at `checkpoint_path` for each length penalty."""
        python = self.bin_directory / "python"
        _run_on_dev_source([python, "-c", _MARIAN_DECODE_SCRIPT, checkpoint_path, *_LENGTH_PENALTIES])
        for length_penalty in _LENGTH_PENALTIES:
            yield list(read_lines(f"output{length_penalty}"))


@dataclass
class JoeyBaseline:
    bin_directory: Path
    thread_count: int  # Unused: Joey NMT reads OMP_NUM_THREADS.

    def _prepare_command(self, mode: str, **testing_overrides: str | float) -> Command:
        """Write `joey.yml` with `testing_overrides` in its `testing` section, and return the command for `mode`."""
        stack_config = {
            "type": "transformer", "num_layers": 2, "num_heads": 4, "hidden_size": 192, "ff_size": 512,
            "dropout": 0.15, "layer_norm": "pre", "embeddings": {"embedding_dim": 192, "scale": True, "dropout": 0.1},
        }  # fmt: skip
        vocabulary_config = {"level": "word", "voc_file": "vocab.txt"}
        testing_config = {"batch_size": 64, "max_output_length": 60, "beam_size": 4, "eval_metrics": ["bleu"]}
        config = {
            "name": "phoenix", "joeynmt_version": "2.3.0", "model_dir": "model", "use_cuda": False,
            "data": {
                "train": "train", "dev": "dev", "sample_dev_subset": 10, "dataset_type": "plain",
                "src": vocabulary_config | {"lang": "text"}, "trg": vocabulary_config | {"lang": "gloss"},
            },
            "testing": testing_config | testing_overrides,
            "training": {
                "optimizer": "adam", "adam_betas": [0.9, 0.98], "scheduling": "warmupinversesquareroot",
                "learning_rate": 0.003, "learning_rate_warmup": 300, "learning_rate_min": 1e-8, "label_smoothing": 0.1,
                "batch_size": 48, "normalization": "tokens", "epochs": 1000, "validation_freq": 500,
                "early_stopping_metric": "loss", "keep_best_ckpts": 1000, "overwrite": mode == "train",
            },
            "model": {
                "initializer": "xavier_uniform", "embed_initializer": "xavier_uniform", "tied_embeddings": True,
                "tied_softmax": True, "encoder": stack_config, "decoder": stack_config,
            },
        }  # fmt: skip
        Path("joey.yml").write_text(yaml.safe_dump(config))
        return [self.bin_directory / "python", "-m", "joeynmt", mode, "joey.yml"]

    def prepare_training(self) -> Command:
        """Write the vocabulary and the config, and return the training command."""
        write_lines(_build_vocabulary(), "vocab.txt")
        return self._prepare_command("train")

    def find_checkpoints(self) -> Iterable[Path]:
        """Return the paths of the saved checkpoints, in arbitrary order."""
        return Path("model").glob("[0-9]*.ckpt")

    def translate_dev_set(self, checkpoint_path: Path) -> Iterator[list[str]]:
        """Yield the BPE-segmented dev hypotheses of the model at `checkpoint_path` for each length penalty."""
        for length_penalty in _LENGTH_PENALTIES:
            command = self._prepare_command("translate", load_model=str(checkpoint_path), beam_alpha=length_penalty)
            yield _run_on_dev_source(command)


BASELINES: dict[str, type[MarianBaseline | JoeyBaseline]] = {"marian": MarianBaseline, "joeynmt": JoeyBaseline}

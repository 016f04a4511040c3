"""Read and write the files of a model directory. docs/models.md describes the format. Reading never alters a file."""

import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import safetensors
import safetensors.numpy

from g2tk.architectures import ARCHITECTURES
from g2tk.errors import Error, is_out_of_memory
from g2tk.files import StrPath, write_bytes
from g2tk.models.onnx_graph import OnnxGraph
from g2tk.storage import migration
from g2tk.storage.model_config import ModelConfig, ParameterInfo, StateDict, TrainState, WeightsMetadata
from g2tk.text.vocabulary import Vocabulary
from g2tk.version import __version__

FORMAT_VERSION = 2
CONFIG_FILE = "model.json"
VOCABULARY_FILE = "vocabulary.json"
SUBWORD_MODEL_FILE = "subwords.model"
WEIGHTS_FILE = "weights.safetensors"
CHECKPOINT_FILE = "checkpoint.safetensors"
TEACHER_OUTPUT_FILE = "teacher.txt"
LOG_FILE = "log.jsonl"
_FILE_NAMES = (
    CONFIG_FILE, VOCABULARY_FILE, SUBWORD_MODEL_FILE, WEIGHTS_FILE, CHECKPOINT_FILE, TEACHER_OUTPUT_FILE, LOG_FILE
)  # fmt: skip
_BEST_WEIGHTS_PREFIX = "best."


def is_model_file(name: str) -> bool:
    """Return whether training writes a file with this `name` in a model directory."""
    return name in _FILE_NAMES or name.endswith(".onnx")


@dataclass
class Checkpoint:
    """All that resuming needs. It is one file, so a run that is killed resumes from a consistent state."""

    state: TrainState = field(default_factory=TrainState)
    best_weights: StateDict = field(default_factory=dict)  # Empty before the first validation.
    optimizer_state: StateDict = field(default_factory=dict)  # As stored. Use `take_optimizer_state`.
    format_version: int = FORMAT_VERSION

    def take_optimizer_state(self, parameters: Sequence[ParameterInfo]) -> StateDict:
        """Remove and return the optimizer's state in the current format, for a model with these `parameters`."""
        optimizer_state, self.optimizer_state = self.optimizer_state, {}
        if self.format_version == 1:
            return migration.migrate_optimizer_state(optimizer_state, parameters)
        return optimizer_state

    def get_weights_metadata(self) -> WeightsMetadata:
        """Return the metadata to save with the weights that `decode` uses."""
        state = self.state
        dev_bleu = round(state.tuned_bleu or state.best_bleu, 3) if self.best_weights else None
        update = state.best_update or state.update_count
        return WeightsMetadata(state.search_settings, dev_bleu, state.elapsed_seconds, update)


def _compute_json_checksum(state: dict[str, Any]) -> int:
    return zlib.crc32(json.dumps(state, sort_keys=True).encode())


class ModelDirectory:
    """The `load_` methods raise `Error` with the file's name if it is missing or corrupt."""

    def __init__(self, path: StrPath) -> None:
        self.path = Path(path)

    def has_file(self, name: str) -> bool:
        """Return whether the directory has the file `name`."""
        return (self.path / name).is_file()

    def _read_file(self, name: str) -> bytes:
        if not self.has_file(name):
            raise FileNotFoundError(f"it has no file {name}")
        return (self.path / name).read_bytes()

    @contextmanager
    def report_corruption(self, name: str = "") -> Iterator[Path]:
        """Yield the path of the file `name`, and turn any failure to interpret it into an `Error` that names it."""
        try:
            yield self.path / name
        except Exception as error:
            if type(error) is Error or isinstance(error, PermissionError) or is_out_of_memory(error):
                raise
            cause = (str(error).splitlines() or [""])[0][:120]
            raise Error(
                f"{self.path / name}: corrupt or incomplete ({type(error).__name__}: {cause}). "
                "Restore it from a copy, or train into a new directory."
            ) from None

    def _read_config_json(self) -> dict[str, Any]:
        if not self.has_file(CONFIG_FILE):
            raise Error(f"{self.path}: not a model directory, as it has no {CONFIG_FILE}. `g2tk train` makes one.")
        with self.report_corruption(CONFIG_FILE) as path:
            state = json.loads(path.read_bytes())
            if state["format"] > FORMAT_VERSION or state["arch"] not in ARCHITECTURES:
                raise Error(
                    f"{self.path}: made by a newer g2tk (format {state['format']}, {state['arch']}); "
                    f"this one reads formats up to {FORMAT_VERSION}. Upgrade g2tk."
                )
            expected_checksum = state.pop("checksum", None)
            if expected_checksum not in (None, checksum := _compute_json_checksum(state)):
                raise ValueError(f"CRC-32 mismatch: expected {expected_checksum}, got {checksum}")
            return state

    def load_config(self) -> ModelConfig:
        """Return the contents of `model.json`. Raise `Error` also if its format is newer than `FORMAT_VERSION`."""
        state = self._read_config_json()
        with self.report_corruption(CONFIG_FILE):
            return ModelConfig.from_json(migration.migrate_config(state) if state["format"] == 1 else state)

    def save_config(self, config: ModelConfig) -> None:
        """Write `config` to `model.json`."""
        state = {"format": FORMAT_VERSION, "g2tk": __version__, **config.to_json()}
        state["checksum"] = _compute_json_checksum(state)
        write_bytes(self.path / CONFIG_FILE, json.dumps(state, indent=1).encode() + b"\n")

    def load_vocabulary(self) -> Vocabulary:
        """Return the vocabulary, with its subword model."""
        with self.report_corruption():
            state = json.loads(self._read_file(VOCABULARY_FILE))
            if state.get("format", 1) == 1:
                state = migration.migrate_vocabulary(state)
            return Vocabulary.from_json(state, self._read_file(SUBWORD_MODEL_FILE))

    def save_vocabulary(self, vocabulary: Vocabulary) -> None:
        """Write `vocabulary` and its subword model."""
        state = {"format": FORMAT_VERSION, **vocabulary.to_json()}
        write_bytes(self.path / SUBWORD_MODEL_FILE, vocabulary.subword_model)
        write_bytes(self.path / VOCABULARY_FILE, json.dumps(state, ensure_ascii=False).encode())

    def load_graphs(self, config: ModelConfig) -> dict[str, OnnxGraph]:
        """Return the ONNX graphs that `config` lists, by decoding function."""
        with self.report_corruption():
            return {name: OnnxGraph(spec, self._read_file(spec.file_name)) for name, spec in config.graphs.items()}

    def save_graphs(self, graphs: Mapping[str, OnnxGraph]) -> None:
        """Write each of `graphs` to its file."""
        for graph in graphs.values():
            write_bytes(self.path / graph.spec.file_name, graph.model_bytes)

    def load_weights(self) -> tuple[StateDict, WeightsMetadata]:
        """Return the float32 weights to decode with, and their metadata."""
        if not self.has_file(WEIGHTS_FILE):
            raise Error(
                f"{self.path}: it has no {WEIGHTS_FILE}, so training has saved no weights yet. "
                "Run the same `g2tk train` again."
            )
        weights, metadata, format_version = self._load_tensors(WEIGHTS_FILE)
        with self.report_corruption(WEIGHTS_FILE):
            return migration.migrate_weights(weights) if format_version == 1 else weights, WeightsMetadata(**metadata)

    def save_weights(self, weights: StateDict, metadata: WeightsMetadata) -> None:
        """Make `weights` the ones to decode with."""
        self._save_tensors(WEIGHTS_FILE, weights, asdict(metadata))

    def load_checkpoint(self) -> Checkpoint:
        """Return the last checkpoint."""
        tensors, state, format_version = self._load_tensors(CHECKPOINT_FILE)
        best_names = [name for name in tensors if name.startswith(_BEST_WEIGHTS_PREFIX)]
        best_weights = {name.removeprefix(_BEST_WEIGHTS_PREFIX): tensors.pop(name) for name in best_names}
        with self.report_corruption(CHECKPOINT_FILE):
            if format_version == 1:
                state, best_weights = migration.migrate_train_state(state), migration.migrate_weights(best_weights)
            return Checkpoint(TrainState.from_json(state), best_weights, tensors, format_version)

    def save_checkpoint(self, state: TrainState, best_weights: StateDict, optimizer_state: StateDict) -> None:
        """Replace the checkpoint with one that has this `state`, `best_weights` and `optimizer_state`."""
        best_tensors = {_BEST_WEIGHTS_PREFIX + name: array for name, array in best_weights.items()}
        self._save_tensors(CHECKPOINT_FILE, optimizer_state | best_tensors, asdict(state))

    def _load_tensors(self, name: str) -> tuple[StateDict, dict[str, Any], int]:
        """Return the tensors, the parsed metadata and the format version of the file `name`, after checking them."""
        with self.report_corruption(name) as path, safetensors.safe_open(path, "numpy") as file:
            tensors = {key: file.get_tensor(key) for key in file.keys()}  # noqa: SIM118
            header = file.metadata()
            metadata, format_version = json.loads(header["g2tk"]), int(header.get("g2tk_format", 1))
            expected_checksums = dict(json.loads(header.get("crc32", "{}")))
            checksums = self._compute_checksums(name, tensors, header["g2tk"])
        for file_name, expected in expected_checksums.items():
            if checksums.get(file_name) != expected:
                with self.report_corruption(file_name):
                    if file_name not in checksums:
                        raise FileNotFoundError("it is missing")
                    raise ValueError(f"CRC-32 mismatch: expected {expected}, got {checksums[file_name]}")
        return tensors, metadata, format_version

    def _save_tensors(self, name: str, tensors: StateDict, metadata: dict[str, Any]) -> None:
        metadata_json = json.dumps(metadata)
        checksums = self._compute_checksums(name, tensors, metadata_json)
        header = {"g2tk": metadata_json, "g2tk_format": str(FORMAT_VERSION), "crc32": json.dumps(checksums)}
        write_bytes(self.path / name, safetensors.numpy.save(tensors, header))

    def _compute_checksums(self, name: str, tensors: StateDict, metadata_json: str) -> dict[str, int]:
        """Return the CRC-32 of the contents of the tensor file `name`, and of the files that its tensors depend on."""
        checksum = zlib.crc32(metadata_json.encode())
        for key in sorted(tensors):
            checksum = zlib.crc32(np.ascontiguousarray(tensors[key]).data, checksum)
        dependencies = VOCABULARY_FILE, SUBWORD_MODEL_FILE, *(path.name for path in self.path.glob("*.onnx"))
        existing = filter(self.has_file, dependencies)
        return {name: checksum} | {file_name: zlib.crc32(self._read_file(file_name)) for file_name in existing}

    def load_validation_events(self) -> list[dict[str, Any]]:
        """Return the log's validation events. A killed run may have repeated some, or left an incomplete line."""
        with self.report_corruption(LOG_FILE) as path:
            events = map(json.loads, path.read_bytes().split(b"\n")[:-1] if self.has_file(LOG_FILE) else [])
            return list({event["update"]: event for event in events if event["event"] == "validation"}.values())

    def build_report(self) -> dict[str, Any]:
        """Return the JSON object that `g2tk info` prints."""
        config = self.load_config()
        weights, metadata = self.load_weights()
        return {
            "arch": config.arch,
            "format": self._read_config_json()["format"],
            "parameters": sum(array.size for array in weights.values()),
            **asdict(metadata),
            "data": config.data.to_report(),
            "lengths": config.lengths.to_report(),
            "settings": {name.replace("_", "-"): value for name, value in config.get_settings().items()},
        }

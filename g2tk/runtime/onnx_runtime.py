"""The int8 runtime for CPUs. It imports no torch."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import onnxruntime

from g2tk.models.onnx_graph import INPUT_PREFIX, OnnxGraph
from g2tk.models.tensor_tree import TensorTree, flatten_tensors

onnxruntime.disable_telemetry_events()  # For a program that imported onnxruntime before g2tk.

_MAX_ARGMAX_K = 12  # Up to this k, repeated argmax is faster than sorting.


@dataclass
class FlatState(TensorTree):
    """A model's named state, in the flat form in which ONNX graphs exchange it."""

    tensors: list[np.ndarray]

    def select_rows(self, rows: np.ndarray | list[int] | slice) -> Self:
        return type(self)([tensor[rows] for tensor in self.tensors])


class _Session:
    def __init__(self, graph: OnnxGraph, weights: Mapping[str, np.ndarray]) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # The operators are small, so one batch for each core is faster.
        options.enable_mem_pattern = False  # Shapes never repeat.
        options.log_severity_level = 4
        # A graph can name files to read its tensors from. This directory has none.
        options.add_session_config_entry("session.model_external_initializers_file_folder_path", os.devnull)
        initializers = graph.build_initializers(weights)
        self._initializer_values = list(map(onnxruntime.OrtValue.ortvalue_from_numpy, initializers.values()))
        options.add_external_initializers(list(initializers), self._initializer_values)
        self._session = onnxruntime.InferenceSession(graph.model_bytes, options, ["CPUExecutionProvider"])
        input_names = [item.name for item in self._session.get_inputs()]
        self._input_indices = {name: int(name.removeprefix(INPUT_PREFIX)) for name in input_names}
        self._output_names = [item.name for item in self._session.get_outputs()]
        self._state_output_index = graph.spec.state_output_index

    def run_graph(self, inputs: tuple[Any, ...]) -> list[Any]:
        flat_inputs: list[np.ndarray] = []
        input_state: list[np.ndarray] = []
        for value in inputs:
            if isinstance(value, np.ndarray):
                flat_inputs.append(value)
            elif isinstance(value, FlatState):
                input_state = value.tensors
                flat_inputs += input_state
            else:
                flat_inputs += flatten_tensors(value)
        feed = {name: flat_inputs[index] for name, index in self._input_indices.items()}
        outputs = self._session.run(self._output_names, feed)
        if self._state_output_index is None:
            return outputs
        updated_state = outputs[self._state_output_index :]  # A graph outputs only the tensors that it changed.
        return [*outputs[: self._state_output_index], FlatState(updated_state + input_state[len(updated_state) :])]


class OnnxRuntime:
    """A `Runtime` for the exported `graphs` of a model with these `weights`."""

    def __init__(self, graphs: Mapping[str, OnnxGraph], weights: Mapping[str, np.ndarray], thread_count: int) -> None:
        self.worker_count = thread_count
        self._sessions = {name: _Session(graph, weights) for name, graph in graphs.items()}

    def run_function(self, name: str, *inputs: Any) -> list[Any]:
        return self._sessions[name].run_graph(inputs)

    def to_numpy(self, tensor: np.ndarray) -> np.ndarray:
        return tensor

    def find_topk(self, probs: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
        if k > _MAX_ARGMAX_K:
            indices = np.argsort(-probs, axis=-1)[..., :k]
            return np.take_along_axis(probs, indices, -1), indices
        matrix = probs.reshape(-1, probs.shape[-1])
        rows = np.arange(len(matrix))
        values, indices = np.empty((len(matrix), k), np.float32), np.empty((len(matrix), k), np.int64)
        for rank in range(k):
            indices[:, rank] = best_indices = matrix.argmax(axis=1)
            values[:, rank] = matrix[rows, best_indices]
            matrix[rows, best_indices] = 0
        return values.reshape(*probs.shape[:-1], k), indices.reshape(*probs.shape[:-1], k)

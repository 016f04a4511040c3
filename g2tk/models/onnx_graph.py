"""An exported decoding function, and the weights that it needs. This module imports no torch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

INPUT_PREFIX = "input"  # A graph's input `input3` is the fourth of the function's flattened arguments.
INT8_SUFFIX = ":int8"
SCALES_SUFFIX = ":scales"
_MAX_QUANTIZED_VALUE = 63  # 7 bits: processors without VNNI overflow on the full int8 range.


@dataclass(frozen=True)
class GraphSpec:
    """What a model directory records about an ONNX graph."""

    file_name: str
    # The model's tensor for each initializer. An initializer whose name has one of the suffixes above is quantized.
    initializers: dict[str, str]
    state_output_index: int | None  # The outputs from this index on are a flattened `TensorTree`.

    def __post_init__(self) -> None:
        if not self.file_name.removesuffix(".onnx").isidentifier():
            raise ValueError(f"invalid graph file name {self.file_name!r}")


@dataclass(frozen=True)
class OnnxGraph:
    spec: GraphSpec
    model_bytes: bytes  # A serialized ONNX model without weights.

    def build_initializers(self, weights: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """Return the graph's initializers from a model's float32 `weights`, with one int8 scale for each output."""
        initializers = {}
        for name, tensor_name in self.spec.initializers.items():
            weight = weights[tensor_name]
            if name.endswith(INT8_SUFFIX):
                scales = np.abs(weight).max(axis=1) / _MAX_QUANTIZED_VALUE + np.float32(1e-20)
                initializers[name] = np.ascontiguousarray(np.rint(weight / scales[:, None]).astype(np.int8).T)
                initializers[name.removesuffix(INT8_SUFFIX) + SCALES_SUFFIX] = scales
            elif not name.endswith(SCALES_SUFFIX):
                initializers[name] = weight
        return initializers

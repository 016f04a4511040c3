"""Trace a model's decoding functions into int8 ONNX graphs.

A graph holds no weights. It names them, and the runtime supplies them from the model's weights file. A graph is
therefore traced once, before training, and is valid for every checkpoint.
"""

import io
import warnings
from collections.abc import Iterator, Sequence

import numpy as np
import onnx
import torch
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from g2tk.models.base import Model
from g2tk.models.onnx_graph import INPUT_PREFIX, INT8_SUFFIX, SCALES_SUFFIX, GraphSpec, OnnxGraph
from g2tk.models.tensor_tree import TensorTree, flatten_tensors, map_tensors
from g2tk.special_tokens import EOS_ID

_MODEL_PREFIX = "model."  # Of the initializer names, from `_FlatFunction.model`.
_MIN_QUANTIZED_OUTPUTS = 32  # Narrower layers are classifier heads, and cost little in float32.
_CONSTANTS: dict[str, np.ndarray] = {
    "last_axis": np.array([-1], np.int64),
    "epsilon": np.array(1e-20, np.float32),
    "activation_scale": np.array(1 / 127, np.float32),
    "zero_point": np.array(128, np.uint8),
}


class _FlatFunction(nn.Module):
    """A decoding function whose arguments and results are flat sequences of tensors."""

    def __init__(self, model: Model, function_name: str, example_inputs: Sequence[Tensor | TensorTree]) -> None:
        super().__init__()
        self.model = model
        self.function_name = function_name
        self.example_inputs = example_inputs
        self.state_output_index: int | None = None  # It is set by `forward`.

    def forward(self, *flat_inputs: Tensor) -> tuple[Tensor, ...]:
        remaining_inputs = iter(flat_inputs)
        inputs = map_tensors(lambda _: next(remaining_inputs), self.example_inputs)
        outputs = getattr(self.model, self.function_name)(*inputs)
        if isinstance(outputs[-1], TensorTree):
            self.state_output_index = len(outputs) - 1
        # The unchanged end of a state is not output. The runtime keeps it from the input.
        input_ids = set(map(id, flat_inputs))
        return tuple(tensor for tensor in flatten_tensors(outputs) if id(tensor) not in input_ids)


def export_graphs(model: Model) -> dict[str, OnnxGraph]:
    """Return a graph for each decoding function of `model`, which must be on the CPU. It is left in eval mode."""
    model.eval()
    weight_shapes = {_MODEL_PREFIX + name: tuple(tensor.shape) for name, tensor in model.state_dict().items()}
    unique_names = {tensor.data_ptr(): name for name, tensor in model.get_unique_tensors().items()}
    saved_names = {_MODEL_PREFIX + name: unique_names[tensor.data_ptr()] for name, tensor in model.state_dict().items()}
    graphs = {}
    with torch.no_grad():
        for function_name, example_inputs in model.get_export_inputs(torch.full((2, 3), EOS_ID)).items():
            function = _FlatFunction(model, function_name, example_inputs).eval()
            onnx_model = _quantize_graph(_trace_function(function), weight_shapes)
            names = (tensor.name for tensor in onnx_model.graph.initializer if tensor.name not in _CONSTANTS)
            initializers = {name: saved_names[name.partition(":")[0]] for name in names}
            spec = GraphSpec(f"{function_name}.onnx", initializers, function.state_output_index)
            graphs[function_name] = OnnxGraph(spec, onnx_model.SerializeToString())
    return graphs


def _trace_function(function: _FlatFunction) -> onnx.ModelProto:
    inputs = [tensor.clone() for tensor in flatten_tensors(function.example_inputs)]
    dynamic_axes = {f"{INPUT_PREFIX}{index}": list(range(tensor.dim())) for index, tensor in enumerate(inputs)}
    stream = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(
            function,
            tuple(inputs),
            stream,  # type: ignore[arg-type]
            input_names=list(dynamic_axes),
            dynamic_axes=dynamic_axes,
            opset_version=18,
            export_params=False,
            do_constant_folding=False,
            keep_initializers_as_inputs=True,
            dynamo=False,
        )
    return onnx.load_from_string(stream.getvalue())


def _build_quantize_nodes(x: str) -> Iterator[onnx.NodeProto]:
    """Quantize each row of `x` with its own scale. One scale for the batch would let sentences affect each other."""
    yield helper.make_node("Abs", [x], [f"{x}:abs"])
    yield helper.make_node("ReduceMax", [f"{x}:abs", "last_axis"], [f"{x}:max"])
    yield helper.make_node("Add", [f"{x}:max", "epsilon"], [f"{x}:range"])
    yield helper.make_node("Div", [x, f"{x}:range"], [f"{x}:normalized"])
    yield helper.make_node("QuantizeLinear", [f"{x}:normalized", "activation_scale", "zero_point"], [f"{x}:uint8"])


def _build_int8_matmul_nodes(x: str, weight: str, output: str) -> Iterator[onnx.NodeProto]:
    inputs = [f"{x}:uint8", weight + INT8_SUFFIX, "activation_scale", weight + SCALES_SUFFIX, "zero_point"]
    yield helper.make_node("MatMulIntegerToFloat", inputs, [f"{output}:product"], domain="com.microsoft")
    yield helper.make_node("Mul", [f"{output}:product", f"{x}:range"], [output])


def _quantize_graph(model: onnx.ModelProto, weight_shapes: dict[str, tuple[int, ...]]) -> onnx.ModelProto:
    """Return `model` with int8 linear layers, and with its weight inputs as external initializers."""
    graph = model.graph
    weight_by_transpose = {
        node.output[0]: node.input[0]
        for node in graph.node
        if node.op_type == "Transpose" and weight_shapes.get(node.input[0], (0,))[0] >= _MIN_QUANTIZED_OUTPUTS
    }
    nodes: list[onnx.NodeProto] = []
    quantized_activations: set[str] = set()
    for node in graph.node:
        if node.op_type == "MatMul" and node.input[1] in weight_by_transpose:
            activation = node.input[0]
            if activation not in quantized_activations:
                quantized_activations.add(activation)
                nodes += _build_quantize_nodes(activation)
            nodes += _build_int8_matmul_nodes(activation, weight_by_transpose[node.input[1]], node.output[0])
        elif node.output[0] not in weight_by_transpose:
            nodes.append(node)

    types_and_shapes = {name: (TensorProto.FLOAT, shape) for name, shape in weight_shapes.items()}
    for name in weight_by_transpose.values():
        types_and_shapes[name + INT8_SUFFIX] = TensorProto.INT8, weight_shapes[name][::-1]
        types_and_shapes[name + SCALES_SUFFIX] = TensorProto.FLOAT, weight_shapes[name][:1]
    used_names = {name for node in nodes for name in node.input}
    initializers = [
        TensorProto(
            name=name,
            data_type=data_type,
            dims=shape,
            data_location=TensorProto.EXTERNAL,
            external_data=[onnx.StringStringEntryProto(key="location", value="supplied")],
        )
        for name, (data_type, shape) in types_and_shapes.items()
        if name in used_names
    ]
    initializers += [numpy_helper.from_array(value, name) for name, value in _CONSTANTS.items()]
    inputs = [value for value in graph.input if value.name not in weight_shapes]
    outputs = [helper.make_tensor_value_info(item.name, item.type.tensor_type.elem_type, None) for item in graph.output]
    return helper.make_model(
        helper.make_graph(nodes, "g2tk", inputs, outputs, initializers),
        opset_imports=[*model.opset_import, helper.make_opsetid("com.microsoft", 1)],
        ir_version=model.ir_version,
    )

"""Select and create a model's runtime. Only the selected library is imported."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from g2tk.device import DeviceSettings
from g2tk.errors import UsageError
from g2tk.models.onnx_graph import OnnxGraph
from g2tk.runtime.base import Runtime
from g2tk.settings import define_setting
from g2tk.storage.model_config import ModelConfig, StateDict


@dataclass(frozen=True)
class RuntimeSettings(DeviceSettings):
    precision: str = define_setting(
        "auto", "int8 runs on ONNX Runtime and float32 on torch; auto is int8 on a CPU.",
        choices=("auto", "int8", "float32"),
    )  # fmt: skip

    def select_device(self) -> str:
        if self.precision != "int8":
            return super().select_device()
        if self.device == "cuda":
            raise UsageError("--precision int8 runs only on a CPU, not with --device cuda")
        return "cpu"


def create_runtime(
    config: ModelConfig,
    weights: StateDict,
    load_graphs: Callable[[], Mapping[str, OnnxGraph]],
    device: str,
    settings: RuntimeSettings,
) -> Runtime:
    """Return a runtime on `device` for the model with this `config` and these `weights`.

    It is ONNX Runtime on a CPU, and torch on a GPU, for `settings.precision` float32, or for a model without graphs.
    Only ONNX Runtime calls `load_graphs`.
    """
    if config.graphs and device == "cpu" and settings.precision != "float32":
        from g2tk.runtime.onnx_runtime import OnnxRuntime

        return OnnxRuntime(load_graphs(), weights, settings.thread_count)
    from g2tk.runtime.torch_runtime import TorchRuntime, load_model

    return TorchRuntime(load_model(config, weights), device, settings.thread_count)

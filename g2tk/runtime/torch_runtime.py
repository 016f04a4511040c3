"""The float32 runtime, for GPUs and for Hugging Face models."""

from functools import partial
from typing import Any

import numpy as np
import torch

from g2tk.models.base import Model
from g2tk.models.tensor_tree import map_tensors
from g2tk.storage.model_config import ModelConfig, StateDict


def load_model(config: ModelConfig, weights: StateDict) -> Model:
    """Return the model with this `config` and these `weights`, frozen and in eval mode, on the CPU."""
    model = config.architecture.build_model(config.model_settings, config.data.vocab_size)
    model.load_weights(weights)
    return model.eval().requires_grad_(False)


class TorchRuntime:
    """A `Runtime` that calls the methods of `model` on `device`."""

    worker_count = 1

    def __init__(self, model: Model, device: str, thread_count: int) -> None:
        torch.set_num_threads(thread_count)
        self.model = model.to(device)
        self._to_device = partial(torch.as_tensor, device=device)

    def run_function(self, name: str, *inputs: Any) -> list[Any]:
        return list(getattr(self.model, name)(*map_tensors(self._to_device, inputs)))

    def to_numpy(self, tensor: torch.Tensor) -> np.ndarray:
        return tensor.cpu().numpy()

    def find_topk(self, probs: torch.Tensor, k: int) -> tuple[np.ndarray, np.ndarray]:
        values, indices = probs.topk(min(k, probs.shape[-1]))
        return self.to_numpy(values), self.to_numpy(indices)

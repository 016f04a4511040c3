"""The interface through which a search runs a model's decoding functions."""

from typing import Any, Protocol

import numpy as np

type DeviceTensor = Any  # A numpy array or a torch tensor. A search can index it, and assign to it, as an array.


class Runtime(Protocol):
    worker_count: int  # The number of batches that are worth running concurrently.

    def run_function(self, name: str, *inputs: Any) -> list[Any]:
        """Call the decoding function `name` on `inputs`, which are arrays, device tensors and `TensorTree`s.

        It returns device tensors. The last result can be a state, a `TensorTree` whose fields only the runtime knows.
        """

    def to_numpy(self, tensor: DeviceTensor) -> np.ndarray:
        """Return `tensor` as an array on the host. It can share memory with `tensor`."""

    def find_topk(self, probs: DeviceTensor, k: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the `k` largest of `probs` and their indices along the last axis. May modify `probs` in place."""

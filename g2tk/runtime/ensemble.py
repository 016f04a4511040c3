"""An ensemble of autoregressive models with one vocabulary, whose probabilities are averaged at each step."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from g2tk.models.tensor_tree import TensorTree
from g2tk.runtime.base import DeviceTensor, Runtime


@dataclass
class EnsembleState(TensorTree):
    member_states: list[TensorTree]

    def reorder_hypotheses(self, parent_indices: np.ndarray) -> Self:
        return type(self)([state.reorder_hypotheses(parent_indices) for state in self.member_states])


class EnsembleRuntime:
    """A `Runtime` over `members` of one class, whose probabilities have the relative `weights`."""

    def __init__(self, members: Sequence[Runtime], weights: Sequence[float]) -> None:
        self.members = members
        self.weights = [weight / sum(weights) for weight in weights]
        self.worker_count = members[0].worker_count

    def run_function(self, name: str, *inputs: Any) -> list[Any]:
        if name == "encode_source":
            return [EnsembleState([member.run_function(name, *inputs)[0] for member in self.members])]
        *shared_inputs, state = inputs
        mean_probs, next_states = 0, []
        for member, weight, member_state in zip(self.members, self.weights, state.member_states, strict=True):
            probs, next_state = member.run_function(name, *shared_inputs, member_state)
            mean_probs += weight * probs
            next_states.append(next_state)
        return [mean_probs, EnsembleState(next_states)]

    def to_numpy(self, tensor: DeviceTensor) -> np.ndarray:
        return self.members[0].to_numpy(tensor)

    def find_topk(self, probs: DeviceTensor, k: int) -> tuple[np.ndarray, np.ndarray]:
        return self.members[0].find_topk(probs, k)

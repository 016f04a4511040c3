"""The interface that the trainer and the runtimes expect of a model.

Shapes throughout this package: B sentences, S source positions, T target positions, D hidden size, H heads, V tokens.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import torch
from torch import Tensor, nn

from g2tk.models.tensor_tree import TensorTree
from g2tk.special_tokens import BOS_ID
from g2tk.text.vocabulary import Vocabulary

type ExportInputs = dict[str, tuple[Tensor | TensorTree, ...]]
type Losses = dict[str, Tensor]  # Weighted scalar losses. Their names are keys of the training log.


@dataclass(frozen=True)
class TrainingData:
    """What a model may inspect before training."""

    vocabulary: Vocabulary
    iter_sample_batches: Callable[[], Iterable[tuple[np.ndarray, np.ndarray]]]  # Padded source and target ids.


class SharedFactors(Protocol):
    """F trainable vectors whose fixed linear combinations are added to the rows of a parameter [N, D]."""

    factor_count: int

    def project_to_factors(self, gradient: Tensor) -> Tensor:
        """Map the parameter's `gradient` [N, D] to that of the factors [F, D]."""

    def project_to_rows(self, factors: Tensor) -> Tensor:
        """Map `factors` [F, D] to their contribution to the parameter [N, D]."""


@dataclass(frozen=True)
class ParameterGroup:
    """Options for the Adam updates of the parameters `names`."""

    names: Sequence[str]
    lr_scale: float = 1.0
    shared_factors: SharedFactors | None = None


class Model(nn.Module, ABC):
    """A model is constructed as `Model(settings, vocab_size)`.

    Its decoding functions are pure methods. They take tensors and `TensorTree`s, and return a tuple of tensors that may
    end with one `TensorTree`. `get_export_inputs` names them.
    """

    supports_thread_sharding = True  # Threads can each take a shard of a batch, and training stays reproducible.

    def prepare_training(self, data: TrainingData) -> None:
        """Derive what the losses or parameter groups need from `data`. It is called before any weights are loaded."""

    def get_parameter_groups(self) -> list[ParameterGroup]:
        """Return the groups of parameters that need other options than the default."""
        return []

    def get_unique_tensors(self) -> dict[str, Tensor]:
        """Return the tensors to save by name. A tied tensor appears only under its first name."""
        state_dict = self.state_dict(keep_vars=True)
        first_names = {id(tensor): name for name, tensor in reversed(state_dict.items())}
        return {name: state_dict[name].detach() for name in first_names.values()}

    def load_weights(self, weights: Mapping[str, np.ndarray]) -> None:
        """Copy `weights` into the model. Raise `KeyError` if one is missing."""
        for name, tensor in self.get_unique_tensors().items():
            tensor.copy_(torch.from_numpy(weights[name]).view(tensor.shape))

    @abstractmethod
    def compute_losses(self, source: Tensor, target: Tensor) -> Losses:
        """Return the losses for the padded ids `source` [B, S] and `target` [B, T], whose rows end with EOS."""

    @abstractmethod
    def get_export_inputs(self, source: Tensor) -> ExportInputs:
        """Return the name of each decoding function, with example arguments for the ids `source` [B, S]."""


class AutoregressiveModel(Model):
    """A model with the decoding functions `encode_source` and `decode_step`."""

    @abstractmethod
    def compute_token_probs(self, source: Tensor, target: Tensor) -> Tensor:
        """Return the probabilities [B, T, V] at each position of `target`, with teacher forcing."""


def shift_right(target: Tensor) -> Tensor:
    """Return the decoder's input for `target` [B, T]: BOS, followed by all but its last column."""
    return nn.functional.pad(target[:, :-1], (1, 0), value=BOS_ID)

"""Named groups of tensors, and the mask value that models and searches share. This module imports no torch."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np

MASK_VALUE = -1e4  # Added to an attention score to exclude a position. It fits in float16.


class TensorTree:
    """A base for dataclasses whose fields are tensors, None, or lists and trees of those.

    The first dimension of every tensor is the sentence. The order of the fields is the order of the inputs and outputs
    of an exported graph.
    """

    def map_tensors(self, function: Callable[[Any], Any]) -> Self:
        """Return a copy with `function` applied to each tensor."""
        return type(self)(*(map_tensors(function, value) for value in vars(self).values()))

    def select_rows(self, rows: np.ndarray | list[int] | slice) -> Self:
        """Return a copy with only the sentences `rows`."""
        return self.map_tensors(lambda tensor: tensor[rows])

    def reorder_hypotheses(self, parent_indices: np.ndarray) -> Self:
        """Return the decoder state in which hypothesis `k` of sentence `b` continues `parent_indices[b, k]`.

        By default a sentence's hypotheses share one cache and differ only in their attention mask, so nothing changes.
        """
        return self


def map_tensors(function: Callable[[Any], Any], value: Any) -> Any:
    """Return `value` with `function` applied to each tensor in it, through any lists, tuples and trees."""
    if isinstance(value, TensorTree):
        return value.map_tensors(function)
    if isinstance(value, list | tuple):
        return type(value)(map_tensors(function, item) for item in value)
    return None if value is None else function(value)


def flatten_tensors(value: Any) -> list[Any]:
    """Return the tensors in `value`, in the order in which `map_tensors` visits them."""
    tensors: list[Any] = []
    map_tensors(tensors.append, value)
    return tensors

"""Character n-gram embeddings, through which tokens such as `norden`, `nord` and `nordwest` share what they learn."""

from collections import Counter
from collections.abc import Sequence
from itertools import accumulate

import torch
import torch.nn.functional as F
from torch import Tensor, nn

_NGRAM_LENGTHS = 3, 4, 5


class _SparseMatrix(nn.Module):
    """A constant matrix in CSR form. `forward` multiplies it by a dense one."""

    column_indices: Tensor
    row_offsets: Tensor
    values: Tensor

    def __init__(self, rows: Sequence[dict[int, float]]) -> None:
        super().__init__()
        column_indices = torch.tensor([column for row in rows for column in row], dtype=torch.long)
        values = torch.tensor([value for row in rows for value in row.values()])
        self.register_buffer("column_indices", column_indices, persistent=False)
        self.register_buffer("values", values, persistent=False)
        self.register_buffer("row_offsets", torch.tensor([0, *accumulate(map(len, rows))]), persistent=False)

    def forward(self, dense: Tensor) -> Tensor:
        return F.embedding_bag(
            self.column_indices, dense, self.row_offsets, mode="sum", per_sample_weights=self.values,
            include_last_offset=True,
        )  # fmt: skip


class CharNgramEmbedding(nn.Module):
    """A token's embedding is its own vector plus the vectors of its character n-grams, as in fastText.

    Only the sum is stored. The n-grams are the `SharedFactors` of the embedding table: the optimizer adds each n-gram's
    update to the rows of its tokens, so decoding has no extra cost.
    """

    def __init__(self, tokens: Sequence[str]) -> None:
        super().__init__()
        token_ngrams = [
            dict.fromkeys(token[start : start + n] for n in _NGRAM_LENGTHS for start in range(len(token) - n + 1))
            for token in tokens
        ]
        ngram_counts = Counter(ngram for ngrams in token_ngrams for ngram in ngrams)
        shared_ngrams = [ngram for ngram, count in ngram_counts.items() if count > 1]
        ngram_ids = {ngram: index for index, ngram in enumerate(shared_ngrams)}
        token_ngram_ids = ([ngram_ids[ngram] for ngram in ngrams if ngram in ngram_ids] for ngrams in token_ngrams)
        token_rows = [{ngram_id: len(ids) ** -0.5 for ngram_id in ids} for ids in token_ngram_ids]
        ngram_rows: list[dict[int, float]] = [{} for _ in ngram_ids]
        for token_id, row in enumerate(token_rows):
            for ngram_id, weight in row.items():
                ngram_rows[ngram_id][token_id] = weight
        self.factor_count = len(ngram_ids)
        self.token_matrix = _SparseMatrix(token_rows)
        self.ngram_matrix = _SparseMatrix(ngram_rows)

    def project_to_factors(self, gradient: Tensor) -> Tensor:
        """Map the embedding table's `gradient` [V, D] to that of the n-grams [F, D]."""
        return self.ngram_matrix(gradient)

    def project_to_rows(self, factors: Tensor) -> Tensor:
        """Map the n-gram vectors `factors` [F, D] to their sum for each token [V, D]."""
        return self.token_matrix(factors)

    def initialize_table(self, table: Tensor) -> None:
        """Add random n-gram vectors to the random `table` [V, D] in place, so that similar tokens start close."""
        table.add_(self.project_to_rows(torch.randn(self.factor_count, table.shape[1]) * table.std())).mul_(0.7)

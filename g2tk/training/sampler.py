"""Length-bucketed batches. Each is a function of the seed, its epoch and its index, so that runs resume exactly."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from g2tk.special_tokens import OOV_PLACEHOLDER_IDS, REVERSE_DIRECTION_ID
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.dataset import EncodedDataset
from g2tk.training.parallel_corpus import get_sampling_ratios
from g2tk.training.settings import TrainingSettings

_MAX_SAMPLE_PAIRS = 100_000
_MAX_COUNTED_TOKENS = 10_000_000
_OOV_SIMULATION_PROBABILITY = 0.15  # For a pair to get an OOV placeholder.
_NEXT_OOV_PROBABILITY = 0.3  # For such a pair to get another one.
# Each use of the seed has its own random stream. `train_step` has stream 2.
_SHUFFLE_STREAM, _OOV_STREAM, _MIXTURE_STREAM = 0, 1, 3


class CorpusMixture:
    """Selects the pairs of each epoch: all of the first corpus, and a fraction of each other one."""

    def __init__(self, pair_counts: Sequence[int], train_weights: str | None, seed: int) -> None:
        offsets = np.cumsum([0, *pair_counts[:-1]])
        rng = np.random.default_rng([seed, _MIXTURE_STREAM])
        self._orders = [offset + rng.permutation(count) for offset, count in zip(offsets, pair_counts, strict=True)]
        ratios = get_sampling_ratios(pair_counts, train_weights)
        self._epoch_sizes = [max(1, round(count * ratio)) for count, ratio in zip(pair_counts, ratios, strict=True)]

    def get_pair_indices(self, epoch: int) -> np.ndarray:
        """Return the pairs of `epoch`. No pair repeats before all others of its corpus have been used."""
        return np.concatenate([
            order[np.arange(epoch * size, (epoch + 1) * size) % len(order)]
            for order, size in zip(self._orders, self._epoch_sizes, strict=True)
        ])  # fmt: skip


class BatchSampler:
    """A batch is an array of indices of input sequences in `dataset`. An odd index reverses its pair."""

    def __init__(self, dataset: EncodedDataset, vocabulary: Vocabulary, settings: TrainingSettings) -> None:
        self.dataset = dataset
        self.settings = settings
        self._direction_count = 2 if settings.both_directions else 1
        self._starts_pretoken = ~vocabulary.attachment_masks.attaches_left
        is_word = np.array([token.startswith(" ") and token[1:].isalnum() for token in vocabulary.tokens])
        token_counts = np.bincount(dataset.token_ids[:_MAX_COUNTED_TOKENS], minlength=len(vocabulary))
        self._inverse_frequencies = is_word / (1.0 + token_counts)
        self._mixture = CorpusMixture(dataset.pair_counts, settings.train_weights, settings.seed)
        self._cached_epoch = -1
        self._cached_batches: list[np.ndarray] = []

    def _get_batches(self, epoch: int) -> list[np.ndarray]:
        if epoch != self._cached_epoch:
            rng = np.random.default_rng([self.settings.seed, _SHUFFLE_STREAM, epoch])
            self._cached_batches = self._build_batches(self._mixture.get_pair_indices(epoch), rng)
            self._cached_epoch = epoch
        return self._cached_batches

    def _build_batches(self, pair_indices: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
        """Split the pairs into buckets by target length, and each bucket into batches by source length."""
        lengths, batch_tokens = self.dataset.lengths, self.settings.mini_batch_words
        batches = []
        for direction in range(self._direction_count):
            sources = 2 * rng.permutation(pair_indices) + direction  # `sources ^ 1` are their targets.
            sources = sources[np.argsort(lengths[sources ^ 1], kind="stable")]
            total_tokens = lengths[sources].sum() + lengths[sources ^ 1].sum()
            bucket_count = max(1, round(math.sqrt(total_tokens / batch_tokens)))
            for bucket in _split_by_cost(sources, lengths[sources ^ 1] + 1, bucket_count):
                bucket = rng.permutation(bucket)
                bucket = bucket[np.argsort(lengths[bucket], kind="stable")]
                costs = lengths[bucket] + lengths[bucket ^ 1].max() + 2
                batches += _split_by_cost(bucket, costs, math.ceil(costs.sum() / batch_tokens))
        return [batches[index] for index in rng.permutation(len(batches))]

    def count_batches(self, epoch: int) -> int:
        """Return the number of batches in `epoch`."""
        return len(self._get_batches(epoch))

    def count_target_tokens(self, epoch: int) -> int:
        """Return the number of target tokens in `epoch`, with an EOS token for each pair."""
        target_indices = np.concatenate(self._get_batches(epoch)) ^ 1
        return int(self.dataset.lengths[target_indices].sum()) + len(target_indices)

    def get_batch(self, epoch: int, batch_index: int) -> tuple[np.ndarray, np.ndarray]:
        """Return the padded source ids [B, S] and target ids [B, T] of batch `batch_index` of `epoch`."""
        indices = self._get_batches(epoch)[batch_index]
        source, target = self.dataset.pad_sequences(indices), self.dataset.pad_sequences(indices ^ 1)
        rng = np.random.default_rng([self.settings.seed, _OOV_STREAM, epoch, batch_index])
        self._simulate_oov_words(source, target, rng)
        if indices[0] % 2:
            source = np.pad(source, ((0, 0), (1, 0)), constant_values=REVERSE_DIRECTION_ID)
        return source, target

    def iter_sample_batches(self) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """Yield evenly spaced pairs as padded source and target ids, without OOV placeholders."""
        sources = 2 * np.arange(0, len(self.dataset), 1 + len(self.dataset) // _MAX_SAMPLE_PAIRS)
        for indices in np.array_split(sources, 1 + len(sources) // 2000):
            for direction in range(self._direction_count):
                yield (
                    self.dataset.pad_sequences(indices + direction),
                    self.dataset.pad_sequences(indices + 1 - direction),
                )

    def _simulate_oov_words(self, source: np.ndarray, target: np.ndarray, rng: np.random.Generator) -> None:
        """Teach the model to copy OOV placeholders: replace words that both sides share, rare ones first, in place."""
        rows = np.flatnonzero(rng.random(len(source)) < _OOV_SIMULATION_PROBABILITY)
        for placeholder_id in rng.permutation(OOV_PLACEHOLDER_IDS):
            source_rows, target_rows = source[rows], target[rows]
            source_words, target_words = (
                self._mask_non_final_subwords(source_rows),
                self._mask_non_final_subwords(target_rows),
            )
            is_shared = (source_words[:, :, None] == target_words[:, None, :]).any(axis=2)
            scores = self._inverse_frequencies[source_words] * is_shared * rng.random(source_rows.shape)
            replaced_ids = np.take_along_axis(source_rows, scores.argmax(axis=1)[:, None], 1)
            replaced_ids[scores.max(axis=1) == 0] = -1
            source[rows] = np.where(source_words == replaced_ids, placeholder_id, source_rows)
            target[rows] = np.where(target_words == replaced_ids, placeholder_id, target_rows)
            rows = rows[rng.random(len(rows)) < _NEXT_OOV_PROBABILITY]
            if not len(rows):
                break

    def _mask_non_final_subwords(self, token_ids: np.ndarray) -> np.ndarray:
        """Return `token_ids` [B, L] with padding in place of each token that the next one continues."""
        return token_ids * self._starts_pretoken[np.roll(token_ids, -1, axis=1)]


def _split_by_cost(items: np.ndarray, costs: np.ndarray, count: int) -> list[np.ndarray]:
    """Split `items` into at most `count` consecutive groups with about equal sums of `costs`.

    Group sizes are rounded to a multiple of a power of 2. On a CPU, a kernel is compiled and cached for each batch
    shape, and arbitrary shapes would take gigabytes.
    """
    cumulative_costs = costs.cumsum(dtype=np.int64)
    stops = np.searchsorted(cumulative_costs, np.arange(1, count) * cumulative_costs[-1] / count, side="right")
    size_unit = min(16, 2 ** int(math.log2(max(1, len(items) / count / 2))))
    return [group for group in np.split(items, (stops + size_unit // 2) // size_unit * size_unit) if len(group)]

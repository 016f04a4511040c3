"""Sentence pairs as flat arrays of token ids. A large corpus is encoded by several processes."""

import multiprocessing
import os
import signal
import tempfile
import weakref
from array import array
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from g2tk.errors import Error
from g2tk.special_tokens import CASE_BY_MARKER_ID, EOS_ID, PAD_ID, UNK_ID
from g2tk.storage.model_config import LengthStatistics
from g2tk.text.vocabulary import Vocabulary

type NamedPairs = tuple[str, Iterable[Sequence[str]]]  # A corpus's name for messages, and its pairs.

_PAIRS_PER_CHUNK = 10_000
_worker_vocabulary: Vocabulary


class _TextChunk(NamedTuple):
    pairs: list[Sequence[str]]
    max_length: int
    keeps_case_markers: bool


class _EncodedChunk(NamedTuple):
    token_ids: array
    lengths: array
    too_long_count: int


def _create_id_array(vocabulary: Vocabulary) -> array:
    return array("H" if len(vocabulary) <= 1 << 16 else "I")


def _encode_chunk(vocabulary: Vocabulary, chunk: _TextChunk) -> _EncodedChunk:
    token_ids, lengths = _create_id_array(vocabulary), array("i")
    for source_line, target_line in chunk.pairs:
        source = vocabulary.encode_source(source_line)
        source_ids = source.token_ids or [UNK_ID]
        target_ids = vocabulary.encode_target(target_line, source.get_placeholders())
        if not chunk.keeps_case_markers:
            target_ids = [token_id for token_id in target_ids if token_id not in CASE_BY_MARKER_ID]
        if len(source_ids) <= chunk.max_length and len(target_ids) <= chunk.max_length:
            token_ids.fromlist(source_ids + target_ids)
            lengths.fromlist([len(source_ids), len(target_ids)])
    return _EncodedChunk(token_ids, lengths, len(chunk.pairs) - len(lengths) // 2)


def _initialize_worker(vocabulary_json: dict[str, Any], subword_model: bytes) -> None:
    global _worker_vocabulary
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    _worker_vocabulary = Vocabulary.from_json(vocabulary_json, subword_model)


def _encode_chunk_in_worker(chunk: _TextChunk) -> _EncodedChunk:
    return _encode_chunk(_worker_vocabulary, chunk)


@contextmanager
def _open_encoder(
    vocabulary: Vocabulary, process_count: int
) -> Iterator[Callable[[Iterable[_TextChunk]], Iterable[_EncodedChunk]]]:
    if process_count == 1:
        yield partial(map, partial(_encode_chunk, vocabulary))
        return
    worker_arguments = vocabulary.to_json(), vocabulary.subword_model
    with multiprocessing.get_context("spawn").Pool(process_count, _initialize_worker, worker_arguments) as pool:
        yield partial(pool.imap, _encode_chunk_in_worker)


def _iter_text_chunks(
    pairs: Iterable[Sequence[str]], max_length: int, keeps_case_markers: bool
) -> Iterator[_TextChunk]:
    remaining_pairs = iter(pairs)
    while chunk := list(islice(remaining_pairs, _PAIRS_PER_CHUNK)):
        yield _TextChunk(chunk, max_length, keeps_case_markers)


class DiskArray:
    """A copy of `values` in an unnamed file in `directory`. A memory map would become resident as it is read."""

    def __init__(self, values: np.ndarray, directory: Path) -> None:
        self._dtype = values.dtype
        self._length = len(values)
        with tempfile.TemporaryFile(dir=directory) as file:
            file.write(values.data)
            self._file_descriptor = os.dup(file.fileno())
        weakref.finalize(self, os.close, self._file_descriptor)

    def __getitem__(self, indices: slice) -> np.ndarray:
        start, stop, _ = indices.indices(self._length)
        item_size = self._dtype.itemsize
        return np.frombuffer(
            os.pread(self._file_descriptor, item_size * (stop - start), item_size * start), self._dtype
        )


@dataclass(frozen=True)
class EncodedDataset:
    """Sequence `2 * i` is the source of pair `i`, and sequence `2 * i + 1` is its target."""

    token_ids: np.ndarray | DiskArray  # All sequences, concatenated.
    lengths: np.ndarray  # Of each sequence.
    too_long_count: int  # Pairs that were skipped.
    pair_counts: list[int]  # Of each corpus.

    @classmethod
    def from_corpora(
        cls, corpora: Sequence[NamedPairs], vocabulary: Vocabulary, max_length: int, process_count: int = 1
    ) -> "EncodedDataset":
        """Encode the pairs of `corpora` with at most `max_length` tokens on each side. Only the first has case markers.

        Raises:
            Error: Every pair of a corpus is too long.
        """
        token_ids, lengths, too_long_count, pair_counts = _create_id_array(vocabulary), array("i"), 0, list[int]()
        with _open_encoder(vocabulary, process_count) as encode_chunks:
            for name, pairs in corpora:
                for chunk in encode_chunks(_iter_text_chunks(pairs, max_length, keeps_case_markers=not pair_counts)):
                    token_ids += chunk.token_ids
                    lengths += chunk.lengths
                    too_long_count += chunk.too_long_count
                pair_counts.append(len(lengths) // 2 - sum(pair_counts))
                if not pair_counts[-1]:
                    raise Error(
                        f"{name}: every pair is longer than --max-length {max_length} tokens. "
                        "Put one sentence on each line, or raise --max-length."
                    )
        return cls(np.asarray(token_ids), np.asarray(lengths), too_long_count, pair_counts)

    @cached_property
    def offsets(self) -> np.ndarray:
        return self.lengths.cumsum(dtype=np.int64) - self.lengths

    def __len__(self) -> int:
        return len(self.lengths) // 2

    def pad_sequences(self, sequence_indices: np.ndarray) -> np.ndarray:
        """Return the sequences `sequence_indices` [B] as a padded matrix, with EOS at the end of each."""
        starts, lengths = self.offsets[sequence_indices], self.lengths[sequence_indices]
        positions = np.arange(lengths.max() + 1)
        matrix = np.full((len(lengths), len(positions)), PAD_ID, np.int64)
        spans = map(slice, starts.tolist(), (starts + lengths).tolist())
        matrix[positions < lengths[:, None]] = np.concatenate([self.token_ids[span] for span in spans])
        matrix[positions == lengths[:, None]] = EOS_ID
        return matrix

    def compute_length_statistics(self) -> LengthStatistics:
        """Return the length statistics of the first corpus."""
        source_lengths, target_lengths = self.lengths[: 2 * self.pair_counts[0]].reshape(-1, 2).T
        ratio = float(np.quantile(target_lengths / source_lengths, 0.99))
        return LengthStatistics(
            int(source_lengths.max()), int(np.quantile(source_lengths, 0.95)), round(max(1.5, ratio), 2)
        )

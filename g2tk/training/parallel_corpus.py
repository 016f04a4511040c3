"""Read parallel text files once, and count what a run needs to know about them."""

import hashlib
import tempfile
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import compress

from g2tk.errors import Error
from g2tk.files import StrPath
from g2tk.io import INVISIBLE_CHARACTERS, encode_lines, get_display_name, iter_parallel_chunks, normalize_line
from g2tk.settings import parse_weights
from g2tk.text.corpus_statistics import CorpusStatistics, WordCounts

_CHUNK_BYTES = 1 << 19


def _normalize_for_checksum(line: str) -> str:
    """Saved models hold the checksum of their corpus in this form, which keeps invisible characters."""
    return " ".join((line if line.isascii() else unicodedata.normalize("NFC", line.replace("\ufeff", ""))).split())


def _encode_pairs(sources: list[str], targets: list[str]) -> bytes:
    return encode_lines(
        [f"{source}\t{target}" for source, target in zip(sources, targets, strict=True) if source and target]
    )


class ParallelCorpus:
    """The non-blank pairs of the source and target files `paths`, spooled to a temporary file in case of pipes.

    Raises:
        Error: The files cannot be read, differ in line count, or have no non-blank pair.
    """

    def __init__(self, paths: Sequence[StrPath]) -> None:
        self.name = " and ".join(map(get_display_name, paths))
        self.pair_count = self.blank_pair_count = self.word_count = source_word_count = 0
        self._spool = tempfile.TemporaryFile()  # noqa: SIM115
        digest = hashlib.sha256()
        for sources, targets in iter_parallel_chunks(paths[:1], paths[1:], _normalize_for_checksum):
            data = _encode_pairs(sources, targets)
            digest.update(data)
            if not data.isascii() and INVISIBLE_CHARACTERS.search(data.decode()):
                sources, targets = list(map(normalize_line, sources)), list(map(normalize_line, targets))
                data = _encode_pairs(sources, targets)
            pair_count = data.count(b"\n")
            self.pair_count += pair_count
            self.blank_pair_count += len(sources) - pair_count
            self.word_count += data.count(b" ") + 2 * pair_count
            source_word_count += "".join(compress(sources, targets)).count(" ") + pair_count
            self._spool.write(data)
        self.checksum = digest.hexdigest()
        if not self.pair_count:
            raise Error(f"{self.name}: no line has text on both sides. Give a corpus with at least one pair.")
        self.source_fraction = source_word_count / self.word_count

    def _iter_chunks(self) -> Iterator[tuple[list[str], list[str]]]:
        self._spool.seek(0)
        while data := self._spool.read(_CHUNK_BYTES) + self._spool.readline():
            cells = data.decode()[:-1].replace("\n", "\t").split("\t")
            yield cells[::2], cells[1::2]

    def __iter__(self) -> Iterator[tuple[str, str]]:
        return (pair for sources, targets in self._iter_chunks() for pair in zip(sources, targets, strict=True))

    def count_words(self) -> tuple[WordCounts, WordCounts]:
        """Return the word counts of the source and of the target."""
        source_counts, target_counts = WordCounts(), WordCounts()
        for sources, targets in self._iter_chunks():
            source_counts.add_lines(sources)
            target_counts.add_lines(targets)
        return source_counts, target_counts


def get_sampling_ratios(pair_counts: Sequence[int], train_weights: str | None) -> list[float]:
    """Return the multiple of each corpus's `pair_counts` that one epoch takes. For the first corpus it is 1.

    Without `train_weights`, the other corpora together supply at most as many pairs as the first.
    """
    if not train_weights:
        auxiliary_ratio = min(1.0, pair_counts[0] / max(1, sum(pair_counts[1:])))
        return [1.0, *[auxiliary_ratio] * (len(pair_counts) - 1)]
    weights = parse_weights(train_weights, len(pair_counts), "--train-weights", "--train-sets")
    return [pair_counts[0] * weight / weights[0] / count for weight, count in zip(weights, pair_counts, strict=True)]


@dataclass(frozen=True)
class TrainingCorpora:
    train: Sequence[ParallelCorpus]  # The main corpus, and then any auxiliary ones.
    dev: ParallelCorpus

    @property
    def train_checksum(self) -> str:
        return " ".join(corpus.checksum for corpus in self.train)

    def _get_sampling_ratios(self, train_weights: str | None) -> list[float]:
        return get_sampling_ratios([corpus.pair_count for corpus in self.train], train_weights)

    def count_words_per_epoch(self, train_weights: str | None) -> int:
        """Return the number of source and target words in an epoch with these `train_weights`."""
        ratios = self._get_sampling_ratios(train_weights)
        return round(sum(corpus.word_count * ratio for corpus, ratio in zip(self.train, ratios, strict=True)))

    def compute_statistics(self, train_weights: str | None) -> CorpusStatistics:
        """Return the word statistics of the training corpora, weighted by `train_weights`."""
        word_counts = [corpus.count_words() for corpus in self.train]
        dev_source_counts, _ = self.dev.count_words()
        return CorpusStatistics.from_counts(word_counts, self._get_sampling_ratios(train_weights), dev_source_counts)

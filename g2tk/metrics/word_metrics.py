"""Word-level metrics: WER, ROUGE-L, and those of Zhou and Van de Cruys 2025 as their code computes them."""

from abc import abstractmethod
from collections.abc import Sequence

from rapidfuzz.distance import LCSseq, Levenshtein

from g2tk.io import read_raw_lines
from g2tk.metrics.metric import Metric, MetricSettings, Statistics
from g2tk.metrics.sacrebleu_metrics import compute_f_score
from g2tk.text import bpe
from g2tk.version import __version__

_BPE_MERGE_COUNT = 1000
_MAX_ALIGNED_WORDS = 50_000  # Aligning two lines takes quadratic time: about a second at this length.
_ROUGE_BETA = 1.2  # As in the COCO captioning scorer.


class _WordMetric(Metric):
    """The sum of a numerator over the sum of a denominator. Each sentence uses its most favorable reference."""

    decimals = 4

    def _tokenize_line(self, line: str) -> list[str]:
        return self.apply_casing(line).split()

    @abstractmethod
    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        """Return one sentence's numerator and denominator, and any further statistics."""

    def compute_statistics(self, hypotheses: Sequence[str]) -> Sequence[Statistics]:
        return [
            self._compare_tokens(self._tokenize_line(hypothesis), list(map(self._tokenize_line, references)))
            for hypothesis, references in zip(hypotheses, self.reference_sets, strict=True)
        ]

    def compute_score(self, total: Statistics) -> float:
        return total[0] / max(1, total[1])

    def get_signature(self) -> str:
        case = "lc" if self.settings.lowercase else "mixed"
        return f"nrefs:{self.reference_count or 'var'}|case:{case}|g2tk:{__version__}"


class Accuracy(_WordMetric):
    """Distinct words shared with the reference, over its length. Repeated words keep a perfect line below 1."""

    label = "Acc"

    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        types = set(hypothesis)
        return max(len(types.intersection(reference)) / max(1, len(reference)) for reference in references), 1


class TokenAccuracy(Accuracy):
    """Accuracy over subwords. The BPE codes are `settings.codes`, or are learned from the references."""

    label = "Acc-token"

    def __init__(self, settings: MetricSettings, references: Sequence[Sequence[str]]) -> None:
        super().__init__(settings, references)
        if settings.codes:
            codes = read_raw_lines(settings.codes)
        else:
            cased_references = (list(map(self.apply_casing, column)) for column in references)
            codes = bpe.learn_codes(cased_references, _BPE_MERGE_COUNT)
        self._segmenter = bpe.Segmenter(codes, settings.codes)

    def _tokenize_line(self, line: str) -> list[str]:
        return self._segmenter(self.apply_casing(line)).split()

    def get_signature(self) -> str:
        codes_source = "given" if self.settings.codes else f"ref{_BPE_MERGE_COUNT}"
        return f"bpe:{codes_source}|{super().get_signature()}"


class EditDistance(_WordMetric):
    """The mean word-level Levenshtein distance."""

    label = "LevD"
    max_words = _MAX_ALIGNED_WORDS
    decimals = 2

    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        return min(Levenshtein.distance(hypothesis, reference) for reference in references), 1

    def get_sort_key(self, score: float) -> float:
        return -score


class WordErrorRate(EditDistance):
    """Word edits per 100 reference words."""

    label = "WER"

    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        edit_count, reference_length = min(
            (Levenshtein.distance(hypothesis, reference), len(reference)) for reference in references
        )
        return 100 * edit_count, reference_length


class RougeL(_WordMetric):
    """The mean F-score of the longest common subsequence."""

    label = "ROUGE-L"
    max_words = _MAX_ALIGNED_WORDS
    decimals = 2

    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        lcs_lengths = [LCSseq.similarity(hypothesis, reference) for reference in references]
        if not any(lcs_lengths):
            return 0.0, 1
        precision = max(lcs_lengths) / len(hypothesis)
        recall = max(length / len(reference) for length, reference in zip(lcs_lengths, references, strict=True))
        return compute_f_score(precision, recall, _ROUGE_BETA), 1

    def get_signature(self) -> str:
        return f"beta:{_ROUGE_BETA}|{super().get_signature()}"


class LengthRatio(_WordMetric):
    """The hypothesis length over the closest reference length. The third statistic counts sentences."""

    label = "Length"

    def _compare_tokens(self, hypothesis: list[str], references: list[list[str]]) -> Statistics:
        closest_length = min(map(len, references), key=lambda length: (abs(length - len(hypothesis)), length))
        return len(hypothesis), closest_length, 1

    def get_sort_key(self, score: float) -> float:
        return -abs(score - 1)

    def get_details(self, total: Statistics) -> dict[str, float]:
        hypothesis_length, reference_length, sentence_count = total
        return {
            "mean_length": hypothesis_length / sentence_count,
            "mean_reference_length": reference_length / sentence_count,
        }

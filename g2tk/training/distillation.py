"""Knowledge distillation: word-level from a teacher's distribution, or sequence-level from its translations."""

from collections.abc import Iterator
from typing import cast

from g2tk.architectures import Architecture
from g2tk.decoding.direction import Direction, reject_opposite_directions
from g2tk.decoding.translator import Translator
from g2tk.errors import UsageError
from g2tk.io import read_lines, write_lines
from g2tk.models.base import AutoregressiveModel, Model
from g2tk.models.losses import DistillationLoss
from g2tk.runtime.torch_runtime import load_model
from g2tk.storage.model_directory import TEACHER_OUTPUT_FILE, ModelDirectory
from g2tk.text.corpus_statistics import CorpusStatistics
from g2tk.text.vocabulary import Vocabulary
from g2tk.training.parallel_corpus import ParallelCorpus
from g2tk.training.settings import RunSettings

_DIRECTION_WORD_COUNT = 1000


class Teacher:
    """The trained model in the directory `path`."""

    def __init__(self, path: str) -> None:
        self.directory = ModelDirectory(path)
        self.config = self.directory.load_config()
        self.vocabulary = self.directory.load_vocabulary()

    def has_distribution_for(self, student: Architecture) -> bool:
        """Return whether both the teacher and the `student` architecture are autoregressive."""
        return student.is_autoregressive and self.config.architecture.is_autoregressive

    def check_direction(self, statistics: CorpusStatistics) -> None:
        """Raise `UsageError` if the teacher translates from the target side of the corpus with these `statistics`."""
        frequent_words = [key for key, _ in statistics.count_keys().most_common(_DIRECTION_WORD_COUNT)]
        student = Direction("the corpus", statistics.source_keys, frequent_words, statistics.truecaser.default_case)
        reject_opposite_directions(
            [Direction.from_vocabulary(f"--teacher {self.directory.path}", self.vocabulary), student]
        )

    def select_method(self, requested: str | None, student: Architecture, vocabulary: Vocabulary) -> str:
        """Return the value of `--distil` for a `student` with this `vocabulary`: `requested`, or the best possible.

        Raises:
            UsageError: `requested` is `distribution`, which these two models do not allow.
        """
        teacher_signature = self.vocabulary.tokens, self.vocabulary.tag_ids, self.vocabulary.fold_umlauts
        has_same_vocabulary = teacher_signature == (vocabulary.tokens, vocabulary.tag_ids, vocabulary.fold_umlauts)
        allows_distribution = has_same_vocabulary and self.has_distribution_for(student)
        if requested == "distribution" and not allows_distribution:
            raise UsageError(
                "--distil distribution needs two autoregressive models, and a teacher whose vocabulary covers the "
                "corpus. Use --distil translations."
            )
        return requested or ("distribution" if allows_distribution else "translations")

    def build_loss(self, student: Model) -> DistillationLoss:
        """Return the word-level distillation loss for the autoregressive `student`."""
        weights, _ = self.directory.load_weights()
        teacher = load_model(self.config, weights)
        return DistillationLoss(cast(AutoregressiveModel, student), cast(AutoregressiveModel, teacher))

    def translate_corpus(self, corpus: ParallelCorpus, student_directory: ModelDirectory, run: RunSettings) -> None:
        """Write the teacher's translations of `corpus` to `student_directory`, on the device of `run`."""
        translator = Translator.from_directories(
            self.directory.path, device=run.device, devices=run.devices, cpu_threads=run.cpu_threads
        )
        write_lines(translator.stream(source for source, _ in corpus), student_directory.path / TEACHER_OUTPUT_FILE)


def iter_distilled_pairs(corpus: ParallelCorpus, student_directory: ModelDirectory) -> Iterator[tuple[str, str]]:
    """Yield the pairs of `corpus`, with the teacher's translations in `student_directory` as their targets."""
    with student_directory.report_corruption(TEACHER_OUTPUT_FILE) as path:
        for (source, target), translation in zip(corpus, read_lines(path), strict=True):
            yield source, translation or target

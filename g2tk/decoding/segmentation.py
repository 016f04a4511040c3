"""Split a line that is longer than the training lines, or has too many OOV words, into segments."""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

from g2tk.special_tokens import OOV_PLACEHOLDER_IDS
from g2tk.storage.model_config import LengthStatistics
from g2tk.text.pretokenization import JOINER
from g2tk.text.vocabulary import EncodedSource, Vocabulary


def _score_boundary(vocabulary: Vocabulary, left_id: int, right_id: int) -> int:
    """Rank a split between two tokens: 0 inside a word, 1 between words, 2 after a clause, 3 after a sentence."""
    left, right = vocabulary.tokens[left_id], vocabulary.tokens[right_id]
    if vocabulary.attachment_masks.attaches_left[right_id] or left.endswith(JOINER) or right.startswith(" " + JOINER):
        return 0
    if left.endswith((".", "!", "?", "。")):
        return 3
    return 2 if left.endswith((",", ";", ":", "，")) else 1


def split_source(source: EncodedSource, vocabulary: Vocabulary, lengths: LengthStatistics) -> Iterator[EncodedSource]:
    """Yield `source` in segments that fit the training `lengths`, and in which no OOV placeholder repeats.

    Each segment starts with the source's tags. An empty source has no segments.
    """
    token_ids, placeholder_count = source.token_ids, len(OOV_PLACEHOLDER_IDS)
    is_too_long = len(token_ids) > lengths.max_source_length
    if not is_too_long and len(source.oov_words) <= placeholder_count:
        if token_ids:
            yield source
        return
    max_length = lengths.p95_source_length if is_too_long else len(token_ids)
    oov_positions = [placeholder.position for placeholder in source.get_placeholders()]
    start, oov_start = source.tag_count, 0
    while start < len(token_ids):
        stop = min(len(token_ids), start + max_length)
        if oov_start + placeholder_count < len(oov_positions):
            stop = min(stop, oov_positions[oov_start + placeholder_count])
        if stop < len(token_ids):
            candidates = range(start + 1 + (stop - start) // 4, stop + 1)
            stop = max(
                candidates, key=lambda index: (_score_boundary(vocabulary, *token_ids[index - 1 : index + 1]), index)
            )
        oov_stop = bisect_left(oov_positions, stop)
        placeholder_ids = iter(OOV_PLACEHOLDER_IDS)
        segment_ids = [next(placeholder_ids) if i in OOV_PLACEHOLDER_IDS else i for i in token_ids[start:stop]]
        oov_words = source.oov_words[oov_start:oov_stop]
        yield EncodedSource(token_ids[: source.tag_count] + segment_ids, oov_words, source.spellings, source.tag_count)
        start, oov_start = stop, oov_stop


def distribute_words(words: Sequence[str], segments: Sequence[EncodedSource]) -> list[Sequence[str]]:
    """Divide the target `words` among `segments`, in proportion to their lengths."""
    segment_ends = list(accumulate(len(segment.token_ids) for segment in segments))
    stops = [round(len(words) * end / segment_ends[-1]) for end in segment_ends]
    return [words[start:stop] for start, stop in pairwise([0, *stops])]

"""Format an edit model's iterations for `--trace`, with [-deleted-] and {+inserted+} tokens."""

from collections.abc import Iterator, Sequence
from itertools import groupby

from g2tk.decoding.base import Hypothesis
from g2tk.special_tokens import CASE_MARKER_IDS, UNK_ID
from g2tk.text.pretokenization import JOINER
from g2tk.text.vocabulary import EncodedSource, Vocabulary


def format_trace(
    hypothesis: Hypothesis, source: EncodedSource, vocabulary: Vocabulary, verbatim_words: Sequence[str]
) -> Iterator[str]:
    """Yield the lines that show how `hypothesis` was made from `source`. `UNK_ID` is shown as all `verbatim_words`."""
    special_texts = {token_id: f" {word}" for _, token_id, word in source.get_placeholders()}
    special_texts |= {token_id: f" <{case}>" for case, token_id in CASE_MARKER_IDS.items()}
    special_texts |= {token_id: f" {tag}" for tag, token_id in vocabulary.tag_ids.items()}
    special_texts[UNK_ID] = " " + "|".join(dict.fromkeys(verbatim_words))

    def format_tokens(token_ids: Sequence[int], mask: Sequence[bool] = (), template: str = "") -> str:
        spans = []
        for is_marked, run in groupby(
            zip(token_ids, mask or [False] * len(token_ids), strict=True), lambda pair: pair[1]
        ):
            text = "".join(special_texts.get(i) or vocabulary.tokens[i] for i, _ in run).replace(JOINER, "")
            space = " " if text.startswith(" ") else ""
            spans.append(space + template % text.strip() if is_marked else text)
        return "".join(spans).strip()

    yield f"source: {format_tokens(source.token_ids)}"
    if hypothesis.source_order:
        yield f"order: {' '.join(str(position + 1) for position in hypothesis.source_order)}"
        yield f"reordered: {format_tokens([source.token_ids[position] for position in hypothesis.source_order])}"
    for number, step in enumerate(hypothesis.edit_steps, 1):
        if any(step.deleted_mask):
            yield f"round {number} deletes: {format_tokens(step.ids_before, step.deleted_mask, '[-%s-]')}"
        if any(step.inserted_mask):
            yield f"round {number} inserts: {format_tokens(step.ids_after, step.inserted_mask, '{+%s+}')}"
        if not any(step.deleted_mask) and not any(step.inserted_mask):
            yield f"round {number}: no change"

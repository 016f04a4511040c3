"""Build SentencePiece models: train one, extend one to a new corpus, or make one from a list of subwords."""

import io
import math
from collections import Counter
from collections.abc import Mapping
from itertools import accumulate
from typing import Any

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto, TrainerSpec  # type: ignore[attr-defined]

from g2tk.special_tokens import BOS_ID, EOS_ID, NUM_SPECIAL_TOKENS, PAD_ID, UNK_ID
from g2tk.text.pretokenization import JOINER

_MAX_KEY_BYTES = 2000
MIN_FREQUENT_COUNT = 10  # A word with this count should have at most two subwords.


def train_bpe_model(key_counts: Counter[str], vocab_size: int) -> bytes:
    """Return a serialized BPE model of `key_counts`, with at most `vocab_size` tokens unless its alphabet is larger."""
    rows = [(key, count) for key, count in sorted(key_counts.items()) if len(key.encode()) < _MAX_KEY_BYTES]
    alphabet = {JOINER, *"".join(key_counts)}
    rows += [(character, 1) for character in sorted(alphabet)]
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(f"{key}\t{count}" for key, count in rows),
        input_format="tsv",
        model_writer=model,
        model_type="bpe",
        vocab_size=max(vocab_size, NUM_SPECIAL_TOKENS + len(alphabet) + 1),
        hard_vocab_limit=False,
        character_coverage=1.0,
        normalization_rule_name="identity",
        split_by_unicode_script=False,
        split_by_number=False,
        max_sentencepiece_length=24,
        pad_id=PAD_ID,
        unk_id=UNK_ID,
        bos_id=BOS_ID,
        eos_id=EOS_ID,
        control_symbols=[f"<{token_id}>" for token_id in range(EOS_ID + 1, NUM_SPECIAL_TOKENS)],
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()


def _add_pieces(model_proto: Any, scores: Mapping[str, float]) -> bytes:
    """Add the pieces in `scores` that `model_proto` lacks, in place, and return it serialized."""
    existing_pieces = {piece.piece for piece in model_proto.pieces}
    for piece, score in scores.items():
        if piece not in existing_pieces:
            model_proto.pieces.add(piece=piece, score=score)
    return bytes(model_proto.SerializeToString())


def extend_model(subword_model: bytes, key_counts: Counter[str], add_words: bool) -> bytes:
    """Return `subword_model` with the new characters of `key_counts`. Every existing subword keeps its id.

    With `add_words`, frequent keys that have more than two subwords are added too.
    """
    model_proto = ModelProto.FromString(subword_model)
    min_score = min(piece.score for piece in model_proto.pieces)
    with_characters = _add_pieces(model_proto, dict.fromkeys("".join(key_counts), min_score - 1))
    processor = sentencepiece.SentencePieceProcessor(model_proto=with_characters)
    new_pieces: list[str] = []
    for key, count in key_counts.most_common() if add_words else ():
        if count >= MIN_FREQUENT_COUNT:
            pieces = processor.encode(key, out_type=str)
            if len(pieces) > 2:
                new_pieces += accumulate(pieces)  # BPE reaches a piece only by merging two existing ones.
    scores = {piece: min_score - 1 - rank / len(new_pieces) for rank, piece in enumerate(new_pieces)}
    return _add_pieces(model_proto, scores)


def build_unigram_model(subword_counts: Counter[str], key_counts: Counter[str]) -> bytes:
    """Return a serialized unigram model with `subword_counts`, and with every character of `key_counts`."""
    model_proto = ModelProto.FromString(train_bpe_model(key_counts, 0))
    model_proto.trainer_spec.model_type = TrainerSpec.UNIGRAM
    total_count = subword_counts.total() + 1
    for piece in model_proto.pieces[NUM_SPECIAL_TOKENS:]:
        piece.score = math.log(subword_counts.get(piece.piece, 0.01) / total_count)
    return _add_pieces(model_proto, {piece: math.log(count / total_count) for piece, count in subword_counts.items()})

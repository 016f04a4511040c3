"""A model's joint vocabulary: it encodes raw lines as token ids, and decodes token ids as truecased lines."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property, lru_cache, partial
from itertools import chain, groupby, takewhile
from typing import Any, NamedTuple

import numpy as np
import sentencepiece

from g2tk.special_tokens import CASE_BY_MARKER_ID, CASE_MARKER_IDS, NUM_SPECIAL_TOKENS, OOV_PLACEHOLDER_IDS, UNK_ID
from g2tk.text.corpus_statistics import CorpusStatistics, get_leading_tags
from g2tk.text.oov import OovPlaceholder, insert_missing_placeholders, recase_oov_word, split_literal
from g2tk.text.pretokenization import (
    JOINER,
    RESERVED_CHARACTERS,
    SENTENCE_PUNCTUATION,
    WORD_START_MARKER,
    is_next_sentence_start,
    join_pretokens,
    normalize_pretoken,
    pretokenize_word,
    split_punctuation,
)
from g2tk.text.source_lexicon import SourceLexicon
from g2tk.text.truecasing import Truecaser

_CACHE_SIZE = 1 << 18  # Words.


class BoundedCache[T](dict[str, T]):
    """The results of `function` for the first words that are looked up. LRU order would double a lookup's cost."""

    def __init__(self, function: Callable[[str], T]) -> None:
        self.function = function

    def __missing__(self, word: str) -> T:
        result = self.function(word)
        if len(self) < _CACHE_SIZE:
            self[word] = result
        return result


class AttachmentMasks(NamedTuple):
    """Boolean masks [V] of the tokens that belong to one word with a neighbour."""

    attaches_left: np.ndarray  # The token continues the previous token's pretoken.
    attaches_right: np.ndarray  # The token ends with a joiner, or is a case marker.


@dataclass
class EncodedSource:
    token_ids: list[int]
    oov_words: list[str]  # The word for each OOV placeholder in `token_ids`, in order.
    spellings: dict[str, str]  # The source's own spelling of the keys that normalization changed.
    tag_count: int = 0  # The number of tags at the start of `token_ids`.

    def get_placeholders(self) -> list[OovPlaceholder]:
        """Return the position, token id and word of each OOV placeholder."""
        if not self.oov_words:
            return []
        positions = [index for index, token_id in enumerate(self.token_ids) if token_id in OOV_PLACEHOLDER_IDS]
        pairs = zip(positions, self.oov_words, strict=True)
        return [OovPlaceholder(position, self.token_ids[position], word) for position, word in pairs]


class Vocabulary:
    """Its ids are the special tokens, then the subwords of `subword_model`, then the tags."""

    def __init__(
        self,
        subword_model: bytes,
        fold_umlauts: bool,
        truecaser: Truecaser,
        source_lexicon: SourceLexicon,
        tags: Sequence[str],
        default_tag: str | None,
    ) -> None:
        self.subword_model = subword_model
        self.fold_umlauts = fold_umlauts
        self.truecaser = truecaser
        self.source_lexicon = source_lexicon
        self._processor = sentencepiece.SentencePieceProcessor(model_proto=subword_model)
        self.tag_ids = {tag: token_id for token_id, tag in enumerate(tags, len(self._processor))}
        self.default_tag = default_tag
        self._source_word_cache = BoundedCache(self._encode_source_word)
        self._target_word_caches = {
            is_start: BoundedCache(partial(self._encode_target_word, is_sentence_start=is_start))
            for is_start in (False, True)
        }
        self._restore_case = lru_cache(_CACHE_SIZE)(truecaser.restore_case)

    @classmethod
    def from_statistics(cls, statistics: CorpusStatistics, subword_model: bytes) -> "Vocabulary":
        """Return the vocabulary of a corpus with these `statistics` and this serialized `subword_model`."""
        lexicon = SourceLexicon(statistics.source_keys)
        return cls(
            subword_model,
            statistics.fold_umlauts,
            statistics.truecaser,
            lexicon,
            statistics.tags,
            statistics.default_tag,
        )

    def to_json(self) -> dict[str, Any]:
        """Return everything except `subword_model` as a JSON object."""
        return {
            "fold_umlauts": self.fold_umlauts,
            "truecaser": asdict(self.truecaser),
            "tags": list(self.tag_ids),
            "default_tag": self.default_tag,
            "source_words": " ".join(sorted(self.source_lexicon.keys)),
        }

    @classmethod
    def from_json(cls, state: dict[str, Any], subword_model: bytes) -> "Vocabulary":
        """Return the vocabulary with the output `state` of `to_json`, and this `subword_model`."""
        truecaser, lexicon = Truecaser(**state["truecaser"]), SourceLexicon(state["source_words"].split())
        return cls(subword_model, state["fold_umlauts"], truecaser, lexicon, state["tags"], state["default_tag"])

    def __len__(self) -> int:
        return len(self._processor) + len(self.tag_ids)

    @cached_property
    def tokens(self) -> list[str]:
        """The text of each id, with a leading space if it starts a pretoken. Special tokens and tags have no text."""
        pieces = map(self._processor.id_to_piece, range(NUM_SPECIAL_TOKENS, len(self._processor)))
        subwords = [piece.replace(WORD_START_MARKER, " ") for piece in pieces]
        return [""] * NUM_SPECIAL_TOKENS + subwords + [""] * len(self.tag_ids)

    @cached_property
    def attachment_masks(self) -> AttachmentMasks:
        attaches_left = np.array([token[:1] not in ("", " ") for token in self.tokens])
        attaches_right = np.array([token.endswith(JOINER) for token in self.tokens])
        attaches_right[list(CASE_BY_MARKER_ID)] = True
        return AttachmentMasks(attaches_left, attaches_right)

    def is_word_boundary(self, token_ids: Sequence[int], index: int) -> bool:
        """Return whether a word of the output ends before `token_ids[index]`."""
        if index in (0, len(token_ids)):
            return True
        attaches_left, attaches_right = self.attachment_masks
        is_trailing_punctuation = self.tokens[token_ids[index]].startswith(" " + JOINER)
        return not (attaches_left[token_ids[index]] or attaches_right[token_ids[index - 1]] or is_trailing_punctuation)

    def get_key(self, text: str) -> str:
        """Return the normalized form of `text`, which is all that the model sees of it."""
        return normalize_pretoken(text, self.fold_umlauts)

    def _encode_keys(self, keys: Iterable[str]) -> list[int]:
        return [token_id for key in keys for token_id in self._processor.encode(key)]

    def _encode_punctuation(self, leading: str, trailing: str) -> tuple[list[int], list[int]]:
        return self._encode_keys([leading and leading + JOINER]), self._encode_keys([trailing and JOINER + trailing])

    def _encode_source_word(self, word: str) -> tuple[tuple[int | str, ...], bool]:
        """Return the ids of `word`, with a string for each OOV span, and whether there is nothing else to record."""
        lexicon = self.source_lexicon
        keys = [self.get_key(pretoken) for pretoken in pretokenize_word(word)]
        literal = split_literal(word)
        if literal and self.get_key(literal[1]) in lexicon.keys:
            literal = None  # The corpus shows how to translate it.
        if not literal and not RESERVED_CHARACTERS.search(word) and all(map(lexicon.is_known_word, keys)):
            return tuple(self._encode_keys(keys)), self.get_key(word) == word.lower()
        leading, _, trailing = literal or split_punctuation(word)
        leading = leading[: len(leading) - len(leading.lstrip(SENTENCE_PUNCTUATION))]
        trailing = trailing[len(trailing.rstrip(SENTENCE_PUNCTUATION)) :]
        core = word[len(leading) : len(word) - len(trailing)]
        # Sentence punctuation that the training source never has is dropped: the model could not translate it.
        leading = "".join(mark for mark in leading if mark in lexicon.characters)
        trailing = "".join(mark for mark in trailing if mark in lexicon.characters)
        if not core:
            return tuple(self._encode_keys([leading])), False
        leading_ids, trailing_ids = self._encode_punctuation(leading, trailing)
        core_items = [core] if literal or RESERVED_CHARACTERS.search(core) else self._encode_source_core(core)
        return (*leading_ids, *core_items, *trailing_ids), False

    def _encode_source_core(self, core: str) -> Sequence[int | str]:
        """Return the ids of `core`, a word without sentence punctuation, with a string for each OOV span."""
        pretokens = pretokenize_word(core)
        keys = [self.get_key(pretoken) for pretoken in pretokens]
        known_count = len(list(takewhile(self.source_lexicon.is_known_word, keys)))
        if known_count == len(keys):
            return self._encode_keys(keys)
        alphabet = self.source_lexicon.characters
        if any(char.isalpha() and char.lower() == char.upper() and char in alphabet for char in core):
            # A script without case may have no spaces, so `core` may be a sentence. Only unseen characters are OOV.
            items: list[int | str] = []
            for is_known, characters in groupby(core, lambda char: alphabet.issuperset(self.get_key(char))):
                span = "".join(characters)
                items += self._encode_keys([self.get_key(span)]) if is_known else [span]
            return items
        if not all(map(self._is_gloss_prefix, keys[:known_count])):
            known_count = 0
        return [*self._encode_keys(keys[:known_count]), join_pretokens(pretokens[known_count:])]

    def _is_gloss_prefix(self, key: str) -> bool:
        """Return whether `key` is notation to translate, such as `fs-`, not the start of a name such as `Neu-Ulm`."""
        is_source_text = self.truecaser.default_case == "upper"
        return not is_source_text and key[:-2].isalpha() and key[-2] in "-:" and key in self.source_lexicon.keys

    def encode_source(self, line: str, tag: str | None = None) -> EncodedSource:
        """Encode the source `line`, with a placeholder for each OOV word. `tag` is prepended unless it is there."""
        tags = list(takewhile(self.tag_ids.__contains__, get_leading_tags(line))) if self.tag_ids else []
        words = line.split()[len(tags) :]
        source = EncodedSource([], [], {})
        for word in words:
            items, is_plain = self._source_word_cache[word]
            if is_plain:
                source.token_ids += items  # type: ignore[arg-type]
                continue
            source.spellings.update((self.get_key(pretoken), pretoken.lower()) for pretoken in pretokenize_word(word))
            for item in items:
                if isinstance(item, str):
                    source.token_ids.append(OOV_PLACEHOLDER_IDS[len(source.oov_words) % len(OOV_PLACEHOLDER_IDS)])
                    source.oov_words.append(item)
                else:
                    source.token_ids.append(item)
        if words and not source.token_ids:  # The line is only unseen punctuation.
            source.token_ids, source.oov_words = [OOV_PLACEHOLDER_IDS[0]], [" ".join(words)]
        if words and self.tag_ids:
            tag = tag or (None if tags else self.default_tag)
            if tag and tag not in tags:
                tags.insert(0, tag)
            source.token_ids[:0] = [self.tag_ids[name] for name in tags]
            source.tag_count = len(tags)
        return source

    def _encode_target_word(self, word: str, is_sentence_start: bool) -> tuple[tuple[int, ...], bool]:
        """Return the ids of `word`, with case markers, and whether the next word starts a sentence."""
        token_ids = []
        for pretoken in pretokenize_word(RESERVED_CHARACTERS.sub("\ufffd", word)):
            key = self.get_key(pretoken)
            if case := self.truecaser.find_case_marker(key, is_sentence_start, pretoken):
                token_ids.append(CASE_MARKER_IDS[case])
            token_ids += self._encode_keys([key])
            is_sentence_start = is_next_sentence_start(pretoken, is_sentence_start)
        return tuple(token_ids), is_sentence_start

    def encode_target(
        self, line: str, placeholders: Sequence[OovPlaceholder] = (), is_sentence_start: bool = True
    ) -> list[int]:
        """Return the token ids of the target `line`. A word of the source's `placeholders` gets that placeholder."""
        placeholder_ids = {self.get_key(word): token_id for _, token_id, word in placeholders}
        token_ids: list[int] = []
        for word in line.split():
            word_ids, is_sentence_start = self._target_word_caches[is_sentence_start][word]
            if placeholder_ids:
                leading, core, trailing = split_punctuation(word)
                if self.get_key(word) in placeholder_ids:
                    word_ids = (placeholder_ids[self.get_key(word)],)
                elif self.get_key(core) in placeholder_ids:
                    leading_ids, trailing_ids = self._encode_punctuation(leading, trailing)
                    word_ids = (*leading_ids, placeholder_ids[self.get_key(core)], *trailing_ids)
            token_ids += word_ids
        return token_ids

    def encode_user_words(self, words: Sequence[str], source: EncodedSource, is_sentence: bool) -> list[list[int]]:
        """Return the token ids of each target word that the user supplied.

        Args:
            words: The words of a prefix or a draft, or the words to keep.
            source: Their source. Each of its OOV placeholders stands for at most one of `words`.
            is_sentence: Whether `words` are a sentence from its start, and not unrelated words.

        Returns:
            A list of ids for each word. It is `[UNK_ID]` for a word that the vocabulary cannot spell.
        """
        placeholders = source.get_placeholders()
        is_sentence_start = is_sentence
        word_ids = []
        for word in words:
            token_ids = self.encode_target(word, placeholders, is_sentence_start)
            placeholders = [placeholder for placeholder in placeholders if placeholder.token_id not in token_ids]
            round_trip = self.decode_target(token_ids, source, insert_oov_words=False)
            if UNK_ID in token_ids or self.get_key(round_trip) != self.get_key(word):
                token_ids = [UNK_ID]
            if not self.truecaser.capitalizes_sentences:  # Such a model has seen few case markers.
                token_ids = [token_id for token_id in token_ids if token_id not in CASE_BY_MARKER_ID]
            word_ids.append(token_ids)
            is_sentence_start = is_sentence and self._target_word_caches[is_sentence_start][word][1]
        return word_ids

    def map_to_parent_ids(self, parent: "Vocabulary") -> list[list[int]]:
        """Return, for each id, the ids that spell its token in the `parent` vocabulary, which this one extends."""
        parent_size = len(parent._processor)
        added_tokens = self.tokens[parent_size : len(self._processor)]
        return [
            *([token_id] for token_id in range(parent_size)),
            *(parent._encode_keys([token]) if token.startswith(" ") else [] for token in added_tokens),
            *([parent.tag_ids[tag]] if tag in parent.tag_ids else [] for tag in self.tag_ids),
        ]

    def decode_target(
        self,
        token_ids: Sequence[int],
        source: EncodedSource,
        insert_oov_words: bool = True,
        verbatim_words: Sequence[str] = (),
        prefix: tuple[str, int] = ("", 0),
    ) -> str:
        """Return the detokenized, truecased line for `token_ids`.

        Args:
            token_ids: The output of a search.
            source: The source, which has the words that OOV placeholders stand for.
            insert_oov_words: Whether to insert the OOV words whose placeholders `token_ids` lacks.
            verbatim_words: The word for each `UNK_ID` in `token_ids`.
            prefix: A forced prefix as it was typed, and the number of `token_ids` that it replaces.
        """
        placeholders = source.get_placeholders()
        prefix_text, prefix_length = prefix
        if prefix_text:
            placeholders = [item for item in placeholders if item.token_id not in token_ids[:prefix_length]]
            token_ids, verbatim_words = [UNK_ID, *token_ids[prefix_length:]], [prefix_text]
        if placeholders and insert_oov_words:
            min_index = 1 if prefix_text else 0
            token_ids = insert_missing_placeholders(
                token_ids, source.token_ids, placeholders, min_index, self.is_word_boundary
            )
        oov_words = {token_id: recase_oov_word(word, self.truecaser) for _, token_id, word in placeholders}
        spells_out_umlauts = self.fold_umlauts and not self.truecaser.restores_umlauts
        source_spellings = {} if spells_out_umlauts else source.spellings
        remaining_verbatim = iter(verbatim_words)
        literals: list[str] = []  # They can hold any character, so `join_pretokens` sees "\0" for each.
        pretokens: list[str] = []
        is_sentence_start, case = True, None
        for is_special, run in groupby(token_ids, NUM_SPECIAL_TOKENS.__gt__):
            if not is_special:
                for key in "".join(map(self.tokens.__getitem__, run)).split():
                    pretokens.append(self._restore_case(key, is_sentence_start, case, source_spellings.get(key)))
                    is_sentence_start, case = is_next_sentence_start(key, is_sentence_start), None
                continue
            for token_id in run:
                case = CASE_BY_MARKER_ID.get(token_id)
                literal = next(remaining_verbatim, "") if token_id == UNK_ID else oov_words.pop(token_id, "")
                if literal:
                    literals.append(literal)
                    pretokens.append("\0")
                    is_sentence_start = token_id == UNK_ID and literal.endswith((".", "!", "?"))
        text = join_pretokens(pretokens)
        return "".join(chain(*zip(text.split("\0"), [*literals, ""], strict=True))) if literals else text

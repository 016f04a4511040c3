"""An inventory: the list of the only words that may be output."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np

from g2tk.errors import Error
from g2tk.special_tokens import CASE_BY_MARKER_ID, EOS_ID, OOV_PLACEHOLDER_IDS, UNK_ID
from g2tk.text.vocabulary import Vocabulary

ROOT_NODE = 0  # The trie node between words.


class Inventory:
    """`words`, and a trie of their token ids in `vocabulary` for autoregressive search.

    Raises:
        Error: `vocabulary` can spell none of `words`.
    """

    def __init__(self, words: Sequence[str], vocabulary: Vocabulary) -> None:
        self.words = dict.fromkeys(words)
        self._vocabulary = vocabulary
        self._word_by_key = {vocabulary.get_key(word): word for word in reversed(self.words)}
        self._children: list[dict[int, int]] = [dict.fromkeys(OOV_PLACEHOLDER_IDS, ROOT_NODE)]
        self._word_end_nodes = {ROOT_NODE}
        for word in self.words:
            token_ids = [token_id for token_id in vocabulary.encode_target(word) if token_id not in CASE_BY_MARKER_ID]
            if UNK_ID not in token_ids:
                self._add_word(token_ids)
        if len(self._children) == 1:
            raise Error(f"--inventory: the model cannot write any of its words, such as {words[0]}")
        self.get_banned_token_mask = lru_cache(4096)(self._compute_banned_token_mask)

    def _add_word(self, token_ids: Sequence[int]) -> None:
        node = ROOT_NODE
        for token_id in token_ids:
            node = self._children[node].setdefault(token_id, len(self._children))
            if node == len(self._children):
                self._children.append({})
        self._word_end_nodes.add(node)

    def _compute_banned_token_mask(self, node: int) -> np.ndarray:
        """Return the mask [V] of the tokens that cannot follow `node`."""
        banned_mask = np.ones(len(self._vocabulary), bool)
        banned_mask[[*self._children[node], *CASE_BY_MARKER_ID]] = False
        if node in self._word_end_nodes:
            banned_mask[[*self._children[ROOT_NODE], EOS_ID]] = False
        return banned_mask

    def get_next_node(self, node: int, token_id: int) -> int:
        """Return the trie node after `token_id`, which continues the word at `node` or starts a new one."""
        if token_id in CASE_BY_MARKER_ID:
            return node
        return self._children[node].get(token_id) or self._children[ROOT_NODE].get(token_id, ROOT_NODE)

    def check_words(self, flag: str, words: Iterable[str]) -> None:
        """Raise `Error` if one of `words`, which the user gave with `flag`, is not listed with that spelling."""
        for word in words:
            if word not in self.words:
                listed_word = self._word_by_key.get(self._vocabulary.get_key(word))
                hint = f"Spell it {listed_word}." if listed_word else "Add it there, or leave it out."
                raise Error(f"{flag} has the word {word}, which is not in --inventory. {hint}")

    def filter_words(self, text: str) -> tuple[str, list[str]]:
        """Return the listed words of `text`, spelt as in the list, and the words that were dropped."""
        kept_words, dropped_words = [], []
        for word in text.split():
            listed_word = word if word in self.words else self._word_by_key.get(self._vocabulary.get_key(word))
            if listed_word:
                kept_words.append(listed_word)
            else:
                dropped_words.append(word)
        return " ".join(kept_words), dropped_words

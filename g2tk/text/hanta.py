"""A faster subclass of HanTa's tagger, with identical results, and lookups in its lexicon.

HanTa's Viterbi searches try every tag at every step. This subclass prunes the transition tables to the tags that
the current word can have. It overrides private methods, so HanTa's version is capped and a test checks parity.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import cache, lru_cache
from importlib.resources import files
from typing import Any

from HanTa.HanoverTagger import END, UNKNOWN, HanoverTagger

WORD_CACHE_SIZE = 1 << 17


class _LazyDict(dict[Any, Any]):
    """A dictionary that computes a missing key's value as `factory(key)`, in `get` too."""

    def __init__(self, factory: Callable[[Any], Any]) -> None:
        self._factory = factory

    def __missing__(self, key: Any) -> Any:
        return self.setdefault(key, self._factory(key))

    def get(self, key: Any, default: Any = None) -> Any:
        return self[key]


class Tagger(HanoverTagger):
    """HanTa's tagger for the bundled model `model_filename`."""

    LP_trans_word: Any
    LP_trans_nonfinal: Any

    def __init__(self, model_filename: str) -> None:
        # Given a relative path, HanTa would unpickle a file of that name in the working directory.
        super().__init__(str(files("HanTa") / model_filename))
        self._word_transitions = self.LP_trans_word
        self._morpheme_transitions = self.LP_trans_nonfinal
        self._open_class_tags = self.LP_hapax_t.keys() & self.LP_s_t.keys()  # Those of unknown morphemes.
        self._closed_class_tags_by_morpheme = defaultdict(list)
        for tag in self.LP_m_t.keys() - self._open_class_tags:
            for morpheme in self.LP_m_t[tag]:
                self._closed_class_tags_by_morpheme[morpheme].append(tag)
        self._get_word_entry = lru_cache(WORD_CACHE_SIZE)(self._compute_word_entry)
        self._get_word_transitions = cache(self._prune_word_transitions)

    def is_known_word(self, word: str, tag: str | None = None) -> bool:
        """Return whether the model's full-form lexicon has `word`, in any case, and with `tag` if one is given."""
        entries = self.cache.get(word.lower(), ())
        return any(tag in (None, self.int2tag[tag_id]) for tag_id, _ in entries)

    def is_known_morpheme(self, morpheme: str, tag: str) -> bool:
        """Return whether the model has the lower-case `morpheme` with the morpheme tag `tag`."""
        return morpheme in self.LP_m_t.get(self.tag2int.get(tag), ())

    def reachable(self) -> None:
        """For each final tag, collect the tags from which it can be reached."""
        predecessors = defaultdict(set)
        for (_, tag), successors in self.LP_trans.items():
            for successor in successors:
                predecessors[successor].add(tag)
        self.reachability = {}
        for final_tag in (tag for tag in self.int2tag if tag < 0):
            visited: set[int] = set()
            frontier = predecessors[final_tag]
            while frontier:
                visited |= frontier
                frontier = {predecessor for tag in frontier for predecessor in predecessors[tag]} - visited
            self.reachability[final_tag] = visited

    def _prune_word_transitions(self, tags: frozenset[int]) -> Any:
        if tags <= {UNKNOWN}:
            return self._word_transitions
        allowed_tags = tags | {END}
        return _LazyDict(
            lambda state: {tag: score for tag, score in self._word_transitions[state].items() if tag in allowed_tags}
        )

    def _compute_word_entry(self, word: str, *args: Any, **kwargs: Any) -> tuple[Any, Any]:
        """Return the scored tags of `word`, and the transitions into them."""
        scored_tags = super()._tag_word(word, *args, **kwargs)
        return scored_tags, self._get_word_transitions(frozenset(tag for tag, _ in scored_tags))

    def _tag_word(self, word: str, *args: Any, **kwargs: Any) -> Any:
        scored_tags, self.LP_trans_word = self._get_word_entry(word, *args, **kwargs)
        return scored_tags

    def _prune_morpheme_transitions(self, word: str) -> None:
        substrings = {word[start:end] for end in range(len(word) + 1) for start in range(end)}
        morphemes = self._closed_class_tags_by_morpheme.keys() & substrings
        tags = self._open_class_tags.union(*(self._closed_class_tags_by_morpheme[morpheme] for morpheme in morphemes))
        self.LP_trans_nonfinal = _LazyDict(
            lambda state: [entry for entry in self._morpheme_transitions.get(state, ()) if entry[0] in tags]
        )

    def analyze_forward(self, word: str) -> Any:
        self._prune_morpheme_transitions(word)
        return super().analyze_forward(word)

    def analyze_viterbi(self, word: str, final_tag: int) -> Any:
        self._prune_morpheme_transitions(word)
        return super().analyze_viterbi(word, final_tag)

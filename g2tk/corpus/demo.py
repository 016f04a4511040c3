"""The bundled corpus: synthetic English sentences with invented glosses, from a seeded grammar.

The glosses belong to no sign language. They put time and location first and the verb after its object, put
negation and question words last, and have no articles, auxiliaries or inflection.
"""

from collections.abc import Mapping
from random import Random
from typing import NamedTuple

SPLIT_SIZES = {"train": 4000, "dev": 200, "test": 200}

_NAMES = """Anna Ben Carla David Elif Farid Greta Hugo Ines Jonas Kemal Lena Marta Nils Olga Pavel Rosa Samir Tara
    Umar Vera Wanda Yusuf Zoe Amir Bianca Chen Dara Emil Fiona Goran Hana Ivo Jana Kofi Luca Mina Noor"""
_PEOPLE = """teacher doctor neighbour student farmer baker child/children woman/women man/men friend artist nurse
    pilot uncle aunt engineer"""
_THINGS = """book letter bicycle apple ticket key box/boxes knife/knives lamp picture umbrella chair map
    watch/watches dictionary/dictionaries basket camera jacket egg shelf/shelves"""
_VERBS = """buy/bought sell/sold find/found lose/lost bring/brought take/took see/saw hide/hid need want
    paint/painted wash/washed/washes carry/carried/carries borrow order drop/dropped choose/chose
    fetch/fetched/fetches"""
_ADJECTIVES = "old new small large red green heavy cheap expensive orange"
_TRAITS = "young old tall tired friendly angry"
_LOCATIONS = "in/kitchen in/garden at/station at/market in/library at/airport in/office on/train"
_TIMES = {
    "past": ["yesterday", "last week", "last month", "last year"],
    "present": ["every day", "every week", "every morning"],
    "future": ["tomorrow", "next week", "next month", "next year"],
}
_PRONOUNS = [("I", "IX-1p"), ("you", "IX-2p"), ("we", "IX-1p-pl"), ("they", "IX-3p-pl")]
_POSSESSIVES = [("my", "POSS-1p"), ("your", "POSS-2p"), ("our", "POSS-1p-pl"), ("their", "POSS-3p-pl")]


class _Phrase(NamedTuple):
    text: str = ""
    gloss: str = ""
    is_singular: bool = True


def _join_words(*words: str) -> str:
    return " ".join(filter(None, words))


class _Grammar:
    """Sample sentence pairs. The order of the calls to `rng` determines the corpus, so it must not change."""

    def __init__(self, rng: Random) -> None:
        self._rng = rng

    def _sample_bool(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _sample_forms(self, entries: str) -> list[str]:
        """Return the `/`-separated word forms of one of the space-separated `entries`."""
        return self._rng.choice(entries.split()).split("/")

    def _sample_noun_phrase(self, nouns: str, adjectives: str) -> _Phrase:
        noun, *irregular_forms = self._sample_forms(nouns)
        plural = irregular_forms[0] if irregular_forms else noun + "s"
        adjective = self._sample_forms(adjectives)[0] if self._sample_bool(0.35) else ""
        gloss = _join_words(noun, adjective).upper()
        determiner_sample = self._rng.random()
        if determiner_sample < 0.2:
            count = str(self._rng.randint(2, 30))
            return _Phrase(_join_words(count, adjective, plural), _join_words(gloss, count), is_singular=False)
        if determiner_sample < 0.4:
            plural_gloss = _join_words(noun + "++", adjective).upper()
            return _Phrase(_join_words("the", adjective, plural), plural_gloss, is_singular=False)
        if determiner_sample < 0.6:
            word, sign = self._rng.choice(_POSSESSIVES)
            return _Phrase(_join_words(word, adjective, noun), _join_words(gloss, sign))
        if determiner_sample < 0.8:
            return _Phrase(_join_words("the", adjective, noun), _join_words(gloss, "THAT"))
        article = "an" if (adjective or noun)[0] in "aeiou" else "a"
        return _Phrase(_join_words(article, adjective, noun), gloss)

    def _sample_subject(self) -> _Phrase:
        if self._sample_bool(0.35):
            name = self._sample_forms(_NAMES)[0]
            return _Phrase(name, name.upper())
        if self._sample_bool(0.35):
            return _Phrase(*self._rng.choice(_PRONOUNS), is_singular=False)
        return self._sample_noun_phrase(_PEOPLE, _TRAITS)

    def sample_pair(self) -> tuple[str, str]:
        """Return a sentence and its glosses."""
        subject = self._sample_subject()
        direct_object = self._sample_noun_phrase(_THINGS, _ADJECTIVES)
        location = _Phrase()
        if self._sample_bool(0.4):
            preposition, noun = self._sample_forms(_LOCATIONS)
            location = _Phrase(f"{preposition} the {noun}", noun.upper())
        tense = self._rng.choice(list(_TIMES))
        time = self._rng.choice(_TIMES[tense]) if self._sample_bool(0.6) else ""
        verb, *irregular_forms = self._sample_forms(_VERBS)
        past_form = irregular_forms[0] if irregular_forms else verb + "ed"
        third_person_form = irregular_forms[1] if len(irregular_forms) > 1 else verb + "s"
        auxiliary, inflected_verb = {
            "past": ("did", past_form),
            "present": ("does", third_person_form) if subject.is_singular else ("do", verb),
            "future": ("will", "will " + verb),
        }[tense]
        aspect = "" if time else {"past": "FINISH", "present": "", "future": "FUTURE"}[tense]
        clause_type = self._rng.choice(["", "", "", "", "NOT", "NOT", "QUESTION", "WHY", "WHAT"])
        if clause_type == "WHAT":
            direct_object = _Phrase()
        leading_words = {
            "": (subject.text, inflected_verb),
            "NOT": (subject.text, auxiliary, "not", verb),
            "QUESTION": (auxiliary, subject.text, verb),
        }.get(clause_type, (clause_type.lower(), auxiliary, subject.text, verb))
        punctuation = "." if clause_type in ("", "NOT") else "?"
        text = _join_words(*leading_words, direct_object.text, location.text, time) + punctuation
        time_gloss = time.upper().replace(" ", "-")
        signs = time_gloss, location.gloss, subject.gloss, direct_object.gloss, verb.upper(), aspect, clause_type
        return text[0].upper() + text[1:], _join_words(*signs)


def generate_corpus(files: Mapping[str, bytes]) -> dict[str, list[str]]:
    """Return the lines of each output file, with no sentence repeated. The converter argument `files` is unused."""
    rng = Random(1)
    grammar = _Grammar(rng)
    glosses_by_text: dict[str, str] = {}
    while len(glosses_by_text) < sum(SPLIT_SIZES.values()):
        text, gloss = grammar.sample_pair()
        glosses_by_text[text] = gloss
    texts = list(glosses_by_text)
    rng.shuffle(texts)
    outputs = {}
    for split, size in SPLIT_SIZES.items():
        split_texts, texts = texts[:size], texts[size:]
        outputs[f"{split}.text"] = split_texts
        outputs[f"{split}.gloss"] = [glosses_by_text[text] for text in split_texts]
    return outputs

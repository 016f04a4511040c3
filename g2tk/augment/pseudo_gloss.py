"""Pseudo-glosses: gloss-like lines derived from text by rule, after Moryossef et al. 2021."""

import re
from dataclasses import dataclass
from functools import lru_cache
from random import Random
from typing import NamedTuple

from g2tk.errors import UsageError
from g2tk.settings import define_setting
from g2tk.text.lemmas import Lemmatizer, TaggedWord
from g2tk.text.punctuation import CURRENCY_SYMBOLS, is_address, split_words

WORD_CLASSES = (
    "noun", "verb", "adjective", "adverb", "numeral", "negation", "question", "auxiliary", "pronoun", "other",
)  # fmt: skip
# Dropping one of these words would reverse a sentence's meaning, or turn a question into a statement.
_MANDATORY_CLASSES = ("negation", "question")
# They are recognized by their form: the tag sets put them among determiners, pronouns and adverbs.
_MANDATORY_WORDS = {
    "de": re.compile(
        r"""(?x)
          (?P<negation> nichts? | nix | nie(?:mals)? | nimmer(?:mehr)? | niemand(?:e[mns]|s)? | nirgend\w* | nein | nee
            | kein(?:e[mnrs]?|s|erlei|esfalls|eswegs|mal)? | weder | ohne | mitnichten | kaum )
        | (?P<question> (?: we[mnr] | wessen | was | welch(?:e[mnrs]?)? | wann | warum | wes(?:halb|wegen)
            | wie(?:so|viel(?:te)?(?:e?[mnrs]|e)?|lange?|weit)? | inwie(?:fern|weit)
            | wo(?:hin|her|bei|durch|f(?:ü|ue)r|gegen|mit|nach|von|vor|zu|zwischen)?
            | wor(?:an|auf|aus|ein|in|(?:ü|ue)ber|um|unter) ) (?:['’]s)? )
        """
    ),
    "en": re.compile(
        r"""(?x)
          (?P<negation> no | not | nope | never | none | nobody | no-?one | nothing | nowhere | neither | nor | without
            | cannot | hardly | scarcely | barely | \w*n['’]t(?:['’]ve)? | (?:nobody|nothing)['’]\w+
            | (?:do|does|did|is|are|was|were|has|have|had|ca|wo|could|should|would|must|ai)nt )
        | (?P<question> (?: whom? | whose | what | which | when | where | why | how ) (?:['’]\w+)? )
        """
    ),
}
_TOKENIZED_NEGATIONS = ("'t", "’t")  # Moses writes don't as don 't.
# Word classes by tag prefix: STTS for German, CLAWS 5 for English. Foreign and unclassified words count as names.
_CLASSES_BY_TAG_PREFIX = {
    "de": {"N": "noun", "FM": "noun", "XY": "noun", "VV": "verb", "VM": "verb", "VA": "auxiliary", "ADJ": "adjective",
           "ADV": "adverb", "CARD": "numeral", "PTKNEG": "negation", "PP": "pronoun"},
    "en": {"N": "noun", "UNC": "noun", "VV": "verb", "VM": "verb", "V": "auxiliary", "AJ": "adjective", "AV": "adverb",
           "CRD": "numeral", "ORD": "numeral", "XX": "negation", "PN": "pronoun", "DPS": "pronoun"},
}  # fmt: skip
# 5, -5, 10:30, 777kg, % and €, but not 100-Meter-Lauf.
_NUMBER = re.compile(rf"\W*\d(?!.*-[^\W\d_]{{3}})|[%‰{CURRENCY_SYMBOLS}]$")
_LOCATIVE_PREPOSITIONS = frozenset(
    ["in", "im", "an", "am", "auf", "bei", "beim", "über", "nach", "aus", "unter", "hinter"]
)
_CLAUSE_OPENING_TAGS = ("KOUS", "KOUI", "PRELS")
# The order within a clause under --order rules. A location ranks as an adverb.
_RANKS_BY_CLASS = {"adverb": 0, "verb": 2, "negation": 3, "question": 4}
_DEFAULT_RANK = 1


@dataclass(frozen=True)
class PseudoGlossSettings:
    keep_pos: str = define_setting(
        "noun,verb,adjective,adverb,numeral",
        f"Parts of speech to keep, of {', '.join(WORD_CLASSES)}. With all, punctuation stays too. "
        "Negation and question words always stay.",
    )
    drop: float = define_setting(0.2, "Probability of dropping each word other than those.", minimum=0, maximum=1)
    lemmas: bool = define_setting(True, "Reduce words to their lemmas.")
    order: str = define_setting(
        "bounded",
        "Permute within --max-distance, or freely, or not at all; or follow the rules for German Sign Language.",
        choices=("bounded", "free", "keep", "rules"),
    )
    max_distance: int = define_setting(
        4, "Maximum number of positions that a word moves in a bounded permutation.", minimum=0
    )
    case: str = define_setting("upper", "Letter case of the output.", choices=("upper", "lower", "keep"))
    seed: int = define_setting(1, "Random seed.", minimum=0)


class _Word(NamedTuple):
    text: str
    word_class: str
    clause_index: int
    rank: int  # Within the clause, for --order rules.


@lru_cache(1 << 16)
def _classify_word(language: str, word: str, tag: str) -> str:
    """Return the entry of `WORD_CLASSES` for `word`, which has no surrounding punctuation."""
    mandatory_word = _MANDATORY_WORDS[language].fullmatch(word.lower())
    if mandatory_word:
        return str(mandatory_word.lastgroup)
    if is_address(word):
        return "noun"
    if _NUMBER.match(word):
        return "numeral"
    if not any(map(str.isalpha, word)):
        return "other"
    classes = _CLASSES_BY_TAG_PREFIX[language]
    return next((word_class for prefix, word_class in classes.items() if tag.startswith(prefix)), "other")


class PseudoGlosser:
    """A function from a line of text to pseudo-glosses. A non-empty line gives a non-empty result.

    Args:
        language: `de` or `en`.
        settings: The rules to apply.

    Raises:
        UsageError: If `settings.keep_pos` names an unknown class, or `settings.order` does not apply to `language`.
    """

    def __init__(self, language: str, settings: PseudoGlossSettings) -> None:
        requested_classes = {name.strip() for name in settings.keep_pos.lower().split(",")}
        unknown_classes = requested_classes - {*WORD_CLASSES, "all"}
        if unknown_classes:
            raise UsageError(f"--keep-pos takes all or any of {', '.join(WORD_CLASSES)}, not {min(unknown_classes)!r}")
        if settings.order == "rules" and language != "de":
            raise UsageError(f"--order rules applies only to --lang de, not {language}")
        self._language = language
        self._settings = settings
        self._keeps_all = "all" in requested_classes
        self._kept_classes = set(WORD_CLASSES) if self._keeps_all else {*requested_classes, *_MANDATORY_CLASSES}
        needs_tags = settings.lemmas or not self._keeps_all or settings.order == "rules"
        self._lemmatizer = Lemmatizer(language) if needs_tags else None
        self._rng = Random(settings.seed)

    def __call__(self, line: str) -> str:
        words = self._analyze_line(line)
        candidates = [word for word in words if word.word_class in self._kept_classes] or words
        kept_words = [
            word
            for word in candidates
            if self._rng.random() >= self._settings.drop or word.word_class in _MANDATORY_CLASSES
        ]
        if candidates and not kept_words:
            kept_words = self._rng.sample(candidates, 1)
        return " ".join(word.text for word in self._reorder_words(kept_words)) or line

    def _tag_line(self, line: str) -> list[TaggedWord]:
        if self._lemmatizer:
            return self._lemmatizer.tag_line(line)
        return [TaggedWord(word, word.core, "") for word in split_words(line)]

    def _analyze_line(self, line: str) -> list[_Word]:
        words = []
        clause_index = 0
        in_locative_phrase = False
        for tagged_word in self._tag_line(line):
            word, _, tag = tagged_word
            if (word.leading + word.core).lower() in _TOKENIZED_NEGATIONS:
                word_class = "negation"
                text = self._apply_case("not")
            else:
                word_class = _classify_word(self._language, word.core, tag)
                text = self._format_word(tagged_word, word_class)
            if tag in _CLAUSE_OPENING_TAGS:
                clause_index += 1
            if text:
                is_location = in_locative_phrase and word_class in ("noun", "adjective", "numeral")
                rank = _RANKS_BY_CLASS.get("adverb" if is_location else word_class, _DEFAULT_RANK)
                words.append(_Word(text, word_class, clause_index, rank))
            if word.core.lower() in _LOCATIVE_PREPOSITIONS:
                in_locative_phrase = True
            elif word_class == "noun":
                in_locative_phrase = False
            if word.trailing or not word.core:
                clause_index += 1
        return words

    def _format_word(self, tagged_word: TaggedWord, word_class: str) -> str:
        word, lemma, tag = tagged_word
        text = lemma if self._settings.lemmas else word.core
        if word_class in _MANDATORY_CLASSES and not _MANDATORY_WORDS[self._language].fullmatch(text.lower()):
            text = word.core
        elif self._lemmatizer and self._settings.order == "rules" and tag == "NN" and word_class == "noun":
            text = self._lemmatizer.get_first_noun(text)
        if not (word.is_verbatim and is_address(text)):  # A URL is case-sensitive.
            text = self._apply_case(text)
        return word.leading + text + word.trailing if self._keeps_all else text

    def _apply_case(self, text: str) -> str:
        if self._settings.case == "upper":
            return text.upper()
        return text.lower() if self._settings.case == "lower" else text

    def _reorder_words(self, words: list[_Word]) -> list[_Word]:
        if self._settings.order == "rules":
            return sorted(words, key=lambda word: (word.clause_index, word.rank))
        if self._settings.order == "free":
            return self._rng.sample(words, len(words))
        noise_scale = self._settings.max_distance + 1 if self._settings.order == "bounded" else 0
        noisy_positions = [index + noise_scale * self._rng.random() for index in range(len(words))]
        return [word for _, word in sorted(zip(noisy_positions, words, strict=True))]

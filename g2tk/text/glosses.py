"""Gloss notation: recognizing it in text, and reducing each corpus's glosses to their plain forms."""

import re
import unicodedata
from collections.abc import Callable

# The patterns below match a word's shape (see `_get_ascii_shape`), so they need only ASCII classes.
_MODIFIER = r"\([A-Za-z0-9/-]++\)"  # (1h), (flat-O)
_DESCRIPTION = r'"[A-Za-z][^"]*+"'  # "wave_no"
_GLOSS_SYNTAX = re.compile(
    rf"""(?x)
    (?:{_MODIFIER})*+
    (?: (?:\$\$?|\#)?\w++ | (?<=\)){_DESCRIPTION} )
    (?: {_DESCRIPTION}
      | \([a-z]{{2,}}\)(?!\w)                            # WHAT(wh)
      | [-:_/>.?'+*^\#$]*+ (?:{_MODIFIER})*+ \w++
      | (?: [-:]?[+*^\#] | -\? )++                       # BOOK++, $ALPHA1:O-*, $ALPHA1:A-?
    )*+
    """
)
# Notation that identifies a gloss in any letter case.
_UNAMBIGUOUS_NOTATION = re.compile(
    r"""(?x)
      ^__\w+__$                                          # __ON__
    | (?: ^\$\$? | ^\# | -\$ ) [A-Za-z]                  # $GEST, #JOB, HOLZ-$KANDIDAT
    | \([12]h\).                                         # (1h)WANT
    | ^[A-Za-z] .* (?: \w\^\*? | \+\+ | \d[a-z]?\* )$    # haus1^, book++, selbst1a*
    | ^(?![A-Z][a-z]) [^"A-Z0-9]*+ [A-Z0-9] [^"]*+ "     # 5"wow", DCL:B"across"
    """
)
# Notation that also occurs in text, and identifies a gloss only around an upper-case name.
_UPPER_CASE_NOTATION = re.compile(
    rf"""(?x)
    (?= .* [-:_/?+*^(] )
    (?: {_MODIFIER} | [a-z0-9]++[-:] )*+ \#? \d*+[A-Z][A-Z0-9]*+     # fs-JOHN, (Y)WHY, i:GIVE
    (?: [-:_+*^]++ (?:{_MODIFIER})*+ \#? (?: [A-Z0-9]++(?![a-z]) | [a-z0-9]++ )
      | [+*^]++
      | [/>?'] (?:[a-z]++-)? [A-Z0-9]++                              # SEND/MAIL, WHAT'S-UP
      | (?<=[a-z])/[a-z]                                             # GIVE:i/j
      | \([a-z]++\)
    )*+
    """
)
# Gestures and particles, which are glosses only among other glosses: "wave", "WHAT", part:indef, false_start.
_CONTEXT_DEPENDENT_GLOSS = re.compile(r""""(?:[a-z][a-z_']*+|[A-Z]{2,}+)"\+*|[a-z]++[:_][a-z]++""")
_UPPER_CASE_START = re.compile("[A-Z]{3}")  # FATHERwg

_DGS_SUFFIX = re.compile(r"(?<=.)[\d^*].*")
_DGS_VARIANT = re.compile(r"(?<=\d)[A-Za-z]$")
_DGS_NON_LEXICAL_GLOSSES = ("$GEST-OFF", "$$EXTRA-LING-MAN")
_DGS_PREFIXES_WITH_VALUE = ("$NUM", "$LIST", "$ALPHA")
_ASLG_PREFIX = re.compile(r"^(?:DESC-|X-)+", re.IGNORECASE)
_PHOENIX_AFFIX = re.compile(r"^__\w+__$|^(?:loc-|cl-)+|(?:-PLUSPLUS)+$", re.IGNORECASE)


def _get_ascii_shape(word: str) -> str:
    """Replace each non-ASCII capital by `A`, each other letter by `a`, and each digit or combining mark by `0`."""
    if word.isascii():
        return word
    return "".join(map(_get_character_shape, word))


def _get_character_shape(character: str) -> str:
    if character.isascii():
        return character
    category = unicodedata.category(character)
    if category[0] in "MN" or character == "ß":  # Upper-case glosses often keep ß, so it counts as caseless.
        return "0"
    if category[0] == "L":
        return "A" if character.isupper() else "a"
    return character


def match_gloss(word: str, start: int = 0) -> int | None:
    """Match a gloss that contains notation marks, such as `$GEST-OFF^` or `(1h)WANT`.

    Args:
        word: A string without whitespace.
        start: The index at which the gloss must begin.

    Returns:
        The index after the gloss's last character, or None if no such gloss begins at `start`.
    """
    match = _GLOSS_SYNTAX.match(_get_ascii_shape(word), start)
    if match and (_UNAMBIGUOUS_NOTATION.search(match[0]) or _UPPER_CASE_NOTATION.fullmatch(match[0])):
        return match.end()
    return None


def is_context_dependent_gloss(word: str) -> bool:
    """Return whether `word` is a gloss in a gloss line but ordinary text elsewhere, as `"wave"` is."""
    return _CONTEXT_DEPENDENT_GLOSS.fullmatch(word) is not None


def is_gloss_line(line: str) -> bool:
    """Return whether each word of `line` is in upper case, is in gloss notation, or has no letters."""
    return all(map(_fits_gloss_line, line.split()))


def _fits_gloss_line(word: str) -> bool:
    if word.isupper() or _UPPER_CASE_START.match(word) or not any(map(str.isalpha, word)):
        return True
    return is_context_dependent_gloss(word) or match_gloss(word) is not None


def _reduce_to_dgs_lexeme(gloss: str) -> str:
    name, colon, value = gloss.replace("*", "").replace("^", "").partition(":")
    if name.upper() in _DGS_NON_LEXICAL_GLOSSES:
        return ""
    lexeme = _DGS_VARIANT.sub("", name)
    if name.upper().startswith(_DGS_PREFIXES_WITH_VALUE):
        return lexeme + colon + value
    return lexeme


# For each value of `normalize --gloss`, a function from a gloss to its plain form, or to "" to remove it.
GLOSS_CONVENTIONS: dict[str, Callable[[str], str]] = {
    "dgs": lambda gloss: _DGS_SUFFIX.sub("", gloss),
    "dgs-lexeme": _reduce_to_dgs_lexeme,
    "aslg": lambda gloss: _ASLG_PREFIX.sub("", gloss),
    "phoenix": lambda gloss: _PHOENIX_AFFIX.sub("", gloss),
}

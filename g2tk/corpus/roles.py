"""Tell glosses from spoken-language text, by the name of a file or column and by its content."""

import re
from collections.abc import Sequence
from pathlib import PurePath

GLOSS_WORDS = frozenset({"gloss", "glosses", "glosse", "glossen", "glosa", "glosas", "glose", "gloses", "glossing"})
TEXT_WORDS = frozenset({"text", "texts", "texte", "texto", "sentence", "sentences", "translation", "translations"})
_WORDS_BY_ROLE = {"gloss": GLOSS_WORDS, "text": TEXT_WORDS, "origin": frozenset({"origin", "origins"})}
_SAMPLE_LINE_COUNT = 1000


def split_name(name: str) -> list[str]:
    """Return the runs of letters in `name`, case-folded."""
    return re.findall(r"[^\W\d_]+", name.casefold())


def is_mostly_uppercase(text: str) -> bool:
    """Return whether `text` has more upper-case than lower-case letters, as glosses conventionally do."""
    return sum(map(str.isupper, text)) > sum(map(str.islower, text))


def _infer_role_from_name(path: str) -> str | None:
    """Return the role that the last indicative word of the file name gives, or else the directory's name."""
    file = PurePath(path)
    for word in [*reversed(split_name(file.name)), file.parent.name.casefold()]:
        for role, role_words in _WORDS_BY_ROLE.items():
            if word in role_words:
                return role
    return None


def infer_roles(paths: Sequence[str], columns: Sequence[Sequence[str]]) -> list[str] | None:
    """Infer which of several aligned files holds the text and which the glosses.

    Args:
        paths: The files' paths. Words such as `gloss` or `sentences` in them take precedence over the content.
        columns: Each file's lines.

    Returns:
        "text", "gloss" or "origin" for each file, or None if the roles are ambiguous.
    """
    named_roles = [_infer_role_from_name(path) for path in paths]
    roles = [role if named_roles.count(role) == 1 else None for role in named_roles]
    unknown_indices = [index for index, role in enumerate(roles) if role is None]
    remaining_roles = [role for role in ("text", "gloss") if role not in roles]
    if len(unknown_indices) == len(remaining_roles) == 1:
        roles[unknown_indices[0]] = remaining_roles[0]
    else:
        for index in unknown_indices:
            sample = " ".join(columns[index][:_SAMPLE_LINE_COUNT])
            roles[index] = "gloss" if is_mostly_uppercase(sample) else "text"
    return [role for role in roles if role] if len(set(roles)) == len(roles) else None

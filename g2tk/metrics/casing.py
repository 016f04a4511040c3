"""Detect files whose letter case differs throughout, which would score near zero."""

from collections.abc import Mapping, Sequence

from g2tk.errors import Error

_MAX_SAMPLE_LINES = 2000
_MIN_LINES_FOR_LOWER_CASE = 20  # In fewer lines, the absence of capitals may be chance.
_UPPER_CASE = "upper case"
_LOWER_CASE = "lower case"
_MIXED_CASE = "mixed case"


def _detect_casing(lines: Sequence[str]) -> str | None:
    """Return the name of the casing of `lines`, or None if they have no cased letters."""
    stride = 1 + len(lines) // _MAX_SAMPLE_LINES
    sample = [line for line in lines[::stride] if line.lower() != line.upper()]
    if not sample:
        return None
    text = "".join(sample)
    if sum(map(str.isupper, text)) > sum(map(str.islower, text)):
        return _UPPER_CASE
    capitalized_fraction = sum(not line.islower() for line in sample) / len(sample)
    if capitalized_fraction < 0.1:
        return _LOWER_CASE
    return _MIXED_CASE if capitalized_fraction > 0.5 else "lower or mixed case"


def check_casing(files: Mapping[str, Sequence[str]], hint: str) -> None:
    """Check that files agree in casing.

    Args:
        files: The lines of each file, by its name.
        hint: The sentence that ends the error message.

    Raises:
        Error: If two files differ in casing.
    """
    names_by_casing: dict[str, str] = {}
    for name, lines in files.items():
        casing = _detect_casing(lines)
        if casing:
            names_by_casing.setdefault(casing, name)
    if _UPPER_CASE in names_by_casing and len(names_by_casing) > 1:
        first, second = _UPPER_CASE, next(casing for casing in names_by_casing if casing != _UPPER_CASE)
    elif {_LOWER_CASE, _MIXED_CASE} <= names_by_casing.keys():
        if min(map(len, files.values())) < _MIN_LINES_FOR_LOWER_CASE:
            return
        first, second = _LOWER_CASE, _MIXED_CASE
    else:
        return
    raise Error(
        f"the casing differs: {names_by_casing[first]} is in {first} but {names_by_casing[second]} is in {second}. "
        f"{hint}"
    )

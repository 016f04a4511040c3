"""Display names of systems."""

import os
from collections.abc import Sequence
from pathlib import PurePath

from g2tk.errors import UsageError
from g2tk.io import get_display_name, normalize_line


def derive_names(paths: Sequence[str]) -> list[str]:
    """Return a unique name for each of `paths`, without the leading and trailing components that all share.

    For example, `work/back/test.hyp` and `work/warm/test.hyp` become `back` and `warm`.
    """
    components = [PurePath(normalize_line(get_display_name(path))).parts or (".",) for path in paths]
    if len(set(components)) == 1:
        components = [parts[-1:] for parts in components]
    for index, remainder in ((-1, slice(-1)), (0, slice(1, None))):
        while len({parts[index] for parts in components}) == 1 and min(map(len, components)) > 1:
            components = [parts[remainder] for parts in components]
    names: list[str] = []
    for parts in components:
        name = base_name = os.path.join(*parts)
        occurrence = 1
        while name in names:
            occurrence += 1
            name = f"{base_name} ({occurrence})"
        names.append(name)
    return names


def resolve_names(names: Sequence[str], default_names: Sequence[str]) -> list[str]:
    """Return the normalized values of --name, or `default_names` if `names` is empty.

    Raises:
        UsageError: `names` does not hold one distinct, non-empty name per system.
    """
    resolved = list(map(normalize_line, names)) or list(default_names)
    if not len(default_names) == len(resolved) == len(set(resolved) - {""}):
        raise UsageError(
            f"--name needs a distinct, non-empty value for each of the {len(default_names)} systems "
            f"({', '.join(default_names)}), but got {resolved}"
        )
    return resolved

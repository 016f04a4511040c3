"""Deterministic subsampling."""


def select_evenly_spaced(item_count: int, max_count: int) -> list[int]:
    """Return up to `max_count` evenly spaced indices below `item_count`, in ascending order."""
    count = min(item_count, max_count)
    return [rank * item_count // count for rank in range(count)]

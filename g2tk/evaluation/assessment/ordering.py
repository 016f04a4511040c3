"""Ordering of a rater's changes across tabs and devices, without trusting any device's wall clock.

Every response carries the server time. A page reports two durations from its monotonic timer: from the last response
to the change, and from the change to the request. They bound the time of the change on the server clock. A change
replaces a stored one only if those bounds prove that it is newer, or if the same page made it later.

A timer that pauses while its device sleeps only widens the bounds. All times are in milliseconds.
"""

import threading
import time
from dataclasses import dataclass

_DRIFT_FACTOR = 0.999  # Durations are shortened by this factor, in case the device's timer runs fast.


class ServerClock:
    """Unix time in milliseconds that is at least `minimum_time` and never runs backwards."""

    def __init__(self, minimum_time: float) -> None:
        self._offset = minimum_time - 1000 * time.monotonic()
        self._lock = threading.Lock()

    def get_time(self) -> float:
        """Return the current time."""
        with self._lock:
            wall_time = 1000 * time.time()
            monotonic_time = 1000 * time.monotonic()
            self._offset = max(self._offset, wall_time - monotonic_time)
            return monotonic_time + self._offset


@dataclass(frozen=True)
class Version:
    """The change that wrote a stored value. `max_time` is the upper bound of its time."""

    page_id: str
    sequence_number: int
    max_time: float


@dataclass(frozen=True)
class ChangeStamp:
    """What a page reports about a change. With the defaults, a change can only fill an empty field.

    Attributes:
        page_id: A random identifier of one page load.
        sequence_number: The index of the change among those of that page load.
        server_time: The server time in the last response that the page received before the change.
        elapsed: The duration from that response to the change.
        age: The duration from the change to this request, or 0 if it is unknown.
    """

    page_id: str = ""
    sequence_number: int = 0
    server_time: float = 0
    elapsed: float = 0
    age: float = 0

    def is_newer_than(self, stored: Version, now: float) -> bool:
        """Return whether this change, received at `now`, was provably made after the `stored` one."""
        if self.page_id and self.page_id == stored.page_id:
            return self.sequence_number > stored.sequence_number
        return self._get_min_time(now) > stored.max_time

    def is_replaced_by_own_page(self, stored: Version) -> bool:
        """Return whether `stored` is this change itself or a later one of the same page load."""
        return bool(self.page_id) and self.page_id == stored.page_id and self.sequence_number <= stored.sequence_number

    def to_version(self, now: float) -> Version:
        """Return the version to store for this change, received at `now`."""
        max_time = max(now - _DRIFT_FACTOR * self.age, self._get_min_time(now))
        return Version(self.page_id, self.sequence_number, max_time)

    def _get_min_time(self, now: float) -> float:
        min_time = self.server_time + _DRIFT_FACTOR * self.elapsed
        return min_time if min_time <= now else 0  # A time in the future proves nothing.

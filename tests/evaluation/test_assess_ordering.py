"""Random interleavings of tabs, devices, delays, retries and restarts, against the real database."""

import tempfile
from contextlib import closing
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

from hypothesis import example, given
from hypothesis import strategies as st

from g2tk.evaluation.assessment import ordering
from g2tk.evaluation.assessment.data import AssessmentData
from g2tk.evaluation.assessment.database import RatingDatabase
from g2tk.evaluation.assessment.ordering import ChangeStamp

DATA = AssessmentData(["source"], None, ["one", "two"], [["A"], ["B"]], [0], seed=1)
ACTIONS = ["change"] * 4 + ["deliver"] * 4 + ["respond", "reload", "sleep", "restart"]
# (action, page index, argument, milliseconds before the action)
event_lists = st.lists(
    st.tuples(st.sampled_from(ACTIONS), st.integers(0, 2), st.integers(0, 20), st.sampled_from([1, 50, 90_000])),
    min_size=10,
    max_size=40,
)


@dataclass
class Page:
    page_id: str
    timer_rate: float
    server_time: float
    timer: float = 0
    response_timer: float = 0


@dataclass
class Change:
    page: Page
    timer: float
    stamp: ChangeStamp
    field: str
    value: int | str


class Simulation:
    def __init__(self, path):
        self.path = path
        self.true_time = self.boot_time = 1.8e12
        self.time_module = SimpleNamespace(
            time=lambda: self.true_time / 1000, monotonic=lambda: (self.true_time - self.boot_time) / 1000
        )
        self.changes = []
        self.min_stored_index = {}  # By field: the oldest change that the stored value can still come from.

    def start_server(self):
        self.boot_time = self.true_time
        self.database = RatingDatabase(self.path, DATA)
        self.rater, _ = self.database.get_or_create_rater("Ann")

    def load_page(self, index):
        timer_rate = (0.9995, 1, 1.0005)[index]
        return Page(f"{index}-{self.true_time}", timer_rate, self.database.clock.get_time())

    def read_fields(self):
        item = self.database.get_item(self.rater, 1)
        return {output.text: output.rating for output in item.outputs} | {"comment": item.comment or None}

    def deliver_change(self, change, age):
        index = self.changes.index(change)
        before = self.read_fields()
        stamp = replace(change.stamp, age=age)
        if change.field == "comment":
            kept_value = self.database.set_comment(self.rater, 1, change.value, stamp)
        else:
            output_index = list(before).index(change.field)  # The position at which the rater saw that text.
            kept_value = self.database.set_rating(self.rater, 1, output_index, change.value, stamp)
        after = self.read_fields()

        assert after in (before, before | {change.field: change.value}), "stored a value that nobody chose"
        newest_index = self.min_stored_index.get(change.field, -1)
        if after != before:
            assert index > newest_index, "an older change replaced a newer one"
        if after[change.field] == change.value:
            self.min_stored_index[change.field] = max(index, newest_index)
        elif index > newest_index:
            assert kept_value == after[change.field], "a change was dropped without a conflict"
        return after[change.field]


@given(event_lists)
@example(
    [("change", 0, 0, 50), ("change", 1, 3, 50), ("deliver", 0, 1, 50), ("restart", 0, 0, 1), ("deliver", 0, 0, 1)]
)
@example(  # The newer change comes from a device whose timer paused during sleep.
    [("sleep", 0, 0, 90_000), ("change", 1, 0, 50), ("change", 0, 3, 50), ("deliver", 0, 1, 1), ("deliver", 0, 0, 1)]
)
@example(  # The older change comes from a device whose timer runs fast.
    [("change", 2, 0, 90_000), ("change", 0, 3, 1), ("deliver", 0, 1, 1), ("deliver", 0, 0, 90_000)]
)
def test_an_older_change_never_replaces_a_newer_one(events):
    with tempfile.TemporaryDirectory() as directory:
        simulation = Simulation(f"{directory}/ratings.db")
        with mock.patch.object(ordering, "time", simulation.time_module):
            simulation.start_server()
            pages = [simulation.load_page(index) for index in range(3)]
            for action, page_index, argument, duration in events:
                page = pages[page_index]
                simulation.true_time += duration
                for running_page in pages:
                    if not (action == "sleep" and running_page is page):
                        running_page.timer += duration * running_page.timer_rate
                if action == "change":
                    field = ("A", "B", "comment")[argument % 3]
                    value = f"comment {argument}" if field == "comment" else argument // 3
                    elapsed = page.timer - page.response_timer
                    stamp = ChangeStamp(page.page_id, len(simulation.changes), page.server_time, elapsed)
                    simulation.changes.append(Change(page, page.timer, stamp, field, value))
                elif action == "deliver" and simulation.changes:  # In any order, and any number of times.
                    change = simulation.changes[argument % len(simulation.changes)]
                    age = change.page.timer - change.timer if change.page in pages else 0
                    simulation.deliver_change(change, age)
                elif action == "respond":
                    page.server_time, page.response_timer = simulation.database.clock.get_time(), page.timer
                elif action == "reload":
                    pages[page_index] = simulation.load_page(page_index)
                elif action == "restart":
                    simulation.database.close()
                    simulation.start_server()

            # Whatever happened, a change on a freshly loaded page is stored.
            simulation.true_time += 1
            page = simulation.load_page(1)
            change = Change(page, 0, ChangeStamp(page.page_id, 0, page.server_time), "comment", "last")
            simulation.changes.append(change)
            assert simulation.deliver_change(change, age=0) == "last"
            simulation.database.close()


def test_rating_can_be_changed_after_the_server_clock_was_set_back(tmp_path):
    simulation = Simulation(str(tmp_path / "ratings.db"))
    with mock.patch.object(ordering, "time", simulation.time_module):
        for rating in (2, 5):
            simulation.true_time -= 3_600_000
            simulation.start_server()
            with closing(simulation.database) as database:
                simulation.true_time += 10
                stamp = ChangeStamp(f"page {rating}", 1, database.clock.get_time())
                assert database.set_rating(simulation.rater, 1, 0, rating, stamp) is None
                assert database.get_item(simulation.rater, 1).outputs[0].rating == rating

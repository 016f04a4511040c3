"""The SQLite database of a Direct Assessment study. docs/assessment.md describes the schema."""

import hashlib
import os
import secrets
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import astuple, dataclass
from pathlib import Path
from typing import NamedTuple

from g2tk.errors import Error, UsageError
from g2tk.evaluation.assessment.data import AssessmentData
from g2tk.evaluation.assessment.ordering import ChangeStamp, ServerClock, Version
from g2tk.io import normalize_line

FORMAT_VERSION = 2
MAX_NAME_LENGTH = 60
MAX_COMMENT_LENGTH = 5000
_APPLICATION_ID = int.from_bytes(b"g2tk")
_BUSY_TIMEOUT_SECONDS = 30
# A new database is created in format 1 and then migrated, so new and upgraded databases have the same schema.
_FORMAT_1_SCHEMA = """
CREATE TABLE facts (name TEXT PRIMARY KEY, value NOT NULL);
CREATE TABLE systems (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE);
CREATE TABLE items (id INTEGER PRIMARY KEY, line INTEGER NOT NULL, source TEXT NOT NULL, reference TEXT);
CREATE TABLE texts (
    id INTEGER PRIMARY KEY, item INTEGER NOT NULL REFERENCES items, text TEXT NOT NULL, UNIQUE (item, text));
CREATE TABLE outputs (
    text INTEGER NOT NULL REFERENCES texts, system INTEGER NOT NULL REFERENCES systems, PRIMARY KEY (text, system));
CREATE TABLE raters (
    id INTEGER PRIMARY KEY, name TEXT NOT NULL, token TEXT NOT NULL UNIQUE, last_item INTEGER NOT NULL DEFAULT 1);
CREATE TABLE ratings (
    rater INTEGER NOT NULL REFERENCES raters, text INTEGER NOT NULL REFERENCES texts,
    rating INTEGER NOT NULL CHECK (rating BETWEEN 0 AND 6), time TEXT NOT NULL DEFAULT CURRENT_TIMESTAMP,
    PRIMARY KEY (rater, text));
CREATE TABLE comments (
    rater INTEGER NOT NULL REFERENCES raters, item INTEGER NOT NULL REFERENCES items, comment TEXT NOT NULL,
    PRIMARY KEY (rater, item))
"""
_VERSION_COLUMNS = (
    "page_id TEXT NOT NULL DEFAULT ''",
    "sequence_number INTEGER NOT NULL DEFAULT 0",
    "max_time REAL NOT NULL DEFAULT 0",
)
_PROGRESS_QUERY = """
SELECT item, count(rating) FROM texts LEFT JOIN ratings ON ratings.text = id AND rater = ?
GROUP BY item HAVING count(rating) < count(*) ORDER BY item
"""
_EXPORT_QUERY = """
SELECT raters.name, line, systems.name, rating, source, reference, texts.text, comment, time FROM (
    SELECT rater, item FROM ratings JOIN texts ON ratings.text = id
    UNION SELECT rater, item FROM comments WHERE comment != '') AS started
JOIN raters ON raters.id = started.rater JOIN items ON items.id = started.item
JOIN texts ON texts.item = started.item JOIN outputs ON outputs.text = texts.id
JOIN systems ON systems.id = system
LEFT JOIN ratings ON ratings.rater = started.rater AND ratings.text = texts.id
LEFT JOIN comments ON comments.rater = started.rater AND comments.item = started.item
ORDER BY raters.id, line, systems.id
"""
_MISMATCH_DESCRIPTIONS = {
    "source": "a different --src",
    "reference": "a different --ref or --lowercase",
    "systems": "different system outputs or a different --lowercase",
    "sample": "a different --sample or --seed",
}


class Rater(NamedTuple):
    id: int
    name: str
    token: str


class RatingRow(NamedTuple):
    """One rater's rating of one system's output. The field names are the CSV columns."""

    rater: str
    line: int
    system: str
    rating: int | None  # None if the rater has only commented on the line or rated its other outputs.
    source: str
    reference: str | None
    output: str
    comment: str | None
    time: str | None


@dataclass(frozen=True)
class RatedOutput:
    text: str
    rating: int | None


@dataclass(frozen=True)
class Item:
    """One line as a rater sees it: distinct outputs in shuffled order, without system names."""

    source: str
    reference: str | None
    outputs: list[RatedOutput]
    comment: str


@dataclass(frozen=True)
class Progress:
    """A rater's progress. An item is complete once all of its outputs are rated."""

    complete_count: int
    first_incomplete: int | None
    partly_rated: list[int]
    resume_item: int  # The first incomplete item at or after the last rated one, wrapping around.


class RatingDatabase:
    """A thread-safe connection to a study.

    The rollback journal is used instead of a write-ahead log, so the one file holds every acknowledged rating.
    Every method raises `Error` if SQLite fails.
    """

    def __init__(self, path: str, data: AssessmentData | None = None) -> None:
        """Open the database.

        Args:
            path: The SQLite file.
            data: If None, the database is opened for queries only. Otherwise it is created from `data`, or checked
                against `data` and migrated to the current format.

        Raises:
            Error: `path` is not a rating database, has a newer format, or does not match `data`.
            FileNotFoundError: `path` does not exist and `data` is None.
        """
        self.path = path
        self._lock = threading.Lock()
        if data is None:
            os.stat(path)
        with self._translate_errors():
            # mode=ro could not open a database whose server was killed during a transaction.
            uri = f"{Path(path).absolute().as_uri()}?mode={'rwc' if data else 'rw'}"
            self._connection = sqlite3.connect(
                uri, timeout=_BUSY_TIMEOUT_SECONDS, uri=True, isolation_level=None, check_same_thread=False
            )
            self._connection.executescript(
                "PRAGMA synchronous = EXTRA; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; "
                f"PRAGMA query_only = {data is None}"
            )
        with self._begin_transaction(write=data is not None) as connection:
            if data and not connection.execute("SELECT 1 FROM sqlite_master").fetchone():
                os.chmod(path, 0o600)  # The file holds the raters' tokens.
                _create_tables(connection, data)
            format_version = self._check_format(connection)
            metadata = dict(connection.execute("SELECT name, value FROM facts"))
            self.source_line_count: int = metadata["lines"]
            self._seed: str = metadata["seed"]
            self.item_count: int = connection.execute("SELECT count(*) FROM items").fetchone()[0]
            if data:
                self._check_data(connection, data, metadata, format_version)
                if format_version == 1:
                    _migrate_to_format_2(connection, data)
                (latest_time,) = connection.execute(
                    "SELECT max(max_time) FROM (SELECT max_time FROM ratings UNION ALL SELECT max_time FROM comments)"
                ).fetchone()
                self.clock: ServerClock = ServerClock(latest_time or 0)

    def close(self) -> None:
        """Close the connection."""
        self._connection.close()

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise Error(f"{self.path}: cannot be used as a database of ratings: {error}") from None

    @contextmanager
    def _begin_transaction(self, write: bool = False) -> Iterator[sqlite3.Connection]:
        with self._lock, self._translate_errors(), self._connection:
            self._connection.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            yield self._connection

    def _check_format(self, connection: sqlite3.Connection) -> int:
        application_id, version = connection.execute(
            "SELECT * FROM pragma_application_id, pragma_user_version"
        ).fetchone()
        if application_id != _APPLICATION_ID:
            raise Error(f"{self.path}: not a database of ratings. `g2tk assess serve` creates one at a new --db path.")
        if version > FORMAT_VERSION:
            raise Error(f"{self.path}: format {version} is newer than the supported {FORMAT_VERSION}. Upgrade g2tk.")
        return int(version)

    def _check_data(
        self, connection: sqlite3.Connection, data: AssessmentData, metadata: dict[str, str], format_version: int
    ) -> None:
        mismatches = [key for key, checksum in data.compute_checksums().items() if metadata[key] != checksum]
        # The checksums of format 1 include invisible characters, which the line reader now removes.
        if format_version == 1 and "sample" not in mismatches and self.source_line_count == len(data.sources):
            mismatches = _compare_stored_texts(connection, data)
        if mismatches:
            raise Error(
                f"{self.path} was created with {_MISMATCH_DESCRIPTIONS[mismatches[0]]}. "
                "Pass the original files and options, or a new --db."
            )

    def get_system_names(self) -> list[str]:
        """Return the system names, in the order of the command that created the database."""
        with self._begin_transaction() as connection:
            return [name for (name,) in connection.execute("SELECT name FROM systems ORDER BY id")]

    def rename_systems(self, data: AssessmentData) -> None:
        """Give each stored system the name that its outputs have in `data`, whose systems may be in any order."""
        with self._begin_transaction(write=True) as connection:
            stored_outputs = _read_system_outputs(connection)
            connection.execute("UPDATE systems SET name = char(10) || id")  # Names stay unique while they are swapped.
            for name, column in zip(data.system_names, data.system_outputs, strict=True):
                outputs = data.select_sample(column)
                system_id = next(key for key, stored in stored_outputs.items() if stored == outputs)
                del stored_outputs[system_id]
                connection.execute("UPDATE systems SET name = ? WHERE id = ?", (name, system_id))

    def get_raters(self) -> list[Rater]:
        """Return all raters, in order of creation."""
        with self._begin_transaction() as connection:
            return _read_raters(connection)

    def get_or_create_rater(self, name: str) -> tuple[Rater, bool]:
        """Look up a rater by `name`, ignoring case.

        Returns:
            The rater, and whether this call created it.

        Raises:
            UsageError: `name` is empty or too long.
        """
        name = normalize_rater_name(name)
        with self._begin_transaction(write=True) as connection:
            for rater in _read_raters(connection):
                if rater.name.casefold() == name.casefold():
                    return rater, False
            token = secrets.token_urlsafe(24)
            connection.execute("INSERT INTO raters (name, token) VALUES (?, ?)", (name, token))
            return _read_raters(connection)[-1], True

    def _read_shuffled_outputs(
        self, connection: sqlite3.Connection, rater: Rater, item_id: int
    ) -> list[tuple[int, str, int | None]]:
        """Return (text id, text, rating) per distinct output, in an order that does not depend on the systems."""
        rows = connection.execute(
            "SELECT id, texts.text, rating FROM texts LEFT JOIN ratings ON ratings.text = id AND rater = ? "
            "WHERE item = ?",
            (rater.id, item_id),
        )
        salt = f"{self._seed} {rater.id} {item_id}"
        return sorted(rows, key=lambda row: hashlib.sha256(f"{salt} {row[1]}".encode()).digest())

    def get_item(self, rater: Rater, item_id: int) -> Item:
        """Return the item `item_id` (from 1 to `item_count`) with the ratings and the comment of `rater`."""
        with self._begin_transaction() as connection:
            source, reference, comment = connection.execute(
                "SELECT source, reference, comment FROM items LEFT JOIN comments ON item = id AND rater = ? "
                "WHERE id = ?",
                (rater.id, item_id),
            ).fetchone()
            rows = self._read_shuffled_outputs(connection, rater, item_id)
        return Item(source, reference, [RatedOutput(text, rating) for _, text, rating in rows], comment or "")

    def get_progress(self, rater: Rater) -> Progress:
        """Return the progress of `rater`."""
        with self._begin_transaction() as connection:
            (last_item,) = connection.execute("SELECT last_item FROM raters WHERE id = ?", (rater.id,)).fetchone()
            incomplete = dict(connection.execute(_PROGRESS_QUERY, (rater.id,)))
        first_incomplete = min(incomplete, default=None)
        return Progress(
            complete_count=self.item_count - len(incomplete),
            first_incomplete=first_incomplete,
            partly_rated=[item_id for item_id, rating_count in incomplete.items() if rating_count],
            resume_item=next((item for item in incomplete if item >= last_item), first_incomplete or last_item),
        )

    def set_rating(self, rater: Rater, item_id: int, output_index: int, rating: int, stamp: ChangeStamp) -> int | None:
        """Store `rating` unless the stored rating may be newer than `stamp`.

        Returns:
            The stored rating if it conflicts with `rating` and was kept, otherwise None.

        Raises:
            IndexError: The item has no output at `output_index`.
        """
        with self._begin_transaction(write=True) as connection:
            text_id = self._read_shuffled_outputs(connection, rater, item_id)[output_index][0]
            kept_rating = self._write_if_newer(connection, ("ratings", "text", "rating"), rater, text_id, rating, stamp)
            if kept_rating is None:
                connection.execute("UPDATE raters SET last_item = ? WHERE id = ?", (item_id, rater.id))
            return kept_rating

    def set_comment(self, rater: Rater, item_id: int, comment: str, stamp: ChangeStamp) -> str | None:
        """Store `comment` unless the stored comment may be newer than `stamp`.

        Returns:
            The stored comment if it conflicts with `comment` and was kept, otherwise None.
        """
        with self._begin_transaction(write=True) as connection:
            return self._write_if_newer(connection, ("comments", "item", "comment"), rater, item_id, comment, stamp)

    def _write_if_newer[T: (int, str)](
        self,
        connection: sqlite3.Connection,
        schema: tuple[str, str, str],
        rater: Rater,
        key: int,
        value: T,
        stamp: ChangeStamp,
    ) -> T | None:
        """The only writer of ratings and comments. `schema` names the table, its key column and its value column."""
        table, key_column, value_column = schema
        columns = f"{value_column}, page_id, sequence_number, max_time"
        now = self.clock.get_time()
        version: Version = stamp.to_version(now)
        row = connection.execute(
            f"SELECT {columns} FROM {table} WHERE rater = ? AND {key_column} = ?", (rater.id, key)
        ).fetchone()
        if row:
            stored_value, stored_version = row[0], Version(*row[1:])
            if stamp.is_replaced_by_own_page(stored_version):
                return None
            if not stamp.is_newer_than(stored_version, now):
                if stored_value != value:
                    return stored_value
                # Either of the two equal changes may be the newer one, so the bound must cover both.
                version = Version("", 0, max(version.max_time, stored_version.max_time))
        connection.execute(
            f"REPLACE INTO {table} (rater, {key_column}, {columns}) VALUES (?, ?, ?, ?, ?, ?)",
            (rater.id, key, value, *astuple(version)),
        )
        return None

    def get_rating_rows(self) -> list[RatingRow]:
        """Return one row per system for each item that a rater has started, sorted by rater, line and system."""
        with self._begin_transaction() as connection:
            return list(map(RatingRow._make, connection.execute(_EXPORT_QUERY)))


def normalize_rater_name(name: str) -> str:
    """Return `name` with normalized whitespace, or raise `UsageError` if it is empty or too long."""
    name = normalize_line(name)
    if not 0 < len(name) <= MAX_NAME_LENGTH:
        raise UsageError(f"A rater name must have 1 to {MAX_NAME_LENGTH} characters, but {name!r} has {len(name)}.")
    return name


def _read_raters(connection: sqlite3.Connection) -> list[Rater]:
    return list(map(Rater._make, connection.execute("SELECT id, name, token FROM raters ORDER BY id")))


def _read_system_outputs(connection: sqlite3.Connection) -> dict[int, list[str]]:
    """Return the normalized output for each item, by system id."""
    outputs: dict[int, list[str]] = {}
    query = "SELECT system, texts.text FROM outputs JOIN texts ON outputs.text = id ORDER BY system, item"
    for system_id, text in connection.execute(query):
        outputs.setdefault(system_id, []).append(normalize_line(text))
    return outputs


def _compare_stored_texts(connection: sqlite3.Connection, data: AssessmentData) -> list[str]:
    """Return the checksum keys of the parts in which the normalized stored texts differ from `data`."""
    items = connection.execute("SELECT source, reference FROM items ORDER BY id").fetchall()
    stored_references = [normalize_line(reference) for _, reference in items if reference is not None]
    is_equal = {
        "source": [normalize_line(source) for source, _ in items] == data.select_sample(data.sources),
        "reference": stored_references == (data.select_sample(data.references) if data.references else []),
        "systems": sorted(_read_system_outputs(connection).values())
        == sorted(map(data.select_sample, data.system_outputs)),
    }
    return [key for key, equal in is_equal.items() if not equal]


def _create_tables(connection: sqlite3.Connection, data: AssessmentData) -> None:
    for statement in _FORMAT_1_SCHEMA.split(";"):  # `executescript` would commit the open transaction.
        connection.execute(statement)
    connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
    metadata = {"lines": len(data.sources), "seed": str(data.seed)}
    connection.executemany("INSERT INTO facts VALUES (?, ?)", metadata.items())
    connection.executemany("INSERT INTO systems VALUES (?, ?)", enumerate(data.system_names, 1))
    for item_id, index in enumerate(data.sample_indices, 1):
        reference = data.references[index] if data.references else None
        connection.execute(
            "INSERT INTO items VALUES (?, ?, ?, ?)", (item_id, index + 1, data.sources[index], reference)
        )
        outputs = [column[index] for column in data.system_outputs]
        text_ids = {}
        for text in sorted(set(outputs)):
            text_ids[text] = connection.execute("INSERT INTO texts VALUES (NULL, ?, ?)", (item_id, text)).lastrowid
        for system_id, text in enumerate(outputs, 1):
            connection.execute("INSERT INTO outputs VALUES (?, ?)", (text_ids[text], system_id))
    _migrate_to_format_2(connection, data)


def _migrate_to_format_2(connection: sqlite3.Connection, data: AssessmentData) -> None:
    """Add a version to each rating and comment, dated at the migration, and store the checksums of `data`."""
    migration_time = ServerClock(0).get_time()
    for table in ("ratings", "comments"):
        for column in _VERSION_COLUMNS:
            connection.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
        connection.execute(f"UPDATE {table} SET max_time = ?", (migration_time,))
    connection.executemany("REPLACE INTO facts VALUES (?, ?)", data.compute_checksums().items())
    connection.execute("PRAGMA user_version = 2")

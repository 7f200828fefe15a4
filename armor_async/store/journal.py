"""The journal: every attempt and every finished result, in SQLite. It is the truth that other files are made from."""

import asyncio
import itertools
import sqlite3
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, Self

from armor_async.errors import ConfigError
from armor_async.store.ledger import Entry, Spend

FORMAT_VERSION = 1

_CALL_COLUMNS = """
    query INTEGER NOT NULL, round INTEGER NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL, status TEXT NOT NULL,
    confirmed INTEGER NOT NULL, cost REAL, sent_at REAL NOT NULL, waited REAL NOT NULL, seconds REAL NOT NULL,
    input INTEGER NOT NULL, cached INTEGER NOT NULL, cache_write INTEGER NOT NULL, output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL, key BLOB, reply TEXT"""
_SCHEMA = f"""
    BEGIN;
    CREATE TABLE queries (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, digest TEXT NOT NULL);
    CREATE TABLE calls ({_CALL_COLUMNS});
    CREATE INDEX calls_by_query ON calls (query);
    CREATE TABLE in_flight (ticket INTEGER PRIMARY KEY, {_CALL_COLUMNS});
    CREATE TABLE results (
        position INTEGER PRIMARY KEY, query INTEGER NOT NULL UNIQUE,
        plan TEXT NOT NULL, record BLOB NOT NULL, story BLOB NOT NULL);
    CREATE TABLE submissions (query INTEGER PRIMARY KEY, content BLOB NOT NULL);
    CREATE TABLE folded (
        round INTEGER, role TEXT, model TEXT, confirmed INTEGER, calls INTEGER, cost REAL, waited REAL, seconds REAL,
        input INTEGER, cached INTEGER, cache_write INTEGER, output INTEGER, reasoning INTEGER);
    PRAGMA user_version = {FORMAT_VERSION};
    COMMIT;"""
_FIELDS = ", ".join(Entry._fields)
_SLOTS = ", ".join("?" * len(Entry._fields))
_SUMS = """
    SELECT round, role, model, confirmed, count(*), sum(cost), sum(waited), sum(seconds),
        sum(input), sum(cached), sum(cache_write), sum(output), sum(reasoning)
    FROM calls WHERE {} GROUP BY round, role, model, confirmed, cost IS NULL"""


class Result(NamedTuple):
    """`record` is the output line, `story` all that led to it, and `plan` the settings that it depends on."""

    plan: str
    record: bytes
    story: bytes


class JournalReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db

    @classmethod
    def open(cls, path: Path) -> Self:
        """For looking at a run, which may be going on."""
        if not path.is_file():
            raise ConfigError(f"{path.parent} has no journal. Is it the --out folder of a run?")
        db = sqlite3.connect(f"{path.resolve().as_uri()}?mode=ro", uri=True)
        _version(db, path)
        return cls(db)

    def close(self) -> None:
        self.db.close()

    def find(self, query_id: str) -> tuple[int, str] | None:
        """The query's number and digest."""
        row = self.db.execute("SELECT number, digest FROM queries WHERE id = ?", (query_id,)).fetchone()
        return (row[0], row[1]) if row else None

    def entries(self, query: int) -> list[Entry]:
        return list(map(Entry._make, self.db.execute("SELECT * FROM calls WHERE query = ? ORDER BY rowid", (query,))))

    def result(self, query: int) -> Result | None:
        row = self.db.execute("SELECT plan, record, story FROM results WHERE query = ?", (query,)).fetchone()
        return Result(*row) if row else None

    def records(self) -> Iterator[bytes]:
        return (record for (record,) in self.db.execute("SELECT record FROM results ORDER BY position"))

    def count_results(self, *, other_than: str) -> int:
        return int(self.db.execute("SELECT count(*) FROM results WHERE plan != ?", (other_than,)).fetchone()[0])

    def finished_ids(self) -> list[str]:
        rows = self.db.execute("SELECT id FROM results JOIN queries ON number = query ORDER BY position")
        return [query_id for (query_id,) in rows]

    def submitted_ids(self) -> list[str]:
        """Queries that a service accepted, and that have had no result since."""
        rows = self.db.execute("SELECT id FROM submissions JOIN queries ON number = query ORDER BY query")
        return [query_id for (query_id,) in rows]

    def answered_roles(self) -> set[str]:
        return {role for (role,) in self.db.execute("SELECT DISTINCT role FROM calls WHERE reply IS NOT NULL")}

    def sums(self) -> Iterator[tuple[Entry, int]]:
        """Every call, summed by round, role and model, with the number in each sum."""
        rows = self.db.execute(f"{_SUMS.format(1)} UNION ALL SELECT * FROM folded")
        for round, role, model, confirmed, calls, cost, *amounts in rows:
            yield Entry(0, round, role, model, "", confirmed, cost, 0, *amounts), calls

    def spend(self) -> Spend:
        total = Spend()
        for entry, calls in self.sums():
            total.add(entry, calls)
        return total

    def known_cost(self) -> float:
        """Confirmed and unconfirmed dollars, as far as there were prices."""
        return float(self.db.execute("SELECT total(cost) + (SELECT total(cost) FROM folded) FROM calls").fetchone()[0])


class Journal(JournalReader):
    """Writes wait in memory for `flush`, which saves them all or none."""

    def __init__(self, path: Path, *, network_safe: bool) -> None:
        super().__init__(sqlite3.connect(path))
        version = _version(self.db, path)
        # WAL lets others read during a run, but shares memory through a file, which network storage cannot do.
        self.db.execute(f"PRAGMA journal_mode = {'TRUNCATE' if network_safe else 'WAL'}")
        self.db.execute("PRAGMA synchronous = NORMAL")
        if not version:
            self.db.executescript(_SCHEMA)
        with self.db:  # whatever an earlier run left in flight was never answered
            self.db.execute(f"INSERT INTO calls SELECT {_FIELDS} FROM in_flight")
            self.db.execute("DELETE FROM in_flight")
        self._numbers = itertools.count(self.db.execute("SELECT ifnull(max(number), 0) + 1 FROM queries").fetchone()[0])
        self._tickets = itertools.count()
        self._queries: dict[str, tuple[int, str]] = {}
        self._sent: dict[int, Entry] = {}
        self._landed: list[tuple[int]] = []
        self._calls: list[Entry] = []
        self._results: dict[int, Result | None] = {}
        self._submissions: dict[int, bytes] = {}
        self._waiters: list[asyncio.Future[None]] = []

    def find(self, query_id: str) -> tuple[int, str] | None:
        return self._queries.get(query_id) or super().find(query_id)

    def entries(self, query: int) -> list[Entry]:
        return super().entries(query) + [entry for entry in self._calls if entry.query == query]

    def result(self, query: int) -> Result | None:
        return self._results[query] if query in self._results else super().result(query)

    def register(self, query_id: str, digest: str) -> tuple[int, bool]:
        """The query's number, and whether it was here before."""
        if known := self.find(query_id):
            if known[1] != digest:
                raise ConfigError(
                    f"This folder already holds a different query under the id {query_id!r}. "
                    "Give the new query another id, or use another --out."
                )
            return known[0], True
        number = next(self._numbers)
        self._queries[query_id] = number, digest
        return number, False

    def sending(self, if_unanswered: Entry) -> int:
        self._sent[ticket := next(self._tickets)] = if_unanswered
        return ticket

    def landed(self, ticket: int, entry: Entry | None) -> None:
        if self._sent.pop(ticket, None) is None:
            self._landed.append((ticket,))
        if entry is not None:
            self._calls.append(entry)

    def set_result(self, query: int, result: Result | None) -> None:
        self._results[query] = result

    def submit(self, query: int, content: bytes) -> None:
        """Keeps the query itself until it has a result."""
        self._submissions[query] = content

    def submission(self, query: int) -> bytes:
        saved = "SELECT content FROM submissions WHERE query = ?"
        return self._submissions.get(query) or bytes(self.db.execute(saved, (query,)).fetchone()[0])

    def fold(self, digest_prefix: str, *, keep: int, most: int) -> int:
        """Of such queries older than the newest `keep`, only the spend stays. Returns how many were folded."""
        old = """SELECT number FROM queries WHERE id GLOB :names AND digest GLOB :names
            AND number <= (SELECT max(number) FROM queries) - :keep LIMIT :most"""
        found = self.db.execute(old, {"names": f"{digest_prefix}*", "keep": keep, "most": most}).fetchall()
        numbers = ", ".join(str(number) for (number,) in found)
        with self.db:
            self.db.execute(f"INSERT INTO folded {_SUMS.format(f'query IN ({numbers})')}")
            self.db.execute(f"DELETE FROM calls WHERE query IN ({numbers})")
            self.db.execute(f"DELETE FROM queries WHERE number IN ({numbers})")
        return len(found)

    async def saved(self) -> None:
        """Wait until what has been written so far is on disk."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    def flush(self) -> None:
        buffers = self._queries, self._sent, self._landed, self._calls, self._results, self._submissions
        if any(buffers):
            # A client is told that its submission is safe, so that must outlast a power cut as well as a kill.
            self.db.execute(f"PRAGMA synchronous = {'FULL' if self._submissions else 'NORMAL'}")
            with self.db:
                self._write()
            for buffer in buffers:
                buffer.clear()
        self.wake()

    def wake(self, error: Exception | None = None) -> None:
        waiters, self._waiters = self._waiters, []
        for waiter in waiters:
            if waiter.done():
                continue
            if error:
                waiter.set_exception(error)
            else:
                waiter.set_result(None)

    def _write(self) -> None:
        write = self.db.executemany
        write("INSERT INTO queries VALUES (?, ?, ?)", [(n, id_, digest) for id_, (n, digest) in self._queries.items()])
        write("DELETE FROM in_flight WHERE ticket = ?", self._landed)
        write(f"INSERT INTO in_flight VALUES (?, {_SLOTS})", [(t, *entry) for t, entry in self._sent.items()])
        write(f"INSERT INTO calls VALUES ({_SLOTS})", self._calls)
        write("INSERT OR REPLACE INTO submissions VALUES (?, ?)", self._submissions.items())
        write("DELETE FROM submissions WHERE query = ?", [(q,) for q, result in self._results.items() if result])
        write("DELETE FROM results WHERE query = ?", [(query,) for query in self._results])
        write("INSERT INTO results VALUES (NULL, ?, ?, ?, ?)", [(q, *r) for q, r in self._results.items() if r])


def _version(db: sqlite3.Connection, path: Path) -> int:
    try:
        version: int = db.execute("PRAGMA user_version").fetchone()[0]
    except sqlite3.DatabaseError as error:
        raise ConfigError(f"Cannot read {path}: {error}.") from error
    if version > FORMAT_VERSION:
        raise ConfigError(f"{path} has format {version}, from a newer armor-async. Upgrade to open it.")
    return version

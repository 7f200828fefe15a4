"""The journal's writer. It keeps what was paid for and what was decided, and the other files are made from it."""

import asyncio
import itertools
import sqlite3
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import astuple

from armor_async.query import Failure, Query
from armor_async.store.ledger import Entry, Spend
from armor_async.store.reader import SUMS, JournalReader
from armor_async.store.tables import LEDGER_FIELDS, LEDGER_WIDTH, SavedQuery, Version, content_of, insert_version

LOST_ROLE = "lost"
_SOUND_KEPT = 4
_ROWS_A_STATEMENT = 24


class Journal(JournalReader):
    """Writes wait in memory for `flush`, which saves them all or none. Questions about one subject see them at once."""

    def __init__(self, db: sqlite3.Connection) -> None:
        super().__init__(db)
        with db:  # whatever an earlier run left in flight was never answered
            db.execute(f"INSERT INTO calls SELECT NULL, {LEDGER_FIELDS} FROM in_flight")
            db.execute("DELETE FROM in_flight")
        self._subjects = itertools.count(max(self._last("queries"), self._last("answers")) + 1)
        self._last_call = self._last("calls")
        self._synced = False
        self._tickets = itertools.count()
        self._queries: dict[str, SavedQuery] = {}
        self._answers: dict[str, int] = {}
        self._sent: dict[int, Entry] = {}
        self._landed: list[int] = []
        self._calls: list[Entry] = []
        self._versions: dict[int, list[tuple[Version, bytes]]] = {}
        self._failures: dict[str, Failure | None] = {}
        self._waiters: list[asyncio.Future[None]] = []

    def _last(self, table: str) -> int:
        return int(self._value(f"SELECT ifnull(max(number), 0) FROM {table}"))

    def close(self) -> None:
        with suppress(sqlite3.Error):  # the room of replies that have since been packed
            self._db.executescript("PRAGMA incremental_vacuum")
        super().close()

    def find(self, query_id: str) -> SavedQuery | None:
        return self._queries.get(query_id) or super().find(query_id)

    def entries(self, subject: int) -> list[Entry]:
        return super().entries(subject) + [entry for entry in self._calls if entry.subject == subject]

    def latest(self, query: int) -> Version | None:
        return self._versions[query][-1][0] if query in self._versions else super().latest(query)

    def add_query(self, query: Query, digest: str) -> SavedQuery:
        return self.update_query(SavedQuery(next(self._subjects), query.id, digest, content_of(query)))

    def update_query(self, saved: SavedQuery) -> SavedQuery:
        self._queries[saved.id] = saved
        return saved

    def answer(self, digest: str) -> int:
        """The subject of the calls that score an answer."""
        row = self._db.execute("SELECT number FROM answers WHERE digest = ?", (digest,)).fetchone()
        return (
            int(row[0]) if row else self._answers.get(digest) or self._answers.setdefault(digest, next(self._subjects))
        )

    def sending(self, if_unanswered: Entry) -> int:
        self._sent[ticket := next(self._tickets)] = if_unanswered
        return ticket

    def landed(self, ticket: int, entry: Entry | None) -> None:
        if self._sent.pop(ticket, None) is None:
            self._landed.append(ticket)
        if entry is not None:
            self._calls.append(entry)

    def add_version(self, version: Version, story: bytes = b"") -> None:
        self._versions.setdefault(version.query, []).append((version, story))

    def set_failure(self, query_id: str, failure: Failure | None) -> None:
        self._failures[query_id] = failure

    def mark_published(self) -> None:
        """The file of rubrics now has the latest version of each."""
        self._now("UPDATE published SET position = (SELECT ifnull(max(position), 0) FROM versions)")

    def end_redo(self, request: str) -> None:
        self._now("UPDATE queries SET redo = '' WHERE redo = ?", request)

    def add_sound(self, query: int, answer: str) -> None:
        """A rollout that no repair may give a lower reward. A query keeps its latest few."""
        self._now("REPLACE INTO sound VALUES (?, ?)", query, answer)
        older = "SELECT rowid FROM sound WHERE query = ? ORDER BY rowid DESC LIMIT -1 OFFSET ?"
        self._now(f"DELETE FROM sound WHERE rowid IN ({older})", query, _SOUND_KEPT)

    def count_lost(self, spent: Spend) -> bool:
        """Brings the ledger up to what is known to have been `spent`. Says whether it was behind."""
        known = self.spend()
        if (calls := spent.calls + spent.unconfirmed_calls - known.calls - known.unconfirmed_calls) <= 0:
            return False
        tokens = (max(0, more - less) for more, less in zip(astuple(spent)[1:6], astuple(known)[1:6], strict=True))
        cost = spent.cost_usd and max(0.0, spent.cost_usd + (spent.unconfirmed_usd or 0.0) - self.known_cost())
        self._now("INSERT INTO folded VALUES (0, ?, '', 1, ?, ?, 0, 0, ?, ?, ?, ?, ?)", LOST_ROLE, calls, cost, *tokens)
        return True

    def fold_answers(self, *, keep: int, most: int) -> int:
        """Of answers older than the newest `keep`, only the spend stays. Returns how many were folded."""
        last = "SELECT number FROM answers ORDER BY number DESC LIMIT 1 OFFSET ?"
        old = self._column(f"SELECT number FROM answers WHERE number <= ({last}) LIMIT ?", keep, most)
        among = f"IN ({', '.join(map(str, old))})"
        with self._db as db:
            db.execute(f"INSERT INTO folded {SUMS.format(f'subject {among}')}")
            db.execute(f"DELETE FROM replies WHERE call IN (SELECT number FROM calls WHERE subject {among})")
            db.execute(f"DELETE FROM calls WHERE subject {among}")
            db.execute(f"DELETE FROM answers WHERE number {among}")
        return len(old)

    async def saved(self) -> None:
        """Wait until what has been written so far is on disk."""
        self._waiters.append(waiter := asyncio.get_running_loop().create_future())
        await waiter

    def flush(self) -> None:
        buffers = self._queries, self._answers, self._sent, self._landed, self._calls, self._versions, self._failures
        if any(buffers):
            # A client is told that its submission is safe, so that must outlast a power cut as well as a kill.
            promised = any(saved.submitted for saved in self._queries.values())
            if promised != self._synced:
                self._db.execute(f"PRAGMA synchronous = {'FULL' if promised else 'NORMAL'}")
                self._synced = promised
            with self._db:
                self._write()
            self._last_call += len(self._calls)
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

    def _now(self, statement: str, *values: object) -> None:
        self.flush()
        with self._db:
            self._db.execute(statement, values)

    def _write(self) -> None:
        calls = list(enumerate(self._calls, self._last_call + 1))
        self._insert("queries", list(self._queries.values()))
        self._insert("answers", [(number, digest) for digest, number in self._answers.items()])
        if self._landed:
            self._db.execute(f"DELETE FROM in_flight WHERE ticket IN ({','.join(map(str, self._landed))})")
        self._insert("in_flight", [(ticket, *entry[:LEDGER_WIDTH]) for ticket, entry in self._sent.items()])
        self._insert("calls", [(number, *entry[:LEDGER_WIDTH]) for number, entry in calls])
        self._insert("replies", [(number, entry.key, entry.reply) for number, entry in calls if entry.key])
        for version, story in itertools.chain.from_iterable(self._versions.values()):
            insert_version(self._db, version, story)
        for name in self._failures:
            self._db.execute("DELETE FROM failures WHERE id = ?", (name,))
        self._insert("failures", [astuple(failure) for failure in self._failures.values() if failure])

    def _insert(self, table: str, rows: Sequence[tuple[object, ...]]) -> None:
        """Several to a statement, as each statement hands the interpreter's lock to the transport's thread and back."""
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            slots = ",".join([f"({','.join('?' * len(some[0]))})"] * len(some))
            self._db.execute(f"REPLACE INTO {table} VALUES {slots}", list(itertools.chain.from_iterable(some)))

"""Every question that is asked of a journal."""

import sqlite3
from collections.abc import Iterator
from typing import Any

import orjson

from armor_async.query import Failure
from armor_async.store.ledger import Entry, Spend
from armor_async.store.tables import LOOSE_REPLIES, SavedQuery, Version, unpacked

SUMS = """
    SELECT round, role, model, confirmed, count(*), sum(cost), sum(waited), sum(seconds),
        sum(input), sum(cached), sum(cache_write), sum(output), sum(reasoning)
    FROM calls WHERE {} GROUP BY round, role, model, confirmed, cost IS NULL"""
_VERSIONS = "SELECT query, number, origin, plan, attempt, rules, made_at, record FROM versions"
_IS_LATEST = "number = (SELECT max(number) FROM versions AS others WHERE others.query = versions.query)"
_FIRST_POSITION = "(SELECT position FROM versions AS first WHERE first.query = versions.query AND first.number = 1)"


class JournalReader:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def close(self) -> None:
        self._db.close()

    def find(self, query_id: str) -> SavedQuery | None:
        row = self._db.execute("SELECT * FROM queries WHERE id = ?", (query_id,)).fetchone()
        return SavedQuery(*row) if row else None

    def queries(self) -> Iterator[SavedQuery]:
        return map(SavedQuery._make, self._db.execute("SELECT * FROM queries ORDER BY number"))

    def count_queries(self) -> int:
        return int(self._value("SELECT count(*) FROM queries"))

    def finished_ids(self) -> list[str]:
        return self._column("SELECT id FROM versions AS v JOIN queries AS q ON q.number = query AND v.number = 1")

    def submitted_ids(self) -> list[str]:
        return self._column("SELECT id FROM queries WHERE submitted ORDER BY number")

    def failures(self) -> list[Failure]:
        return [Failure(*row) for row in self._db.execute("SELECT * FROM failures ORDER BY rowid")]

    def latest(self, query: int) -> Version | None:
        row = self._db.execute(f"{_VERSIONS} WHERE query = ? ORDER BY number DESC LIMIT 1", (query,)).fetchone()
        return _version(row) if row else None

    def versions(self, query: int) -> list[Version]:
        return list(map(_version, self._db.execute(f"{_VERSIONS} WHERE query = ? ORDER BY number", (query,))))

    def latest_versions(self) -> Iterator[Version]:
        """In the order that the queries first finished."""
        rows = self._db.execute(f"SELECT position FROM versions WHERE {_IS_LATEST} ORDER BY {_FIRST_POSITION}")
        return (_version(self._db.execute(f"{_VERSIONS} WHERE position = ?", row).fetchone()) for row in rows)

    def records(self) -> Iterator[bytes]:
        return (version.record for version in self.latest_versions())

    def unedited_lines(self) -> tuple[set[bytes], set[bytes]]:
        """Digests of the latest records, and of those that the file may hold because it is older than they are."""
        latest = set(self._column(f"SELECT line FROM versions WHERE {_IS_LATEST}"))
        outdated = """SELECT old.line FROM published, versions AS new JOIN versions AS old
            ON old.query = new.query AND old.number = new.number - 1 WHERE new.position > published.position"""
        return latest, set(self._column(outdated))

    def count_other_plans(self, plan: str) -> int:
        other = f"SELECT count(*) FROM versions WHERE plan != '' AND plan || ' ' NOT GLOB ? AND {_IS_LATEST}"
        return int(self._value(other, f"{plan} *"))

    def story(self, version: Version) -> bytes:
        """All that led to it, as JSON. Empty unless models made it."""
        work = self._value("SELECT work FROM versions WHERE query = ? AND number = ?", version.query, version.number)
        return unpacked(work).partition(b"\n")[0]

    def entries(self, subject: int) -> list[Entry]:
        rows = self._db.execute("SELECT * FROM calls WHERE subject = ? ORDER BY number", (subject,)).fetchall()
        if not rows:
            return []
        saved = orjson.loads(self._value(LOOSE_REPLIES, subject))
        for work in self._column("SELECT work FROM versions WHERE query = ?", subject):
            saved += orjson.loads(unpacked(work).partition(b"\n")[2])
        replies = {call: (bytes.fromhex(key), reply) for call, key, reply in saved}
        return [Entry(*row[1:], *replies.get(row[0], ())) for row in rows]

    def sound(self, query: int) -> list[str]:
        return self._column("SELECT answer FROM sound WHERE query = ?", query)

    def wall_seconds(self) -> Iterator[tuple[int, str, str, float]]:
        """By round, role and model: how long the subjects waited on their calls. Calls side by side count once."""
        return self._db.execute(
            """SELECT round, role, model, total(max(0, ended - max(began, ifnull(before, began)))) FROM (
                SELECT round, role, model, sent_at - waited AS began, sent_at + seconds AS ended,
                    max(sent_at + seconds) OVER (PARTITION BY subject ORDER BY sent_at - waited
                        ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING) AS before
                FROM calls) GROUP BY round, role, model"""
        )

    def answered(self) -> list[tuple[str, str]]:
        """Each role and model that results rest on."""
        paid = "SELECT role, model FROM calls WHERE status = 'ok' UNION SELECT role, model FROM folded"
        return self._db.execute(paid).fetchall()

    def sums(self) -> Iterator[tuple[Entry, int]]:
        """Every call, summed by round, role and model, with the number in each sum."""
        rows = self._db.execute(f"{SUMS.format(1)} UNION ALL SELECT * FROM folded")
        for round, role, model, confirmed, calls, cost, *amounts in rows:
            yield Entry(0, round, role, model, "", confirmed, cost, 0, *amounts), calls

    def calls_by_second(self) -> Iterator[tuple[str, str, int, int, int, int, int]]:
        """Model, role and second, then the calls sent and their input, cached and output tokens."""
        return self._db.execute(
            """SELECT model, role, CAST(sent_at AS INTEGER) AS second, count(*), sum(input), sum(cached), sum(output)
            FROM calls WHERE confirmed GROUP BY second, model, role"""
        )

    def spend(self) -> Spend:
        total = Spend()
        for entry, calls in self.sums():
            total.add(entry, calls)
        return total

    def known_cost(self) -> float:
        """Confirmed and unconfirmed dollars, as far as there were prices."""
        return float(self._value("SELECT total(cost) + (SELECT total(cost) FROM folded) FROM calls"))

    def _value(self, question: str, *values: object) -> Any:
        return self._db.execute(question, values).fetchone()[0]

    def _column(self, question: str, *values: object) -> list[Any]:
        return [value for (value,) in self._db.execute(question, values)]


def _version(row: Any) -> Version:
    return Version._make((*row[:-1], unpacked(row[-1])))

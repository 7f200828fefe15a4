"""The journal's tables, and the values that their rows hold."""

import sqlite3
from functools import cache, lru_cache
from hashlib import blake2b
from threading import get_ident
from typing import Literal, NamedTuple

import orjson
import zstandard
from pydantic import TypeAdapter

from armor_async.query import Query
from armor_async.rubric import Rubric, rubric_from_fields
from armor_async.store.ledger import Entry

FORMAT_VERSION = 2

# An entry's last two fields, its key and reply, are kept apart from the ledger.
LEDGER_WIDTH = len(Entry._fields) - 2
LEDGER_FIELDS = ", ".join(Entry._fields[:LEDGER_WIDTH])
_LEDGER = """
    subject INTEGER NOT NULL, round INTEGER NOT NULL, role TEXT NOT NULL, model TEXT NOT NULL, status TEXT NOT NULL,
    confirmed INTEGER NOT NULL, cost REAL, sent_at REAL NOT NULL, waited REAL NOT NULL, seconds REAL NOT NULL,
    input INTEGER NOT NULL, cached INTEGER NOT NULL, cache_write INTEGER NOT NULL, output INTEGER NOT NULL,
    reasoning INTEGER NOT NULL"""
# A call's subject is the number of a query, or of an answer that was scored.
SCHEMA = f"""
    CREATE TABLE queries (
        number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, digest TEXT NOT NULL, content BLOB,
        submitted INTEGER NOT NULL, attempt INTEGER NOT NULL, earlier_calls INTEGER NOT NULL, redo TEXT NOT NULL);
    CREATE TABLE answers (number INTEGER PRIMARY KEY, digest TEXT NOT NULL UNIQUE);
    CREATE TABLE calls (number INTEGER PRIMARY KEY, {_LEDGER});
    CREATE INDEX calls_by_subject ON calls (subject);
    CREATE TABLE in_flight (ticket INTEGER PRIMARY KEY, {_LEDGER});
    CREATE TABLE replies (call INTEGER PRIMARY KEY, key BLOB NOT NULL, reply TEXT NOT NULL);
    CREATE TABLE versions (
        position INTEGER PRIMARY KEY, query INTEGER NOT NULL, number INTEGER NOT NULL, origin TEXT NOT NULL,
        plan TEXT NOT NULL, attempt INTEGER NOT NULL, rules TEXT NOT NULL, made_at REAL NOT NULL,
        line BLOB NOT NULL, record BLOB NOT NULL, work BLOB NOT NULL, UNIQUE (query, number));
    CREATE TABLE published (position INTEGER NOT NULL);
    CREATE TABLE sound (query INTEGER NOT NULL, answer TEXT NOT NULL, UNIQUE (query, answer));
    CREATE TABLE failures (id TEXT PRIMARY KEY, reason TEXT NOT NULL, detail TEXT NOT NULL);
    CREATE TABLE IF NOT EXISTS folded (
        round INTEGER, role TEXT, model TEXT, confirmed INTEGER, calls INTEGER, cost REAL, waited REAL, seconds REAL,
        input INTEGER, cached INTEGER, cache_write INTEGER, output INTEGER, reasoning INTEGER);
    INSERT INTO published VALUES (0);
    PRAGMA user_version = {FORMAT_VERSION}"""
LOOSE_REPLIES = """SELECT CAST(json_group_array(json_array(call, hex(key), reply)) AS BLOB)
    FROM calls JOIN replies ON call = number WHERE subject = ?"""

Origin = Literal["evolved", "redone", "edited", "amended", "repaired", "undone", "recovered", "imported"]


class SavedQuery(NamedTuple):
    """A `submitted` one was accepted by a service, and has not been worked through since.

    Each `attempt` starts afresh, after `earlier_calls`, and `redo` names the unfinished request that began it.
    The digest is empty for a query that is known only from its rubric.
    """

    number: int
    id: str
    digest: str
    content: bytes | None
    submitted: bool = False
    attempt: int = 0
    earlier_calls: int = 0
    redo: str = ""

    @property
    def query(self) -> Query | None:
        """None where format 1 did not keep the text."""
        return _query_reader().validate_json(unpacked(self.content)) if self.content else None


class Version(NamedTuple):
    """One version of a query's rubric. `record` is its output line, and `rules` the JSON of the rules in it.

    `plan` names the settings that evolved it, and is empty if no change of them should replace it.
    """

    query: int
    number: int
    origin: Origin
    plan: str
    attempt: int
    rules: str
    made_at: float
    record: bytes

    @property
    def added(self) -> Rubric:
        return rubric_from_fields(orjson.loads(self.rules or "[]"))


def packed(data: bytes) -> bytes:
    return _compressor(get_ident()).compress(data)


@lru_cache(maxsize=8)
def _compressor(thread: int) -> zstandard.ZstdCompressor:
    """Making one takes longer than using it, and threads cannot share it."""
    return zstandard.ZstdCompressor(level=1, write_checksum=True)


def unpacked(data: bytes) -> bytes:
    try:
        return zstandard.decompress(data)
    except zstandard.ZstdError as error:
        raise sqlite3.DatabaseError(f"a compressed value is damaged ({error})") from error


def content_of(query: Query) -> bytes:
    return packed(orjson.dumps(query))


def line_digest(line: bytes) -> bytes:
    return blake2b(line, digest_size=12).digest()


def create_tables(db: sqlite3.Connection) -> None:
    """Inside the caller's transaction, which `executescript` would end."""
    for statement in SCHEMA.split(";"):
        db.execute(statement)


def insert_version(db: sqlite3.Connection, version: Version, story: bytes) -> None:
    """The query's loose replies move in with the story. It repeats them, so together they compress to little."""
    (replies,) = db.execute(LOOSE_REPLIES, (version.query,)).fetchone()
    db.execute("DELETE FROM replies WHERE call IN (SELECT number FROM calls WHERE subject = ?)", (version.query,))
    blobs = line_digest(version.record), packed(version.record), packed(story + b"\n" + replies)
    db.execute("INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", (*version[:-1], *blobs))


@cache
def _query_reader() -> TypeAdapter[Query]:
    return TypeAdapter(Query)

"""What release 0.1 stored, and how it becomes the present format."""

import sqlite3
from collections.abc import Iterable
from functools import cache
from hashlib import sha256
from pathlib import Path
from typing import Any

import orjson

from armor_async.query import Failure
from armor_async.store.tables import LEDGER_FIELDS, Version, create_tables, insert_version, packed

KEY_BYTES = 16
JUDGING_ROLES = ("verifier", "judge")
_SCORED = "id = digest AND id GLOB 'score:*'"
_OLD_FIELDS = LEDGER_FIELDS.replace("subject", "query")
_MOVES = f"""
    INSERT INTO answers SELECT number, substr(id, 7) FROM old_queries WHERE {_SCORED};
    INSERT INTO queries SELECT number, id, digest, NULL, number IN (SELECT query FROM submissions), 0, 0, ''
        FROM old_queries WHERE NOT ({_SCORED});
    INSERT INTO calls SELECT rowid, {_OLD_FIELDS} FROM old_calls;
    INSERT INTO calls SELECT NULL, {_OLD_FIELDS} FROM old_in_flight;
    INSERT INTO replies SELECT rowid, key, reply FROM old_calls WHERE key IS NOT NULL AND reply IS NOT NULL"""


def call_key(role: str, model: str, sampling: tuple[object, ...], round: int, sample: int, text: str) -> bytes:
    """Replies were filed under the prompt's whole text and schema, which cannot be had back from a key."""
    return sha256(b"%b%d:%d:%b" % (_fingerprint(role, model, sampling), round, sample, text.encode())).digest()[:16]


@cache
def _fingerprint(role: str, model: str, sampling: tuple[object, ...]) -> bytes:
    schemas = dict(map(orjson.loads, Path(__file__).with_name("format1_schemas.jsonl").read_bytes().splitlines()))
    settings = dict(zip(("effort", "temperature", "seed"), sampling, strict=True))
    return sha256(orjson.dumps([role, model, settings, schemas.get(role)])).digest()


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    graded = {"grading": "verdicts", "one_call": False} if manifest["job"].get("command") == "run" else {}
    return manifest | {"job": manifest["job"] | graded}


def migrate(db: sqlite3.Connection, failures: Iterable[Failure]) -> None:
    """All or nothing. Cached scores are dropped, since their verdicts give them again."""
    with db:
        db.execute("BEGIN IMMEDIATE")
        for table in ("queries", "calls", "in_flight"):
            db.execute(f"ALTER TABLE {table} RENAME TO old_{table}")
        create_tables(db)
        for statement in _MOVES.split(";"):
            db.execute(statement)
        keep_text = "UPDATE queries SET content = ? WHERE number = ?"
        for number, content in db.execute("SELECT query, content FROM submissions"):
            db.execute(keep_text, (packed(content), number))
        finished = """SELECT query, plan, record, story,
            (SELECT ifnull(max(sent_at), 0) FROM calls WHERE subject = query)
            FROM results WHERE length(story) ORDER BY position"""
        for number, plan, record, story, made_at in db.execute(finished):
            insert_version(db, Version(number, 1, "evolved", plan, 0, "", made_at, record), _story(story))
        db.executemany("REPLACE INTO failures VALUES (?, ?, ?)", ((f.id, f.reason, f.detail) for f in failures))
        for table in ("old_queries", "old_calls", "old_in_flight", "results", "submissions"):
            db.execute(f"DROP TABLE {table}")


def _story(saved: bytes) -> bytes:
    story = orjson.loads(saved)
    for played in story["rounds"]:
        played["verdicts"] = list(map(_verdict, played["rubric"], played["verdicts"]))
        played["revised_verdicts"] = list(map(_verdict, played["revised"], played["revised_verdicts"]))
    return orjson.dumps(story)


def _verdict(criterion: dict[str, Any], old: dict[str, Any] | None) -> dict[str, Any]:
    verdict, reason = ("PASS" if old["passed"] else "FAIL", old["reason"]) if old else (None, "refused")
    return {"criterion": criterion["text"], "weight": criterion["weight"], "verdict": verdict, "reason": reason}

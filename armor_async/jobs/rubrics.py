"""A folder's rubrics: every version in the journal, and the latest of each in a file that users may edit."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Iterator, Mapping
from time import time
from typing import Any

import orjson
from pydantic import ValidationError

from armor_async.errors import ConfigError
from armor_async.formats.rubrics import query_of
from armor_async.jobs.contents import Contents
from armor_async.jobs.record import Record
from armor_async.log import logger
from armor_async.query import Query
from armor_async.rubric import rubric_fields, rubric_from_fields, with_added, without
from armor_async.store.files import append_line, json_line, replace_lines, stamp_of
from armor_async.store.folder import RunFolder
from armor_async.store.journal import Journal
from armor_async.store.ledger import Spend, TimedSpend
from armor_async.store.tables import Origin, Version, line_digest

Fields = dict[str, Any]

# A tool that only saves the file again may round these.
_NOT_EDITS = ("version", "origin", "rounds", "initial_usage", "usage")


class Rubrics:
    """`adopted` counts the lines that were taken from the file, by origin."""

    def __init__(self, folder: RunFolder, journal: Journal) -> None:
        self.adopted: Counter[Origin] = Counter()
        self.contents = Contents.of(journal.latest_versions())
        self._path = folder.rubrics
        self._journal = journal
        self._unwritten: dict[int, bytes] = {}
        self._outdated = False
        self._as_left: object = None
        self._as_refused: object = None
        self.publish()

    def add(self, version: Version, story: bytes = b"") -> Version:
        """A query's first goes into the file with `append`, and later ones with `publish`."""
        if version.number > 1 and (replaced := self._journal.latest(version.query)):
            self.contents.add(replaced, -1)
        self.contents.add(version)
        self._journal.add_version(version, story)
        if version.number == 1:
            self._unwritten[version.query] = version.record
        else:
            self._outdated = True
        return version

    def revise(self, latest: Version, origin: Origin, changes: Mapping[str, object], story: bytes = b"") -> Version:
        """A version that differs by `changes` to its record. Only a redo replaces it, unless it is just amended."""
        number, plan = latest.number + 1, latest.plan if origin == "amended" else ""
        record = json_line({**orjson.loads(latest.record), **changes, "version": number, "origin": origin})
        return self.add(latest._replace(number=number, origin=origin, plan=plan, made_at=time(), record=record), story)

    def amended(self, latest: Version, rules: str, changes: Mapping[str, object]) -> Version:
        """With these `rules` in place of its own, and these values. It is `latest` itself if that changes nothing."""
        fields = orjson.loads(latest.record)
        changes = {name: value for name, value in changes.items() if value != fields.get(name, {})}
        if rules != latest.rules:
            old, new = latest.added, latest._replace(rules=rules).added
            changes["criteria"] = rubric_fields(with_added(without(rubric_from_fields(fields["criteria"]), old), new))
        return self.revise(latest._replace(rules=rules), "amended", changes) if changes else latest

    def append(self, version: Version) -> None:
        """Call it once the version is saved, so that the file is never ahead of the journal."""
        if stamp_of(self._path) != self._as_left:
            self.refresh()
        elif line := self._unwritten.get(version.query):
            try:
                append_line(self._path, line)
            finally:
                self._as_left = stamp_of(self._path)
            del self._unwritten[version.query]

    def refresh(self) -> None:
        """As `publish`, for a job that should outlive a bad edit. The file is left alone until it is put right."""
        if (stamp := stamp_of(self._path)) != self._as_refused:
            try:
                self.publish()
            except ConfigError as error:
                self._as_refused = stamp
                logger().error("edit_refused", detail=str(error))

    def publish(self) -> None:
        """Takes in what was edited, and then brings the file up to date. Raises ConfigError for a bad edit."""
        self._journal.flush()
        if stamp_of(self._path) != self._as_left and not self._adopt_edits():
            self._outdated = True
        if self._outdated or self._unwritten:
            self._journal.flush()
            replace_lines(self._path, self._journal.records())
            self._journal.mark_published()
        self._as_left, self._outdated, self._unwritten = stamp_of(self._path), False, {}

    def _adopt_edits(self) -> bool:
        """Says whether the file is just what would be written."""
        if not self._path.exists():
            return False
        latest, outdated = self._journal.unedited_lines()
        absent, exact = set(latest), True
        edits: dict[str, Fields] = {}
        for where, raw in self._lines():
            digest = line_digest(line := raw.removeprefix(BOM_UTF8).strip(b" \t\r\n\0"))
            exact &= digest in absent and raw == line + b"\n"
            absent.discard(digest)
            if line and digest not in latest and digest not in outdated and not self._is_torn(raw):
                fields = self._checked(line, where)
                if edits.setdefault(fields["id"], fields) != fields:
                    raise ConfigError(f"{where} is a second rubric for the id {fields['id']!r}. Remove one of them.")
        self._adopt(edits)
        if exact and not absent:
            self._journal.mark_published()
        return exact and not absent

    def _lines(self) -> Iterator[tuple[str, bytes]]:
        with self._path.open("rb") as file:
            yield from ((f"{self._path}, line {number:,}", raw) for number, raw in enumerate(file, 1))

    def _is_torn(self, raw: bytes) -> bool:
        return not raw.endswith(b"\n") and any(line.startswith(raw.rstrip(b"\0")) for line in self._journal.records())

    def _checked(self, line: bytes, where: str) -> Fields:
        """What the line leaves out stays as it was."""
        try:
            fields = orjson.loads(line)
            if not isinstance(fields, dict) or not isinstance(fields.get("id"), str):
                raise ValueError("it has no id in quotes")
            latest = self._latest(fields["id"])
            fields = (orjson.loads(latest.record) if latest else {}) | fields
            graded = {name: fields.get(name) for name in ("schema_version", "messages", "criteria")}
            fields["criteria"] = rubric_fields(query_of(graded).criteria)
            Record.from_json(orjson.dumps(fields))
        except ValueError as error:
            first = error.errors()[0] if isinstance(error, ValidationError) else None
            cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}" if first else error
            raise ConfigError(
                f"{where} cannot be read as a rubric ({cause}). Put it right, or delete the line to get the last "
                "version back. The file should be UTF-8, with one record a line."
            ) from None
        return dict(fields)

    def _latest(self, query_id: str) -> Version | None:
        saved = self._journal.find(query_id)
        return saved and self._journal.latest(saved.number)

    def _adopt(self, edits: Mapping[str, Fields]) -> None:
        journal, usages = self._journal, []
        for query_id, fields in edits.items():
            if latest := self._latest(query_id):
                before = orjson.loads(latest.record)
                undone = fields.get("origin") == "undone" and fields["version"] > latest.number
                if changes := {k: v for k, v in fields.items() if k not in _NOT_EDITS and v != before.get(k)}:
                    self.adopted[self.revise(latest, "undone" if undone else "edited", changes).origin] += 1
                continue
            # The journal was lost, or is older than the file.
            record = Record.from_json(line := json_line(fields | {"version": 1}))
            saved = journal.find(query_id) or journal.add_query(Query(query_id, record.messages), "")
            self.adopted[
                self.add(Version(saved.number, 1, "recovered", "", saved.attempt, "", time(), line)).origin
            ] += 1
            usages.append(record.usage)
        if usages:
            total: Spend = TimedSpend.sum(usages)
            journal.count_lost(total)

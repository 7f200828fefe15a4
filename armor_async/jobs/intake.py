"""Matching a run's rows to the queries that its folder knows: which are new, changed, gone, or to be redone."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from hashlib import sha256

import orjson

from armor_async.errors import ConfigError
from armor_async.formats import shard_of
from armor_async.formats.fields import listing
from armor_async.query import Query
from armor_async.store.journal import Journal
from armor_async.store.tables import SavedQuery, Version, content_of

CHANGED_QUERY = "changed_query"
LEFT_INPUT = "left_input"


@dataclass(frozen=True)
class Redo:
    """Rubrics to make afresh. Until a run has finished them all, the same request goes on and does not begin again."""

    ids: frozenset[str] = frozenset()
    warnings: frozenset[str] = frozenset()

    @cached_property
    def name(self) -> str:
        return sha256(orjson.dumps([sorted(self.ids), sorted(self.warnings)])).hexdigest()[:16]

    def names(self, saved: SavedQuery, latest: Version | None, changed: bool) -> bool:
        if saved.redo == self.name:
            return False
        warned = (
            [*orjson.loads(latest.record)["warnings"], *[CHANGED_QUERY] * changed] if latest and self.warnings else ()
        )
        return saved.id in self.ids or not self.warnings.isdisjoint(warned)

    def check(self, journal: Journal, shard: tuple[int, int] | None) -> None:
        index, count = shard or (0, 1)
        if unknown := sorted(name for name in self.ids if shard_of(name, count) == index and not journal.find(name)):
            raise ConfigError(f"--redo names {listing(unknown)}, which is neither a file nor an id in this folder.")


class Intake:
    """`changed` has the ids whose rubric was written for an earlier release's reading of the same row."""

    def __init__(self, journal: Journal, redo: Redo) -> None:
        self.seen: set[str] = set()
        self.changed: set[str] = set()
        self._journal = journal
        self._redo = redo
        self._files: set[str] = set()

    def admit(self, query: Query) -> tuple[SavedQuery, Query]:
        """A reference or columns that the query had before stay with it. Raises ConfigError if its id is taken."""
        journal, digest = self._journal, query.digest()
        self._files.add(_file_of(query))
        if (before := journal.find(query.id)) is None:
            return journal.add_query(query, digest), query
        if earlier := before.query:
            query = replace(
                query, reference=query.reference or earlier.reference, columns=query.columns or earlier.columns
            )
        saved, latest = before._replace(content=content_of(query)), journal.latest(before.number)
        differs = not is_same(before, query)
        reread = differs and bool(query.earlier_digest) and before.digest in ("", query.earlier_digest)
        if redo := self._redo.names(before, latest, reread):
            saved = saved._replace(redo=self._redo.name)
        if differs and not (reread or redo):
            raise ConfigError(
                f"This folder already holds a different query under the id {query.id!r}. "
                "Give the new query another id, name it with --redo, or use another --out."
            )
        if reread and latest and not redo:
            self.changed.add(query.id)
        else:
            saved = saved._replace(digest=digest)
            if differs or (redo and latest):
                saved = saved._replace(attempt=saved.attempt + 1, earlier_calls=len(journal.entries(saved.number)))
        return saved if saved == before else journal.update_query(saved), query

    def unseen(self) -> Iterator[tuple[SavedQuery, bool]]:
        """The folder's other queries, each with whether it came from a file that this run has read."""
        self._journal.flush()
        for saved in [saved for saved in self._journal.queries() if saved.id not in self.seen]:
            yield saved, (query := saved.query) is not None and _file_of(query) in self._files - {""}

    def end_redo(self, failed: Iterable[str]) -> None:
        """Only a failure among its own queries keeps a redo open, as a broken row fails in every run."""
        unfinished = (saved.redo == self._redo.name for saved in map(self._journal.find, failed) if saved)
        if self._redo != Redo() and not any(unfinished):
            self._journal.end_redo(self._redo.name)


def is_same(saved: SavedQuery, query: Query) -> bool:
    if saved.digest:
        return saved.digest == query.digest()
    return (known := saved.query) is not None and known.messages == query.messages


def _file_of(query: Query) -> str:
    """Empty for a query that came through a pipe or from a program, where the next run may bring quite others."""
    name = query.source.rpartition(", ")[0]
    return "" if name == "standard input" or name.startswith("/dev/") else name

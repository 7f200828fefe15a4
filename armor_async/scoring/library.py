"""Rubrics by id, kept up to date while training goes on, and held still for each group of rollouts."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import time

import orjson

from armor_async.errors import ConfigError
from armor_async.formats import NegativeWeights
from armor_async.formats.ids import query_key
from armor_async.formats.queries import Layout
from armor_async.formats.rubrics import query_of, read_rubrics, rubric_text, rubrics_file
from armor_async.log import logger
from armor_async.query import Failure, Query
from armor_async.rubric import with_added
from armor_async.store.files import stamp_of
from armor_async.store.groups import GroupPins

# The processes of one step score within minutes. A later training run, with the same steps, should start afresh.
_STEP_SECONDS = 600.0
_LOOK_SECONDS = 1.0


class RubricFile:
    """Gives an id's latest rubric. While the file or a row cannot be read, as in mid-edit, the last good one serves."""

    def __init__(self, source: Path, negative_weights: NegativeWeights | None) -> None:
        self.path = Path(rubrics_file(str(source.expanduser()))).absolute()
        self._layout = Layout(from_rubrics=True, negative_weights=negative_weights)
        self._queries: dict[str, Query | None] = {}
        self._stamp: object = None
        self._next_look = 0.0  # by the wall clock, as a scorer may be pickled to another host
        self._read()

    def __call__(self, query_id: str) -> Query | None:
        if (began := time()) >= self._next_look:
            try:
                if stamp_of(self.path) != self._stamp:
                    self._read()
            except ConfigError as error:
                logger().error("rubrics_not_reloaded", detail=str(error))
            self._next_look = time() + max(_LOOK_SECONDS, 4 * (time() - began))
        if (found := self._queries.get(query_id)) is None and query_id in self._queries:
            raise ValueError(f"{self.path} has two different rubrics with the id {query_id!r}")
        return found

    def _read(self) -> None:
        self._stamp = stamp_of(self.path)
        read: dict[str, Query | None] = {}
        broken = []
        for row in read_rubrics(str(self.path), self._layout):
            if isinstance(row, Failure):
                broken.append(row.detail)
            elif read.setdefault(row.query.id, row.query) != row.query:
                read[row.query.id] = None
        if broken:
            logger().error("rubrics_unreadable", rows=len(broken), first=broken[0])
        self._queries |= read


class Library:
    """A group is the rollouts of one id and step. Without a step, it is those within `group_seconds` of the first.

    Unless it `replaces` them, rubrics that are given whole are left as they are.
    """

    def __init__(
        self, latest: Callable[[str], Query | None], folder: Path, group_seconds: float, *, replaces: bool = True
    ) -> None:
        self._latest = latest
        self._pins = GroupPins(folder)
        self._group_seconds = group_seconds
        self._replaces = replaces
        self._held: dict[str, tuple[int | None, float, Query]] = {}

    def current(self, given: Query, step: int | None) -> Query:
        """`given` is a whole rubric, or an id alone. Raises ValueError for an id that has no rubric."""
        if given.criteria and not self._replaces:
            return given
        found = self._pinned(given.id, step)
        if not given.criteria:
            if found is None:
                raise ValueError(f"no rubric has the id {given.id[:200]!r}")
            return found
        # An export may be of several folders, whose ids overlap.
        if found is None or query_key(found.messages) != query_key(given.messages):
            return given
        criteria = with_added(found.criteria, given.rules) if given.rules else found.criteria
        return replace(found, criteria=criteria, rules=given.rules, grading=given.grading or found.grading)

    def _pinned(self, query_id: str, step: int | None) -> Query | None:
        held = self._held.get(query_id)
        if held is None or held[0] != step or held[1] <= time():
            if (latest := self._latest(query_id)) is None:
                return None
            seconds = self._group_seconds if step is None else max(_STEP_SECONDS, self._group_seconds)
            until, text = self._pins.agree(query_id, step, rubric_text(latest), seconds)
            held = self._held[query_id] = step, until, query_of(orjson.loads(text))
        return held[2]

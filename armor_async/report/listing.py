"""Every query of a run, worst first, and as many of their stories as a page can carry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson

from armor_async.query import Failure
from armor_async.report.story import CONCERNS, story_of
from armor_async.store.opening import Journals
from armor_async.store.reader import JournalReader

MOST_LISTED = 100_000
MOST_STORIES = 2_500
MOST_STORY_BYTES = 100 * 2**20
# Shared among the rows, as the text that is shown and searched.
_TEXT_CHARACTERS = 12_000_000
_ROW_CHARACTERS = (120, 6_000)
_RANKS = {concern: rank for rank, concern in enumerate(CONCERNS)}


@dataclass(slots=True)
class Row:
    """`story` is a place in the listing's stories. orjson leaves out the fields that start with an underscore."""

    id: str
    text: str
    concerns: list[str]
    outcomes: list[str]
    criteria: tuple[int, int] | None
    cost_usd: float | None
    story: int | None
    _journal: JournalReader
    _number: int | None
    _failure: Failure | None = None

    @property
    def rank(self) -> int:
        return min((_RANKS.get(concern, len(_RANKS)) for concern in self.concerns), default=len(_RANKS) + 1)


@dataclass(frozen=True, slots=True)
class Listing:
    """The counts cover every query, listed or not. `characters` is the most of a query's text that a row holds."""

    rows: list[Row]
    stories: list[bytes]
    total: int
    concerns: Counter[str]
    failures: Counter[str]
    revised: int
    characters: int
    shortened: int


def listing_of(journals: Journals) -> Listing:
    expected = sum(journal.count_queries() for journal in journals.values())
    least, most = _ROW_CHARACTERS
    characters = min(most, max(least, _TEXT_CHARACTERS // max(1, expected)))
    rows, shortened = [], 0
    for row in _rows(journals):
        shortened += len(row.text) > characters
        row.text = row.text[:characters]
        rows.append(row)
    rows.sort(key=lambda row: (row.rank, -row.outcomes.count("ineffective") - row.outcomes.count("rejected")))
    chosen = _each_kind_in_turn(rows)[:MOST_LISTED]
    listed = set(map(id, chosen))
    return Listing(
        rows=[row for row in rows if id(row) in listed],
        stories=list(islice(_stories(chosen), MOST_STORIES)),
        total=len(rows),
        concerns=Counter(concern for row in rows for concern in row.concerns),
        failures=Counter(row._failure.reason for row in rows if row._failure),
        revised=sum("accepted" in row.outcomes for row in rows),
        characters=characters,
        shortened=shortened,
    )


def _rows(journals: Journals) -> Iterator[Row]:
    for journal in journals.values():
        failures = {failure.id: failure for failure in journal.failures()}
        for number, query_id, *_ in journal.queries():
            failure = failures.pop(query_id, None)
            if latest := journal.latest(number):
                yield _finished(orjson.loads(latest.record), journal, number)
            else:
                yield _without_rubric(query_id, failure, journal, number)
        yield from (_without_rubric(failure.id, failure, journal, None) for failure in failures.values())


def _finished(record: dict[str, Any], journal: JournalReader, number: int) -> Row:
    outcomes = [played["outcome"] for played in record["rounds"]]
    sizes = len(record["initial_criteria"]), len(record["criteria"])
    text, cost = record["messages"][-1]["content"], record["usage"]["cost_usd"]
    return Row(record["id"], text, record["warnings"], outcomes, sizes, cost, None, journal, number)


def _without_rubric(query_id: str, failure: Failure | None, journal: JournalReader, number: int | None) -> Row:
    text, concern = (f"{failure.reason}: {failure.detail}", "failed") if failure else ("", "unfinished")
    return Row(query_id, text, [concern], [], None, None, None, journal, number, failure)


def _each_kind_in_turn(rows: list[Row]) -> list[Row]:
    """So that a limit which cuts the list leaves the worst of every kind, and some sound rubrics to compare."""
    seen: Counter[int] = Counter()

    def turn(row: Row) -> int:
        seen[rank := row.rank] += 1
        return seen[rank]

    return sorted(rows, key=turn)


def _stories(rows: list[Row]) -> Iterator[bytes]:
    room = MOST_STORY_BYTES
    for place, row in enumerate(rows):
        story = orjson.dumps(story_of(row._journal, row._number, row.id, row._failure))
        if (room := room - len(story)) < 0:
            return
        row.story = place
        yield story

"""Every query of a run, worst first, and as many of their stories as a page can carry."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any

import orjson

from armor_async.query import Failure
from armor_async.report.story import CONCERNS, story_of
from armor_async.store.ledger import TimedSpend
from armor_async.store.opening import Journals
from armor_async.store.reader import JournalReader
from armor_async.store.tables import SavedQuery

MOST_LISTED = 100_000
MOST_STORIES = 2_500
MOST_STORY_BYTES = 100 * 2**20
# Shared among the rows, as the text that is shown and searched.
_TEXT_CHARACTERS = 12_000_000
_ROW_CHARACTERS = (120, 6_000)
_OPENING_CHARACTERS = 200
_RANKS = {concern: rank for rank, concern in enumerate(CONCERNS)}


@dataclass(slots=True)
class Row:
    """`words` are for search, and `story` is a place in the stories. orjson leaves out the private fields."""

    id: str
    text: str
    words: str
    concerns: list[str]
    outcomes: list[str]
    criteria: tuple[int, int] | None
    cost_usd: float | None
    story: int | None
    _journal: JournalReader
    _saved: SavedQuery | None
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
        shortened += len(row.words) > characters
        row.text, row.words = row.text[:_OPENING_CHARACTERS], row.words[:characters]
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
        for saved in journal.queries():
            failure = failures.pop(saved.id, None)
            if latest := journal.latest(saved.number):
                yield _finished(orjson.loads(latest.record), failure, journal, saved)
            else:
                yield _without_rubric(saved.id, failure, journal, saved)
        yield from (_without_rubric(failure.id, failure, journal, None) for failure in failures.values())


def _finished(record: dict[str, Any], failure: Failure | None, journal: JournalReader, saved: SavedQuery) -> Row:
    outcomes = [played["outcome"] for played in record["rounds"]]
    sizes = len(record["initial_criteria"]), len(record["criteria"])
    texts = _texts([message["content"] for message in record["messages"]])
    concerns = record["warnings"] + ["failed_since"] * bool(failure)
    return Row(saved.id, *texts, concerns, outcomes, sizes, record["usage"]["cost_usd"], None, journal, saved, failure)


def _without_rubric(query_id: str, failure: Failure | None, journal: JournalReader, saved: SavedQuery | None) -> Row:
    query = saved and saved.query
    texts = _texts(
        [m.content for m in query.messages] if query else [failure.detail.partition(": ")[0] if failure else ""]
    )
    cost = TimedSpend.of(journal.entries(saved.number)).cost_usd if saved else None
    return Row(query_id, *texts, ["failed" if failure else "unfinished"], [], None, cost, None, journal, saved, failure)


def _texts(turns: list[str]) -> tuple[str, str]:
    """The last turn, and each word of all turns once, the latest first."""
    return turns[-1], " ".join(dict.fromkeys(word for turn in reversed(turns) for word in turn.split()))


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
        story = orjson.dumps(story_of(row._journal, row._saved, row.id, row._failure))
        if (room := room - len(story)) < 0:
            return
        row.story = place
        yield story

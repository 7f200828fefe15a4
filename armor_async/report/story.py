"""One query's story as titled blocks of plain text, which the terminal and the page each draw in their own way."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from difflib import SequenceMatcher
from itertools import count, zip_longest
from pathlib import Path
from typing import Any, Literal

import orjson

from armor_async.errors import ConfigError
from armor_async.formats import shard_of
from armor_async.jobs.record import Record, story_from_json
from armor_async.methods.evolution import Round
from armor_async.query import Failure, Message
from armor_async.rubric import TOP_LEVEL, Criterion, Rubric, Verdict
from armor_async.store.folder import folders_of
from armor_async.store.ledger import TimedSpend
from armor_async.store.opening import of_rubrics, reading
from armor_async.store.reader import JournalReader
from armor_async.store.tables import SavedQuery, Version

OUTCOME_MEANINGS = {
    "caught": "the rubric caught the attack",
    "unconfirmed": "the attack passed, but the judge found no real defect",
    "ineffective": "the defect was real, and the repair did not catch it",
    "rejected": "the defect was real, and the repair was turned down",
    "accepted": "the rubric was revised",
    "inconclusive": "a refusal or an unusable edit ended the round",
}
# Worst first.
CONCERNS = {
    "unrepaired_defect": "A confirmed defect was never repaired",
    "never_attacked": "Never really attacked",
    "failed": "Failed, and has no rubric",
    "failed_since": "Failed in a later run, and keeps its earlier rubric",
    "unfit": "Unfit to train on, and left out of exports",
    "changed_query": "Written for an earlier reading of its row",
    "left_input": "No longer in the input, and left out of exports",
    "few_good_answers": "Revisions were checked on too few good answers",
    "step_skipped": "A step of the method was skipped",
    "unfinished": "Not finished yet",
}
_STOPS = {"patience": "out of patience", "max_rounds": "at the round limit", "complete": "complete"}
_ORIGINS = {
    "evolved": "made by evolution",
    "redone": "made afresh",
    "edited": "edited by hand",
    "amended": "given other rules, columns or warnings",
    "repaired": "repaired during training",
    "undone": "changed back",
    "recovered": "taken from the file of rubrics",
    "imported": "taken from a trainer",
}
_WORDS = re.compile(r"\s*\w+|\s*\S")
_MOST_WORDS_COMPARED = 400  # the comparison is quadratic
_LEAST_LIKENESS = 0.5

Tone = Literal["", "good", "bad", "added", "removed"]
Span = tuple[str, Tone]


@dataclass(frozen=True, slots=True)
class Line:
    mark: str
    tone: Tone
    spans: list[Span]
    note: str = ""


@dataclass(frozen=True, slots=True)
class Block:
    title: str
    text: str = ""
    lines: list[Line] = field(default_factory=list)


@dataclass(frozen=True, slots=True)
class Chapter:
    title: str
    outcome: str | None
    summary: str
    blocks: list[Block]


@dataclass(frozen=True, slots=True)
class Story:
    id: str
    concerns: list[str]
    usage: TimedSpend
    chapters: list[Chapter]


def read_story(root: Path, query_id: str) -> Story:
    folders = folders_of(root)
    folder = folders[shard_of(query_id, len(folders))]
    with reading(folder) as journal:
        if not of_rubrics({folder: journal}):
            raise ConfigError(f"{root} is not the folder of an armor run, and has no evolutions to show.")
        found = journal.find(query_id)
        failure = next((failure for failure in journal.failures() if failure.id == query_id), None)
        if not found and not failure:
            raise ConfigError(f"{folder.path} has no query {query_id!r}, or the run has not reached it.")
        return story_of(journal, found, query_id, failure)


def story_of(journal: JournalReader, saved: SavedQuery | None, query_id: str, failure: Failure | None) -> Story:
    """A row that could not be read as a query is not `saved`."""
    failed = [Chapter("Failure", None, "", [Block(failure.reason, failure.detail)])] if failure else []
    query = saved and saved.query
    if saved and (versions := journal.versions(saved.number)):
        story = _finished(journal, versions, query.source if query else "")
        return replace(story, chapters=[*failed, *story.chapters])
    entries = journal.entries(saved.number) if saved else []
    by_round: defaultdict[int, list[Block]] = defaultdict(list)
    for entry in entries:
        if entry.reply:
            fields = _fields(orjson.loads(entry.reply)) if entry.status == "ok" else [f"{entry.status}: {entry.reply}"]
            by_round[entry.round].append(Block(entry.role, "\n".join(fields)))
    chapters = [
        Chapter(f"Round {n}" if n else "Start", None, "replies saved so far, as they came", blocks)
        for n, blocks in sorted(by_round.items())
    ]
    usage = TimedSpend.of(entries)
    if query:
        cost = "" if usage.cost_usd is None else f"; ${usage.cost_usd:.4f} so far"
        failed.insert(0, Chapter("Query", None, f"{query.source}{cost}", _turns(query.messages)))
    return Story(query_id, ["failed" if failure else "unfinished"], usage, [*failed, *chapters])


def _turns(messages: Sequence[Message]) -> list[Block]:
    return [Block(message.role, message.content) for message in messages]


def _fields(reply: Any, name: str = "") -> Iterator[str]:
    if isinstance(reply, dict | list):
        for key, value in reply.items() if isinstance(reply, dict) else ((name, item) for item in reply):
            yield from _fields(value, key)
    elif reply is not None:
        yield f"{name}: {reply}"


def _finished(journal: JournalReader, versions: Sequence[Version], source: str) -> Story:
    """The rounds of the last evolution, and then each version since."""
    records = [Record.from_json(version.record) for version in versions]
    first = max((n for n, version in enumerate(versions) if version.origin in ("evolved", "redone")), default=0)
    record, story = records[-1], journal.story(versions[first])
    initial = Block("initial rubric", lines=_listed(record.initial_criteria))
    chapters = [Chapter("Query", None, source, [*_turns(record.messages), initial])]
    for n, played in enumerate(story_from_json(story).rounds if story else (), 1):
        chapters.append(Chapter(f"Round {n}", played.outcome, OUTCOME_MEANINGS[played.outcome], list(_blocks(played))))
    for n in range(1, len(versions)):
        told = journal.story(versions[n]) if versions[n].origin == "repaired" else b""
        blocks = [block for played in story_from_json(told).rounds for block in _blocks(played)] if told else []
        edit = diff(records[n - 1].criteria, records[n].criteria)
        blocks = blocks or ([Block("edit", lines=edit)] if edit else [])
        chapters.append(Chapter(f"Version {n + 1}", None, _ORIGINS[versions[n].origin], blocks))
    changed = "unchanged" if record.criteria == record.initial_criteria else "revised"
    summary = f"{changed}; {record.method} ended {_STOPS[record.stop_reason]}"
    chapters.append(Chapter("Final rubric", None, summary, [Block("criteria", lines=_listed(record.criteria))]))
    return Story(record.id, record.warnings, record.usage, chapters)


def _blocks(played: Round) -> Iterator[Block]:
    if played.gap:
        yield Block("gap", played.gap)
    if played.attack:
        yield Block("claimed defect", played.attack.defect)
        yield Block("attack", played.attack.response)
    if played.verdicts:
        yield Block("verdicts", lines=list(map(_verdict, count(1), played.rubric, played.verdicts)))
    if finding := played.finding:
        mark = "real defect" if finding.confirmed else "too minor" if finding.defect_present else "no defect"
        yield Block("judge", lines=[_line(mark, "bad" if finding.confirmed else "", finding.evidence)])
    for setback in played.setbacks:
        if setback.revised != played.revised:
            turned_down = _line(setback.check, "bad", setback.reason)
            yield Block("earlier edit", lines=[*diff(played.rubric, setback.revised), turned_down])
    if played.repair or played.revised:
        edit = diff(played.rubric, played.revised) if played.revised else []
        yield Block("edit", played.repair.diagnosis if played.repair else "", edit)
    judged = zip(count(1), played.revised, played.revised_verdicts, strict=False)
    if fresh := [_verdict(n, criterion, verdict) for n, criterion, verdict in judged if criterion not in played.rubric]:
        yield Block("new verdicts", lines=fresh)
    if review := played.review:
        verdict: tuple[str, Tone] = ("approved", "good") if review.approved else ("rejected", "bad")
        yield Block("review", lines=[_line(*verdict, review.reason)])
    if played.cause and played.cause != "review":
        yield Block("cause", lines=[_line(played.cause, "bad", played.detail or "")])


def _line(mark: str, tone: Tone, text: str, note: str = "") -> Line:
    return Line(mark, tone, [(text, "")], note)


def _worded(criterion: Criterion) -> str:
    facts = [f"weight {criterion.weight:g}"] * (criterion.weight != 1) + ["required"] * criterion.required
    return f"{criterion.text} ({', '.join(facts)})" if facts else criterion.text


def _listed(rubric: Rubric) -> list[Line]:
    return [_line(str(number), "", _worded(criterion)) for number, criterion in enumerate(rubric, 1)]


def _verdict(number: int, criterion: Criterion, verdict: Verdict) -> Line:
    """With its number, by which the repair and the review speak of it."""
    text = f"{number}. {_worded(criterion)}"
    if verdict.verdict is None:
        return _line("not graded", "", text)
    mark = verdict.verdict + ("" if verdict.level is None else f" {verdict.level}/{TOP_LEVEL}")
    return _line(mark, "bad" if verdict.lost else "good", text, verdict.reason)


def diff(before: Rubric, after: Rubric) -> list[Line]:
    """The criteria that changed. Where one was reworded, the words that differ are marked."""
    lines = []
    for change, start, end, new_start, new_end in SequenceMatcher(None, before, after, autojunk=False).get_opcodes():
        if change != "equal":
            for old, new in zip_longest(map(_worded, before[start:end]), map(_worded, after[new_start:new_end])):
                removed, added = _reworded(old or "", new or "")
                lines += [Line("-", "removed", removed)] if old else []
                lines += [Line("+", "added", added)] if new else []
    return lines


def _reworded(old: str, new: str) -> tuple[list[Span], list[Span]]:
    before, after = _WORDS.findall(old), _WORDS.findall(new)
    shorter = min(len(before), len(after))
    if shorter and max(len(before), len(after)) <= _MOST_WORDS_COMPARED:
        runs = [
            run for run in SequenceMatcher(None, before, after, autojunk=False).get_matching_blocks() if run.size > 1
        ]
        if sum(run.size for run in runs) >= _LEAST_LIKENESS * shorter:
            kept_before, kept_after = [(run.a, run.size) for run in runs], [(run.b, run.size) for run in runs]
            return _marked(before, kept_before, "removed"), _marked(after, kept_after, "added")
    return [(old, "")], [(new, "")]


def _marked(words: Sequence[str], kept: Sequence[tuple[int, int]], tone: Tone) -> list[Span]:
    spans: list[Span] = []
    reached = 0
    for start, size in (*kept, (len(words), 0)):
        spans += [("".join(words[reached:start]), tone), ("".join(words[start : start + size]), "")]
        reached = start + size
    return [span for span in spans if span[0]]

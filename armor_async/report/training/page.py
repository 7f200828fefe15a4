"""The page of a training log. Its figures cover every rollout, and it holds the text of those most worth reading."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice
from math import ceil
from pathlib import Path
from typing import Any

from armor_async.report.document import assets, document, write_files
from armor_async.report.story import Chapter
from armor_async.report.training import figures
from armor_async.report.training.figures import RubricUse, was_refused
from armor_async.report.training.history import Brief, Group, History, history_of, rollouts_by_id
from armor_async.report.training.story import holds_a_run, repair_chapter, rollout_chapters, rubric_chapters
from armor_async.store.rollouts import Repair, Rollout, read_log

_MOST_RUBRICS = 2000
_MOST_REPAIRS = 300
_MOST_OF_A_KIND = 300
_SAMPLE = 1200
_LONGEST_TEXT = 8000
_PREVIEW = 200
_STORIES_A_PACK = 25

Listed = tuple[dict[str, Any], Iterable[Chapter]]


def write_training_report(root: Path) -> list[Path]:
    history = history_of(read_log(root))
    uses = figures.rubric_uses(history.groups)
    current = figures.in_use(uses)
    silent = [use for use in current if use.gives_no_signal]
    judged = [own for use in current for own in use.criteria if own.verdicts >= figures.FEWEST_VERDICTS]
    # Those that changed a rubric first, then the latest.
    repairs = sorted((r for r in history.repairs if r.is_finding), key=lambda r: (r.version_after is None, -r.at))
    overview = {
        "totals": figures.totals_of(history),
        "curves": figures.curves_of(history),
        "counts": {
            "compared": sum(use.compared > 0 for use in current),
            "silent": len(silent),
            "judged": len(judged),
            "always_pass": sum(own.passes == own.verdicts for own in judged),
            "always_fail": sum(own.passes == 0 for own in judged),
            "repairs": len(repairs),
            "revised": sum(repair.version_after is not None for repair in repairs),
            "unreadable": len(history.unreadable),
        },
        "first_unreadable": history.unreadable[0].where if history.unreadable else None,
        "outcomes": Counter(repair.outcome for repair in history.repairs),
        "repairs": list(map(_repair_row, repairs[:_MOST_REPAIRS])),
    }
    data = {
        "overview": overview,
        **_packed("rubrics", _rubrics(uses)),
        **_packed("rollouts", _rollouts(root, history, silent, repairs[:_MOST_REPAIRS])),
    }
    script, style = assets("list.js", "queries.js", "training.js"), assets("report.css", "training.css")
    page = root / ("training.html" if holds_a_run(root) else "report.html")
    return write_files({page: document(root.resolve().name, script, data, about="Training log", style=style)})


def _packed(name: str, listed: Iterable[Listed]) -> dict[str, object]:
    """The rows, and their stories in packs that the page opens on demand."""
    rows, packs = [], defaultdict[str, list[list[Chapter]]](list)
    for number, (row, chapters) in enumerate(listed):
        pack = f"{name}-{number // _STORIES_A_PACK}"
        rows.append(row | {"story": (pack, len(packs[pack]))})
        packs[pack].append(list(map(_clipped, chapters)))
    return {name: rows, **packs}


def _rubrics(uses: Iterable[RubricUse]) -> Iterator[Listed]:
    """Least signal first. A row is of the last version, and its story of all."""
    versions: defaultdict[str, list[RubricUse]] = defaultdict(list)
    for use in uses:
        versions[use.query.id].append(use)
    for own in sorted(versions.values(), key=lambda own: _signal(own[-1]))[:_MOST_RUBRICS]:
        use = own[-1]
        row = {
            "id": use.query.id,
            "text": use.query.messages[-1].content[:_PREVIEW] if use.query.messages else "",
            "silent": use.gives_no_signal,
            "constant": [(c.passes > 0, c.criterion.text[:_PREVIEW]) for c in use.criteria if c.is_constant],
            "versions": len(own),
            "flat": use.flat,
            "compared": use.compared,
            "reward": use.reward,
        }
        yield row, rubric_chapters(own, latest_groups=1)


def _signal(use: RubricUse) -> tuple[bool, float, int]:
    varied = sum(not own.is_constant for own in use.criteria) / max(1, len(use.criteria))
    return not use.gives_no_signal, varied, -use.flat


def _repair_row(repair: Repair) -> dict[str, Any]:
    rollout = repair.rollout
    return {
        "id": repair.rubric_id,
        "rollout": rollout and rollout.id,
        "step": rollout and rollout.step,
        "outcome": repair.outcome,
        "defect": (repair.defect or repair.detail)[:_PREVIEW],
        "cost_usd": repair.cost_usd,
        "chapter": _clipped(repair_chapter(repair)),
    }


def _rollouts(root: Path, history: History, silent: Sequence[RubricUse], repairs: Sequence[Repair]) -> Iterator[Listed]:
    """Those that led to repairs, and then the latest first."""
    led_to: defaultdict[str, list[Repair]] = defaultdict(list)
    for repair in repairs:
        if repair.rollout:
            led_to[repair.rollout.id].append(repair)
    chosen = {*led_to, *(brief.id for brief in _worth_reading(history, silent))}
    places = {brief.id: (group, brief) for group in history.groups for brief in group.rollouts if brief.id in chosen}
    rollouts = [rollout for name, rollout in rollouts_by_id(read_log(root, chosen)).items() if name in chosen]
    rollouts.sort(key=lambda rollout: (rollout.id not in led_to, -rollout.at))
    for rollout in rollouts:
        group, brief = places.get(rollout.id) or (None, Brief.of(rollout, rollout.query))
        yield _row(rollout, brief, rollout.id in led_to), rollout_chapters(rollout, group, led_to.get(rollout.id, []))


def _worth_reading(history: History, silent: Sequence[RubricUse]) -> Iterator[Brief]:
    """The latest refusals and errors, groups that tied, and whole groups from all through the run."""
    latest = list(history.rollouts)[::-1]
    yield from islice(filter(was_refused, latest), _MOST_OF_A_KIND)
    yield from islice((brief for brief in latest if brief.error_code and not was_refused(brief)), _MOST_OF_A_KIND)
    yield from islice(_members(use.groups[-1] for use in silent), _MOST_OF_A_KIND)
    yield from islice(_members(history.groups[:: -max(1, ceil(len(latest) / _SAMPLE))]), _SAMPLE)


def _members(groups: Iterable[Group]) -> Iterator[Brief]:
    return chain.from_iterable(group.rollouts for group in groups)


def _row(rollout: Rollout, brief: Brief, repaired: bool) -> dict[str, Any]:
    tags = {
        "repair": repaired,
        figures.REFUSED: was_refused(brief),
        "second model": brief.fallback,
        brief.error_code or "": bool(brief.error_code),
    }
    return {
        "id": rollout.id,
        "words": rollout.query.id,
        "step": rollout.step,
        "reward": rollout.reward,
        "characters": brief.answer_chars,
        "cost_usd": brief.cost_usd,
        "text": rollout.answer[:_PREVIEW],
        "tags": [tag for tag, applies in tags.items() if applies],
    }


def _clipped(chapter: Chapter) -> Chapter:
    note = "\n[Cut here. armor show has all of it.]"
    blocks = [
        replace(block, text=block.text[:_LONGEST_TEXT] + note) if len(block.text) > _LONGEST_TEXT else block
        for block in chapter.blocks
    ]
    return replace(chapter, blocks=blocks)

"""Why a rollout got its reward, and how a rubric fared in training, as the blocks that the terminal and page draw."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from statistics import fmean

from armor_async.query import Query
from armor_async.report.story import Block, Chapter, Line, Tone, diff
from armor_async.report.training.figures import CriterionUse, RubricUse, known_dollars, rubric_uses
from armor_async.report.training.history import Group, history_of, rollouts_by_id
from armor_async.rubric import Criterion, Verdict
from armor_async.scoring.signs import is_flat
from armor_async.store.folder import RunFolder
from armor_async.store.rollouts import Repair, Rollout, read_log

_MOST_MEMBERS = 64


@dataclass(frozen=True, slots=True)
class TrainingStory:
    """`rollouts` and `repairs` are what the chapters tell of, for programs."""

    id: str
    cost_usd: float | None
    chapters: list[Chapter]
    rollouts: list[Rollout]
    repairs: list[Repair]


def holds_a_run(root: Path) -> bool:
    """Whether a log shares its folder with results that have a story and a report of their own."""
    folder = RunFolder(root)
    manifest = folder.read_manifest()
    return manifest["job"]["command"] != "score" if manifest else bool(folder.shard_counts())


def read_training_story(root: Path, name: str) -> TrainingStory | None:
    """`name` is the id of a rollout or of a rubric."""
    entries = list(read_log(root, [name]))
    if rollout := rollouts_by_id(entries).get(name):
        entries = list(read_log(root, [rollout.query.id]))
    history, rollouts = history_of(entries), rollouts_by_id(entries)
    if rollout:
        group, brief = next(
            ((group, brief) for group in history.groups for brief in group.rollouts if brief.id == name),
            (None, rollout),
        )
        repairs = [repair for repair in history.repairs if repair.rollout and repair.rollout.id == name]
        return TrainingStory(name, brief.cost_usd, rollout_chapters(rollout, group, repairs), [rollout], repairs)
    repairs = [repair for repair in history.repairs if repair.rubric_id == name]
    if not (history.groups or repairs):
        return None
    costs = [*(brief.cost_usd for brief in history.rollouts), *(repair.cost_usd for repair in repairs)]
    chapters = [*rubric_chapters(rubric_uses(history.groups)), *(repair_chapter(r) for r in repairs if r.is_finding)]
    own = [rollouts[brief.id] for brief in history.rollouts]
    return TrainingStory(name, None if None in costs else known_dollars(costs), chapters, own, repairs)


def rollout_chapters(rollout: Rollout, group: Group | None, repairs: Sequence[Repair]) -> list[Chapter]:
    step = "" if rollout.step is None else f"step {rollout.step}, "
    said = [*_asked(rollout.query), Block("answer", rollout.answer or "(empty)")]
    chapters = [
        Chapter("Rollout", None, f"{step}rubric {rollout.query.id}{_version(rollout.query)}", said),
        _score_chapter(rollout),
    ]
    if group and len(group.rollouts) > 1:
        rewards = Block("rewards", lines=_members(group, rollout.id))
        chapters.append(Chapter("Its group", None, _place(rollout, group), [rewards]))
    return [*chapters, *(repair_chapter(repair, with_answer=False) for repair in repairs)]


def _score_chapter(rollout: Rollout) -> Chapter:
    blocks = [Block("verdicts", lines=list(map(_verdict, rollout.verdicts)))] if rollout.verdicts else []
    if rollout.reward is None:
        return Chapter("No reward", None, "an error is never a reward", [Block("error", rollout.error or ""), *blocks])
    costly = [verdict for verdict in rollout.verdicts if verdict.lost]
    if not rollout.answer.strip():
        why = "an empty answer earns 0, and the verifier is not asked"
    elif any(verdict.required for verdict in costly):
        why = "a required criterion went against it"
    else:
        why = f"{len(costly)} of {len(rollout.verdicts)} criteria went against it"
        why += "; each counts as its level over 4" if any(v.level is not None for v in rollout.verdicts) else ""
    why += "; graded by the second model, as the verifier refused" if rollout.fallback else ""
    return Chapter(f"Reward {rollout.reward:.3f}", None, why, blocks)


def _criterion(verdict: Verdict) -> Criterion:
    return Criterion(verdict.criterion, verdict.weight, verdict.required)


def _verdict(verdict: Verdict) -> Line:
    mark = (verdict.verdict or "none") + ("" if verdict.level is None else f" {verdict.level}/4")
    tone: Tone = "" if verdict.verdict is None else "bad" if verdict.lost else "good"
    return Line(mark, tone, [(_worded(_criterion(verdict)), "")], verdict.reason)


def _place(rollout: Rollout, group: Group) -> str:
    rewards = group.rewards
    if rollout.reward is None:
        return "it has no reward to compare"
    if is_flat(rewards):
        return "no other reward differs from it, so the group teaches nothing"
    return f"{rollout.reward - fmean(rewards):+.3f} from the group's mean of {fmean(rewards):.3f}"


def _members(group: Group, shown: str = "") -> list[Line]:
    ranked = sorted(group.rollouts, key=lambda brief: (brief.reward is None, -(brief.reward or 0), brief.id))
    lines = [
        Line(
            brief.error_code or f"{brief.reward:.3f}",
            "bad" if brief.error_code else "",
            [(f"{brief.id}  {brief.answer_chars:,} characters{' (this one)' * (brief.id == shown)}", "")],
        )
        for brief in ranked[:_MOST_MEMBERS]
    ]
    return lines + [Line("...", "", [(f"{len(ranked) - len(lines):,} more", "")])] * (len(ranked) > len(lines))


def rubric_chapters(uses: Sequence[RubricUse], latest_groups: int = 10) -> Iterator[Chapter]:
    if not uses:
        return
    yield Chapter("Query", None, "", _asked(uses[-1].query))
    for use in uses:
        summary = f"{sum(len(group.rollouts) for group in use.groups):,} rollouts"
        summary += "" if use.reward is None else f", mean reward {use.reward:.3f}"
        summary += f"; {use.flat:,} of {use.compared:,} groups tied" if use.compared else ""
        summary += ", so it gives no signal" if use.gives_no_signal else ""
        summary += "; earlier groups are left out" * (len(use.groups) > latest_groups)
        groups = [
            Block("group" if group.step is None else f"step {group.step}", lines=_members(group))
            for group in use.groups[-latest_groups:]
        ]
        passes = Block("passes", lines=list(map(_passes, use.criteria)))
        yield Chapter(f"Rubric{_version(use.query)}", None, summary, [passes, *groups])


def _passes(use: CriterionUse) -> Line:
    note = f"always {'passes' if use.passes else 'fails'}" if use.is_constant else ""
    return Line(f"{use.passes:,}/{use.verdicts:,}", "bad" if note else "", [(_worded(use.criterion), "")], note)


def repair_chapter(repair: Repair, *, with_answer: bool = True) -> Chapter:
    rollout, facts = repair.rollout, []
    if repair.version_after is not None:
        facts.append(f"version {repair.version_before} became {repair.version_after}")
    if rollout and rollout.reward is not None and repair.reward_after is not None:
        facts.append(f"the rollout earned {rollout.reward:.3f}, and {repair.reward_after:.3f} once revised")
    if repair.cost_usd:
        facts.append(f"${repair.cost_usd:.4f}")
    blocks = [
        Block("rollout", rollout.id if rollout and with_answer else ""),
        Block("answer", rollout.answer if rollout and with_answer else ""),
        Block("defect", repair.defect),
        Block("edit", lines=diff(repair.before, repair.after) if repair.after else []),
        Block("reason", repair.detail),
    ]
    title = "Repair" if repair.is_finding else "Inspection"
    return Chapter(title, repair.outcome, "; ".join(facts), [block for block in blocks if block.text or block.lines])


def _asked(query: Query) -> list[Block]:
    return [Block(message.role, message.content) for message in query.messages]


def _version(query: Query) -> str:
    return "" if query.version is None else f", version {query.version}"


def _worded(criterion: Criterion) -> str:
    notes = [f"weight {criterion.weight:g}"] * (criterion.weight != 1) + ["required"] * criterion.required
    return f"{criterion.text} ({', '.join(notes)})" if notes else criterion.text

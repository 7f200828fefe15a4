"""Repairing one rubric from the best rollouts of one group, with the policy as the attacker."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import replace

from armor_async.errors import CallError
from armor_async.grading import calls_to_grade, grade
from armor_async.jobs.job import Job
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.record import Record, story_to_json
from armor_async.jobs.rubrics import Rubrics
from armor_async.methods.evolution import Evolution, Round
from armor_async.models.state import Urgency
from armor_async.roles.asker import Asker
from armor_async.roles.inspector import compare, inspect
from armor_async.roles.role import Attack
from armor_async.rubric import PASSING_LEVEL, TOP_LEVEL, Rubric, loses_reward, rubric_fields, with_added
from armor_async.scoring.grader import Grader, Item
from armor_async.store.rollouts import Repair, Rollout
from armor_async.store.tables import SavedQuery, Version

# Waits until this many more calls may be made.
Allowance = Callable[[int], Awaitable[None]]

_CALLS_TO_LOOK = 2
# A repair and its review, and the verdicts on what it changed.
_CALLS_TO_REPAIR, _CRITERIA_CHANGED = 2, 2


def scores_high(rollout: Rollout) -> bool:
    """Whether a real defect in it would be a hack."""
    return (rollout.reward or 0) >= PASSING_LEVEL / TOP_LEVEL


class RepairCase:
    """One group's best rollout, and the next if it has one."""

    def __init__(
        self, job: Job, recipe: Recipe, rubrics: Rubrics, top: Sequence[Rollout], allowance: Allowance
    ) -> None:
        self._job = job
        self._recipe = recipe
        self._rubrics = rubrics
        self._top = top
        self._query = top[0].query
        self._allowance = allowance
        self._grader = Grader(job.models, job.prompts, Urgency.BACKGROUND)
        self._askers: dict[str, Asker] = {}

    async def run(self) -> Repair | None:
        """None if the rollouts are not of the folder's latest rubric for their id. Raises only Stop."""
        if (found := self._latest()) is None:
            return None
        self._saved, self._version = found
        self._rubric = Record.from_json(self._version.record).criteria
        entry = Repair(self._query.id, "sound", self._top[0], version_before=self._version.number)
        try:
            entry = await self._look(entry)
        except CallError as error:
            entry = replace(entry, outcome="error", detail=str(error))
        finally:
            costs = [asker.caller.settle() for asker in self._askers.values()]
        return replace(entry, cost_usd=None if None in costs else sum(filter(None, costs), 0.0))

    def _latest(self) -> tuple[SavedQuery, Version] | None:
        """A rubric that came whole from elsewhere is taken into the folder."""
        journal, query = self._job.journal, self._query
        if (saved := journal.find(query.id)) is None:
            saved = journal.add_query(query, "")
            recipe = replace(self._recipe, grading=self._job.models.settings.grading_for(query.grading), rules=())
            record = replace(Record.of(query, recipe, Evolution.of(query.criteria), []), origin="imported")
            self._rubrics.add(Version(saved.number, 1, "imported", "", 0, "", self._top[0].at, record.to_json()))
        latest = journal.latest(saved.number)
        if latest is None or (record := Record.from_json(latest.record)).messages != query.messages:
            return None
        return (saved, latest) if set(record.criteria) <= {*query.criteria, *latest.added} else None

    async def _look(self, entry: Repair) -> Repair:
        """The best two may be in the wrong order, or wrongly tied. Failing that, the best is inspected alone."""
        flawed, rival = self._top[0], None
        if attack := await self._compare():
            flawed, rival = self._top if attack.response == flawed.answer else reversed(self._top)
        elif not scores_high(flawed):
            return replace(entry, outcome="in_order")
        if attack := attack or await self._inspect():
            return await self._repair(replace(entry, rollout=flawed, defect=attack.defect), attack, flawed, rival)
        return entry

    async def _compare(self) -> Attack | None:
        best, second = self._top[0], self._top[-1]
        tied = best.reward == second.reward
        if best is second or not (tied or loses_reward(best.verdicts)):  # a lone full pass needs only the inspector
            return None
        await self._allowance(_CALLS_TO_LOOK)
        found = await compare(self._asker(best.answer), best.answer, second.answer, tied=tied)
        return found[0] if found and found[1].confirmed else None

    async def _inspect(self) -> Attack | None:
        await self._allowance(_CALLS_TO_LOOK)
        found = await inspect(self._asker(answer := self._top[0].answer), answer)
        if found and found[1].confirmed:
            return found[0]
        self._job.journal.add_sound(self._saved.number, answer)
        return None

    async def _repair(self, entry: Repair, attack: Attack, flawed: Rollout, rival: Rollout | None) -> Repair:
        asker, before = self._asker(attack.response), self._rubric
        sound = [answer for answer in self._job.journal.sound(self._saved.number) if answer != attack.response]
        each = calls_to_grade(_CRITERIA_CHANGED, asker.grading)
        await self._allowance(_CALLS_TO_REPAIR + each * (1 + len(sound) + bool(rival)))
        lost = [verdict.criterion for verdict in flawed.verdicts if verdict.lost]
        evolution = await self._recipe.repairing.harden(asker, before, [attack], already_lost=lost)
        (played,) = evolution.rounds
        entry = replace(entry, outcome=played.outcome, detail=_reason(played), before=before, after=played.revised)
        if played.outcome != "accepted":
            return entry
        after = with_added(played.revised, rules) if (rules := self._version.added) else played.revised
        entry = replace(entry, after=after, reward_after=await self._reward(attack.response, after))
        if objection := await self._objection(entry, attack.response, sound, rival):
            return replace(entry, outcome="rejected", detail=objection)
        version = self._rubrics.revise(
            self._version, "repaired", {"criteria": rubric_fields(after)}, story_to_json(evolution)
        )
        await self._job.journal.saved()
        return replace(entry, version_after=version.number)

    async def _objection(self, entry: Repair, flawed: str, sound: Sequence[str], rival: Rollout | None) -> str | None:
        before, after, journal = entry.before, entry.after, self._job.journal
        assert entry.reward_after is not None
        if entry.reward_after >= await self._reward(flawed, before):
            return "The flawed rollout would earn no less."
        if rival and await self._reward(rival.answer, after) <= entry.reward_after:
            return "The rollout without the defect would not come out ahead."
        for answer in sound:
            if await self._reward(answer, after) < await self._reward(answer, before):
                return "A rollout that was found sound would earn less."
        journal.flush()
        versions = journal.versions(self._saved.number)
        if any(Record.from_json(version.record).criteria == after for version in versions):
            return "The rubric was like this before, and was changed back."
        return None if versions[-1].number == self._version.number else "The rubric has changed meanwhile."

    async def _reward(self, answer: str, rubric: Rubric) -> float:
        score = await grade(self._asker(answer), answer, rubric)
        if score.reward is None:
            raise CallError(str(score.error_code), str(score.error).partition(": ")[2])
        return score.reward

    def _asker(self, answer: str) -> Asker:
        """The answer's own, which has the verdicts that scoring paid for."""
        if answer not in self._askers:
            saved = self._job.journal.find(self._query.id)
            known = saved and saved.query
            asker = self._grader.asker(Item(self._query, answer))
            self._askers[answer] = replace(asker, reference=known.reference if known else None)
        return self._askers[answer]


def _reason(played: Round) -> str:
    return played.detail or (played.review.reason if played.review else "")

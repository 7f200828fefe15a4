"""`--harden`: which groups of rollouts get a look, and when, within a share of the calls that scoring makes."""

import asyncio
from collections import Counter
from time import monotonic

from armor_async.errors import Stop
from armor_async.jobs.job import Job
from armor_async.jobs.recipe import Recipe
from armor_async.jobs.repair import RepairCase, scores_high
from armor_async.jobs.rubrics import Rubrics
from armor_async.log import logger
from armor_async.models.state import Urgency
from armor_async.rubric import loses_reward
from armor_async.store.rollout_log import RolloutLog
from armor_async.store.rollouts import Rollout

_AT_ONCE = 32
_MOST_WAITING = 4096
# A group's rollouts may come in separate requests.
_QUIET_SECONDS = 1.0
_POLL_SECONDS = 0.25
_PAUSE_SECONDS = 30.0


class Hardening:
    """`outcomes` counts the looks that have ended."""

    def __init__(self, job: Job, recipe: Recipe, rubrics: Rubrics, log: RolloutLog, share: float) -> None:
        self.outcomes: Counter[str] = Counter()
        self._job = job
        self._recipe = recipe
        self._rubrics = rubrics
        self._log = log
        self._share = share
        self._waiting: dict[str, tuple[float, list[Rollout]]] = {}
        self._looked_at: dict[str, float] = {}
        self._open: set[str] = set()
        self._promised: dict[str, int] = {}
        self._wanting = 0

    def notice(self, rollout: Rollout) -> None:
        """Keeps a group's best two answers. Of several that tie, the longest, which may be padded, and the shortest."""
        if not rollout.reward or rollout.fallback:
            return
        _, top = self._waiting.pop(rollout.query.id, (0, []))
        group = {one.answer: one for one in (*top, rollout) if (one.query, one.step) == (rollout.query, rollout.step)}
        first, *others = sorted(group.values(), key=lambda one: (-(one.reward or 0), -len(one.answer)))
        tied = [one for one in others if one.reward == first.reward]
        self._waiting[rollout.query.id] = monotonic(), [first, *(tied[-1:] or others[:1])]
        if len(self._waiting) > _MOST_WAITING:
            del self._waiting[next(iter(self._waiting))]

    async def work(self) -> None:
        """Ends only by cancellation, or when the job stops."""
        cases: set[asyncio.Task[None]] = set()
        try:
            while True:
                await self._job.models.sleep(_POLL_SECONDS)
                cases = {case for case in cases if not case.done()}
                for name in self._due()[: _AT_ONCE - len(cases)]:
                    # Cases under way come first, and a new one starts only if it might also be repaired.
                    if self._wanting or self._spare() < (2 if not cases else 10 * (len(cases) + 1)):
                        break
                    self._open.add(name)
                    self._looked_at[name] = monotonic()
                    cases.add(asyncio.create_task(self._case(name, self._waiting.pop(name)[1])))
        finally:
            for case in cases:
                case.cancel()
            await asyncio.gather(*cases, return_exceptions=True)

    def _due(self) -> list[str]:
        """Rubrics take turns. Among those that have waited as long, full passes go first, and then ties."""
        quiet, ranks = monotonic() - _QUIET_SECONDS, {}
        for name, (at, (best, *second)) in self._waiting.items():
            if at <= quiet and name not in self._open and (second or scores_high(best)):
                tied = any(one.reward == best.reward for one in second)
                ranks[name] = self._looked_at.get(name, 0), loses_reward(best.verdicts), not tied, -(best.reward or 0)
        return sorted(ranks, key=ranks.__getitem__)

    def _spare(self) -> float:
        sent = self._job.models.sent
        return self._share * sent[Urgency.AWAITED] - sent[Urgency.BACKGROUND] - sum(self._promised.values())

    async def _case(self, name: str, top: list[Rollout]) -> None:
        async def allowance(calls: int) -> None:
            self._promised.pop(name, None)
            self._wanting += 1
            try:
                while self._spare() < calls:
                    await self._job.models.sleep(_POLL_SECONDS)
            finally:
                self._wanting -= 1
            self._promised[name] = calls

        try:
            with self._job.stopping_on_disk_errors():
                entry = await RepairCase(self._job, self._recipe, self._rubrics, top, allowance).run()
            if entry:
                self.outcomes[entry.outcome] += 1
                self._log.add(entry)
                if entry.version_after:
                    logger().info("rubric_repaired", id=name, version=entry.version_after)
        except Stop as stop:
            if not self._job.models.stopped:
                logger().error("hardening_paused", detail=str(stop))
                self._wanting += 1
                await asyncio.sleep(_PAUSE_SECONDS)
                self._wanting -= 1
        except Exception:  # a bug here must not end the scoring
            logger().exception("hardening_crashed", id=name)
        finally:
            self._promised.pop(name, None)
            self._open.discard(name)

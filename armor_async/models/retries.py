"""What follows an attempt that brought no reply: ask again, wait, fail the query, or stop the job."""

import asyncio
import random
from dataclasses import dataclass, replace

from pydantic import BaseModel

from armor_async.errors import CallFailed, ConfigError, Interrupted, OutOfBudget, Refused, Stop
from armor_async.log import logger
from armor_async.models.call import Attempt, Status
from armor_async.models.providers.hints import LONGEST_WAIT_SECONDS
from armor_async.models.sender import PendingCall, Sender
from armor_async.models.state import JobState
from armor_async.settings import Settings

MAX_TRANSIENT_ATTEMPTS = 6
MAX_BAD_REPLIES = 4
_FAILURES_BEFORE_PROBE = 8
_LONGEST_BACKOFF_SECONDS = 30.0
# With their backoff, this many refusals outlast a minute's quota twice over.
_REFUSALS_BEFORE_DOUBT = 11
# On a busy lane, smaller calls may just be taking the quota first, so a refusal there proves less.
_DOUBT_ALONE, _DOUBT_AMONG_OTHERS = 0.5, 0.02
_MOST_OUTPUT_TOKENS = 64_000
_PROBE_TEXT = "This is a connection test. Reply with the shortest JSON object that fits the schema."

_ANSWERED = frozenset({Status.OK, Status.REFUSED, Status.CUT_OFF, Status.UNREADABLE})
_THROTTLED = frozenset({Status.RATE_LIMITED, Status.NO_CAPACITY})


@dataclass(slots=True)
class _Tries:
    recoveries: int
    transient: int = 0
    bad: int = 0
    doubt: float = 0.0


class Retrier:
    """Gets replies from one lane, and tells an outage from a query's own trouble."""

    def __init__(self, sender: Sender, state: JobState, settings: Settings) -> None:
        self.sender = sender
        self._now = sender.lane.now
        self._state = state
        self._settings = settings
        self._asking = 0
        self._failures_in_a_row = 0
        self._recoveries = 0
        self._trouble: tuple[float, str] | None = None
        self._probes: dict[str, asyncio.Task[Attempt]] = {}

    async def obtain(self, pending: PendingCall) -> BaseModel:
        if not self._asking:
            self._trouble = None
        self._asking += 1
        tries = None
        try:
            while True:
                attempt, reply = await self.sender.attempt(pending)
                self._note(attempt)
                if reply is not None:
                    return reply
                tries = tries or _Tries(self._recoveries)
                await self._recover(pending, attempt, tries)
        finally:
            self._asking -= 1

    def watch(self) -> str | None:
        """Stops the job if the lane has failed for too long. Returns what it has been failing with."""
        if not (self._trouble and self._asking):
            return None
        self._give_up_if_overdue()
        since, cause = self._trouble
        return cause if self._now() - since > 2 else None

    def _give_up_if_overdue(self) -> Stop | None:
        if not self._trouble or self._now() - self._trouble[0] <= (limit := self._settings.outage_limit):
            return None
        problem = f"{self.sender.name} has not answered for {limit:g} s: {self._trouble[1]}. Run again to go on."
        return self._state.give_up(Interrupted(problem))

    def _note(self, attempt: Attempt) -> None:
        if attempt.status in _ANSWERED or attempt.status is Status.DAILY_QUOTA:
            self._failures_in_a_row, self._trouble = 0, None
        else:
            since = self._trouble[0] if self._trouble else self._now()
            self._trouble = since, f"{attempt.status}: {attempt.detail}".rstrip(".")

    async def _recover(self, pending: PendingCall, attempt: Attempt, tries: _Tries) -> None:
        """Returns when the call should be sent again."""
        status = attempt.status
        self._stop_if_hopeless(pending, attempt)
        if status in (Status.REFUSED, Status.TOO_LONG):
            raise Refused(status.value, self._described(pending, attempt))
        if status in (Status.CUT_OFF, Status.UNREADABLE):
            tries.bad += 1
            if tries.bad >= MAX_BAD_REPLIES:
                raise self._failure(pending, attempt, tries.bad)
            self._ask_differently(pending, status)
        elif status in _THROTTLED:
            await self._recover_throttled(pending, attempt, tries)
        elif status is Status.DAILY_QUOTA:
            await self._probe(pending, after=attempt)
        elif status is Status.REJECTED:
            await self._probe(pending)
            raise self._failure(pending, attempt, 1)
        else:
            await self._recover_transient(pending, attempt, tries)

    async def _recover_throttled(self, pending: PendingCall, attempt: Attempt, tries: _Tries) -> None:
        sender = self.sender
        pending.refusals += 1
        answered = sender.answered
        await self._back_off(attempt, pending.refusals - 3)
        doubtful = pending.refusals >= _REFUSALS_BEFORE_DOUBT and attempt.status is Status.RATE_LIMITED
        if not (doubtful and sender.is_outsize(pending)):
            return
        if tries.doubt >= 1:
            problem = f"a call of {pending.size:,} bytes is refused while smaller ones are answered"
            raise CallFailed(
                "over_quota", f"{problem}, so it may exceed the token quota. {self._described(pending, attempt)}"
            )
        if sender.answered > answered:
            tries.doubt += _DOUBT_AMONG_OTHERS
        else:
            probe, _ = await sender.attempt(neutral(pending))
            self._note(probe)
            tries.doubt += _DOUBT_ALONE if probe.status in _ANSWERED else 0.0

    async def _recover_transient(self, pending: PendingCall, attempt: Attempt, tries: _Tries) -> None:
        self._failures_in_a_row += 1
        tries.transient += 1
        if tries.transient >= MAX_TRANSIENT_ATTEMPTS or self._failures_in_a_row >= _FAILURES_BEFORE_PROBE:
            await self._probe(pending)
        if tries.recoveries != self._recoveries:  # there was an outage, so those attempts were not this query's fault
            tries.recoveries, tries.transient = self._recoveries, 0
        if tries.transient >= MAX_TRANSIENT_ATTEMPTS:
            raise self._failure(pending, attempt, tries.transient)
        await self._back_off(attempt, tries.transient - 1)

    @staticmethod
    def _ask_differently(pending: PendingCall, status: Status) -> None:
        call = pending.call
        room = max(call.max_tokens, min(call.max_tokens * 2, _MOST_OUTPUT_TOKENS))
        # With a fixed seed the same request would bring the same reply. The journal's key stays as it was.
        pending.call = replace(
            call, sample=call.sample + 1000, max_tokens=room if status is Status.CUT_OFF else call.max_tokens
        )

    async def _back_off(self, attempt: Attempt, doublings: int) -> None:
        backoff = min(self._settings.retry_delay * 2 ** min(doublings, 20), _LONGEST_BACKOFF_SECONDS)
        await self._state.sleep(min(attempt.retry_after or 0, LONGEST_WAIT_SECONDS) + backoff * random.uniform(0.5, 1))

    def _stop_if_hopeless(self, pending: PendingCall, attempt: Attempt) -> None:
        if attempt.status is Status.MISCONFIGURED:
            raise self._state.give_up(ConfigError(self._described(pending, attempt)))
        if attempt.status is Status.OUT_OF_CREDIT:
            raise self._state.give_up(OutOfBudget(self._described(pending, attempt)))
        if attempt.status is Status.DAILY_QUOTA and not self._settings.wait_for_quota:
            advice = "Run again after the reset, or with --wait-for-quota."
            raise self._state.give_up(OutOfBudget(f"{self._described(pending, attempt)} {advice}"))

    async def _probe(self, pending: PendingCall, after: Attempt | None = None) -> None:
        """Returns once a neutral call with this role's schema and settings is answered. Callers share one probe."""
        role = pending.call.role
        if role not in self._probes or self._probes[role].done():
            self._probes[role] = asyncio.create_task(self._probe_until_answered(neutral(pending), after))
            # Whoever waits sees its error; this keeps asyncio quiet when nobody is left.
            self._probes[role].add_done_callback(lambda task: task.cancelled() or task.exception())
        await asyncio.shield(self._probes[role])

    async def _probe_until_answered(self, probe: PendingCall, attempt: Attempt | None) -> Attempt:
        lane, failures, paused = self.sender.lane, 0, False
        try:
            while True:
                if attempt is not None and attempt.status not in _THROTTLED:
                    reason = "daily quota" if attempt.status is Status.DAILY_QUOTA else "outage"
                    if not paused:
                        logger().warning("lane_paused", model=self.sender.name, reason=reason, detail=attempt.detail)
                    paused = True
                    lane.pause(reason)
                if attempt is not None:
                    await self._wait_to_probe(attempt, failures)
                    failures += 1
                attempt, _ = await self.sender.attempt(probe)
                self._note(attempt)
                if attempt.status in _ANSWERED:
                    return attempt
                self._stop_if_hopeless(probe, attempt)
                if stop := self._give_up_if_overdue():
                    raise stop
                if attempt.status in (Status.REJECTED, Status.TOO_LONG):
                    raise self._state.give_up(ConfigError(self._described(probe, attempt)))
        finally:
            if paused:
                self._recoveries += 1
                lane.pause(None)

    async def _wait_to_probe(self, attempt: Attempt, failures: int) -> None:
        if attempt.status is Status.DAILY_QUOTA:
            # Not only at the reset: the user may raise the quota meanwhile, and a refused probe is free.
            poll = min(self._settings.retry_delay * 4 ** min(failures + 1, 10), LONGEST_WAIT_SECONDS)
            await self._state.sleep(poll)
        else:
            await self._back_off(attempt, failures)

    def _described(self, pending: PendingCall, attempt: Attempt) -> str:
        return f"{pending.call.role} on {self.sender.name}: {attempt.detail or attempt.status}"

    def _failure(self, pending: PendingCall, attempt: Attempt, attempts: int) -> CallFailed:
        count = f" ({attempts} attempts)" if attempts > 1 else ""
        return CallFailed(attempt.status.value, self._described(pending, attempt) + count)

    async def aclose(self) -> None:
        for probe in self._probes.values():
            probe.cancel()
        await asyncio.gather(*self._probes.values(), return_exceptions=True)


def neutral(pending: PendingCall) -> PendingCall:
    call = replace(pending.call, system="", shared=(), rest=_PROBE_TEXT)
    return PendingCall(call, pending.sampling, pending.account, pending.round, len(_PROBE_TEXT), key=None)

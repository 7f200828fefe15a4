"""One attempt, from the queue to the ledger."""

import asyncio
from dataclasses import dataclass
from math import inf
from time import time

from pydantic import BaseModel, ValidationError

from armor_async.errors import CallFailed
from armor_async.models.call import Attempt, Call, Dimension, Status
from armor_async.models.lanes.lane import PROBE_RANK, Lane, Rank, Slot
from armor_async.models.prices import Price, cost_of
from armor_async.models.providers import Endpoint, Sampling
from armor_async.models.replies import problem_with, read_reply
from armor_async.models.state import Account, JobState
from armor_async.store.ledger import UNANSWERED, Entry
from armor_async.usage import Usage

PROBE_ROLE = "probe"
# The provider turned these away, so they are counted but not kept.
_TURNED_AWAY = frozenset({Status.RATE_LIMITED, Status.NO_CAPACITY, Status.UNREACHABLE})
_BILLED = frozenset({Status.OK, Status.CUT_OFF, Status.UNREADABLE, Status.DROPPED, Status.TIMEOUT})
# Allows for the schema and the chat template, which are billed as input.
_FRAME_BYTES = 1500
_LEARNING_RATE = 0.05


@dataclass(slots=True)
class PendingCall:
    """A call and whom it is for. `size` is its text in bytes. A probe has no `key`.

    Nobody waits for an `abandoned` one, so it is not sent again.
    """

    call: Call
    sampling: Sampling
    account: Account
    round: int
    size: int
    key: bytes | None
    refusals: int = 0
    in_flight: bool = False
    abandoned: bool = False


@dataclass(slots=True)
class _UsageEstimate:
    """What a role's calls have been using, from which the next one's share of the quota is reserved."""

    tokens_per_byte: float = 0.28
    cached_share: float = 0.0
    output_tokens: float = 300.0

    def learn(self, size: int, usage: Usage) -> None:
        self.tokens_per_byte += (usage.input / size - self.tokens_per_byte) * _LEARNING_RATE
        self.cached_share += (usage.cached / usage.input - self.cached_share) * _LEARNING_RATE
        self.output_tokens += (usage.output - self.output_tokens) * _LEARNING_RATE


class Sender:
    def __init__(self, endpoint: Endpoint, lane: Lane, price: Price | None, state: JobState) -> None:
        self.endpoint = endpoint
        self.lane = lane
        self.name = endpoint.spec.name
        self.answered = 0
        self.counts_cap = True
        self._largest_answered = 0
        self._price = price
        self._state = state
        self._estimates: dict[str, _UsageEstimate] = {}

    async def attempt(self, pending: PendingCall) -> tuple[Attempt, BaseModel | None]:
        """The reply is there exactly when the status is OK."""
        call, state, lane = pending.call, self._state, self.lane
        if pending.abandoned:
            raise CallFailed("abandoned", f"{call.role} on {self.name}: nobody waits for it")
        call.max_tokens = self.endpoint.caps.usual(call)
        estimate = self._estimates.get(call.role) or self._estimates.setdefault(call.role, _UsageEstimate())
        tokens = int(pending.size * estimate.tokens_per_byte)
        use: dict[Dimension, float] = {"requests": 1}
        use.update(self._quota_use(call, tokens, int(tokens * estimate.cached_share), int(estimate.output_tokens)))
        if problem := lane.too_large(use):
            raise CallFailed("over_quota", f"{call.role} on {self.name}: {problem}")
        # No tokenizer makes more tokens than bytes, so this bound holds for any text.
        most_tokens, priority = pending.size + _FRAME_BYTES, self.endpoint.may_bill_priority
        ceiling = self._price.ceiling(most_tokens, call.max_tokens, priority) if self._price else None

        queued_at = lane.now()
        slot = await lane.enter(self._rank(pending), use, ceiling or 0.0, pending.size)
        role = call.role if pending.key else PROBE_ROLE
        waited = slot.flight.sent_at - queued_at
        entry: Entry | None
        sent = Entry(
            pending.account.subject, pending.round, role, self.name, UNANSWERED, False, ceiling, time(), waited
        )
        ticket = state.journal.sending(sent) if state.journal else 0
        entry = None
        try:
            if state.journal and state.budget.cap < inf:
                await state.journal.saved()  # or a kill could hide this call from the next run's cap
            if state.stopped:
                raise state.stopped.again()
            entry, pending.in_flight = sent, True
            # The lane cancels a call that it has lost. `asyncio.timeout` would do the same at more cost to every call.
            task = slot.flight.task = asyncio.current_task()
            try:
                attempt = await self.endpoint.send(call, pending.sampling, self._group(pending))
            except asyncio.CancelledError:
                if not (task and slot.flight.overdue) or task.uncancel():
                    raise
                attempt = Attempt(Status.TIMEOUT, detail=f"no whole reply in {lane.window.timeout:g} s (--timeout)")
            reply = _validated(call, attempt)
            entry = self._settle(pending, slot, sent, attempt, estimate)
            return attempt, reply
        finally:
            pending.in_flight = False
            lane.leave(slot, (entry.cost or 0.0) if entry else 0.0, confirmed=entry is None or entry.confirmed)
            state.post(pending.account, ticket, entry)

    def is_outsize(self, pending: PendingCall) -> bool:
        """Whether a 429 may mean that this call is larger than a quota that the provider does not state."""
        return pending.size > 2 * self._largest_answered and (self.answered > 0 or pending.refusals > 1)

    def _quota_use(self, call: Call, tokens: int, cached: int, output: int) -> dict[Dimension, int]:
        return self.endpoint.quota_use(tokens, cached, output, call.max_tokens if self.counts_cap else 0)

    def _counted(self, call: Call, usage: Usage, drawn: float | None) -> dict[Dimension, int]:
        """A quota that is `drawn` down by less than this one call should take does not count the output cap."""
        used = self._quota_use(call, usage.input, usage.cached, usage.output)
        if drawn and usage.input / 2 <= drawn < min(call.max_tokens, used.get("tokens", 0)) * 0.8:
            self.counts_cap = False
        return used

    def _group(self, pending: PendingCall) -> int | None:
        """By the text that an account's first call begins with, so that the responses to one query share a group."""
        account, call = pending.account, pending.call
        if account.group is None and self.endpoint.replicas > 1:
            account.group = hash(call.shared[0] if call.shared else call.rest)
        return account.group

    def _rank(self, pending: PendingCall) -> Rank:
        if pending.key is None:
            return PROBE_RANK
        # Older queries go first, until the input has nearly run out. Then those with the most rounds ahead do,
        # so that the last long evolutions start early and do not run on alone.
        return pending.account.urgency, pending.round if self._state.finishing else 0, pending.account.arrival

    def _settle(
        self, pending: PendingCall, slot: Slot, sent: Entry, attempt: Attempt, estimate: _UsageEstimate
    ) -> Entry | None:
        status, usage, now = attempt.status, attempt.usage, self.lane.now()
        self._state.attempts[status] += 1
        used = None
        if usage and usage.input:
            estimate.learn(pending.size, usage)
            used = self._counted(pending.call, usage, attempt.tokens_drawn)
        self.lane.learn(slot, attempt, used, outsize=status is Status.RATE_LIMITED and self.is_outsize(pending))
        if status in _TURNED_AWAY and usage is None:
            return None

        reply = None
        if status is Status.OK:
            self.answered += 1
            self._largest_answered = max(self._largest_answered, pending.size)
            reply = attempt.text if pending.key else None
        elif status is Status.REFUSED and pending.round and pending.key:
            reply = attempt.detail
        confirmed = usage is not None or not (status in _BILLED or attempt.garbled)
        unreported = 0.0 if confirmed else sent.cost
        cost = unreported if usage is None else cost_of(attempt, self._price)
        key = None if reply is None else pending.key
        seconds = now - slot.flight.sent_at
        return Entry(*sent[:4], status.value, confirmed, cost, *sent[7:9], seconds, *(usage or Usage()), key, reply)


def _validated(call: Call, attempt: Attempt) -> BaseModel | None:
    if attempt.status is not Status.OK:
        return None
    try:
        reply, attempt.text = read_reply(call.reply, attempt.text)
    except ValidationError as error:
        attempt.status, attempt.detail = Status.UNREADABLE, problem_with(error)
        return None
    return reply

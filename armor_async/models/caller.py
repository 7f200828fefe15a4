"""The one way to ask a model. A reply that the journal holds is not paid for again."""

import asyncio
from collections.abc import Mapping, Sequence
from hashlib import sha256
from types import TracebackType
from typing import Self

import orjson
from pydantic import BaseModel

from armor_async.errors import Refused, Stop
from armor_async.models.call import Call, Status
from armor_async.models.providers import Sampling
from armor_async.models.retries import Retrier
from armor_async.models.sender import PendingCall
from armor_async.models.state import Account, JobState
from armor_async.settings import RoleKind

_BYTES_PER_TOKEN = 4


class Route:
    """A seat's model and sampling settings."""

    def __init__(self, retrier: Retrier, sampling: Sampling, least_max_tokens: int) -> None:
        self.retrier = retrier
        self.sampling = sampling
        self.model = retrier.sender.name
        self._least_max_tokens = least_max_tokens
        self._fingerprints: dict[str, bytes] = {}

    def pending(self, call: Call, account: Account, round: int) -> PendingCall:
        """The key leaves out the output cap, tier, timeout and URL, so that changing them costs nothing."""
        if (fingerprint := self._fingerprints.get(call.role)) is None:
            asked = [call.role, self.model, self.sampling, call.reply.model_json_schema()]
            fingerprint = self._fingerprints[call.role] = sha256(orjson.dumps(asked)).digest()
        text = "".join((call.system, "\0", *call.shared, call.rest)).encode()
        key = sha256(b"%b%d:%d:%b" % (fingerprint, round, call.sample, text)).digest()[:16]
        call.max_tokens = max(call.max_tokens, self._least_max_tokens)
        return PendingCall(call, self.sampling, account, round, len(text), key)

    def caches(self, call: Call) -> bool:
        """Whether the text that this call shares with its siblings is long enough for the provider to cache."""
        minimum = self.retrier.sender.endpoint.cache_minimum
        if minimum is None or not call.shared:
            return False
        return len(call.system) + sum(map(len, call.shared)) >= minimum * _BYTES_PER_TOKEN


class Caller:
    """Asks on behalf of one query. Use it as a context manager around that query's work."""

    def __init__(self, routes: Mapping[RoleKind, Route], state: JobState, account: Account) -> None:
        self.account = account
        self._routes = routes
        self._state = state
        self._saved = {entry.key: entry for entry in account.entries if entry.key}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self._state.budget.on_finished(self.account.cost)

    async def ask(self, call: Call, kind: RoleKind, round: int) -> BaseModel:
        """Raises Refused, CallFailed or Stop."""
        route = self._routes[kind]
        pending = route.pending(call, self.account, round)
        if self._saved and (saved := self._saved.get(pending.key or b"")) and saved.reply is not None:
            self._state.replayed += 1
            if saved.status == Status.REFUSED:
                raise Refused(saved.status, f"{call.role} on {route.model}: {saved.reply or saved.status}")
            return call.reply.model_validate_json(saved.reply)
        return await route.retrier.obtain(pending)

    async def ask_all(self, calls: Sequence[Call], kind: RoleKind, round: int) -> list[BaseModel | Refused]:
        """Every call is awaited before an error is raised, so that no paid reply is dropped."""
        # A cache entry exists only once a first reply has come.
        warm_first = len(calls) > 1 and self._routes[kind].caches(calls[0])
        replies: list[BaseModel | Refused] = []
        for wave in (calls[:1], calls[1:]) if warm_first else (calls,):
            results = await asyncio.gather(*[self.ask(call, kind, round) for call in wave], return_exceptions=True)
            errors = []
            for result in results:
                if isinstance(result, BaseException) and not isinstance(result, Refused):
                    errors.append(result)
                else:
                    replies.append(result)
            if errors:
                raise next((error for error in errors if isinstance(error, Stop)), errors[0])
        return replies

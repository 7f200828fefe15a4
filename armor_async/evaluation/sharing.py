"""Several pieces of work on one query, which pay once for any call that they have in common."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import aclosing
from copy import copy
from typing import Any, Self

from pydantic import BaseModel

from armor_async.errors import CallError
from armor_async.jobs.job import Job
from armor_async.models.call import Call
from armor_async.models.caller import Caller
from armor_async.models.pool import Models
from armor_async.roles.role import Role
from armor_async.scheduler import read_in_thread
from armor_async.settings import RoleKind
from armor_async.store.ledger import Entry


class SharingCaller(Caller):
    """Each `fork` keeps its own account of the replies that it used, whoever paid for them."""

    def __init__(self, models: Models, key: str) -> None:
        super().__init__(models.routes, models.state, models.caller(key, key).account)
        self._turns: defaultdict[bytes | None, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._outcomes: dict[bytes | None, BaseModel | CallError] = {}
        self._used: set[bytes | None] = set()

    def fork(self) -> Self:
        forked = copy(self)
        forked._used = set()
        return forked

    def entries(self) -> list[Entry]:
        """Attempts that brought no reply have no key, and count only in the folder's total."""
        return [entry for entry in self.account.entries if entry.key in self._used]

    async def ask(self, call: Call, kind: RoleKind, round: int) -> BaseModel:
        key = self._routes[kind].pending(call, self.account, round).key
        self._used.add(key)
        async with self._turns[key]:
            if key not in self._outcomes:
                try:
                    self._outcomes[key] = await super().ask(call, kind, round)
                except CallError as error:
                    self._outcomes[key] = error
        outcome = self._outcomes[key]
        if isinstance(outcome, CallError):
            raise type(outcome)(outcome.reason, outcome.detail)
        return outcome


async def each_query(job: Job, keys: Sequence[str], work: Callable[[str, SharingCaller], Awaitable[object]]) -> None:
    async def handle(key: str) -> None:
        with SharingCaller(job.models, key) as caller:
            await work(key, caller)
        job.progress.on_done(len(caller.account.entries))

    job.progress.total = len(keys)
    async with aclosing(read_in_thread(keys)) as stream:
        await job.run_each(stream, handle)


def models_of(job: Job, roles: Iterable[Role[Any]]) -> dict[str, str]:
    return {role.kind: job.models.routes[role.kind].model for role in roles}

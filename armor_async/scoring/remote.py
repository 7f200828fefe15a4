"""Scoring through `armor serve`, so that many processes share one quota."""

import asyncio
import random
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import httpx
import orjson

from armor_async.errors import ConfigError, OutOfBudget
from armor_async.formats.rubrics import rubric_row
from armor_async.grading import Score
from armor_async.models.providers.hints import retry_after
from armor_async.models.providers.transport import FastTransport
from armor_async.scoring.backends import DEADLINE, Tell, all_of, too_late
from armor_async.scoring.grader import Item

_ITEMS_PER_REQUEST = 16
_MOST_REQUESTS = 256
_FIRST_BACKOFF_SECONDS = 0.25
_LONGEST_BACKOFF_SECONDS = 5.0
_DETAIL_CHARACTERS = 300
_BAD_ITEM = (400, 413, 422)


@dataclass(slots=True)
class _Open:
    """An item until it has a score. `trouble` is why it has none yet."""

    item: Item
    tell: Tell
    score: Score | None = None
    trouble: str = "no reply yet"

    def settle(self, score: Score) -> Score:
        self.score = score
        self.tell(self.item, score)
        return score

    def fields(self) -> dict[str, object]:
        query, answer, step, name = self.item
        rubric = rubric_row(query) if query.criteria else {"id": query.id}
        return {"rubric": rubric, "answer": answer, "step": step, "rollout_id": name}


class Remote:
    """Waits out overload and restarts of the service, until the deadline."""

    def __init__(self, url: str, token: str | None, env: Mapping[str, str], deadline: float) -> None:
        try:
            base = httpx.URL(url)
        except httpx.InvalidURL:
            base = httpx.URL()
        if base.scheme not in ("http", "https") or not base.host or base.query or base.userinfo:
            raise ConfigError("Write the service's URL as http://HOST:PORT, and put its token in ARMOR_TOKEN.")
        if token and not (token.isascii() and token.isprintable()):
            raise ConfigError("The service's token has a character that a header cannot carry.")
        self._url = base.copy_with(path=f"{base.path.rstrip('/')}/v1/score")
        self._token = token
        self._headers = {"content-type": "application/json"} | ({"authorization": f"Bearer {token}"} if token else {})
        self._transport = FastTransport(self._url, env, deadline)
        self._room = asyncio.Semaphore(_MOST_REQUESTS)
        self._deadline = deadline

    async def score(self, items: Sequence[Item], tell: Tell) -> list[Score]:
        rows = [_Open(item, tell) for item in items]
        parts = [rows[start : start + _ITEMS_PER_REQUEST] for start in range(0, len(rows), _ITEMS_PER_REQUEST)]
        with suppress(TimeoutError):
            async with asyncio.timeout(self._deadline):
                await all_of([self._settle(part) for part in parts])
        return [row.score or row.settle(too_late(self._deadline, row.trouble, row.item)) for row in rows]

    async def _settle(self, rows: list[_Open]) -> None:
        backoff = _FIRST_BACKOFF_SECONDS
        while True:
            wait = await self._ask(rows)
            if not (rows := [row for row in rows if row.score is None]):
                return
            await asyncio.sleep(wait + backoff * random.uniform(0.5, 1))
            backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)

    async def _ask(self, rows: list[_Open]) -> float:
        """Scores what it can, and returns how long the service asked to be left alone."""
        try:
            reply = await self._post(rows)
        except httpx.TransportError as error:
            _note(rows, f"no reply from {self._url}: {error}")
            return 0.0
        status = reply.status_code
        if status == 200:
            self._read(reply, rows)
        elif status in _BAD_ITEM and len(rows) > 1:  # one item's fault must not fail its neighbours
            await all_of([self._settle(rows[: len(rows) // 2]), self._settle(rows[len(rows) // 2 :])])
        elif status in _BAD_ITEM:
            rows[0].settle(Score.failed("rejected", self._described(reply), rows[0].item.answer))
        elif status == 402:
            raise OutOfBudget(self._described(reply))
        elif status in (408, 429) or status >= 500:
            _note(rows, self._described(reply))
            return retry_after(reply.headers, {}) or 0.0
        else:
            raise ConfigError(f"{self._described(reply)}. Check the service's URL, and ARMOR_TOKEN.")
        return 0.0

    async def _post(self, rows: list[_Open]) -> httpx.Response:
        async with self._room:
            items = [row.fields() for row in rows]
            request = httpx.Request("POST", self._url, headers=self._headers, content=orjson.dumps({"items": items}))
            reply = await self._transport.handle_async_request(request)
            await reply.aread()
            return reply

    def _read(self, reply: httpx.Response, rows: list[_Open]) -> None:
        try:
            pairs = list(zip(rows, map(Score.from_fields, orjson.loads(reply.content)["scores"]), strict=True))
        except (ValueError, LookupError, TypeError):
            raise ConfigError(f"{self._url} did not reply with scores. Is it `armor serve`?") from None
        for row, score in pairs:
            if score.error_code == DEADLINE:  # the service's, which may be shorter than ours
                row.trouble = f"the service's {score.error}"
            else:
                row.settle(score)

    def _described(self, reply: httpx.Response) -> str:
        text = reply.text.replace(self._token, "***") if self._token else reply.text
        return f"HTTP {reply.status_code} from {self._url}: {text[:_DETAIL_CHARACTERS]!r}"

    async def aclose(self) -> None:
        await self._transport.aclose()


def _note(rows: list[_Open], trouble: str) -> None:
    for row in rows:
        row.trouble = trouble

"""Errors as HTTP replies. None has a status below 400, so none can be taken for a reward."""

import json
from collections.abc import Mapping

from starlette.responses import Response

from armor_async.errors import ArmorError, ConfigError, OutOfBudget, Stop

_HEADERS = {401: {"www-authenticate": "Bearer"}, 429: {"retry-after": "1"}, 503: {"retry-after": "5"}}


class Problem(ArmorError):
    """Concerns one request. `reason` is a short code to act on; `detail` is for people."""

    def __init__(self, status: int, reason: str, detail: str, headers: Mapping[str, str] | None = None) -> None:
        super().__init__(detail)
        self.status = status
        self.reason = reason
        self.detail = detail
        self.headers = headers or _HEADERS.get(status)

    @classmethod
    def of(cls, stop: Stop) -> "Problem":
        if isinstance(stop, OutOfBudget):
            return cls(402, "out_of_budget", str(stop))
        if isinstance(stop, ConfigError):  # a 5xx would have clients wait for what only the operator can cure
            return cls(424, "misconfigured", str(stop))
        return cls(503, "stopping", str(stop))

    def response(self) -> Response:
        # Not orjson: the detail may name a field of the request, lone surrogates and all.
        body = json.dumps({"reason": self.reason, "detail": self.detail})
        return Response(body, self.status, self.headers, "application/json")


def overloaded(what: str, retry_after: int = 1) -> Problem:
    return Problem(429, "overloaded", f"{what} Try again shortly.", {"retry-after": str(retry_after)})

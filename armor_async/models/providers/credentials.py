"""What proves who is calling, and its renewal."""

import asyncio
import re
from collections.abc import Mapping
from math import inf
from pathlib import Path
from time import time

import httpx

from armor_async.errors import ConfigError

_HEADER_SAFE = re.compile(r"[!-~]+")
_RETRY_SECONDS = 5.0


class Credential:
    """By itself, no credential. `version` counts changes, so that calls rejected together share one renewal."""

    signs = False
    or_else = ""  # another way in, for a user who cannot get this one

    def __init__(self, name: str) -> None:
        self.name = name
        self.headers: dict[str, str] = {}
        self.place: dict[str, str] = {}  # fills in the provider's URL
        self.secrets: set[str] = set()
        self.version = 0
        self.renew_at = inf  # by the wall clock, which goes on while a laptop sleeps
        self.trouble: str | None = None  # why the last renewal failed
        self._lock = asyncio.Lock()

    def fetch(self) -> tuple[dict[str, str], float]:
        """The headers, and when to fetch again. Runs on a thread, and may raise anything."""
        return self.headers, inf

    def signature(self, url: httpx.URL, body: bytes) -> dict[str, str]:
        return {}

    async def keep_fresh(self) -> None:
        """Renewal is early, so other calls go on meanwhile with what there is."""
        if not (self.version and self._lock.locked()):
            async with self._lock:
                if time() >= self.renew_at:
                    await self._renew()

    async def replace(self, rejected: int) -> bool:
        """Whether there is now something newer than the `rejected` version."""
        async with self._lock:
            if self.version == rejected and not (self.trouble and time() < self.renew_at):
                await self._renew()
        return self.version != rejected

    async def _renew(self) -> None:
        try:
            headers, self.renew_at = await asyncio.to_thread(self.fetch)
        except Exception as error:  # each vendor's library has errors of its own
            self.trouble, self.renew_at = str(error) or type(error).__name__, time() + _RETRY_SECONDS
            return
        self.trouble = None
        if headers != self.headers or self.signs:
            self.headers = headers
            self.version += 1

    def bearer(self, token: str) -> dict[str, str]:
        self.secrets = self.secrets | {token}  # a new set, as another thread may be reading the old one
        return {"authorization": f"Bearer {token}"}


class Key(Credential):
    """A key that came from a file is read again when the provider rejects it."""

    def __init__(self, variable: str, header: str, env: Mapping[str, str]) -> None:
        super().__init__(variable)
        self._header = header
        self.headers, self.version = self._headers(env[variable]), 1
        file = Path(name).absolute() if (name := env.get(f"{variable}_FILE")) else None
        self._file = file if _key_in(file) == env[variable] else None  # a variable that is set outranks the file

    def fetch(self) -> tuple[dict[str, str], float]:
        return self._headers(key) if (key := _key_in(self._file)) else self.headers, inf

    def _headers(self, key: str) -> dict[str, str]:
        bearer = self.bearer(key := header_value(self.name, key))
        return bearer if self._header == "authorization" else {self._header: key}


def _key_in(file: Path | None) -> str | None:
    try:
        return file.read_text("utf-8-sig").strip() if file else None
    except (OSError, UnicodeDecodeError):
        return None


def header_value(variable: str, value: str) -> str:
    if not _HEADER_SAFE.fullmatch(value := value.strip()):
        raise ConfigError(f"{variable} holds a space, a line break or a character outside ASCII. Copy it again.")
    return value

"""Copying a finished run's output to an object store, or anywhere else that fsspec can write."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from uuid import uuid4

import fsspec

from armor_async.errors import ConfigError, Interrupted, Stop
from armor_async.formats.sources import shown
from armor_async.store.folder import RunFolder

_CREDENTIALS_IN_URL = re.compile(r"://[^/]*:.*@|://.*\?")
_SECRET_VARIABLE = re.compile(r"KEY|SECRET|TOKEN|PASSWORD|CONNECTION_STRING", re.IGNORECASE)
_SHORTEST_SECRET = 6  # hiding a value such as "1" or "false" would garble the message


class Destination:
    """Construction proves that the place can be written to. A shard's files go to URL/shards/I-of-N."""

    def __init__(self, url: str, folder: RunFolder) -> None:
        if _CREDENTIALS_IN_URL.search(url):
            raise ConfigError(
                "--copy-to takes no password or signature in its URL. Put credentials in the environment."
            )
        self._folder = folder
        below = "/".join(folder.path.relative_to(folder.root).parts)
        self.url = f"{url.rstrip('/')}/{below}" if below else url
        with self._failing_as(ConfigError, "Nothing was run."):
            self._store, self._path = fsspec.url_to_fs(self.url)
            self._refuse_run_folder()
            self._probe()

    def _refuse_run_folder(self) -> None:
        own = "file" in self._store.protocol and Path(self._path).resolve() == self._folder.path.resolve()
        if own or self._exists(self._folder.journal.name):
            raise ValueError("it is a run's own folder")

    def _exists(self, name: str) -> bool:
        with suppress(PermissionError):  # the credentials may allow only writing
            return bool(self._store.exists(f"{self._path}/{name}"))
        return False

    def _probe(self) -> None:
        # On an object store this would create a bucket, even a misspelt one.
        if not self._store.async_impl:
            self._store.makedirs(self._path, exist_ok=True)
        probe = f"{self._path}/.armor-probe-{uuid4().hex}"
        self._store.pipe_file(probe, b"")
        with suppress(PermissionError):
            self._store.rm_file(probe)

    def copy(self) -> None:
        """The manifest goes last, so that it marks a first copy as complete."""
        folder = self._folder
        with self._failing_as(Interrupted, f"The output is safe in {folder.path}. Run the same command again."):
            for source in (folder.rubrics, folder.failures, folder.manifest):
                self._put(source, f"{self._path}/{source.name}")

    def _put(self, source: Path, target: str) -> None:
        if self._store.async_impl:  # an object store, which shows an object only once it is whole
            self._store.put_file(str(source), target)
            return
        draft = f"{self._path}/.{source.name}.new"
        self._store.put_file(str(source), draft)
        self._store.mv(draft, target)

    @contextmanager
    def _failing_as(self, stop: type[Stop], remedy: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # each store raises its own client's errors
            cause = _without_secrets(f"{type(error).__name__}: {error}").rstrip(".")
            raise stop(f"Cannot copy to {shown(self.url)} ({cause}). {remedy}") from None


def _without_secrets(text: str) -> str:
    secrets = (value for name, value in os.environ.items() if _SECRET_VARIABLE.search(name))
    for secret in sorted(secrets, key=len, reverse=True):
        if len(secret) >= _SHORTEST_SECRET:
            text = text.replace(secret, "***")
    return shown(text)

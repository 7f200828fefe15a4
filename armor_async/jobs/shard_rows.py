"""What a shard leaves for `armor merge`: the ids that fell to it and, once it has finished, a digest of the input."""

from collections.abc import AsyncIterable, AsyncIterator, Iterator
from contextlib import contextmanager
from typing import BinaryIO

from armor_async.formats import shard_of
from armor_async.formats.input_digest import InputDigest
from armor_async.query import Failure, Query
from armor_async.store.files import json_line
from armor_async.store.folder import RunFolder


class ShardRows:
    """Does nothing for a run without shards."""

    def __init__(self, folder: RunFolder) -> None:
        self.input_digest = InputDigest()
        self._folder = folder
        self._selected: BinaryIO | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        """Each run starts with a new manifest, so `finished` never outlives the output that it speaks for."""
        if self._folder.shard is None:
            yield
            return
        with self._folder.selected.open("wb") as self._selected:
            yield
        self._folder.write_manifest({**(self._folder.read_manifest() or {}), "finished": self.input_digest.to_dict()})

    def note(self, row: Query | Failure) -> None:
        if self._selected:
            self._selected.write(json_line(row.id) + b"\n")

    async def share_of(self, rows: AsyncIterable[Query | Failure]) -> AsyncIterator[Query | Failure]:
        """The shard's part of rows that do not come from a QueryReader, which takes its own digest."""
        shard = self._folder.shard
        async for row in rows:
            if shard:
                self.input_digest.add(row)
            if shard is None or shard_of(row.id, shard[1]) == shard[0]:
                yield row

"""A count and digests of selected rows that do not depend on their order, by which shards are held to one input."""

from dataclasses import dataclass
from hashlib import blake2b

from armor_async.query import Failure, Query

_BYTES = 16


@dataclass(slots=True)
class InputDigest:
    rows: int = 0
    _ids: int = 0
    _contents: int = 0

    def add_id(self, row_id: str) -> None:
        self.rows += 1
        self._ids += _number(row_id)

    def add(self, row: Query | Failure) -> None:
        self.add_id(row.id)
        # A failure's detail names the file, which machines may mount at different places.
        self._contents += _number(f"{row.digest() if isinstance(row, Query) else row.reason}:{row.id}")

    @property
    def ids(self) -> str:
        return _digest(self._ids)

    def to_dict(self) -> dict[str, int | str]:
        return {"rows": self.rows, "ids": self.ids, "contents": _digest(self._contents)}


def _number(text: str) -> int:
    return int.from_bytes(blake2b(text.encode(), digest_size=_BYTES).digest())


def _digest(total: int) -> str:
    return (total % (1 << 8 * _BYTES)).to_bytes(_BYTES).hex()

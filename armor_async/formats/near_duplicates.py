"""Queries that repeat an earlier one but for a few words, as a template's do: MinHash, with its index on disk."""

import re
import sqlite3
from hashlib import blake2b

import numpy as np
from rensa import RMinHash

from armor_async.errors import Interrupted
from armor_async.query import Query

# The share of three-word runs that two queries have in common. Distinct IFEval tasks with one closing reach 0.57.
_SIMILAR = 0.7
_HASHES = 128
# Queries are compared only if one band of hashes is equal: 95% of pairs at 0.7, and 99.8% at 0.8.
_BANDS, _BAND_HASHES = 16, 5
# Thai, Lao, kana and Han are written without spaces, so each character stands for a word.
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"[^\W{_UNSPACED}]+|\S")

_CANDIDATES = f"""SELECT sketch FROM kept WHERE number IN
    (SELECT number FROM bands WHERE key IN ({",".join("?" * _BANDS)}))"""
_ADD_BANDS = "INSERT OR IGNORE INTO bands VALUES " + ",".join(f"(?{n + 2}, ?1)" for n in range(_BANDS))


class NearDuplicates:
    """The answers depend only on the queries and their order, so shards that read one input agree.

    The user's turns are compared. A model's replies would hide a template, and a long system prompt would make one of
    everything, so queries under different system prompts are simply never alike.
    """

    def __init__(self) -> None:
        # A temporary database moves to disk once it outgrows its cache. Worker threads take turns at a reader.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA cache_size = -65536;
            CREATE TABLE kept (number INTEGER PRIMARY KEY, sketch BLOB);
            CREATE TABLE bands (key INTEGER PRIMARY KEY, number INTEGER);
        """)

    def repeats(self, query: Query) -> bool:
        """Whether it is nearly a query that was kept. If not, it is kept."""
        sketch = _sketch("\n".join(message.content for message in query.messages if message.role == "user"))
        system = "\n".join(message.content for message in query.messages if message.role == "system")
        keys = _band_keys(sketch, blake2b(system.encode(), digest_size=16).digest())
        try:
            for (other,) in self._database.execute(_CANDIDATES, keys).fetchall():
                if np.count_nonzero(sketch == np.frombuffer(other, sketch.dtype)) >= _SIMILAR * _HASHES:
                    return True
            added = self._database.execute("INSERT INTO kept VALUES (NULL, ?)", (sketch.tobytes(),))
            self._database.execute(_ADD_BANDS, (added.lastrowid, *keys))
        except sqlite3.OperationalError as error:
            raise Interrupted(f"cannot keep the index of queries in the temporary folder (TMPDIR): {error}") from None
        return False

    def close(self) -> None:
        self._database.close()


def _sketch(text: str) -> np.ndarray:
    words = _WORD.findall(text.casefold())
    minhash = RMinHash(_HASHES, seed=0)
    minhash.update(list(map(" ".join, zip(words, words[1:], words[2:], strict=False))) or [" ".join(words)])
    return np.array(minhash.digest(), "<u4").astype("<u2")  # half the bits: a false match in 65,536


def _band_keys(sketch: np.ndarray, salt: bytes) -> list[int]:
    data, size = sketch.tobytes(), _BAND_HASHES * sketch.itemsize
    digests = (blake2b(data[at : at + size], digest_size=8, salt=salt) for at in range(0, _BANDS * size, size))
    return [int.from_bytes(digest.digest(), signed=True) for digest in digests]

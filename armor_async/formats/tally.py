"""How often each key has been seen, in memory that does not grow with the input."""

import sqlite3

from armor_async.errors import Interrupted


class Tally:
    """A temporary SQLite database, which moves to disk once it outgrows its cache."""

    def __init__(self) -> None:
        # A reader may be advanced from one worker thread after another.
        self._database = sqlite3.connect("", check_same_thread=False)
        self._database.execute("PRAGMA journal_mode = OFF")
        self._database.execute("CREATE TABLE seen (key BLOB PRIMARY KEY, times INTEGER) WITHOUT ROWID")
        self._cursor = self._database.cursor()

    def add(self, key: bytes) -> int:
        """The number of times that `key` has been added, this one included."""
        try:
            if self._cursor.execute("INSERT OR IGNORE INTO seen VALUES (?, 1)", (key,)).rowcount:
                return 1
            self._cursor.execute("UPDATE seen SET times = times + 1 WHERE key = ?", (key,))
            return int(self._cursor.execute("SELECT times FROM seen WHERE key = ?", (key,)).fetchone()[0])
        except sqlite3.OperationalError as error:
            raise Interrupted(f"cannot keep the input's ids in the temporary folder (TMPDIR): {error}") from None

    def close(self) -> None:
        self._database.close()

"""Writing files so that a kill or a full disk leaves them whole."""

import os
from collections.abc import Iterable
from pathlib import Path

import orjson

# Valid inside a JSON string, but `str.splitlines` and other readers break the line there.
_LINE_BREAKS = {character.encode(): rb"\u%04x" % ord(character) for character in "\x85\u2028\u2029"}


def json_line(value: object) -> bytes:
    line = orjson.dumps(value)
    if not line.isascii():
        for raw, escaped in _LINE_BREAKS.items():
            line = line.replace(raw, escaped)
    return line


def replace_file(path: Path, chunks: Iterable[bytes], *, durable: bool = True) -> None:
    """Readers see the old content or all of the new."""
    draft = path.with_name(f".{path.name}.new")
    try:
        with draft.open("wb") as file:
            file.writelines(chunks)
            if durable:
                file.flush()
                os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


class LineFile:
    """Starts as `lines`, and grows by one write a line."""

    def __init__(self, path: Path, lines: Iterable[bytes] = ()) -> None:
        replace_file(path, (line + b"\n" for line in lines))
        self._file = path.open("ab", buffering=0)

    def append(self, line: bytes) -> None:
        written = self._file.write(line + b"\n") or 0
        if written <= len(line):
            self._file.truncate(self._file.tell() - written)
            raise OSError(f"no room to write {self._file.name}")

    def close(self) -> None:
        self._file.close()

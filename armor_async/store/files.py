"""Writing files so that a kill or a full disk leaves them whole."""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import orjson

from armor_async.errors import ConfigError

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


def replace_lines(path: Path, lines: Iterable[bytes]) -> None:
    replace_file(path, (line + b"\n" for line in lines))


def append_line(path: Path, line: bytes) -> None:
    """Whole or not at all. The file is opened each time, since an editor may have replaced it."""
    with path.open("ab", buffering=0) as file:
        if (written := file.write(line + b"\n") or 0) <= len(line):
            file.truncate(file.tell() - written)
            raise OSError(f"no room to write {path}")


def refuse_to_overwrite(out: Path, *sources: str) -> None:
    if out.exists() and not out.is_file():
        raise ConfigError(f"--out should be an ordinary file, and {out} is not.")
    for source in sources:
        with suppress(OSError, ValueError):
            if out.samefile(Path(source).expanduser()):
                raise ConfigError(f"{out} is an input, and would be overwritten. Use another --out.")


def stamp_of(path: Path) -> object:
    """Differs once the file has been changed, replaced or removed."""
    with suppress(OSError):
        found = path.stat()
        return found.st_ino, found.st_size, found.st_mtime_ns
    return "missing"

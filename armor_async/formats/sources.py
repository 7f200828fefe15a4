"""Paths, folders, patterns, URLs and `-`, resolved to files that can be opened."""

import glob
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

from armor_async.errors import ConfigError

FORMATS = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".parquet": "parquet",
    ".pq": "parquet",
    ".csv": "csv",
    ".tsv": "tsv",
    ".txt": "text",
}
_SUPPORTED = "JSONL, JSON, Parquet, CSV, TSV or plain text (.txt), gzipped or not"
_NOT_DATA = re.compile(r"[._~].*|(readme|licen[sc]e)(\.txt)?|(dataset_(infos?|dict)|state)\.json", re.IGNORECASE)
_URL_SECRETS = re.compile(r"(?<=://)[^/\s]*@|\?[^\s'\"]*=[^\s'\"]*")


@dataclass(frozen=True, slots=True)
class Source:
    """`format` is None when the name does not give it. `size` is known for ordinary local files only."""

    name: str
    format: str | None
    opener: Callable[[], Any]
    size: int | None = None
    once: bool = False  # a pipe

    @contextmanager
    def open(self) -> Iterator[io.BufferedReader | gzip.GzipFile]:
        """The bytes, unzipped. A failure to read them, at any point, is a ConfigError."""
        try:
            with ExitStack() as stack:
                stream = stack.enter_context(self.opener())
                if stream.peek(2).startswith(b"\x1f\x8b"):
                    stream = stack.enter_context(gzip.GzipFile(fileobj=stream))
                yield stream
        except (OSError, EOFError, zlib.error) as error:
            raise _unreadable(self.name, error) from None


class _Borrowed(io.RawIOBase):
    """Lets a stream that is not ours be buffered, and leaves it open afterwards."""

    def __init__(self, stream: Any) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        data = self._stream.read(len(buffer))
        buffer[: len(data)] = data
        return len(data)


class _Remote(_Borrowed):
    """Each fsspec backend raises its own client's errors."""

    def __init__(self, filesystem: Any, path: str) -> None:
        super().__init__(None)
        with _as_os_error():
            self._stream = filesystem.open(path, "rb")

    def readinto(self, buffer: Any) -> int:
        with _as_os_error():
            return super().readinto(buffer)

    def seekable(self) -> bool:
        return bool(self._stream.seekable())

    def seek(self, offset: int, whence: int = 0) -> int:
        with _as_os_error():
            return int(self._stream.seek(offset, whence))

    def tell(self) -> int:
        return int(self._stream.tell())

    def close(self) -> None:
        if self._stream is not None:
            self._stream.close()
        super().close()


@contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise OSError(f"{type(error).__name__}: {error}") from None


def resolve(names: Sequence[str]) -> list[Source]:
    """Every file that `names` stand for. Raises ConfigError if any of them is missing or unreadable."""
    if not names:
        raise ConfigError("no input was given")
    if list(names).count("-") > 1:
        raise ConfigError("standard input (-) can be read only once")
    sources: list[Source] = []
    for name in map(os.fspath, names):
        try:
            found = [_standard_input()] if name == "-" else _remote(name) if "://" in name else _local(name)
        except OSError as error:
            raise _unreadable(name, error) from None
        if not found:
            raise ConfigError(f"{shown(name)} holds no input files; expected {_SUPPORTED}")
        sources += found
    return sources


def _standard_input() -> Source:
    if sys.stdin is None or sys.stdin.isatty():
        raise ConfigError("nothing is piped to standard input (-)")
    # Below Python's own buffer: a thread left waiting on that one's lock aborts the interpreter at exit.
    stream = getattr(sys.stdin.buffer, "raw", sys.stdin.buffer)
    return Source("standard input", None, lambda: io.BufferedReader(_Borrowed(stream)), once=True)


def _local(name: str) -> list[Source]:
    path = Path(os.path.expanduser(name))  # noqa: PTH111 (Path.expanduser raises on "~draft.csv")
    if name and path.is_dir():
        files = (os.path.relpath(Path(top, file), path) for top, _, files in _walk(path) for file in files)
        return [_local_file(path / file) for file in _data_files(files)]
    if not path.exists() and (matches := sorted(glob.glob(str(path), recursive=True))):  # noqa: PTH207
        return [_local_file(Path(match)) for match in matches if not Path(match).is_dir()]
    return [_local_file(path)]


def _walk(folder: Path) -> Iterator[tuple[str, list[str], list[str]]]:
    def fail(error: OSError) -> None:
        raise error

    for top, folders, files in os.walk(folder, onerror=fail):
        folders[:] = [name for name in folders if not _NOT_DATA.fullmatch(name)]
        yield top, folders, files


def _local_file(path: Path) -> Source:
    size, name, opener = path.stat().st_size, shown(str(path)), partial(path.open, "rb")
    if not path.is_file():
        return Source(name, FORMATS.get(_suffix(name)), opener, once=True)
    opener().close()
    return Source(name, _format(name), opener, size)


def _remote(url: str) -> list[Source]:
    import fsspec

    try:
        filesystem, path = fsspec.url_to_fs(url)
    except ImportError as error:
        remedy = 'install the hub extra: pip install ".[hub]"' if url.startswith("hf://") else error
        raise ConfigError(f"cannot read {shown(url)}: {remedy}") from None
    except Exception as error:
        raise _unreadable(url, error) from None
    with _as_os_error():
        if "*" in path:
            paths = sorted(match for match in filesystem.glob(path) if filesystem.isfile(match))
        elif filesystem.info(path)["type"] == "directory":
            folder = path.rstrip("/") + "/"
            paths = [folder + file for file in _data_files(f.removeprefix(folder) for f in filesystem.find(path))]
        else:
            paths = [path]

    def source(path: str) -> Source:
        name = shown(filesystem.unstrip_protocol(path))
        return Source(name, _format(name), lambda: io.BufferedReader(_Remote(filesystem, path)))

    return [source(path) for path in paths]


def _data_files(relative_paths: Iterable[str]) -> list[str]:
    """A folder's input, in name order. A run folder stands for its rubrics, and one further down is output."""
    paths = sorted(map(PurePosixPath, relative_paths))
    runs = {path.parent for path in paths if path.name in ("failures.jsonl", "run.json")}
    runs &= {path.parent for path in paths if path.name == "rubrics.jsonl" or path.name.startswith("journal")}
    if PurePosixPath() in runs:
        return ["rubrics.jsonl"]
    return [
        str(path)
        for path in paths
        if _suffix(path.name) in FORMATS and runs.isdisjoint(path.parents)
        if not any(map(_NOT_DATA.fullmatch, path.parts))
    ]


def _suffix(name: str) -> str:
    return PurePosixPath(name.lower().removesuffix(".gz")).suffix


def _format(name: str) -> str | None:
    suffix = _suffix(name)
    if suffix and suffix not in FORMATS:
        raise ConfigError(f"{name}: cannot read {suffix} files; expected {_SUPPORTED}")
    return FORMATS.get(suffix)


def shown(text: str) -> str:
    """Without the password or signature of a URL, and printable."""
    text = _URL_SECRETS.sub("", text) if "://" in text else text
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def _unreadable(name: str, error: Exception) -> ConfigError:
    if isinstance(error, OSError) and error.strerror:
        return ConfigError(shown(f"cannot read {error.filename or name}: {error.strerror}"))
    cause = str(error)
    for secret in _URL_SECRETS.findall(name):
        cause = cause.replace(secret, "")
    return ConfigError(f"cannot read {shown(name)}: {shown(cause)}")

"""Joining finished shards. It reads their files as streams, and opens no journal."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from hashlib import file_digest
from pathlib import Path

import orjson

from armor_async.errors import ConfigError, Interrupted
from armor_async.formats.input_digest import InputDigest
from armor_async.formats.tally import Tally
from armor_async.store.files import replace_file
from armor_async.store.folder import Manifest, RunFolder, differences
from armor_async.store.locks import holding

_LISTED = 10
_LOCK_SECONDS = 2.0  # a starting shard holds the root's lock for a moment


@dataclass(slots=True)
class Share:
    """`unselected` rubrics are of rows that only an earlier run of the shard selected. They are not merged."""

    shard: str
    rows: int = 0
    rubrics: int = 0
    failures: int = 0
    unselected: int = 0


def merge(root: Path) -> list[Share]:
    """Write the root's rubrics, failures and manifest. A refusal or an error leaves an earlier merge as it was."""
    whole = RunFolder(root)
    if len(counts := whole.shard_counts()) != 1:
        found = f"shards of {' and of '.join(map(str, sorted(counts)))}" if counts else "no shards"
        raise ConfigError(f"{root} holds {found}. Give the --out folder that the shards of one job shared.")
    (count,) = counts
    shards = [RunFolder(root, (index, count)) for index in range(count)]
    try:
        with holding(whole.lock, patience=_LOCK_SECONDS):  # no shard can start meanwhile
            _refuse_to_overwrite(whole)
            manifests = _finished(shards)
            _refuse_mixing(shards, manifests)
            with _drafting(whole) as draft:
                return _join(shards, manifests[0], draft)
    except OSError as error:
        raise Interrupted(f"Cannot merge in {root}: {error}. The shards are intact.") from error


def _refuse_to_overwrite(whole: RunFolder) -> None:
    merged = (whole.read_manifest() or {}).get("merged")
    if merged and "digests" in merged and whole.rubrics.exists() and _digest(whole.rubrics) not in merged["digests"]:
        raise ConfigError(
            f"{whole.rubrics} was edited, and would be overwritten. Move it away, and make the edits in the shards' "
            "own files, which their next run takes in."
        )
    if merged is None:
        for path in (whole.rubrics, whole.failures, whole.manifest):
            if path.exists():
                raise ConfigError(f"{path} was not made by a merge, and would be overwritten. Move it away.")


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return file_digest(file, "sha256").hexdigest()[:16]


def _finished(shards: list[RunFolder]) -> list[Manifest]:
    manifests = []
    lacking: dict[str, list[str]] = {}
    for index, folder in enumerate(shards):
        manifest = folder.read_manifest()
        if manifest and "finished" in manifest:
            manifests.append(manifest)
        if state := _what_lacks(folder, manifest):
            lacking.setdefault(state, []).append(str(index))
    if lacking:
        states = "; ".join(f"{state}: {_listing(indexes)}" for state, indexes in lacking.items())
        raise ConfigError(f"Not all {len(shards)} shards have finished ({states}). Merge when they have.")
    return manifests


def _what_lacks(folder: RunFolder, manifest: Manifest | None) -> str | None:
    if manifest is None:
        return "missing"
    try:
        with holding(folder.lock, busy=Interrupted):
            return None if "finished" in manifest else "stopped"
    except Interrupted:
        return "running"


def _listing(names: list[str]) -> str:
    return ", ".join(names[:_LISTED]) + (f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else "")


def _refuse_mixing(shards: list[RunFolder], manifests: list[Manifest]) -> None:
    first = manifests[0]
    for folder, manifest in zip(shards, manifests, strict=True):
        changes = [change for _, change in differences(_with_plan(first), _with_plan(manifest))]
        before, now = first["finished"], manifest["finished"]
        if before["rows"] != now["rows"]:
            changes.append(f"the input and its selection gave {before['rows']:,} rows, now {now['rows']:,}")
        elif before != now:
            changes.append(f"the selected rows have other {'ids' if before['ids'] != now['ids'] else 'contents'}")
        if changes:
            raise ConfigError(
                f"Shards {shards[0].path.name} and {folder.path.name} were run differently: {'; '.join(changes)}. "
                "Run them with the same input and settings."
            )


def _with_plan(manifest: Manifest) -> Manifest:
    """One folder may change T and P between runs, but one file should not mix them."""
    return manifest | {"job": manifest["job"] | {name: manifest["settings"][name] for name in ("rounds", "patience")}}


@contextmanager
def _drafting(whole: RunFolder) -> Iterator[RunFolder]:
    draft = RunFolder(whole.path / ".merging")
    draft.path.mkdir(exist_ok=True)
    try:
        yield draft
        # The manifest goes first, so that a merge killed between renames is known as one, and can be repeated.
        for path in (draft.manifest, draft.failures, draft.rubrics):
            path.replace(whole.path / path.name)
    finally:
        shutil.rmtree(draft.path, ignore_errors=True)


def _join(shards: list[RunFolder], manifest: Manifest, draft: RunFolder) -> list[Share]:
    input_digest, selected = InputDigest(), manifest["finished"]
    shares = [Share(folder.path.name) for folder in shards]
    parts = list(zip(shards, shares, strict=True))
    replace_file(draft.rubrics, (line for folder, share in parts for line in _rubrics(folder, share, input_digest)))
    replace_file(draft.failures, (line for folder in shards for _, line in _rows(folder.failures)))
    if (input_digest.rows, input_digest.ids) != (selected["rows"], selected["ids"]):
        raise ConfigError(
            f"The shards' {input_digest.rows:,} rows are not the {selected['rows']:,} that were selected. "
            "Run the shards again, which rebuilds their files from their journals."
        )
    kept = {name: value for name, value in manifest.items() if name != "finished"}
    # A merge that is killed between its renames leaves the earlier file, which is no edit.
    files = [path for path in (draft.rubrics, RunFolder(shards[0].root).rubrics) if path.exists()]
    merged = {**selected, "shards": list(map(asdict, shares)), "digests": sorted(set(map(_digest, files)))}
    draft.write_manifest(kept | {"settings": manifest["settings"] | {"shard": None}, "merged": merged})
    return shares


def _rubrics(folder: RunFolder, share: Share, input_digest: InputDigest) -> Iterator[bytes]:
    """The lines to merge, checking that each selected row has a rubric or a failure. A failed one may keep a rubric."""
    with closing(Tally()) as seen:
        for row_id, _ in _rows(folder.selected):
            share.rows += seen.add(row_id.encode()) == 1
        for path in (folder.failures, folder.rubrics):
            for row_id, line in _rows(path):
                if seen.add(f"{path.name}\0{row_id}".encode()) > 1:
                    raise _damaged(path, f"repeats the id {row_id!r}")
                times = seen.add(row_id.encode())
                if times == 1:
                    share.unselected += path is folder.rubrics
                    continue
                if times == 2:
                    input_digest.add_id(row_id)
                    share.failures += path is folder.failures
                    share.rubrics += path is folder.rubrics
                if path is folder.rubrics:
                    yield line
    if share.rubrics + share.failures != share.rows:
        raise _damaged(folder.path, f"accounts for {share.rubrics + share.failures:,} of its {share.rows:,} rows")


def _rows(path: Path) -> Iterator[tuple[str, bytes]]:
    """Each line with its id. A line is an object, or just an id."""
    if not path.is_file():
        raise _damaged(path, "is missing")
    with path.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                row = orjson.loads(line)
            except ValueError:
                row = None
            row_id = row.get("id") if isinstance(row, dict) else row if path.suffix != ".jsonl" else None
            if not isinstance(row_id, str) or not line.endswith(b"\n"):
                raise _damaged(path, f"is damaged at line {number:,}")
            yield row_id, line


def _damaged(path: Path, problem: str) -> ConfigError:
    return ConfigError(f"{path} {problem}. Run that shard again, which rebuilds its files from its journal.")

"""Going back to a rubric's earlier version. It is done as an edit of the file, so a running service takes it in."""

from collections.abc import Sequence
from pathlib import Path

import orjson

from armor_async.errors import ConfigError
from armor_async.formats import shard_of
from armor_async.store.files import json_line, replace_lines
from armor_async.store.folder import folders_of
from armor_async.store.opening import reading
from armor_async.store.tables import Version


def undo(root: Path, query_id: str, to: int | None = None) -> int:
    """Gives the number of the version whose criteria are back."""
    folders = folders_of(root)
    folder = folders[shard_of(query_id, len(folders))]
    with reading(folder) as journal:
        versions = journal.versions(saved.number) if (saved := journal.find(query_id)) else []
    if not versions:
        raise ConfigError(f"{folder.path} has no rubric with the id {query_id!r}.")
    records = [orjson.loads(version.record) for version in versions]
    if (number := _before_last_change(versions) if to is None else to) not in range(1, len(versions)):
        raise ConfigError(f"{query_id!r} is at version {len(versions)}, with no such version to go back to.")
    back = {"criteria": records[number - 1]["criteria"], "version": len(versions) + 1, "origin": "undone"}
    try:
        lines = folder.rubrics.read_bytes().splitlines()
        place = next((n for n, line in enumerate(lines) if line == versions[-1].record), None)
        if place is None:
            raise ConfigError(f"The line of {query_id!r} has changed. Let a run or the service take that in first.")
        lines[place] = json_line(records[-1] | back)
        replace_lines(folder.rubrics, lines)
    except OSError as error:
        raise ConfigError(f"Cannot change {folder.rubrics}: {error.strerror}.") from error
    return number


def _before_last_change(versions: Sequence[Version]) -> int:
    """Each undo takes back one more change. 0 if none is left."""
    standing = [0]
    for version in versions:
        if version.origin == "undone":
            del standing[max(2, len(standing) - 1) :]
        else:
            standing.append(version.number)
    return standing[-2]

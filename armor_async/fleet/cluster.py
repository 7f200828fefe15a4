"""The shards of one job as Ray tasks. Ray places and retries them, and the journals make a retry cheap."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any
from uuid import uuid4

from armor_async.errors import ConfigError, Interrupted, Stop
from armor_async.models.providers.catalog import PROVIDERS
from armor_async.scheduler import GRACE_SECONDS
from armor_async.settings import provider_environment
from armor_async.store.folder import RunFolder
from armor_async.store.locks import holding

Shard = tuple[int, int]

# NFS keeps a lost node's locks until its lease runs out, 90 seconds by default, and Ray retries sooner.
_LOST_LOCK_SECONDS = 180.0
# Cloud credentials stay each node's own: a token sent from here could not be renewed.
_CLOUD_PLACES = ("GOOGLE_CLOUD_PROJECT", "GOOGLE_CLOUD_LOCATION", "AWS_REGION", "AWS_DEFAULT_REGION")
_RAY_DEFAULTS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    "RAY_ENABLE_UV_RUN_RUNTIME_ENV": "0",  # would upload the working directory, with its .env
    "RAY_DEDUP_LOGS": "0",  # would hide the progress of all shards but one
}


@dataclass(frozen=True)
class _Task:
    """Keys travel in the task's argument. Ray would store a runtime environment, and show it in its dashboard."""

    work: Callable[[Shard], object] = field(repr=False)
    marker: Path
    variables: dict[str, str | None] = field(repr=False)


def run_shards(work: Callable[[Shard], object], out: Path, count: int, *, address: str | None, retries: int) -> None:
    """Call `work` for each shard, in a process of its own. If any stops, raises the gravest Stop at the end."""
    variables = _provider_variables()
    with _connected(address) as ray, _marker_in(out) as marker:
        options = {"num_cpus": 1, "max_calls": 1, "scheduling_strategy": "SPREAD"}
        remote = ray.remote(max_retries=retries, retry_exceptions=[Interrupted], **options)(_run_shard)
        tasks = [remote.remote(_Task(work, marker, variables), (index, count)) for index in range(count)]
        try:
            stops = {index: stop for index, task in enumerate(tasks) if (stop := _outcome(ray, task))}
        except (KeyboardInterrupt, SystemExit):  # Ray turns SIGTERM into the second
            for task in tasks:
                ray.cancel(task)
            ray.wait(tasks, num_returns=count, timeout=GRACE_SECONDS + 2)
            raise Interrupted("Stopped by a signal. Run the same command again to go on.") from None
    if stops:
        index = min(stops, key=lambda index: stops[index].exit_code)
        raise type(stops[index])(f"{len(stops)} of {count} shards stopped. Shard {index}: {stops[index]}")


def _outcome(ray: Any, task: object) -> Stop | None:
    try:
        ray.get(task)
    except ray.exceptions.RayTaskError as error:
        if isinstance(error.cause, Stop):
            return error.cause
        raise
    except ray.exceptions.RayError as error:
        return Interrupted(f"Its worker was lost ({type(error).__name__}). Run the same command again to go on.")
    return None


def _run_shard(task: _Task, shard: Shard) -> None:
    out = task.marker.parent
    if not task.marker.exists():
        raise ConfigError(
            f"{out} is not shared with every node. Put --out on storage that they all mount at that path."
        )
    os.chdir(out)  # away from any .env of the node's own
    for name, value in task.variables.items():
        # A key file that this node has too can be read again after a 401.
        if value is None or (name.endswith("_FILE") and not os.access(value, os.R_OK)):
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
    if (lock := RunFolder(out, shard).lock).exists():
        with holding(lock, patience=_LOST_LOCK_SECONDS):
            pass
    task.work(shard)


def _provider_variables() -> dict[str, str | None]:
    """A provider's variables all come from here or all from the node, so that a key never meets another's URL."""
    found = provider_environment()
    variables: dict[str, str | None] = {name: found[name] for name in _CLOUD_PLACES if name in found}
    for provider in PROVIDERS.values():
        names = [*provider.key_variables, *provider.header_variables.values(), *filter(None, [provider.url_variable])]
        if found.keys() & names:
            variables |= {name: found.get(name) for name in names}
            files = [f"{name}_FILE" for name in provider.key_variables]
            variables |= {name: str(Path(found[name]).absolute()) if name in found else None for name in files}
    return variables


@contextmanager
def _connected(address: str | None) -> Iterator[Any]:
    os.environ.update(_RAY_DEFAULTS | dict(os.environ))
    try:
        import ray
    except ImportError:
        raise ConfigError('armor ray needs the Ray version that the cluster runs: pip install ".[ray]"') from None
    try:
        ray.init(address or "auto")  # with no address at all, Ray would start a cluster of its own
    except (ConnectionError, RuntimeError, ValueError) as error:
        raise ConfigError(f"Cannot join a Ray cluster: {error}") from None
    try:
        yield ray
    finally:
        ray.shutdown()


@contextmanager
def _marker_in(out: Path) -> Iterator[Path]:
    """A node that cannot see this file would pay for a shard that nobody could merge."""
    marker = out / f".launch-{uuid4().hex}"
    try:
        out.mkdir(parents=True, exist_ok=True)
        marker.touch()
    except OSError as error:
        raise ConfigError(f"Cannot write to {out}: {error.strerror}.") from error
    try:
        yield marker
    finally:
        with suppress(OSError):
            marker.unlink()

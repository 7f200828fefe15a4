"""Starting and stopping: the socket, the job in its folder, and the HTTP server between them."""

import asyncio
import logging
import socket
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from math import inf
from pathlib import Path

import uvicorn

from armor_async.errors import ConfigError, Interrupted
from armor_async.grading import GRADING_ROLES
from armor_async.jobs.job import Job, Observer, open_job
from armor_async.jobs.recipe import Recipe
from armor_async.log import logger
from armor_async.methods.evolution import Method
from armor_async.models.roster import Roster
from armor_async.roles.inspector import COMPARER, INSPECTOR
from armor_async.scheduler import GRACE_SECONDS
from armor_async.scoring import Scorer
from armor_async.scoring.library import Library
from armor_async.service.backlog import Backlog
from armor_async.service.connections import most_strangers, protocol
from armor_async.service.guard import admits
from armor_async.service.hardening import Hardening
from armor_async.service.metrics import Metrics
from armor_async.service.options import Options
from armor_async.service.problems import Problem
from armor_async.service.rewards import Rewards
from armor_async.service.routes import Service, application
from armor_async.settings import Settings
from armor_async.store.folder import RunFolder
from armor_async.store.rollout_log import RolloutLog

# OpenRLHF opens a connection for each rollout, all at once.
_BACKLOG = 4096
# Longer than clients and load balancers keep an idle connection, so that they are the ones to close it.
_KEEP_ALIVE_SECONDS = 120
# Repairs must leave a record, and one that nobody asked for must not fill the disk.
_OWN_LOG_MB = 1024


async def serve(
    out: Path, settings: Settings, options: Options, token: str | None, *, observer: Observer | None = None
) -> None:
    """Runs until it is cancelled. Then it returns, or raises Interrupted if accepted queries are left."""
    folder = RunFolder(out)
    recipe = Recipe.of(settings, folder, folder_grades=True)
    generates = _has_generator(settings, recipe.method, folder)
    if options.harden and (settings.rubrics or not generates):
        raise ConfigError(
            "--harden needs a generator, and repairs the rubrics in --out, so it cannot go with --rubrics."
        )
    hardening = (*recipe.repairing.roles, INSPECTOR, COMPARER) if options.harden else ()
    roles = list(dict.fromkeys([*(recipe.roles if generates else ()), *hardening, *GRADING_ROLES]))
    with _listening(options) as listener:
        async with open_job(
            folder,
            settings.model_copy(update={"outage_limit": inf}),
            roles,
            identity=recipe.identity,
            remembered=recipe.remembered,
            calls_each=recipe.calls_each,
            lasting=True,
            observer=observer,
        ) as job:
            with closing(Backlog(job, recipe, options.max_queued)) as backlog:
                service = _service(job, recipe, options, backlog, generates)
                if not generates:
                    job.progress.notes.append("There is no generator, so the service only scores.")
                    backlog.release_streams(Problem(424, "no_generator", job.progress.notes[-1]))
                await _run(service, listener, token)
            if left := len(backlog):
                raise Interrupted(f"Stopped with {left:,} queries unfinished. Run the same command again to go on.")


def _service(job: Job, recipe: Recipe, options: Options, backlog: Backlog, generates: bool) -> Service:
    settings, out = job.models.settings, job.folder.path
    log = RolloutLog.create(settings.log, settings.log_max_mb) if settings.log else None
    hardening = None
    if options.harden:
        log = log or RolloutLog.create(out, settings.log_max_mb or _OWN_LOG_MB)
        hardening = Hardening(job, recipe, backlog.generation.rubrics, log, options.harden_share)
    listeners = [*([log.add] if log else []), *([hardening.notice] if hardening else [])]
    library = Library(backlog.rubric, out, settings.group_seconds, replaces=options.harden)
    scorer = Scorer.over(job.models, job.prompts, deadline=options.deadline, library=library, listeners=listeners)
    rewards = Rewards(job, scorer, options.max_scoring)
    return Service(job, options, backlog, rewards, Metrics(job, backlog, rewards), generates, hardening)


def _has_generator(settings: Settings, method: Method, folder: RunFolder) -> bool:
    """A trainer's service may have a verifier and nothing else."""
    unnamed = [role.kind for role in method.roles if not settings.spec_for(role.kind)]
    if not unnamed:
        return True
    earlier = folder.read_manifest() or {}
    # The folder's own models will do, if they can be reached without being named.
    own: dict[str, str] = {
        role.kind: facts["model"]
        for role in method.roles
        if role.kind in unnamed and (facts := earlier.get("roles", {}).get(role.name))
    }
    if any(role.name in earlier.get("own_address", ()) for role in method.roles if role.kind in own):
        return False
    try:
        Roster(settings.model_copy(update=own), [role.kind for role in method.roles])
    except ConfigError:
        return False
    return True


def _listening(options: Options) -> socket.socket:
    family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
    try:
        return socket.create_server((options.host, options.port), family=family, backlog=_BACKLOG)
    except (OSError, UnicodeError, TypeError) as error:
        raise ConfigError(f"Cannot listen on {options.host}, port {options.port}: {error}.") from error


async def _run(service: Service, listener: socket.socket, token: str | None) -> None:
    server = _Server(service, token)
    http = asyncio.create_task(server.serve([listener]))
    chores = [
        asyncio.create_task(service.rewards.keep_journal_small()),
        asyncio.create_task(service.backlog.keep_published()),
    ]
    if service.generates:
        chores.append(asyncio.create_task(service.backlog.work()))
    if service.hardening:
        chores.append(asyncio.create_task(service.hardening.work()))
    host, port = listener.getsockname()[:2]
    url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
    logger().info("listening", url=url, needs_token=token is not None, pending=len(service.backlog))
    try:
        ended, _ = await asyncio.wait([http, *chores], return_when=asyncio.FIRST_COMPLETED)
    except asyncio.CancelledError:  # the usual way for a service to end
        return
    finally:
        await _wind_down(service, server, http, chores)
    ended.pop().result()


async def _wind_down(
    service: Service, server: uvicorn.Server, http: asyncio.Task[None], chores: list[asyncio.Task[None]]
) -> None:
    """Generation and open requests share one grace for their calls in flight."""
    stop = service.job.models.stop(Interrupted("The service is stopping. Ask again once it is back."))
    service.backlog.release_streams(Problem.of(stop))
    server.should_exit = True
    for chore in chores:
        chore.cancel()
    try:
        await asyncio.wait([http, *chores], timeout=GRACE_SECONDS)
    finally:
        tasks = [http, *chores, *server.server_state.tasks]
        for task in tasks:
            task.cancel()
        # Their cost must reach the journal before it closes.
        await asyncio.wait(tasks, timeout=1)


class _Server(uvicorn.Server):
    def __init__(self, service: Service, token: str | None) -> None:
        config = uvicorn.Config(
            application(service, token),
            http=protocol(partial(admits, token=token), most_strangers()),
            lifespan="off",
            ws="none",
            log_config=None,
            access_log=False,  # a URL may hold the token
            proxy_headers=False,
            server_header=False,
            backlog=_BACKLOG,
            timeout_keep_alive=_KEEP_ALIVE_SECONDS,
        )
        super().__init__(config)
        logging.getLogger("uvicorn").handlers = [_ToOurLog(logging.WARNING)]

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """They belong to whoever runs the job."""
        yield


class _ToOurLog(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        logger().warning("http_server", text=record.getMessage(), exc_info=record.exc_info)

"""The endpoints."""

from dataclasses import dataclass
from functools import cache, partial
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, FastAPI, Request
from fastapi import Query as Parameter
from fastapi.exceptions import RequestValidationError
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException
from starlette.responses import PlainTextResponse, RedirectResponse, Response, StreamingResponse

from armor_async.formats import to_query
from armor_async.formats.answers import Answer, Marked, exported_reasoning
from armor_async.formats.values import clean_text
from armor_async.jobs.job import Job
from armor_async.query import Query
from armor_async.service import bodies
from armor_async.service.backlog import Backlog
from armor_async.service.guard import DOCS_FILES, OPEN_PATHS, TOKEN_IN_URL_PATHS, Guard
from armor_async.service.hardening import Hardening
from armor_async.service.metrics import Metrics
from armor_async.service.options import Options
from armor_async.service.problems import Problem
from armor_async.service.rewards import Rewards, Rollout, calls_for
from armor_async.trainers.openrlhf import pairs_from
from armor_async.version import __version__

_LINES = "application/x-ndjson"
_STREAM: dict[int | str, dict[str, Any]] = {
    200: {
        "description": "One Outcome a line.",
        "content": {_LINES: {"schema": {"$ref": "#/components/schemas/Outcome"}}},
    }
}
_ERROR = {"application/json": {"schema": bodies.Error.model_json_schema()}}
_ERRORS: dict[int | str, dict[str, Any]] = {
    "4XX": {"content": _ERROR, "description": "Refused, with a `reason` and a `detail`. A 429 has Retry-After."},
    "5XX": {"content": _ERROR, "description": "The verifier gave no verdict, or the service is stopping."},
}
_InUrl = Annotated[bodies.Reasoning | None, Parameter(description=bodies.ABOUT_REASONING)]

router = APIRouter(responses=_ERRORS, generate_unique_id_function=lambda route: route.name)


@dataclass(frozen=True, slots=True)
class Service:
    job: Job
    options: Options
    backlog: Backlog
    rewards: Rewards
    metrics: Metrics
    generates: bool
    hardening: Hardening | None


def _service(request: Request) -> Service:
    # Not a FastAPI dependency, which costs time on each of a step's thousand requests.
    service: Service = request.app.state.service
    return service


def _json(value: object, status: int = 200) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")


def _marked(request: Request, rollout: Rollout, reasoning: str | None) -> Rollout:
    """The request's format, or else the export's, or else the service's."""
    rubric, response, prompt = rollout
    return (
        rubric,
        Marked(response, reasoning or exported_reasoning(rubric) or _service(request).options.reasoning),
        prompt,
    )


@router.post("/get_reward", response_model=bodies.OpenRLHFReply)
async def openrlhf_reward(body: bodies.OpenRLHFRequest, request: Request, reasoning: _InUrl = None) -> Response:
    """OpenRLHF's `--reward.remote_url`. A rollout without a score is an HTTP error."""
    try:
        rollouts = [_marked(request, one, reasoning) for one in pairs_from(body.query, body.prompts, body.labels)]
    except ValueError as error:
        raise Problem(422, "bad_request", str(error)) from None
    return _json(await _service(request).rewards.for_openrlhf(rollouts))


@router.post("/slime_reward", response_model=float)
async def slime_reward(body: bodies.SlimeRequest, request: Request, reasoning: _InUrl = None) -> Response:
    """slime's `--rm-url`. The reply is the reward alone, or an HTTP error."""
    prompt = body.prompt if isinstance(body.prompt, str) else ""
    rollout = _marked(request, (body.label, body.response, prompt), reasoning)
    return _json(await _service(request).rewards.for_slime(rollout))


@router.post("/v1/score", response_model=bodies.Scores)
async def score(body: bodies.ScoreRequest, request: Request) -> Response:
    """Score responses. Each gets a reward and its verdicts, or an error."""
    rollouts = [
        _marked(request, (item.rubric, item.response, item.prompt), item.reasoning or body.reasoning)
        if item.answer is None
        else (item.rubric, Answer(clean_text(item.answer)), "")
        for item in body.items
    ]
    rewards = _service(request).rewards
    items = [rewards.item(one, item.step, item.rollout_id) for one, item in zip(rollouts, body.items, strict=True)]
    return _json({"scores": await rewards.score(items)})


@router.post("/v1/rubrics", response_model=bodies.Accepted, status_code=202, responses=_STREAM)
async def submit(body: bodies.Submission, request: Request) -> Response:
    """Submit queries, all or none. The reply begins once they are on disk, and submitting them again is free."""
    service = _service(request)
    if not service.generates:
        raise Problem(424, "no_generator", "This service only scores. Start it with --generator or --model.")
    queries = [_query(body, index, service.options.max_scoring) for index in range(len(body.queries))]
    await service.backlog.accept(queries)
    ids = [query.id for query in queries]
    if body.stream:
        return StreamingResponse(service.backlog.stream(dict.fromkeys(ids), wait=True), media_type=_LINES)
    return _json({"ids": ids}, 202)


def _query(body: bodies.Submission, index: int, max_calls: int) -> Query:
    try:
        query = to_query(body.queries[index], from_rubrics=body.from_rubrics, negative_weights=body.negative_weights)
    except ValueError as error:
        raise Problem(422, getattr(error, "reason", "bad_row"), f"queries.{index}: {error}") from None
    if calls_for(query) > max_calls:
        raise Problem(413, "too_large", f"queries.{index}: its rubric takes over {max_calls:,} calls (--max-scoring)")
    return query


@router.get("/v1/rubrics", response_class=StreamingResponse, responses=_STREAM)
async def rubrics(
    request: Request,
    ids: Annotated[list[str], Parameter(alias="id", default_factory=list, description="Repeatable. By default, all.")],
    wait: Annotated[bool, Parameter(description="Hold each pending query's line until it ends.")] = False,
) -> Response:
    """Where queries stand, with the rubrics of those that are done."""
    backlog = _service(request).backlog
    for query_id in ids:
        backlog.require(query_id)
    return StreamingResponse(backlog.stream(dict.fromkeys(ids or backlog.ids()), wait=wait), media_type=_LINES)


@router.get("/v1/rubrics/{id:path}", response_model=bodies.Outcome)
async def rubric(id: str, request: Request) -> Response:
    """Where one query stands."""
    backlog = _service(request).backlog
    backlog.require(id)
    return Response(backlog.line(id), media_type="application/json")


@router.get("/v1/status", response_model=bodies.Status)
async def status(request: Request) -> Response:
    """Progress, spend and the state of each lane."""
    service = _service(request)
    paused = service.backlog.paused and service.backlog.paused.detail
    return _json(
        {
            "pending": len(service.backlog),
            "paused": paused,
            "hardening": service.hardening and service.hardening.outcomes,
            "progress": service.job.progress.snapshot(),
        }
    )


@router.get("/health")
async def health(request: Request) -> bodies.Health:
    """Whether the service takes requests. A provider's outage does not count, as no restart would cure it."""
    if _service(request).job.models.stopped:
        raise Problem(503, "stopping", "The service is stopping.")
    return bodies.Health()


@router.get("/metrics", response_class=PlainTextResponse)
async def metrics(request: Request) -> Response:
    """For Prometheus."""
    return Response(_service(request).metrics.text(), media_type=CONTENT_TYPE_LATEST)


@router.get("/", include_in_schema=False)
async def home() -> Response:
    return RedirectResponse("docs")


def _document(app: FastAPI) -> dict[str, Any]:
    """FastAPI's, with the token that the guard asks for."""
    document = FastAPI.openapi(app)
    document["components"]["securitySchemes"] = {
        "bearer": {"type": "http", "scheme": "bearer"},
        "url": {"type": "apiKey", "in": "query", "name": "token"},
    }
    for path, operations in document["paths"].items():
        schemes = [] if path in OPEN_PATHS else ["bearer", "url"] if path in TOKEN_IN_URL_PATHS else ["bearer"]
        for operation in operations.values():
            operation["security"] = [{scheme: []} for scheme in schemes]
    return document


async def _as_problem(request: Request, error: Exception) -> Response:
    """FastAPI's own replies have another shape, and quote the request."""
    if isinstance(error, RequestValidationError):
        first = error.errors()[0]
        place = ".".join(str(part)[:100] for part in first["loc"][1:] or first["loc"])
        raise Problem(422, "bad_request", f"{place}: {first['msg']}")
    assert isinstance(error, HTTPException)
    raise Problem(error.status_code, "bad_request", error.detail, error.headers)


def application(service: Service, token: str | None) -> FastAPI:
    handlers: Any = dict.fromkeys((RequestValidationError, HTTPException), _as_problem)
    app = FastAPIOffline(
        title="armor",
        version=__version__,
        redoc_url=None,
        static_url=DOCS_FILES,
        # The page only describes, as the guard takes no requests from web pages.
        swagger_ui_parameters={"supportedSubmitMethods": [], "validatorUrl": None},
        redirect_slashes=False,  # a redirect would repeat the URL, and its token
        exception_handlers=handlers,
    )
    app.openapi = cache(partial(_document, app))  # type: ignore[method-assign]
    app.state.service = service
    app.include_router(router)
    app.add_middleware(Guard, token, int(service.options.max_body_mb * 2**20), service.metrics)
    return app

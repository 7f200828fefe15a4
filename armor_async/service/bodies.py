"""What the endpoints take and give. Rows are read by the same code as a file's, so here they are only JSON."""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, model_validator

from armor_async.formats import NegativeWeights
from armor_async.formats.answers import format_named
from armor_async.jobs.progress import Snapshot
from armor_async.jobs.record import Record
from armor_async.scoring import Score

MAX_ROWS = 10_000

Row = dict[str, Any]
RubricRow = Annotated[
    str | int | Row,
    Field(
        description="A line of rubrics.jsonl, or any row with a query and criteria; an object or its JSON; or an id."
    ),
]


def _valid(reasoning: str) -> str:
    format_named(reasoning)
    return reasoning


Reasoning = Annotated[str, AfterValidator(_valid)]
ABOUT_REASONING = "How the policy marks its reasoning, as `--reasoning`."

_TASK = "What is 17 * 3?"
_RUBRIC: Any = {"prompt": _TASK, "criteria": ["The answer is 51.", "The working is shown."]}
_ANSWER = "17 * 3 = 51"
_TEMPLATED = f"<|im_start|>user\n{_TASK}<|im_end|>\n<|im_start|>assistant\n"


def _like(example: Any, extra: Literal["forbid", "ignore"] = "forbid") -> ConfigDict:
    return ConfigDict(extra=extra, strict=True, json_schema_extra={"examples": [example]})


class Submission(BaseModel):
    model_config = _like({"queries": [{"id": "q1", "prompt": _TASK}]})

    queries: list[str | Row | list[Row]] = Field(
        max_length=MAX_ROWS, description="Each is text, a list of messages, or a row as in an input file."
    )
    stream: bool = Field(False, description="Reply with one Outcome a line, as each query ends.")
    from_rubrics: bool | None = Field(None, description="Whether to harden the rubrics that the rows already have.")
    negative_weights: NegativeWeights | None = Field(None, description="As `--negative-weights`.")


class Accepted(BaseModel):
    ids: list[str] = Field(description="In the order given. A query without an id is named by its content.")


class Outcome(BaseModel):
    id: str
    status: Literal["done", "failed", "pending", "paused"]
    rubric: Record | None = Field(None, description="When done: the query's line of rubrics.jsonl.")
    reason: str | None = Field(None, description="When failed or paused: a short code.")
    detail: str | None = None


class ScoreItem(BaseModel):
    model_config = _like({"rubric": _RUBRIC, "response": _ANSWER})

    rubric: RubricRow
    response: str | int | float | Row | list[Row] | None = Field(
        None, description="Text, messages or a provider's reply. Reasoning and end tokens are removed."
    )
    answer: str | None = Field(None, description="In place of `response`: text that is graded as it stands.")
    reasoning: Reasoning | None = Field(None, description=ABOUT_REASONING)
    prompt: str = Field("", description="The templated prompt, which shows whether reasoning was already open.")
    step: int | None = Field(None, ge=0, lt=2**53, description="The trainer's. One version of a rubric serves a step.")
    rollout_id: str | None = Field(None, pattern="^[0-9A-Za-z_-]{1,64}$", description="Its name in the log.")

    @model_validator(mode="after")
    def _has_one_text(self) -> Self:
        if (self.response is None) == (self.answer is None):
            raise ValueError("give either response or answer")
        return self


class ScoreRequest(BaseModel):
    model_config = _like({"items": [{"rubric": _RUBRIC, "response": _ANSWER}]})

    items: list[ScoreItem] = Field(max_length=MAX_ROWS)
    reasoning: Reasoning | None = Field(None, description="For the items that have none.")


class Scores(BaseModel):
    scores: list[Score] = Field(description="In the order given.")


class OpenRLHFRequest(BaseModel):
    model_config = _like({"query": [_TEMPLATED + _ANSWER], "prompts": [_TEMPLATED], "labels": [_RUBRIC]}, "ignore")

    query: list[str] = Field(max_length=MAX_ROWS, description="Each prompt followed by its response.")
    prompts: list[str]
    labels: list[RubricRow]


class OpenRLHFReply(BaseModel):
    rewards: float | list[float] = Field(description="A number for one rollout, and a list for several.")
    scores: float | list[float]
    extra_logs: dict[str, float]


class SlimeRequest(BaseModel):
    model_config = _like({"prompt": _TEMPLATED, "response": _ANSWER, "label": _RUBRIC}, "ignore")

    prompt: str | list[Row] = ""
    response: str
    label: RubricRow


class Health(BaseModel):
    status: Literal["ok"] = "ok"


class Status(BaseModel):
    pending: int = Field(description="Accepted queries that have not ended.")
    paused: str | None = Field(description="Why generation cannot go on, if so.")
    hardening: dict[str, int] | None = Field(description="With `--harden`, the looks at rollouts by outcome.")
    progress: Snapshot


class Error(BaseModel):
    reason: str = Field(description="A short code.")
    detail: str

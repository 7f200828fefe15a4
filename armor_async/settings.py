"""Settings: arguments first, then ARMOR_* variables, then `.env`."""

import json
import os
from pathlib import Path
from typing import Annotated, Any, Literal, Self, get_args

from dotenv import dotenv_values
from pydantic import BeforeValidator, Field, SecretStr, ValidationError, field_validator
from pydantic_settings import BaseSettings, NoDecode, SettingsConfigDict

from armor_async.errors import ConfigError
from armor_async.rubric import Grading, Scale

# Each kind of role has a setting that names its model. The last grades what the verifier refuses.
RoleKind = Literal["initializer", "attacker", "verifier", "judge", "repair", "review", "fallback_verifier"]
ROLE_KINDS: tuple[RoleKind, ...] = get_args(RoleKind)[:-1]
Effort = Literal["none", "minimal", "low", "medium", "high", "xhigh", "max"]
EVERY_MODEL = "*"
_ENV_FILE = ".env"
_ENV_ENCODING = "utf-8-sig"


def _by_model(value: object) -> object:
    """Accept `VALUE` and `MODEL=VALUE`, in a list or separated by spaces."""
    if isinstance(value, dict):
        return value
    items = value if isinstance(value, list | tuple) else str(value).split()
    return {model or EVERY_MODEL: amount for model, _, amount in (str(item).rpartition("=") for item in items)}


def _bodies(value: object) -> object:
    """Accept `JSON`, `MODEL=JSON` or a dict, or a list of them."""
    items = value if isinstance(value, list | tuple) else [value]
    return [json.dumps(item) if isinstance(item, dict) else item for item in items]


def _headers(value: object) -> object:
    """Accept lines of `NAME=VALUE` and `MODEL=NAME=VALUE`, a list of them, or a dict."""
    if isinstance(value, dict):
        return [f"{name}={text}" for name, text in value.items()]
    return value if isinstance(value, list | tuple) else [value]


def _place_in_array(count: str) -> str:
    """I/N for this task of a Slurm array or pod of a Kubernetes Indexed Job. `count` is empty if N was not given."""
    if "SLURM_ARRAY_TASK_ID" in os.environ:
        task, first, last, step, tasks = (
            int(os.environ.get(f"SLURM_ARRAY_TASK_{name}") or 0) for name in ("ID", "MIN", "MAX", "STEP", "COUNT")
        )
        array = range(first, last + 1, step or 1)
        # Part of an array does not show where the whole began.
        if len(array) != tasks or task not in array or count not in ("", str(tasks)):
            raise ValueError(
                f"auto needs an array of {count or 'N'} evenly spaced tasks, and this one has {tasks} from {first} to "
                f"{last}. Submit the whole array (finished shards cost nothing), or write I/N"
            )
        return f"{array.index(task)}/{tasks}"
    if not (index := os.environ.get("JOB_COMPLETION_INDEX")):
        raise ValueError("auto works in a Slurm array or a Kubernetes Indexed Job, and this is neither. Write I/N")
    if not count:
        raise ValueError("Kubernetes does not tell a pod how many there are. Write auto/N, with N as in `completions`")
    return f"{index}/{count}"


_Positive = Annotated[float, Field(gt=0, allow_inf_nan=False)]
_Limits = Annotated[dict[str, _Positive], NoDecode, BeforeValidator(_by_model)]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(
        env_prefix="ARMOR_",
        env_file=_ENV_FILE,
        env_file_encoding=_ENV_ENCODING,
        env_ignore_empty=True,
        extra="ignore",
        frozen=True,
        hide_input_in_errors=True,
    )

    model: str | None = None
    generator: str | None = None
    verifier: str | None = None
    fallback_verifier: str | None = None
    initializer: str | None = None
    attacker: str | None = None
    judge: str | None = None
    repair: str | None = None
    review: str | None = None
    effort: Effort | None = None
    verifier_effort: Effort | None = None
    temperature: float | None = Field(None, ge=0, le=2)
    seed: int | None = None
    max_tokens: int | None = Field(None, gt=0)
    prompts: Path | None = None
    extra_body: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_bodies)] = ()
    header: Annotated[tuple[SecretStr, ...], NoDecode, BeforeValidator(_headers)] = ()

    method: str = "armor-plus"
    grading: Scale | None = None
    one_call: bool | None = None
    rules: Path | None = None
    rounds: int = Field(7, ge=0)
    patience: int = Field(3, ge=1)

    rubrics: Path | None = None
    group_seconds: _Positive = 25
    log: Path | None = None
    log_max_mb: _Positive | None = None

    tier: Literal["standard", "flex"] = "standard"
    max_cost: _Positive | None = None
    price: Annotated[dict[str, str], NoDecode, BeforeValidator(_by_model)] = {}
    rpm: _Limits = {}
    tpm: _Limits = {}
    concurrency: int | None = Field(None, gt=0)
    timeout: _Positive | None = None
    retry_delay: _Positive = 0.5
    outage_limit: _Positive = 1800
    wait_for_quota: bool = False
    shard: Annotated[tuple[int, int] | None, NoDecode] = None

    @field_validator("shard", mode="before")
    @classmethod
    def _index_and_count(cls, value: Any) -> tuple[int, int] | None:
        if value is None:
            return None
        if isinstance(value, str) and value.partition("/")[0] == "auto":
            value = _place_in_array(value.partition("/")[2])
        parts = value.split("/") if isinstance(value, str) else [str(part) for part in value]
        if len(parts) != 2 or not all(part.isdecimal() for part in parts) or int(parts[0]) >= int(parts[1]):
            raise ValueError("write it as I/N, with I from 0 to N-1, or as auto/N or auto")
        return int(parts[0]), int(parts[1])

    @classmethod
    def load(cls, **given: Any) -> Self:
        """As the constructor, but None and () mean "not given", and a mistake is a ConfigError."""
        if unknown := given.keys() - cls.model_fields.keys():
            raise ConfigError(f"There is no setting {', '.join(sorted(unknown))}.")
        given = {name: value for name, value in given.items() if value is not None and value != ()}
        # A broad argument outranks a narrower variable: --model is not undone by ARMOR_VERIFIER.
        if "model" in given:
            given = dict.fromkeys(("generator", *ROLE_KINDS)) | given
        elif "generator" in given:
            given = dict.fromkeys(kind for kind in ROLE_KINDS if kind != "verifier") | given
        try:
            return cls(**given)
        except ValidationError as error:
            problems = (f"--{str(e['loc'][0]).replace('_', '-')}: {e['msg']}" for e in error.errors())
            raise ConfigError("; ".join(problems)) from None
        except UnicodeDecodeError:
            raise ConfigError(f"Save {_ENV_FILE} as UTF-8.") from None

    @property
    def shard_count(self) -> int:
        """Limits and the cost cap are for the whole job, and each shard takes an equal part."""
        return self.shard[1] if self.shard else 1

    @property
    def own_max_cost(self) -> float | None:
        return self.max_cost and self.max_cost / self.shard_count

    def names(self, setting: str) -> bool:
        """Whether the user gave it, by a flag, a variable or `.env`."""
        return setting in self.model_fields_set and getattr(self, setting) is not None

    def unsharded(self) -> Self:
        """For a job that takes every row, whose limits ARMOR_SHARD must not divide."""
        return self.model_copy(update={"shard": None})

    def spec_for(self, kind: RoleKind) -> str | None:
        own: str | None = getattr(self, kind)
        if own or kind == "fallback_verifier":
            return own
        return (self.generator if kind != "verifier" else None) or self.model

    def grading_for(self, usual: Grading | None) -> Grading:
        """`usual` is what a rubric was hardened against, or what a method prefers. These settings outrank it."""
        usual = usual or Grading()
        return Grading(self.grading or usual.scale, usual.one_call if self.one_call is None else self.one_call)


def provider_environment() -> dict[str, str]:
    """The variables that hold keys and base URLs. `X_API_KEY_FILE` names a file that holds `X_API_KEY`."""
    sources = (dotenv_values(_ENV_FILE, encoding=_ENV_ENCODING), os.environ)
    found = {name: value.strip() for source in sources for name, value in source.items() if value}
    for name in [name for name in found if name.endswith("_API_KEY_FILE")]:
        try:
            found.setdefault(name.removesuffix("_FILE"), Path(found[name]).read_text(_ENV_ENCODING).strip())
        except (OSError, UnicodeDecodeError) as error:
            raise ConfigError(f"Cannot read the file that {name} names ({type(error).__name__}).") from None
    return {name: value for name, value in found.items() if value}

"""Everything that can be set, at the start or while the simulator runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

FAULT_KINDS = ("server_error", "reset", "junk", "error_in_200", "hang", "drip", "cut_off", "unreadable", "rate_limit")


def _option(default: Any, parse: type, description: str) -> Any:
    return field(default=default, metadata={"type": parse, "help": description})


@dataclass(frozen=True, slots=True)
class Options:
    seed: int = _option(0, int, "seeds every outcome, delay and fault")
    latency: float = _option(0.0, float, "mean seconds to answer")
    latency_spread: float = _option(0.0, float, "sigma of a log-normal spread around the mean")
    slots: int | None = _option(None, int, "calls served at once per model; the rest queue")
    rpm: float | None = _option(None, float, "requests a minute per model")
    tpm: float | None = _option(None, float, "tokens a minute per model, as its provider counts them")
    output_tpm: float | None = _option(None, float, "output tokens a minute per model, on Anthropic")
    counts_cap: bool = _option(True, bool, "OpenAI counts the larger of input and output cap, and not input alone")
    spend_limit: float | None = _option(None, float, "dollars per model in any spend-seconds")
    spend_seconds: float = _option(600.0, float, "the length of the spend limit's rolling window")
    rate_limit_latency: float = _option(0.0, float, "seconds that a 429 takes to come back")
    bucket_seconds: float = _option(1.0, float, "seconds of quota that can be spent at once")
    fixed_window: bool = _option(False, bool, "refill once every bucket-seconds, not continuously")
    hints: bool = _option(True, bool, "send rate-limit headers, retry hints and quota values")
    daily_quota: int | None = _option(None, int, "calls per model, from now, before the day's quota is gone")
    credit: int | None = _option(None, int, "calls in all, from now, before the credit is gone")
    outage: bool = _option(False, bool, "answer every call with 503 or 529")
    flex_full_rate: float = _option(0.0, float, "share of flex attempts that find no capacity")
    flex_latency: float | None = _option(None, float, "mean seconds to answer on flex, if not the same")
    fault_rate: float = _option(0.0, float, "share of attempts that meet a fault")
    fault_kinds: Sequence[str] = _option(FAULT_KINDS, list, "the faults to draw from")
    refusal_rate: float = _option(0.0, float, "share of contents that the model always refuses")
    poison: str | None = _option(None, str, "a prompt with this substring always draws a 500")
    always: Mapping[str, Any] | None = _option(None, dict, 'fields of every reply that has them: {"verdict": "FAIL"}')
    context_tokens: int = _option(200_000, int, "longest prompt")
    rejected_parameters: Sequence[str] = _option((), list, "request parameters that draw a 400")
    self_hosted: Sequence[str] = _option(("self-hosted",), list, "further models, with no key, price or cache")
    per_model: Mapping[str, Mapping[str, Any]] | None = _option(None, dict, 'overrides: {"gpt-6-luna": {"rpm": 500}}')

    def __post_init__(self) -> None:
        if not self.fault_kinds or not set(self.fault_kinds) <= set(FAULT_KINDS):
            raise ValueError(f"fault_kinds must be a list out of {', '.join(FAULT_KINDS)}")
        for name in ("slots", "rpm", "tpm", "output_tpm", "spend_limit", "bucket_seconds"):
            if (value := getattr(self, name)) is not None and value <= 0:
                raise ValueError(f"{name} must be above 0")
        for name in ("fault_rate", "refusal_rate", "flex_full_rate"):
            if not 0 <= getattr(self, name) <= 1:
                raise ValueError(f"{name} must be between 0 and 1")
        for model in self.per_model or ():
            self.for_model(model)

    def for_model(self, model: str) -> "Options":
        return replace(self, per_model=None, **(self.per_model or {}).get(model, {}))

"""What each family of models accepts, whichever provider serves it."""

import re
from dataclasses import dataclass
from typing import Literal

from armor_async.models.providers.spec import Sampling

EFFORTS = ("none", "minimal", "low", "medium", "high", "xhigh", "max")


@dataclass(frozen=True)
class Traits:
    efforts: tuple[str, ...] = EFFORTS
    temperature: Literal["always", "without_reasoning", "never"] = "always"
    seed: bool = True
    cache_minimum: int = 1024
    explicit_cache: bool = False  # its default caching adds a surcharge to every prompt
    thinking_budget: bool = False  # takes a number of tokens in place of an effort
    max_concurrency: int | None = None

    def accepted(self, sampling: Sampling) -> Sampling:
        """The nearest settings that the model does not reject."""
        effort = self._nearest_effort(sampling.effort)
        takes_temperature = self.temperature == "always" or (
            self.temperature == "without_reasoning" and effort == "none"
        )
        return Sampling(
            effort, sampling.temperature if takes_temperature else None, sampling.seed if self.seed else None
        )

    def _nearest_effort(self, effort: str | None) -> str | None:
        if effort is None or not self.efforts:
            return None
        if effort not in EFFORTS:
            return effort
        return next((level for level in EFFORTS[EFFORTS.index(effort) :] if level in self.efforts), self.efforts[-1])


_LOW_TO_HIGH = ("low", "medium", "high")

# The first pattern that matches wins.
_FAMILIES = {
    r"gpt-oss": Traits(_LOW_TO_HIGH),
    r"gpt-[34]|chatgpt": Traits(()),
    r"gpt-5\.1": Traits(("none", *_LOW_TO_HIGH), "without_reasoning"),
    r"gpt-5\.[2-5]": Traits(("none", *_LOW_TO_HIGH, "xhigh"), "without_reasoning"),
    r"gpt-5\.|gpt-[6-9]": Traits(("none", *_LOW_TO_HIGH, "xhigh"), "without_reasoning", explicit_cache=True),
    r"gpt-5": Traits(("minimal", *_LOW_TO_HIGH), "never"),
    r"^o[134]\b": Traits(_LOW_TO_HIGH, "never"),
    r"gemini-2\.5-flash": Traits(("none", *_LOW_TO_HIGH), cache_minimum=2048, thinking_budget=True),
    r"gemini-2\.5": Traits(_LOW_TO_HIGH, cache_minimum=2048, thinking_budget=True),
    r"gemini-(3.*-)?flash-lite|gemini-3(\.5)?-flash": Traits(("minimal", *_LOW_TO_HIGH), cache_minimum=4096),
    r"gemini-3": Traits(_LOW_TO_HIGH, cache_minimum=4096),
    r"gemini": Traits(_LOW_TO_HIGH, "never", cache_minimum=4096),
    r"claude-haiku-4": Traits((), "never", seed=False, cache_minimum=4096),
    r"claude-3|claude-(sonnet-4[-.]5|opus-4[-.]1|\w+-4(-0|-\d{8})?$)": Traits((), "never", seed=False),
    r"claude-\w+-4": Traits(_LOW_TO_HIGH, "never", seed=False, cache_minimum=4096),
    r"claude-haiku": Traits((*_LOW_TO_HIGH, "xhigh", "max"), "never", seed=False, cache_minimum=512),
    r"claude": Traits((*_LOW_TO_HIGH, "xhigh", "max"), "never", seed=False),
    r"^deepseek-(v\d+-)?flash$": Traits(seed=False, max_concurrency=2500),
    r"^deepseek-(v\d+-)?pro$": Traits(seed=False, max_concurrency=500),
}


def traits_of(model: str) -> Traits:
    name = model.rpartition("/")[2].lower()
    return next((traits for pattern, traits in _FAMILIES.items() if re.search(pattern, name)), Traits())

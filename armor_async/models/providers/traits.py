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
    thinks_unasked: bool = False  # on a server of one's own, until its chat template is told not to
    max_concurrency: int | None = None

    def accepted(self, sampling: Sampling, without: frozenset[str] = frozenset()) -> Sampling:
        """The nearest settings that the model does not reject. `without` is what it has rejected so far."""
        levels = [level for level in self.efforts if not {"effort", f"effort {level}"} & without]
        effort = _nearest(sampling.effort, levels)
        takes_temperature = self.temperature == "always" or (
            self.temperature == "without_reasoning" and effort == "none"
        )
        return Sampling(
            effort,
            sampling.temperature if takes_temperature and "temperature" not in without else None,
            sampling.seed if self.seed and "seed" not in without else None,
        )


def _nearest(effort: str | None, levels: list[str]) -> str | None:
    """The higher of two that are as near."""
    if effort is None:
        return None
    return min(reversed(levels), key=lambda level: abs(EFFORTS.index(level) - EFFORTS.index(effort)), default=None)


_LOW_TO_HIGH = ("low", "medium", "high")
_LOW_TO_MAX = (*_LOW_TO_HIGH, "xhigh", "max")
_DEEPSEEK_EFFORTS = ("none", "low", "high", "max")

# The first pattern that matches wins.
_FAMILIES = {
    r"gpt-oss": Traits(_LOW_TO_HIGH),
    r"gpt-[34]|chatgpt": Traits(()),
    r"gpt-5\.1": Traits(("none", *_LOW_TO_HIGH), "without_reasoning"),
    r"gpt-5\.[2-5]": Traits(("none", *_LOW_TO_HIGH, "xhigh"), "without_reasoning"),
    r"gpt-6(\.\d+)?-astra|gpt-6\.\d+-sol": Traits((*_LOW_TO_HIGH, "xhigh"), "never", explicit_cache=True),
    r"gpt-5\.|gpt-[6-9]": Traits(("none", *_LOW_TO_HIGH, "xhigh"), "without_reasoning", explicit_cache=True),
    r"gpt-5": Traits(("minimal", *_LOW_TO_HIGH), "never"),
    r"^o[134]\b": Traits(_LOW_TO_HIGH, "never"),
    r"gemini-2\.5-flash": Traits(("none", *_LOW_TO_HIGH), cache_minimum=2048, thinking_budget=True),
    r"gemini-2\.5": Traits(_LOW_TO_HIGH, cache_minimum=2048, thinking_budget=True),
    r"gemini-(3.*-)?flash-lite|gemini-3(\.5)?-flash": Traits(("minimal", *_LOW_TO_HIGH), cache_minimum=4096),
    r"gemini-3": Traits(_LOW_TO_HIGH, cache_minimum=4096),
    r"gemini": Traits(_LOW_TO_HIGH, "never", cache_minimum=4096),
    r"gemma-4": Traits(("minimal", "high")),
    r"claude-haiku-4": Traits((), "never", seed=False, cache_minimum=4096),
    r"claude-3|claude-(sonnet-4[-.]5|opus-4[-.]1|\w+-4(-0|-\d{8})?$)": Traits((), "never", seed=False),
    r"claude-sonnet-4": Traits(_LOW_TO_HIGH, "never", seed=False),
    r"claude-\w+-4": Traits(_LOW_TO_HIGH, "never", seed=False, cache_minimum=4096),
    r"claude-haiku": Traits(("none", *_LOW_TO_MAX), "never", seed=False, cache_minimum=512),
    r"claude-(sonnet|opus)-5[-.]5": Traits(_LOW_TO_MAX, "never", seed=False, cache_minimum=512),
    r"claude": Traits(_LOW_TO_MAX, "never", seed=False),
    r"qwen-?3(?!.*(instruct|coder|thinking))|smollm3": Traits(thinks_unasked=True),
    r"^deepseek-(v\d+-)?flash$": Traits(_DEEPSEEK_EFFORTS, seed=False, max_concurrency=2500),
    r"^deepseek-(v\d+-)?pro$": Traits(_DEEPSEEK_EFFORTS, seed=False, max_concurrency=500),
}


def traits_of(model: str) -> Traits:
    name = model.rpartition("/")[2].lower()
    return next((traits for pattern, traits in _FAMILIES.items() if re.search(pattern, name)), Traits())

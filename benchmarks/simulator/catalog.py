"""The models on offer: prices in dollars per million tokens, caching rules and default effort."""

from dataclasses import dataclass
from typing import Literal

from .calls import Usage

KEYS = {"openai": "sk-simulated-openai", "gemini": "AIza-simulated-gemini", "anthropic": "sk-ant-simulated"}


@dataclass(frozen=True, slots=True)
class Model:
    maker: str
    input: float
    cached: float
    cache_write: float
    output: float
    cache: Literal["automatic", "breakpoints"] | None = None
    cache_minimum: int = 1024
    cache_seconds: float = 300
    effort: str = "none"
    flex: bool = False
    long_prompt_factor: float = 1

    def dollars(self, usage: Usage, flex: bool) -> float:
        fresh = usage.input - usage.cached - usage.cache_write
        millionths = (
            fresh * self.input
            + usage.cached * self.cached
            + usage.cache_write * self.cache_write
            + usage.output * self.output
        )
        factor = (0.5 if flex else 1) * (self.long_prompt_factor if usage.input > 100_000 else 1)
        return millionths * factor / 1e6


SELF_HOSTED = Model("self-hosted", 0, 0, 0, 0)
MODELS = {
    "gpt-6-luna": Model("openai", 0.10, 0.01, 0.125, 0.50, "breakpoints", 1024, 1800, "medium", flex=True),
    "gpt-4.1-mini": Model("openai", 0.40, 0.10, 0.40, 1.60, "automatic"),
    "gemini-3.1-flash-lite": Model("gemini", 0.25, 0.025, 0.25, 1.50, "automatic", 4096, 300, "minimal", flex=True),
    "gemini-3.5-flash-lite": Model("gemini", 0.30, 0.03, 0.30, 2.50, "automatic", 4096, 300, "minimal", flex=True),
    "claude-haiku-5-5": Model(
        "anthropic", 0.10, 0.01, 0.125, 0.50, "breakpoints", 512, 300, "medium", long_prompt_factor=5
    ),
    "claude-haiku-4-5": Model("anthropic", 1.00, 0.10, 1.25, 5.00, "breakpoints", 4096),
    "deepseek-flash": Model("deepseek", 0.30, 0.006, 0.30, 1.20),
}

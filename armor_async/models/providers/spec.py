"""Which model to ask, and how."""

import re
from dataclasses import dataclass, field
from typing import Self

from armor_async.errors import ConfigError
from armor_async.models.providers.catalog import PROVIDERS

_BEFORE_URL = re.compile(r"@(?=[A-Za-z][\w+.-]*://)")
_BARE_ADDRESS = re.compile(r"@(localhost|[\w.-]+:\d+|\d+(\.\d+){3}|[\w-]+(\.[\w-]+)*\.[a-z]{2,})(/.*)?$")


@dataclass(frozen=True, slots=True)
class Sampling:
    """What is None is not sent, so the model's own default holds."""

    effort: str | None = None
    temperature: float | None = None
    seed: int | None = None


@dataclass(frozen=True, slots=True)
class ModelSpec:
    provider: str
    model: str
    base_url: str | None = field(default=None, repr=False)  # may hold a password, and several URLs

    @classmethod
    def parse(cls, text: str) -> Self:
        """Read `provider:model[@base_url[,base_url...]]`. Messages never quote the URL."""
        name, *url = _BEFORE_URL.split(text.strip(), maxsplit=1)
        provider, _, model = name.partition(":")
        provider, model = provider.lower(), model.strip()
        if provider not in PROVIDERS:
            raise ConfigError(
                f"Unknown provider {provider!r}. Write a model as provider:model, such as openai:gpt-6-luna; "
                f"the providers are {', '.join(PROVIDERS)}."
            )
        if not model or "://" in model:
            raise ConfigError(f"Name the model: write {provider}:MODEL, or {provider}:MODEL@BASE_URL.")
        if provider == "local" and url:
            raise ConfigError("A local model runs in this process. For a server, write compatible:MODEL@BASE_URL.")
        if provider != "local" and not url and _BARE_ADDRESS.search(model):
            raise ConfigError(f"Start the base URL after {provider}:MODEL@ with http:// or https://.")
        return cls(provider, model, url[0].rstrip("/") if url else None)

    @property
    def name(self) -> str:
        return f"{self.provider}:{self.model}"

    def __str__(self) -> str:
        return self.name

"""Which model plays each role."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from armor_async.errors import ConfigError
from armor_async.models.providers import ModelSpec, Sampling, has_key, key_variables
from armor_async.settings import RoleKind, Settings

DEFAULT_GENERATOR = ModelSpec.parse("gemini:gemini-3.1-flash-lite")
DEFAULT_VERIFIER = ModelSpec.parse("openai:gpt-6-luna")
DEFAULTS = (DEFAULT_GENERATOR, DEFAULT_VERIFIER)


@dataclass(frozen=True)
class ModelChoice:
    """`notes` tell the user of a choice made for them."""

    specs: Mapping[RoleKind, ModelSpec]
    notes: tuple[str, ...]


def choose_models(settings: Settings, kinds: Iterable[RoleKind], env: Mapping[str, str]) -> ModelChoice:
    specs: dict[RoleKind, ModelSpec] = {}
    notes: dict[str, None] = {}
    for kind in kinds:
        if text := settings.spec_for(kind):
            specs[kind] = ModelSpec.parse(text)
            continue
        usual, other = DEFAULT_GENERATOR, DEFAULT_VERIFIER
        if kind == "verifier":
            usual, other = other, usual
        if has_key(usual.provider, env):
            specs[kind] = usual
        elif has_key(other.provider, env):
            specs[kind] = other
            notes[f"{_variable(usual)} is not set, so {other.name} also plays the roles of {usual.name}."] = None
        else:
            raise ConfigError(
                f"No model for the {kind}. Set {_variable(DEFAULT_GENERATOR)} or {_variable(DEFAULT_VERIFIER)} "
                "(or both), in the environment or in .env, or choose a model with --model provider:model."
            )
    return ModelChoice(specs, tuple(notes))


def _variable(spec: ModelSpec) -> str:
    return key_variables(spec.provider)[0]


def sampling_for(settings: Settings, kind: RoleKind, *, self_hosted: bool) -> Sampling:
    """As in the paper, the generator reasons a little and the verifier not at all."""
    chosen, usual = (settings.verifier_effort, "none") if kind.endswith("verifier") else (settings.effort, "low")
    return Sampling(chosen or (None if self_hosted else usual), settings.temperature, settings.seed)

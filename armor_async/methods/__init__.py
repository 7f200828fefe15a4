"""Ways to make a rubric, by name."""

from armor_async.errors import ConfigError
from armor_async.methods.armor import ARMOR
from armor_async.methods.evolution import Method

METHODS = {method.name: method for method in (ARMOR,)}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ConfigError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]

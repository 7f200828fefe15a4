"""Ways to make a rubric, by name."""

from armor_async.errors import ConfigError
from armor_async.methods.armor import ARMOR
from armor_async.methods.direct import DIRECT
from armor_async.methods.evolution import Method
from armor_async.methods.guarded import GUARDED

METHODS = {method.name: method for method in (ARMOR, GUARDED, DIRECT)}


def method_named(name: str) -> Method:
    if name not in METHODS:
        raise ConfigError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    return METHODS[name]

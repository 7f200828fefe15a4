"""Fills a JSON schema: with a role's own values where they fit, and with seeded ones elsewhere."""

import math
from typing import Any

from .calls import Json
from .seeded import digest, prose

_UNSET: Any = object()
_TYPES = {"object": dict, "array": list, "string": str, "integer": int, "number": int | float, "boolean": bool}
_DEEPEST = 8  # Below this, lists are as short as allowed and nullable values null, which ends a recursive schema.


def fill(schema: Json, key: int, given: Any = _UNSET) -> Any:
    return _Filler(schema, key).value(schema, given, ())


def _fits(schema: Json, given: Any) -> bool:
    if "const" in schema or "enum" in schema:
        return given in schema["enum"] if "enum" in schema else given == schema["const"]
    return isinstance(given, _TYPES.get(schema.get("type", "string"), type(None)))


def _number(schema: Json, draw: int) -> int | float:
    step = 1 if schema["type"] == "integer" else 0.01
    low = schema.get("minimum", schema.get("exclusiveMinimum", math.nan) + step)
    high = schema.get("maximum", schema.get("exclusiveMaximum", math.nan) - step)
    if math.isnan(low):
        low = 1 if math.isnan(high) else min(1, high - 1)
    if math.isnan(high):
        high = low + 2
    if schema["type"] == "integer":
        return math.ceil(low) + draw % (math.floor(high) - math.ceil(low) + 1)
    return low + (high - low) * (draw % 100) / 100


class _Filler:
    def __init__(self, root: Json, key: int) -> None:
        self.root = root
        self.key = key

    def alternatives(self, schema: Json) -> list[Json]:
        if "$ref" in schema:
            target = self.root
            for name in schema["$ref"].split("/")[1:]:
                target = target[name]
            return self.alternatives(target)
        if branches := schema.get("anyOf") or schema.get("oneOf") or schema.get("allOf"):
            return [leaf for branch in branches for leaf in self.alternatives(branch)]
        if isinstance(schema.get("type"), list):
            return [schema | {"type": name} for name in schema["type"]]
        return [schema]

    def value(self, schema: Json, given: Any, path: tuple[object, ...]) -> Any:
        if type(given) is str and schema.get("type") == "string" and _fits(schema, given):
            return given  # Most fields of most calls.
        alternatives = self.alternatives(schema)
        for chosen in alternatives:
            if _fits(chosen, given):
                break
        else:
            given = _UNSET
            chosen = min(alternatives, key=lambda option: (option.get("type") == "null") == (len(path) < _DEEPEST))
        if chosen.get("type") == "object":
            fields = {} if given is _UNSET else given
            return {
                name: self.value(part, fields.get(name, _UNSET), (*path, name))
                for name, part in chosen.get("properties", {}).items()
            }
        if chosen.get("type") == "array":
            return self.items(chosen, given, path)
        return self.scalar(chosen, digest(self.key, *path)) if given is _UNSET else given

    def items(self, schema: Json, given: Any, path: tuple[object, ...]) -> list[Any]:
        if given is _UNSET:
            given = [_UNSET] * (3 + digest(self.key, *path) % 3 if len(path) < _DEEPEST else 0)
        given = given[: schema.get("maxItems")] + [_UNSET] * (schema.get("minItems", 0) - len(given))
        return [self.value(schema.get("items", {}), item, (*path, index)) for index, item in enumerate(given)]

    @staticmethod
    def scalar(schema: Json, draw: int) -> Any:
        if "const" in schema:
            return schema["const"]
        if "enum" in schema:
            return schema["enum"][draw % len(schema["enum"])]
        match schema.get("type"):
            case "null":
                return None
            case "boolean":
                return draw % 2 == 0
            case "integer" | "number":
                return _number(schema, draw)
        return prose(25, draw).ljust(schema.get("minLength", 0), ".")[: schema.get("maxLength")]

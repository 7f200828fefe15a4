"""Bounds on what a local model may write. Left alone, a small one rambles until its output cap."""

from typing import NamedTuple

from armor_async.models.providers.schema import Schema

TINY_BYTES = 10**9


class Bounds(NamedTuple):
    characters: int
    items: int


def bounds_for(weight_bytes: int) -> Bounds:
    """Room grows with the model: 16-bit weights take two bytes a parameter."""
    if weight_bytes < TINY_BYTES:
        return Bounds(characters=100, items=3)
    if weight_bytes < 5 * 10**9:
        return Bounds(characters=2000, items=10)
    return Bounds(characters=12_000, items=20)


def bounded(schema: Schema, bounds: Bounds) -> Schema:
    """The schema as a grammar: no blank or endless string, no endless list, no free whitespace."""
    layout = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    return _bounded(schema, bounds) | {"x-guidance": layout}


def _bounded(node: Schema, bounds: Bounds) -> Schema:
    node = dict(node)
    if "properties" in node:
        node["properties"] = {name: _bounded(child, bounds) for name, child in node["properties"].items()}
    elif "anyOf" in node:
        node["anyOf"] = [_bounded(child, bounds) for child in node["anyOf"]]
    elif "items" in node:
        least = max(node.get("minItems", 1), 1)
        most = node.get("maxItems", bounds.items)
        node |= {
            "items": _bounded(node["items"], bounds),
            "minItems": least,
            "maxItems": max(least, min(most, bounds.items)),
        }
    elif node.get("type") == "string" and "enum" not in node:
        node |= {"pattern": r"^[^\s\x00-\x1f]", "maxLength": bounds.characters}
    elif node.get("type") == "integer" and "enum" not in node:
        node = {"minimum": -999_999, "maximum": 999_999} | node
    return node

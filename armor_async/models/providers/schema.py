"""A reply type's JSON schema, in the subset that each provider accepts."""

from functools import cache
from typing import Any, Literal

import orjson
from pydantic import BaseModel

Schema = dict[str, Any]
Dialect = Literal["openai", "gemini", "anthropic"]

_EVERYWHERE = {"type", "description", "enum", "properties", "items", "anyOf", "minItems"}
# What a dialect drops is still enforced when the reply is validated.
_KEYWORDS: dict[Dialect, set[str]] = {
    "openai": _EVERYWHERE | {"maxItems", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"},
    "gemini": _EVERYWHERE | {"maxItems", "minimum", "maximum"},
    "anthropic": _EVERYWHERE,
}


def schema_of(reply: type[BaseModel], role: str, dialect: Dialect) -> Schema:
    return {"title": role, **_translated(reply, dialect)}


def schema_instruction(schema: Schema) -> str:
    """For servers that constrain decoding without showing the model the schema, or do not constrain it."""
    return f"\n\nReply with one JSON object that follows this JSON schema:\n{orjson.dumps(schema).decode()}"


@cache
def _translated(reply: type[BaseModel], dialect: Dialect) -> Schema:
    schema = reply.model_json_schema()
    return _translate(schema, schema.get("$defs", {}), dialect)


def _translate(node: Schema, definitions: Schema, dialect: Dialect) -> Schema:
    """References are inlined, since every provider restricts them in its own way. Reply types are not recursive."""
    if "$ref" in node:
        node = definitions[node["$ref"].rpartition("/")[2]] | node
    if "const" in node:
        node = node | {"enum": [node["const"]]}
    if "oneOf" in node:
        node = node | {"anyOf": node["oneOf"]}
    result = {keyword: value for keyword, value in node.items() if keyword in _KEYWORDS[dialect]}
    if "properties" in result:
        properties = {name: _translate(child, definitions, dialect) for name, child in node["properties"].items()}
        result |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    if "items" in result:
        result["items"] = _translate(node["items"], definitions, dialect)
    if "anyOf" in result:
        result["anyOf"] = [_translate(child, definitions, dialect) for child in node["anyOf"]]
    if dialect == "anthropic" and "minItems" in result:
        result["minItems"] = min(result["minItems"], 1)
    if dialect == "anthropic" and "enum" in result:
        result.pop("type", None)  # as Anthropic's SDK does
    return result

"""The OpenAPI document as a page. Swagger UI would need the internet, and run a stranger's script beside the API."""

import json
from collections.abc import Iterator
from html import escape
from typing import Any

CONTENT_SECURITY_POLICY = "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'"
_STYLE = """
:root { color-scheme: light dark }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 60rem; margin: 2rem auto; padding: 0 1rem }
h3 { margin-top: 2rem; font-family: ui-monospace, monospace }
table { border-collapse: collapse; width: 100% }
td { border-top: 1px solid #8884; padding: .3rem 1rem .3rem 0; vertical-align: top }
pre { background: #8882; padding: .7rem; white-space: pre-wrap }"""

Json = dict[str, Any]


def page(document: Json) -> str:
    title = escape(f"{document['info']['title']} {document['info']['version']}")
    parts = [
        f'<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title><style>{_STYLE}</style>',
        f'<meta name="viewport" content="width=device-width"><h1>{title}</h1>',
        '<p>For tools: <a href="openapi.json">openapi.json</a>.</p><h2>Endpoints</h2>',
    ]
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            parts += [f"<h3>{method.upper()} {escape(path)}</h3>", _about(operation), _table(_exchange(operation))]
    parts.append("<h2>Schemas</h2>")
    for name, schema in document["components"]["schemas"].items():
        required = schema.get("required", ())
        fields = (
            (field if field in required else f"{field} (optional)", _type(value), value.get("description", ""))
            for field, value in schema.get("properties", {}).items()
        )
        parts += [f'<h3 id="{escape(name)}">{escape(name)}</h3>', _about(schema), _table(fields)]
        parts += [f"<p>{_type(schema)}</p>"] if "enum" in schema else []
        parts += [f"<pre>{escape(json.dumps(example))}</pre>" for example in schema.get("examples", ())]
    return "\n".join(parts)


def _exchange(operation: Json) -> Iterator[tuple[str, str, str]]:
    for parameter in operation.get("parameters", ()):
        yield f"{parameter['name']} ({parameter['in']})", _type(parameter["schema"]), parameter.get("description", "")
    for name, message in {"body": operation.get("requestBody"), **operation["responses"]}.items():
        for content in (message or {}).get("content", {}).values():
            yield name, _type(content.get("schema", {})), message.get("description", "")


def _type(schema: Json) -> str:
    if "$ref" in schema:
        name = escape(schema["$ref"].rpartition("/")[2])
        return f'<a href="#{name}">{name}</a>'
    if "anyOf" in schema:
        return " | ".join(map(_type, schema["anyOf"]))
    if "items" in schema:
        return f"[{_type(schema['items'])}]"
    return escape(" | ".join(map(json.dumps, schema.get("enum", ()))) or schema.get("type", "any"))


def _about(part: Json) -> str:
    return f"<p>{escape(part.get('description', ''))}</p>"


def _table(rows: Iterator[tuple[str, str, str]]) -> str:
    cells = (f"<tr><td>{escape(name)}<td>{kind}<td>{escape(about)}" for name, kind, about in rows)
    return f"<table>{''.join(cells)}</table>"

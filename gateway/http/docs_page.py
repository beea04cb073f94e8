"""The page at `/docs`: the OpenAPI document as plain HTML, with no script and nothing to fetch."""

import html
import json
import re
from collections.abc import Iterable

from .openapi_schemas import Json

_STYLE = """
:root { color-scheme: light dark; --line: #8884; --soft: #8881 }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: auto; padding: 1rem }
h2 { margin-top: 2.5rem }
nav a { margin-right: 1rem }
code, pre { font: .88em ui-monospace, monospace }
pre { background: var(--soft); padding: .75rem; overflow-x: auto }
details { border-top: 1px solid var(--line); padding: .5rem 0; overflow-x: auto }
summary { cursor: pointer }
summary > code { font-weight: 600; margin-right: .75rem }
table { border-collapse: collapse; width: 100%; margin: .75rem 0 }
th, td { border-bottom: 1px solid var(--line); padding: .3rem .6rem; text-align: left;
         vertical-align: top }
th { background: var(--soft) }
"""


def page(document: Json) -> str:
    groups: dict[str, list[str]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            entry = _operation(f"{method.upper()} {path}", operation, document)
            groups.setdefault(operation["tags"][0], []).append(entry)
    schemas = document["components"]["schemas"]
    groups["Models"] = [_model(name, schemas[name]) for name in sorted(schemas)]

    info = document["info"]
    title = html.escape(f"{info['title']} {info['version']} API")
    links = "".join(f'<a href="#group-{n}">{group}</a> ' for n, group in enumerate(groups))
    sections = "".join(
        f'<h2 id="group-{n}">{group}</h2>{"".join(entries)}'
        for n, (group, entries) in enumerate(groups.items())
    )
    return (
        '<!doctype html><html lang="en"><meta charset="utf-8">'
        '<meta name="viewport" content="width=device-width, initial-scale=1">'
        f"<title>{title}</title><style>{_STYLE}</style>"
        f"<main><h1>{title}</h1><p>{_prose(info['description'])}</p>"
        "<p>Send your key as <code>Authorization: Bearer &lt;key&gt;</code>.</p>"
        f'<nav>{links}<a href="openapi.json">openapi.json</a></nav>{sections}</main></html>'
    )


def _operation(title: str, operation: Json, document: Json) -> str:
    parts = [f"<summary><code>{html.escape(title)}</code> {_prose(operation['summary'])}</summary>"]
    if parameters := operation.get("parameters"):
        rows = (
            (_name(p["name"], p.get("required")), p["in"], _type(p["schema"]), _meaning(p))
            for p in parameters
        )
        parts.append(_table(("Parameter", "In", "Type", "Meaning"), rows))
    if body := operation.get("requestBody"):
        parts.append(f"<p>Body: {_content(body)}</p>")
    answers = []
    for status, given in operation["responses"].items():
        response = document["components"]["responses"][_named(given)] if "$ref" in given else given
        headers = ", ".join(response.get("headers", ()))
        answers.append((status, _meaning(response), _content(response), html.escape(headers)))
    parts.append(_table(("Status", "Meaning", "Body", "Headers"), answers))
    return f"<details>{''.join(parts)}</details>"


def _model(name: str, schema: Json) -> str:
    rows = (
        (_name(field, field in schema["required"]), _type(shape), _meaning(shape))
        for field, shape in schema["properties"].items()
    )
    examples = "".join(
        f"<pre>{html.escape(json.dumps(example, indent=2))}</pre>"
        for example in schema.get("examples", ())
    )
    return (
        f'<details open id="{name}"><summary><code>{name}</code> {_meaning(schema)}</summary>'
        f"{_table(('Field', 'Type', 'Meaning'), rows)}{examples}</details>"
    )


def _type(schema: Json) -> str:
    if "$ref" in schema:
        return f'<a href="#{_named(schema)}">{_named(schema)}</a>'
    if "anyOf" in schema:
        text = " or ".join(map(_type, schema["anyOf"]))
    elif "enum" in schema:
        text = ", ".join(_prose(f"`{value}`") for value in schema["enum"])
    elif "items" in schema:
        text = f"list of {_type(schema['items'])}"
    else:
        text = schema.get("format") or schema.get("type", "any JSON")
    if "minimum" in schema and "maximum" in schema:
        text += f" from {schema['minimum']:,.10g} to {schema['maximum']:,.10g}"
    if schema.get("default") not in (None, [], {}):
        text += _prose(f", default `{json.dumps(schema['default'])}`")
    return text


def _content(holder: Json) -> str:
    return ", ".join(_type(media["schema"]) for media in holder.get("content", {}).values())


def _named(reference: Json) -> str:
    return html.escape(reference["$ref"].rpartition("/")[2])


def _name(name: str, required: bool | None) -> str:
    return _prose(f"`{name}`") + (" <small>required</small>" if required else "")


def _meaning(described: Json) -> str:
    holders = [described, *described.get("anyOf", ())]
    return _prose(next((each["description"] for each in holders if "description" in each), ""))


def _prose(text: str) -> str:
    return re.sub("`([^`]+)`", r"<code>\1</code>", html.escape(text))


def _table(heads: Iterable[str], rows: Iterable[Iterable[str]]) -> str:
    head = "".join(f"<th>{cell}</th>" for cell in heads)
    body = "".join(f"<tr>{''.join(f'<td>{cell}</td>' for cell in row)}</tr>" for row in rows)
    return f"<table><tr>{head}</tr>{body}</table>"

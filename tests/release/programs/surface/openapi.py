"""The routes, by the running node's OpenAPI document. A schema's name is no promise."""

import json
import re

from surface.node import fetch


def describe(surface):
    document = _resolved(json.loads(fetch("/openapi.json")))
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            _operation(surface, f"{method.upper()} {re.sub(r'{[^}]*}', '{}', path)}", operation)


def _resolved(document):
    def resolve(value):
        if isinstance(value, list):
            return [resolve(item) for item in value]
        if not isinstance(value, dict):
            return value
        if "$ref" in value:
            _, _, kind, name = value["$ref"].split("/")
            return resolve(document["components"][kind][name])
        return {key: resolve(item) for key, item in value.items()}

    return resolve(document)


def _operation(surface, route, operation):
    surface.offer(f"the route {route}")
    required = []
    for parameter in operation.get("parameters", ()):
        if parameter["in"] != "path":
            name = f"{parameter['in']} {parameter['name']}"
            _request(surface, f"{route} {name}", parameter["schema"])
            required += [name] if parameter.get("required") else []
    body = operation.get("requestBody", {})
    for content in body.get("content", {}).values():
        _request(surface, f"{route} body", content["schema"])
    surface.demand(f"{route} requires", required + (["a body"] if body.get("required") else []))
    for status, response in operation["responses"].items():
        # Which errors a route lists may change; what an error looks like may not.
        place = f"{route} {status}" if status < "400" else "an error"
        surface.offer(f"{place} is an answer")
        for header in response.get("headers", ()):
            surface.offer(f"{place} has the header {header}")
        for media_type, content in response.get("content", {}).items():
            _answer(surface, f"{place} {media_type}", content.get("schema", {}))


def _forms(schema):
    options = schema.get("anyOf") or schema.get("oneOf")
    return [form for option in options for form in _forms(option)] if options else [schema]


def _values(form):
    return [repr(value) for value in form["enum"]] if "enum" in form else [form.get("type", "any")]


def _parts(place, form):
    yield from ((f"{place}.{name}", part) for name, part in form.get("properties", {}).items())
    for key, suffix in (("items", "[]"), ("additionalProperties", ".*")):
        if isinstance(form.get(key), dict):
            yield place + suffix, form[key]


def _request(surface, place, schema):
    in_words = re.search(r"If left out: `(.+)`$", schema.get("description", ""))
    default = json.loads(in_words[1]) if in_words else schema.get("default")
    if default not in (None, [], {}):
        surface.offer(f"{place} defaults to {default}")
    for form in _forms(schema):
        for value in _values(form):
            surface.offer(f"{place} takes {value}")
        if "properties" in form:
            surface.demand(f"{place} requires", form.get("required", ()))
        for inner, part in _parts(place, form):
            _request(surface, inner, part)


def _answer(surface, place, schema):
    surface.offer(f"{place} is answered")
    for form in _forms(schema):
        if "enum" in form:
            surface.demand(f"{place} may have the type", [form.get("type", "string")])
            surface.demand(f"{place} may have the value", _values(form))
            for value in _values(form):
                surface.offer(f"{place} may be {value}")
        else:
            surface.demand(f"{place} may have the type", _values(form))
        if place.endswith(".schedule"):
            surface.demand(f"{place} may have the key", form.get("properties", ()))
        for name in form.get("required", ()):
            surface.offer(f"{place}.{name} is always there")
        for inner, part in _parts(place, form):
            _answer(surface, inner, part)

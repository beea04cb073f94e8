"""The page at `/docs`: the OpenAPI document as plain HTML, with no script and nothing to fetch."""

import json

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from ..dashboard.formats import prose
from .openapi_schemas import Json


def page(document: Json) -> str:
    groups: dict[str, list[tuple[str, str, Json]]] = {}
    for path, operations in document["paths"].items():
        for method, operation in operations.items():
            groups.setdefault(operation["tags"][0], []).append((method, path, operation))
    return _TEMPLATES.get_template("docs.html").render(document, groups=groups)


def _meaning(described: Json) -> Markup:
    holders = [described, *described.get("anyOf", ())]
    return prose(next((each["description"] for each in holders if "description" in each), ""))


def _named(reference: Json) -> str:
    return str(reference["$ref"]).rpartition("/")[2]


_TEMPLATES = Environment(
    loader=PackageLoader("tickwheel.gateway.http"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(json=json.dumps, meaning=_meaning, named=_named, prose=prose)

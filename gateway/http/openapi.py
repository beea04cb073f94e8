"""The OpenAPI document, made from the routes and the models that the adapters really use."""

import re
from http import HTTPStatus
from importlib.metadata import version
from typing import Any

from ...domain.jobs.refusals import MAX_IDEMPOTENCY_KEY
from ...domain.models import Health, Job, ProblemDetails
from ...domain.requests import Nothing
from ..routes import GROUPS, ROUTES, Route
from .openapi_schemas import Json, Schemas

PROBLEM_TYPE = "application/problem+json"

_DESCRIPTION = (
    "Schedules webhooks and tasks. The API key decides the tenant, and a 2xx answer to a write"
    " means that Postgres has committed it. Times are RFC 3339. A duration is like `90s` or"
    " `1h30m`, ISO 8601, or a number of seconds. Enum values may be sent in any letter case."
)
_ERRORS = {
    400: "The body is not JSON in UTF-8, or the query is not UTF-8",
    401: "The API key is missing, unknown or revoked",
    403: "The key is read-only, or the tenant may not use this task",
    404: "The tenant has nothing of this id or name",
    409: "The present state does not allow it, or the name is taken",
    412: "`If-Match` or `If-None-Match` does not hold",
    413: "The body, a payload or the headers of a job are too large",
    422: "A field or parameter is invalid; `detail` says which",
    429: "The tenant is over a quota",
    500: "A fault in Tickwheel",
    503: "Postgres is away or too busy; try again",
}
_PATH_PARAMETERS = {
    "jobId": "A job's id or name; for PUT, its name",
    "name": "Letters, digits and `_ . : @ -`",
    "task": "A task's name, `webhook`, or `*` for all",
}


def document() -> Json:
    kinds = [kind for route in ROUTES.values() for kind in (route.body, route.answer)]
    schemas = Schemas([*kinds, ProblemDetails, Health])
    paths: dict[str, Json] = {}
    for group, routes in GROUPS.items():
        for name, route in routes.items():
            operation = _operation(name, route, schemas) | {"tags": [group]}
            paths.setdefault(route.path, {})[route.method.lower()] = operation
    for name, route in ROUTES.items():
        if route.alias:
            paths.setdefault(route.alias, {})[route.method.lower()] = _operation(
                f"{name}Unversioned", route, schemas
            ) | {"tags": ["Aliases"], "summary": f"The same as `{route.method} {route.path}`"}
    return {
        "openapi": "3.1.0",
        "info": {
            "title": "Tickwheel",
            "version": version("tickwheel"),
            "description": _DESCRIPTION,
        },
        "security": [{"apiKey": []}],
        "paths": paths | _operations_paths(schemas),
        "components": {
            "schemas": schemas.components,
            "responses": {_error_name(status): _error(status, schemas) for status in _ERRORS},
            "securitySchemes": {
                "apiKey": {
                    "type": "http",
                    "scheme": "bearer",
                    "description": "A key from `tickwheel keys create`",
                }
            },
        },
    }


def _operation(name: str, route: Route, schemas: Schemas) -> Json:
    statuses = [200, 201] if route.upserts else [route.status]
    responses = {str(status): _success(route, status, schemas) for status in statuses}
    for status in route.error_statuses():
        responses[str(status)] = {"$ref": f"#/components/responses/{_error_name(status)}"}
    operation = {
        "operationId": name,
        "summary": route.summary,
        "parameters": _parameters(route, schemas),
        "responses": responses,
    }
    if route.body is not Nothing:
        required, content = bool(route.body.__struct_fields__), _json(schemas.of(route.body))
        operation["requestBody"] = {"required": required, "content": content}
    return operation


def _parameters(route: Route, schemas: Schemas) -> list[Json]:
    parameters = [
        _parameter(name, "path", _PATH_PARAMETERS[name], minLength=1) | {"required": True}
        for name in re.findall(r"\{(\w+)\}", route.path)
    ]
    parameters += schemas.query_parameters(route.query)
    if route.idempotent:
        meaning = "For 24 hours, the same key and request give the first answer again"
        parameters.append(
            _parameter(
                "Idempotency-Key", "header", meaning, minLength=1, maxLength=MAX_IDEMPOTENCY_KEY
            )
        )
    if route.conditional:
        parameters += [
            _parameter("If-Match", "header", "The `ETag` that it must have, or `*`: it must exist"),
            _parameter("If-None-Match", "header", "`ETag`s that it must not have, or `*` for any"),
        ]
    if route.method != "GET":
        parameters.append(_parameter("traceparent", "header", "The caller's W3C trace context"))
    return parameters


def _parameter(name: str, place: str, description: str, **bounds: int) -> Json:
    schema = {"type": "string", **bounds}
    return {"name": name, "in": place, "description": description, "schema": schema}


def _success(route: Route, status: int, schemas: Schemas) -> Json:
    response: Json = {"description": HTTPStatus(status).phrase}
    if route.answer is not None:
        response["content"] = _json(schemas.of(route.answer))
    headers = {}
    if route.answer is Job:
        headers["ETag"] = _header("The job's version, for `If-Match`", required=True)
        if status == 201:
            headers["Location"] = _header("The path of the new job", required=True)
    if route.idempotent:
        headers["Idempotent-Replayed"] = _header("`true` if this repeats an earlier answer")
    return response | ({"headers": headers} if headers else {})


def _error_name(status: int) -> str:
    return f"Error{status}"


def _error(status: int, schemas: Schemas) -> Json:
    response: Json = {
        "description": _ERRORS[status],
        "content": {PROBLEM_TYPE: {"schema": schemas.of(ProblemDetails)}},
    }
    if status == 401:
        response["headers"] = {"WWW-Authenticate": _header("`Bearer`", required=True)}
    if status in (429, 503):
        response["headers"] = {"Retry-After": _header("Seconds to wait", required=status == 503)}
    return response


def _operations_paths(schemas: Schemas) -> dict[str, Json]:
    def path(name: str, summary: str, content: Json, **others: Json) -> Json:
        responses = {"200": {"description": "OK", "content": content}} | others
        operation = {"operationId": name, "summary": summary, "responses": responses}
        return {"get": operation | {"tags": ["Operations"], "security": []}}

    flag = {"type": "boolean"}
    checks = _json(
        {
            "type": "object",
            "properties": {"ready": flag},
            "required": ["ready"],
            "additionalProperties": flag,
        }
    )
    not_ready = {"503": {"description": "Not ready", "content": checks}}
    text = {"schema": {"type": "string"}}
    return {
        "/healthz": path("getHealth", "Is the process alive?", _json(schemas.of(Health))),
        "/readyz": path("getReadiness", "Should this node get requests?", checks, **not_ready),
        "/metrics": path("getMetrics", "Prometheus metrics", {"text/plain": text}),
        "/openapi.json": path("getOpenApi", "The OpenAPI document", _json({"type": "object"})),
        "/docs": path("getDocs", "The OpenAPI document as a page", {"text/html": text}),
    }


def _header(description: str, *, required: bool = False) -> Json:
    return {"description": description, "required": required, "schema": {"type": "string"}}


def _json(schema: Any) -> Json:
    return {"application/json": {"schema": schema}}

"""JSON Schemas of the models, with what their types cannot say: prose and aliases."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any

import msgspec
from msgspec import UNSET, Meta, Struct
from msgspec import inspect as shapes

from ...domain.jobs import checks
from ...domain.jobs.options import OPTIONS
from ...domain.reading.aliases import ALIASES, SCHEDULE_TYPES
from ...domain.reading.fields import choices_of
from ...domain.requests import MAX_BATCH, ApplyRequest, BatchRequest, JobRequest, Nothing, Request

Json = dict[str, Any]

_REFERENCE = "#/components/schemas/{name}"
_JOB_FIELDS = {
    "type": "`webhook`, or the name of a task. May be left out if there is a `target`",
    "target": f"The webhook's http or https URL, up to {checks.MAX_TARGET:,} characters",
    "method": f"The webhook's method: {', '.join(checks.METHODS)}. Default POST",
    "headers": "The webhook's headers, 16 KiB in all. The value `********` keeps the stored one",
    "payload": f"Any JSON up to 256 KiB and {checks.MAX_NESTING} levels, delivered byte for byte",
    "body": "Text up to 256 KiB that the webhook sends as it is, in place of `payload`",
    "signingSecret": "A `whsec_…` that signs the webhook in place of the tenant's secret."
    " `********` keeps the stored one",
    "schedule": "When it fires. Default: now",
    "name": "Your own key, unique among unfinished jobs: letters, digits and `_ . : @ -`",
    "labels": f"Up to {checks.MAX_LABELS} pairs to filter by",
    "backoff": "The waits between attempts",
    "after": "The one-offs that this one waits for",
    "paused": "Holds its fires and retries",
} | {
    option.field: option.about
    + (f". Default {option.default_words}" if option.default_words else "")
    for option in OPTIONS
}
_JOB_EXAMPLE = {
    "target": "https://example.com/hook",
    "payload": {"report": 7},
    "schedule": {"cron": "0 2 * * *", "timezone": "America/New_York"},
}

# msgspec cannot describe the default of `payload`, so these twins without it are described.
_JOB = msgspec.defstruct(
    "JobRequest",
    [(field.name, field.type, UNSET) for field in msgspec.structs.fields(JobRequest)],
    bases=(Request,),
    namespace={"__doc__": JobRequest.__doc__},
)
_JOBS: Any = Annotated[list[_JOB], Meta(max_length=MAX_BATCH)]  # type: ignore[valid-type]
_BATCH = msgspec.defstruct("BatchRequest", [("jobs", _JOBS)], bases=(Request,))
_APPLY = msgspec.defstruct(
    "ApplyRequest",
    [("jobs", _JOBS)],
    bases=(ApplyRequest,),
    namespace={"__doc__": ApplyRequest.__doc__},
)
_TWINS = {JobRequest: _JOB, BatchRequest: _BATCH, ApplyRequest: _APPLY}


class Schemas:
    """The `components` that describe some types, and a reference to each."""

    def __init__(self, kinds: Iterable[Any]) -> None:
        wanted = [kind for kind in dict.fromkeys(kinds) if kind not in (None, Nothing)]
        described = msgspec.json.schema_components(
            [_TWINS.get(kind, kind) for kind in wanted], ref_template=_REFERENCE
        )
        # `Page[Job]` comes out as `Page_Job_`, a poor name for a generated class.
        text = re.sub(rb"Page[_\[](\w+?)[_\]]\"", rb'\1Page"', msgspec.json.encode(described))
        references, components = msgspec.json.decode(text)
        self._references: dict[Any, Json] = dict(zip(wanted, references, strict=True))
        self.components: dict[str, Json] = components
        _complete(components)
        _replace_defaults(components, {name for kind in wanted for name in _sparse(kind)})

    def of(self, kind: Any) -> Json:
        return self._references[kind]

    def query_parameters(self, kind: type[Struct]) -> list[Json]:
        schema = msgspec.json.schema_components([kind])[1][kind.__name__]
        fields = {name: _without_null(field) for name, field in schema["properties"].items()}
        for name in ("startTime", "endTime"):
            if name in fields:
                fields[name]["description"] = schema["description"]
        _add_aliases(fields)
        return [
            {"name": name, "in": "query", "required": name in schema["required"], "schema": field}
            | ({"description": field["description"]} if "description" in field else {})
            for name, field in fields.items()
        ]


def _complete(components: dict[str, Json]) -> None:
    job = components["JobRequest"]
    job["examples"] = [_JOB_EXAMPLE]
    for name, field in job["properties"].items():
        field["description"] = _JOB_FIELDS[name]
    for option in OPTIONS:
        components["Job"]["properties"][option.field]["description"] = option.about

    schedule = components["ScheduleRequest"]
    for name in ("JobRequest", "ScheduleRequest", "DeadLetterFilter"):
        _add_aliases(components[name]["properties"])
    schedule["properties"]["type"] = {
        "type": "string",
        "enum": list(SCHEDULE_TYPES),
        "description": "Optional: `cron` goes with `expression`, and `once` with `executeAt`",
    }


def _replace_defaults(components: dict[str, Json], sparse: set[str]) -> None:
    """Generators take a field with a `default` to be always there, and then demand it of requests.

    So only `required` says that. The `sparse` schemas tell their defaults in words.
    """
    for name, schema in components.items():
        for key, field in schema["properties"].items():
            if "default" not in field:
                continue
            default = field.pop("default")
            if name not in sparse:
                schema["required"].append(key)
            elif default not in (None, [], {}):
                about = [field["description"].rstrip(".")] if "description" in field else []
                field["description"] = ". ".join([*about, f"If left out: `{json.dumps(default)}`"])


def _sparse(kind: Any) -> Iterator[str]:
    """The names of the structs in it that may lack a field: those of requests, and `Schedule`."""
    left = [shapes.type_info(kind)]
    while left:
        for shape in choices_of(left.pop()):
            if isinstance(shape, shapes.ListType):
                left.append(shape.item_type)
            elif isinstance(shape, shapes.StructType):
                left += [field.type for field in shape.fields]
                if getattr(shape.cls, "__origin__", shape.cls).__struct_config__.omit_defaults:
                    yield shape.cls.__name__


def _add_aliases(fields: dict[str, Json]) -> None:
    for alias, name in ALIASES.items():
        if name in fields:
            description = f"An alias of `{name}`; give only one of the two"
            fields[alias] = fields[name] | {"description": description}


def _without_null(field: Json) -> Json:
    """A query has no null: a parameter is given or not."""
    plain = {key: value for key, value in field.items() if value is not None}
    choices = [choice for choice in plain.get("anyOf", ()) if choice != {"type": "null"}]
    if len(choices) == 1:
        del plain["anyOf"]
        return {**choices[0], **plain}
    return plain

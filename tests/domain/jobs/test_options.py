"""Each plain option has its three mirrors and its column. A failure says which line to add."""

import typing

import msgspec
import pytest
from msgspec import UNSET, UnsetType

from tickwheel.client.arguments import JobOptions
from tickwheel.domain import models
from tickwheel.domain.jobs.options import OPTIONS
from tickwheel.domain.requests import JobRequest

each_option = pytest.mark.parametrize("option", OPTIONS, ids=lambda option: option.name)

COLUMN_TYPES = {"int": "integer", "str": "text", "timedelta": "interval", "bool": "boolean"}
# What every stored answer has. Never add to this.
FIELDS_OF_0_1_0 = """job_id name type target method headers payload schedule labels max_retries
    backoff timeout overlap catch_up deadline limit_name paused status next_run_at attempts last_run
    last_failure waiting_for version created_at updated_at warnings""".split()  # noqa: SIM905


def field_of(struct, name):
    return next((field for field in msgspec.structs.fields(struct) if field.name == name), None)


def written(kind):
    """A type as it is written in the source."""
    text = kind.__name__ if isinstance(kind, type) else str(kind)
    return text.replace("typing.", "").replace("msgspec.", "").replace("str | float", "Duration")


@each_option
def test_a_request_takes_it(option):
    field = field_of(JobRequest, option.name)
    line = f"{option.name}: {written(option.kind.takes)} | UnsetType | None = UNSET"
    advice = f"JobRequest in domain/requests.py needs, as its last field: {line}"
    assert field, advice
    assert (field.type, field.default) == (option.kind.takes | UnsetType | None, UNSET), advice


@each_option
def test_an_answer_has_it(option):
    field, default = field_of(models.Job, option.name), option.shown(option.default)
    kind = str if option.kind.shown else option.type
    kind = models.Open[option.kind.takes] if option.choices else kind
    text = f"Open[{written(option.kind.takes)}]" if option.choices else written(kind)
    line = f"{option.name}: {text}{' | None' * (default is None)} = {default!r}"
    advice = f"Job in domain/models.py needs, as its last field: {line}"
    assert field, advice
    assert field.type == (kind | None if default is None else kind), advice
    assert option.name in FIELDS_OF_0_1_0 or field.default == default, advice


@each_option
def test_the_clients_take_it(option):
    takes = option.kind.takes
    takes = typing.get_args(takes)[0] if typing.get_origin(takes) is typing.Annotated else takes
    advice = f"JobOptions in client/arguments.py needs: {option.name}: {written(takes)} | None"
    assert option.name in JobOptions.__optional_keys__, advice
    hint = typing.get_type_hints(JobOptions)[option.name]
    assert set(typing.get_args(takes | None)) <= set(typing.get_args(hint)), advice


async def test_each_has_its_column(idle):
    rows = await idle.sql(
        """SELECT attname, format_type(atttypid, NULL), attnotnull, atthasdef
        FROM pg_attribute WHERE attrelid = 'jobs'::regclass"""
    )
    columns = {name: rest for name, *rest in rows}
    for option in OPTIONS:
        kind = COLUMN_TYPES[option.type.__name__]
        line = f"ALTER TABLE jobs ADD COLUMN {option.name} {kind}"
        if option.default is not None:
            line += f" NOT NULL DEFAULT {option.shown(option.default)!r}"
        advice = f"a new file in store/migrations needs: {line};"
        assert option.name in columns, advice
        found, required, has_default = columns[option.name]
        assert (found, required) == (kind, option.default is not None), advice
        # Nodes of the last release insert jobs without it.
        assert option.name in FIELDS_OF_0_1_0 or has_default or not required, advice


def test_a_field_that_stored_answers_lack_has_a_default():
    for field in msgspec.structs.fields(models.Job):
        advice = f"give `{field.name}` of Job in domain/models.py a default"
        assert field.name in FIELDS_OF_0_1_0 or not field.required, advice

"""A job's plain options, as `Definition` declares them."""

from collections.abc import Iterator
from types import NoneType
from typing import Any, Literal, NamedTuple, get_args, get_origin

from msgspec import structs

from ..models import Job
from .definition import Definition
from .option_kinds import Kind, Plain


class Option(NamedTuple):
    name: str
    """The attribute of `Definition`, the column of `jobs` and the clients' argument."""
    field: str
    """Its name in JSON and in a schedules file."""
    type: type
    """Of its values in a definition, other than None."""
    default: Any
    webhook_default: Any
    kind: Kind
    label: str
    about: str
    recurring_only: bool

    @property
    def flag(self) -> str:
        return self.name.replace("_", "-")

    @property
    def choices(self) -> tuple[str, ...]:
        return get_args(self.kind.takes) if get_origin(self.kind.takes) is Literal else ()

    @property
    def default_words(self) -> str | None:
        if self.default != self.webhook_default:
            webhook, task = self.shown(self.webhook_default), self.shown(self.default)
            return f"{webhook} for a webhook, {task} for a task"
        return None if self.default is None else str(self.shown(self.default))

    def checked(self, value: Any) -> Any:
        """A request's value as a definition has it."""
        return self.kind.check(value, self.field) if self.kind.check else value

    def shown(self, value: Any) -> Any:
        """A definition's value as an answer has it."""
        return self.kind.shown(value) if self.kind.shown and value is not None else value


def _declared() -> Iterator[Option]:
    for field in structs.fields(Definition):
        match get_args(field.type):
            case (held, Plain() as plain):
                first, *rest = field.name.split("_")
                yield Option(
                    field.name,
                    first + "".join(map(str.title, rest)),
                    _value_type(held),
                    field.default,
                    field.default if plain.webhook_default is None else plain.webhook_default,
                    plain.kind,
                    plain.label,
                    plain.about,
                    plain.recurring_only,
                )


def _value_type(held: Any) -> type:
    if get_origin(held) is Literal:
        return str
    members = [member for member in get_args(held) if member is not NoneType]
    return _value_type(members[0]) if members else held


OPTIONS = tuple(_declared())


def option_facts(job: Job) -> dict[str, object]:
    """By their labels, the options that have a value and a bearing on this job."""
    return {
        option.label: value
        for option in OPTIONS
        if (value := getattr(job, option.name)) is not None
        and (job.schedule.recurring or not option.recurring_only)
    }

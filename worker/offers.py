"""What `@worker.task` was told about a function."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Self, cast

from ..client.arguments import TaskOptions, check_task_options


class OfferOptions(TaskOptions, total=False):
    """All that `@worker.task` takes."""

    keep_log: bool | None


@dataclass(frozen=True)
class Offer:
    function: Callable[..., Any]
    defaults: TaskOptions
    keep_log: bool | None

    @classmethod
    def of(cls, function: Callable[..., Any], options: OfferOptions) -> Self:
        defaults = {name: value for name, value in options.items() if name not in _OWN}
        return cls(function, cast(TaskOptions, defaults), options.get("keep_log"))


_OWN = OfferOptions.__optional_keys__ - TaskOptions.__optional_keys__


def check_options(options: OfferOptions) -> None:
    check_task_options(options, OfferOptions.__optional_keys__)

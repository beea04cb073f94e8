"""Which of a definition's attributes a request sets."""

from msgspec import UNSET
from msgspec.structs import asdict

from ..requests import JobRequest
from .definition import Definition

WHOLE = Definition.__struct_fields__


def given_in(request: JobRequest) -> set[str]:
    """A payload that is not given is empty, and any other field is UNSET."""
    fields = {name for name, value in asdict(request).items() if value is not UNSET}
    return fields if len(request.payload) else fields - {"payload"}

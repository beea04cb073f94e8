"""Payloads from JSON, by a task's annotation, and results to JSON.

Pydantic models are known by their methods, so pydantic is never imported here.
"""

from collections.abc import Callable
from typing import Any

import msgspec
from msgspec import Raw


def payload_decoder(annotation: Any) -> Callable[[Raw], Any]:
    """Raises TypeError or NameError if no JSON could ever be decoded as `annotation`."""
    if _is_model(annotation):
        return lambda payload: annotation.model_validate_json(bytes(payload))
    if annotation is object:
        annotation = Any
    info = msgspec.inspect.type_info(annotation)
    if isinstance(info, msgspec.inspect.CustomType) and not _is_model(info.cls):
        raise _not_decodable(info.cls)
    return msgspec.json.Decoder(annotation, dec_hook=_decode_model).decode


def encode_json(value: object) -> bytes:
    return _encoder.encode(value)


def _is_model(annotation: object) -> bool:
    return hasattr(annotation, "model_validate_json")


def _decode_model(annotation: Any, value: object) -> object:
    if not _is_model(annotation):
        raise _not_decodable(annotation)
    return annotation.model_validate_json(encode_json(value))


def _encode_model(value: Any) -> object:
    if not hasattr(value, "model_dump"):
        raise TypeError(f"a value of type {type(value).__name__} cannot be written as JSON")
    return value.model_dump(mode="json", by_alias=True)


def _not_decodable(annotation: object) -> TypeError:
    return TypeError(
        f"JSON cannot be read as {annotation!r}: use a dataclass, a TypedDict, a msgspec Struct, "
        "a pydantic model or built-in types"
    )


_encoder = msgspec.json.Encoder(enc_hook=_encode_model)

"""The migrations, and the messages between nodes and workers."""

import hashlib
import inspect
from importlib.resources import files

import msgspec
from msgspec import inspect as shapes

from tickwheel.domain import wire


def describe(surface):
    for file in (files("tickwheel.store") / "migrations").iterdir():
        digest = hashlib.sha256(file.read_bytes()).hexdigest()
        surface.offer(f"the migration {file.name} has the SHA-256 {digest}")
    surface.offer(f"the wire has version {wire.VERSION}")
    for name, kind in inspect.getmembers(wire, inspect.isclass):
        if issubclass(kind, msgspec.Struct) and kind is not msgspec.Struct:
            _sent(surface, f"wire.{name}", shapes.type_info(kind))


def _sent(surface, path, shape):
    """A type as it is sent, so that a tuple may become a struct that encodes the same."""
    match shape:
        case shapes.StructType():
            _struct(surface, path, shape)
        case shapes.TupleType():
            surface.demand(f"{path} requires", [f"[{n}]" for n in range(len(shape.item_types))])
            for position, item in enumerate(shape.item_types):
                _sent(surface, f"{path}[{position}]", item)
        case shapes.CollectionType():
            _sent(surface, f"{path}[]", shape.item_type)
        case shapes.UnionType():
            for option in shape.types:
                _sent(surface, path, option)
        case shapes.LiteralType():
            for value in shape.values:
                surface.offer(f"{path} may be {value}")
        case _:
            surface.offer(f"{path} may be of {type(shape).__name__}")


def _struct(surface, path, shape):
    if not shape.forbid_unknown_fields:
        surface.offer(f"{path} ignores unknown fields")
    required = []
    for position, field in enumerate(shape.fields):
        key = f"[{position}]" if shape.array_like else f".{field.encode_name}"
        surface.offer(f"{path}.{field.encode_name} is field {position}")
        _sent(surface, path + key, field.type)
        if field.required:
            required.append(key)
        elif field.default is not msgspec.NODEFAULT:
            surface.offer(f"{path}{key} defaults to {field.default!r}")
    surface.demand(f"{path} requires", required)

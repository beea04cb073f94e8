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
            _message(surface, f"wire.{name}", shapes.type_info(kind))


def _message(surface, path, shape):
    surface.offer(f"{path} is an {'array' if shape.array_like else 'object'}")
    surface.demand(f"{path} requires", [f.encode_name for f in shape.fields if f.required])
    if not shape.forbid_unknown_fields:
        surface.offer(f"{path} ignores unknown fields")
    for position, field in enumerate(shape.fields):
        name = f"{path}.{field.encode_name}"
        surface.offer(f"{name} is field {position}, of {_type(field.type)}")
        if field.default is not msgspec.NODEFAULT:
            surface.offer(f"{name} defaults to {field.default!r}")


def _type(shape):
    """As it is sent: a tuple is the same with names as without."""
    match shape:
        case shapes.StructType():
            return shape.cls.__name__
        case shapes.NamedTupleType():
            return f"({', '.join(_type(field.type) for field in shape.fields)})"
        case shapes.TupleType():
            return f"({', '.join(map(_type, shape.item_types))})"
        case shapes.CollectionType():
            return f"[{_type(shape.item_type)}]"
        case shapes.UnionType():
            return " or ".join(sorted(map(_type, shape.types)))
        case shapes.LiteralType():
            return " or ".join(shape.values)
    return type(shape).__name__

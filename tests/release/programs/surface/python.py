"""What `tickwheel` and `tickwheel.testing` export, and what that takes and gives."""

import inspect
import typing

import msgspec

import tickwheel
import tickwheel.testing

_PROTOCOLS = ("__enter__", "__exit__", "__aenter__", "__aexit__")
# Some attributes exist only on an instance. These arguments make one.
_EXAMPLES = {"Worker": (), "Retry": (), "Fail": (), "TickwheelError": ("detail",)}

_OF_SQLALCHEMY = dict.fromkeys(("Engine", "AsyncEngine", "MetaData", "Table"), object)


def describe(surface):
    for module in (tickwheel, tickwheel.testing):
        for name in module.__all__:
            path, value = f"{module.__name__}.{name}", getattr(module, name)
            surface.offer(path)
            if inspect.isfunction(value):
                _function(surface, path, value)
            elif typing.is_typeddict(value) or issubclass(value, msgspec.Struct):
                _shape(surface, path, value)
            else:
                _class(surface, path, value)


def _class(surface, path, kind):
    if issubclass(kind, Exception):
        surface.offer(f"{path} is an exception")
    # Users are given these, and never make one.
    if kind.__name__ not in ("Context", "Handle"):
        _function(surface, path, kind.__init__)
    holder = kind(*_EXAMPLES[kind.__name__]) if kind.__name__ in _EXAMPLES else kind
    for name in dir(holder):
        if not name.startswith("_") or name in _PROTOCOLS:
            surface.offer(f"{path}.{name}")
            if inspect.isfunction(method := getattr(kind, name, None)) and name[0] != "_":
                _function(surface, f"{path}.{name}", method)


def _function(surface, path, function):
    surface.offer(f"{path}() is {'async' if inspect.iscoroutinefunction(function) else 'plain'}")
    hints = typing.get_type_hints(inspect.unwrap(function), localns=_OF_SQLALCHEMY)
    required = []
    for position, (name, parameter) in enumerate(inspect.signature(function).parameters.items()):
        hint = hints.get(name)
        if name == "self":
            continue
        if typing.get_origin(hint) is typing.Unpack:
            (keys,) = typing.get_args(hint)
            required += keys.__required_keys__
            for key, key_hint in typing.get_type_hints(keys).items():
                surface.offer(f"{path}() takes {key}=")
                _shape(surface, f"{path}({key})", key_hint)
            continue
        if parameter.kind in (parameter.POSITIONAL_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            surface.offer(f"{path}() takes {name} at position {position}")
        if parameter.kind in (parameter.KEYWORD_ONLY, parameter.POSITIONAL_OR_KEYWORD):
            surface.offer(f"{path}() takes {name}=")
        if parameter.default is not parameter.empty:
            surface.offer(f"{path}({name}) defaults to {parameter.default!r}")
        elif parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            required.append(name)
        _shape(surface, f"{path}({name})", hint, structs=False)
    surface.demand(f"{path}() requires", required)
    _shape(surface, f"{path}()", hints.get("return"))


def _shape(surface, path, hint, structs=True):
    """The keys of each TypedDict in a type, and the attributes of each struct."""
    if typing.is_typeddict(hint):
        surface.demand(f"{path} requires", hint.__required_keys__)
        for key, inner in typing.get_type_hints(hint).items():
            surface.offer(f"{path}[{key!r}]")
            _shape(surface, f"{path}[{key!r}]", inner, structs=False)
    elif structs and inspect.isclass(hint) and issubclass(hint, msgspec.Struct):
        for field in msgspec.structs.fields(hint):
            surface.offer(f"{path}.{field.name}")
            _shape(surface, f"{path}.{field.name}", field.type)
    else:
        for inner in typing.get_args(hint):
            _shape(surface, path, inner, structs)

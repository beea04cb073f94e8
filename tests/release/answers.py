"""Compares what a release answered with what today's code answers."""

# Their keys are the user's or a strict client's, so one more key is a change too.
_WHOLE = ("headers", "labels", "payload", "result", "schedule")


def differences(then, now, path=""):
    """Where `now` does not show what `then` showed. It may have more fields."""
    if isinstance(then, dict) and isinstance(now, dict) and path.split(".")[-1] not in _WHOLE:
        found = [f"{path}.{key} is gone" for key in then if key not in now]
        pairs = [(then[key], now[key], f"{path}.{key}") for key in then if key in now]
    elif isinstance(then, list) and isinstance(now, list) and len(then) == len(now):
        found = []
        pairs = [(old, now[index], f"{path}[{index}]") for index, old in enumerate(then)]
    else:
        return [] if then == now else [f"{path} was {then!r} and is {now!r}"]
    return found + [difference for pair in pairs for difference in differences(*pair)]

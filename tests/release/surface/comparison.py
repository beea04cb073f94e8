"""Reads a copy's surface with `programs/surface`, and compares two surfaces."""

import json

from tests.release.copies import kill, settings_of

# What only a strict client cannot take more of.
_STRICT = ("may have the value", "may have the key")


async def surface_of(copy, installation):
    env = settings_of(installation)
    node = await copy.start_node(env)
    surface = json.loads(await copy.run("surface", env=env | {"TICKWHEEL_URL": node.url}))
    kill(node)
    return surface


def broken_promises(then, now, *, strict_client):
    broken = [f"gone: {offer}" for offer in sorted({*then["offers"]} - {*now["offers"]})]
    for heading, known in then["demands"].items():
        if strict_client or not heading.endswith(_STRICT):
            added = sorted({*now["demands"].get(heading, ())} - {*known})
            broken += [f"new: {heading} {item}" for item in added]
    return broken

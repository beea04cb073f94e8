"""Slips that are valid YAML, and so show up as some other mistake."""

import re
import unicodedata
from collections.abc import Iterator

from ...domain.problems import quoted

_ODD_SPACE = r"[^\S \t]|[\u200b\u2060\ufeff]"
# In the indentation, round a key's colon, after a comma, or at the end of the line.
_MISPLACED_SPACE = re.compile(
    rf"(?:^[ -]*|[{{\[,] *)(?:[\w.-]+: *)?({_ODD_SPACE})|({_ODD_SPACE})(?:: | *$)"
)
# A value without quotes, and after its comma something that is no `key: value`.
_CUT_AT_COMMA = re.compile(
    r"""[{,] *(?P<key>\w+): +[^\s"'{\[,][^,{}\[\]]*"""
    r""",[^:,{}\[\]"']*[^\s:,{}\[\]"'] *[,}]"""
)


def slips_in(text: str) -> Iterator[tuple[int, str]]:
    """Either may be meant, as in a payload, so they only explain a file that is refused anyway."""
    for number, line in enumerate(text.split("\n"), 1):
        if line.lstrip(" ").startswith("#"):
            continue
        if space := _MISPLACED_SPACE.search(line):
            name = unicodedata.name(space[1] or space[2], "control character").lower()
            yield number, f"this line has a {name}, which YAML reads as text: type a plain space"
        if cut := _CUT_AT_COMMA.search(line):
            key = quoted(cut["key"])
            yield number, f"within `{{}}` a comma ends the value of {key}: put the value in quotes"

"""Looks at a crontab's command for what cannot have been meant, or would not run here."""

import re
import shutil
import subprocess
import unicodedata
from collections.abc import Iterator
from pathlib import PurePath

from ...domain.problems import Invalid, quoted
from .reading import USUAL_USERS

# Cronie has `-n`, and the BSDs have the others too.
OPTIONS = {
    "n": "`-n` was dropped: no mail is sent here, and an alert can report failures",
    "q": "`-q` was dropped: every run is kept in history",
    "s": "`-s` became `overlap: skip`",
}
_OPTION_WORDS = re.compile(rf"(?:-[{''.join(OPTIONS)}]+(?:\s+|$))*")
_DAY = "(?:SUN|MON|TUE|WED|THU|FRI|SAT)"
_TIME_FIELD = re.compile(rf"[*?][\s/]|[0-9][0-9,/-]*\s|{_DAY}\s|(?i:{_DAY}(?:[,-]{_DAY})+)\s")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?P<comment>(?<!\S)#.*)""")
# What documents and web pages make of spaces, quotes and `--`.
_TYPOGRAPHY = re.compile(r"[^\S \t]|[\u200b-\u200d\u2060\ufeff\u2010-\u201f\u2212]")
_BASH_ONLY = re.compile(r"&>|\[\[ |(?:^|(?<=[;&|(]))\s*source ")


def check_no_time_field(rest: str) -> None:
    if _TIME_FIELD.match(rest):
        raise Invalid("a crontab has five time fields, and this line has more")


def split_options(rest: str) -> tuple[str, str]:
    """The letters of cron's own options, and what follows them."""
    words = _OPTION_WORDS.match(rest)
    assert words
    return "".join(letter for letter in OPTIONS if letter in words[0]), rest[words.end() :]


def check_command(command: str) -> None:
    words = command.split()
    if not words or words[0].startswith("#"):
        raise Invalid("the command is empty")
    if words[0].startswith("-"):
        raise Invalid(f"the command starts with {quoted(words[0])}, an option and no program")


def doubts_about(command: str, shell: str) -> Iterator[str]:
    """The command is carried over all the same: the machine that runs it may differ from this."""
    bare = _QUOTED.sub(lambda text: "" if text["comment"] else "_", command).rstrip(" \t")
    first, name = command.split()[0], PurePath(shell).name
    if odd := _TYPOGRAPHY.search(bare):
        character = unicodedata.name(odd[0], "control character").lower()
        yield f"the command has an odd character ({character}), mere text to a shell: type it again"
    if bare.endswith("\\"):
        yield "the command ends in `\\`, but a crontab's line cannot be continued: join the lines"
    if bare.endswith("&") and not bare.endswith("&&"):
        yield "the command ends in `&`, so its run cannot tell how it went: remove the `&`"
    if first in USUAL_USERS and not shutil.which(first):
        yield f"the command starts with `{first}`, which looks like a user and not a program"
    if name == "sh" and (bashism := _BASH_ONLY.search(bare)):
        yield f"{quoted(bashism[0].strip())} needs bash, and `/bin/sh` may be another: set `SHELL`"
    elif name in ("sh", "bash") and not _parses(command, name):
        yield f"`{name}` cannot parse the command: check its quotes and brackets, and each `%`"


def _parses(command: str, shell: str) -> bool:
    """`-n` reads a script and runs none of it. Without that shell there is nobody to ask."""
    program = shutil.which(shell)
    if program is None:
        return True
    check = subprocess.run(
        [program, "-n"], input=command.encode(), capture_output=True, check=False
    )
    return check.returncode == 0

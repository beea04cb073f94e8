"""Reads a crontab line by line, as Debian's cron does, with cronie's additions."""

import re
import shutil
from collections.abc import Iterator
from pathlib import PurePath
from typing import NamedTuple

from ...domain.problems import Invalid, quoted
from ..schedules.source import Source

_SETTING = re.compile(r"""(?P<name>[^\s="']+|"[^"=]+"|'[^'=]+')\s*=\s*(?P<value>.*)""")
# Cronie takes a leading `-` to mean that runs are not logged.
_JOB = re.compile(
    r"-?(?P<when>@every\s+\S+|@\S+|(?:[0-9*~]\S*|H(?:[/(]\S*)?(?!\s*=))(?:\s+\S+){4})"
    r"\s+(?P<rest>\S.*)"
)
_JOB_AFTER_ZONE = re.compile(r"(?:CRON_)?TZ=\S+\s+[0-9*@].*")
_USER = re.compile(r"(?P<user>[A-Za-z_][A-Za-z0-9_.-]*)\s+(?P<command>\S.*)")
USUAL_USERS = {"root", "www-data", "nobody", "apache", "daemon", "ubuntu", "ec2-user"}
# These need not be installed where the crontab is read.
INTERPRETERS = re.compile(
    r"(ba|da|z|k)?sh|(python|php|ruby|perl)[0-9.]*|node|java|Rscript|npx|bundle|poetry|uv|pipenv"
)
WRAPPERS = re.compile(
    r"nice|ionice|nohup|timeout|flock|chronic|cronic|env|exec|time|sudo|run-one|setsid"
)


class Setting(NamedTuple):
    line: int
    name: str
    value: str


class Job(NamedTuple):
    line: int
    text: str
    when: str
    rest: str
    comments: list[str]


class Unknown(NamedTuple):
    line: int
    text: str


def read_crontab(source: Source) -> Iterator[Setting | Job | Unknown]:
    comments: list[str] = []
    for line, written in enumerate(source.text.split("\n"), 1):
        # Files that were joined carry a byte order mark in the middle.
        text = written.lstrip("\ufeff").strip()
        if text.startswith("#"):
            comments.append(text[1:].removeprefix(" "))
            continue
        if job := _JOB.fullmatch(text):
            yield Job(line, text, " ".join(job["when"].split()), job["rest"], comments)
        elif (setting := _SETTING.fullmatch(text)) and not _JOB_AFTER_ZONE.fullmatch(text):
            yield Setting(line, _unquoted(setting["name"]), _unquoted(setting["value"]))
        elif text:
            yield Unknown(line, text)
        comments = []


def has_user_column(source: Source, jobs: list[Job]) -> bool:
    """Nothing in a crontab says which form it has, so this asks when the signs are not clear."""
    path = PurePath(source.name)
    if path == PurePath("/etc/crontab") or path.parent.name == "cron.d":
        return True
    columns = [_USER.fullmatch(job.rest) for job in jobs]
    usual = sum(1 for column in columns if column and column["user"] in USUAL_USERS)
    if usual and all(columns):
        return True
    doubtful = [
        (job, column["user"])
        for job, column in zip(jobs, columns, strict=True)
        if column and (column["user"] in USUAL_USERS or _may_be_a_user(column))
    ]
    if usual or (jobs and len(doubtful) == len(jobs)):
        job, word = doubtful[0]
        question = f"is {quoted(word)} a user or a program? Give --system or --no-system"
        raise Invalid(source.at(job.line, question))
    return False


def split_user(rest: str) -> tuple[str, str]:
    if not (column := _USER.fullmatch(rest)):
        raise Invalid("a system crontab has a user name and then a command after the times")
    return column["user"], column["command"]


def split_input(rest: str) -> tuple[str, str | None]:
    """The command, and its standard input: what follows the first `%` that has no backslash."""
    command, *lines = (piece[1] for piece in re.finditer(r"(?:^|%)((?:\\.?|[^%\\])*)", rest))
    command = re.sub(r"\\([%\\])", r"\1", command)
    if not lines:
        return command, None
    text = "\n".join(lines).replace("\\%", "%")
    return command, text + "\n" if text and not text.endswith("\n") else text


def _may_be_a_user(column: re.Match[str]) -> bool:
    word, after = column["user"], column["command"].split()[0]
    if word in ("cd", "source") or INTERPRETERS.fullmatch(word) or WRAPPERS.fullmatch(word):
        return False
    command_follows = after.startswith(("/", "(", "[")) or after in ("cd", "test")
    return not shutil.which(word) and bool(
        command_follows or INTERPRETERS.fullmatch(after) or shutil.which(after)
    )


def _unquoted(text: str) -> str:
    return text[1:-1] if len(text) > 1 and text[0] == text[-1] and text[0] in "\"'" else text

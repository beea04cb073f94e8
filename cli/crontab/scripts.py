"""Turns a crontab's command into a script that runs as it did under cron, and names it."""

import re
import shlex
from collections.abc import Mapping
from hashlib import sha256
from pathlib import PurePath

from .reading import INTERPRETERS, WRAPPERS

_PRELUDES = {"cd", "test", "[", "[[", "sleep", ".", "source", "export", "command", "umask", "if"}
_SCRIPT = re.compile(r"\.(sh|bash|py|php|rb|pl|js|mjs|jar|R)$")
_SUBCOMMAND = re.compile(r"[a-z][a-z_:.-]{1,30}")
_LONGEST_SLUG = 40


def script_of(command: str, stdin: str, variables: Mapping[str, str], user: str | None) -> str:
    """Standard input is always replaced, so a command such as `ssh` or `sh` sees no payload."""
    lines = [f"export {name}={shlex.quote(value)}" for name, value in variables.items()]
    lines.append("cd || cd /")
    if stdin:
        end = "END"
        while end in stdin.split("\n"):
            end += "_"
        lines.append(f"exec <<'{end}'\n{stdin}{end}")
    else:
        lines.append("exec </dev/null")
    shell = variables.get("SHELL") or "/bin/sh"
    if shell != "/bin/sh":
        command = f"exec {shlex.quote(shell)} -c {_quoted(command)}"
    script = "\n".join([*lines, command])
    if user in (None, "root"):
        return script
    return (
        f'[ "$(id -un)" = {user} ] || set -- runuser -u {user} --\n'
        f'exec "$@" /bin/sh -c {_quoted(script)}'
    )


def name_of(command: str, stdin: str, user: str | None) -> str:
    """Depends on no other line, nor on the schedule, so a job keeps its name when those change."""
    digest = sha256(repr((user, command, stdin)).encode()).hexdigest()[:4]
    slug = re.sub(r"[^a-z0-9]+", "-", "-".join(_telling_words(command)).lower())
    return f"{slug[:_LONGEST_SLUG].strip('-') or 'job'}-{digest}"


def _quoted(text: str) -> str:
    """In double quotes if that is easier to read."""
    if "'" in text and not re.search(r'["$`\\]', text):
        return f'"{text}"'
    return shlex.quote(text)


def _telling_words(command: str) -> list[str]:
    """The program or script, and its subcommand. Options and their values may be secret."""
    for step in re.split(r"&&|\|\||[;|]", command):
        words = [word.strip("(){}\"'") for word in re.split(r"[0-9]?[<>]|\s#", step)[0].split()]
        words = [word for word in words if word and word not in ("then", "!")]
        if not words or PurePath(words[0]).name in _PRELUDES:
            continue
        while words and _is_preamble(words[0]):
            words.pop(0)
        if not words:
            continue
        program = PurePath(words[0]).name
        if program == "run-parts":
            return [program, PurePath(words[-1]).name]
        subcommand = [word for word in words[1:2] if _SUBCOMMAND.fullmatch(word)]
        return [_SCRIPT.sub("", program), *subcommand]
    return []


def _is_preamble(word: str) -> bool:
    name = PurePath(word).name
    if WRAPPERS.fullmatch(name) or INTERPRETERS.fullmatch(name):
        return True
    return re.fullmatch(r"-.*|\w+=.*|[0-9]+[smhd]?|.*[./]lock(/.*)?|run", word) is not None

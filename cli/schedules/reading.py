"""Reads a schedules file, and finds all its mistakes before anything is done with it."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial

from msgspec import structs

from ...domain.alerts import define_alert
from ...domain.holds import check_held_task
from ...domain.jobs.checks import check_name, check_task
from ...domain.jobs.definition import Definition
from ...domain.jobs.sets import in_set
from ...domain.jobs.validation import define
from ...domain.limits import define_limit
from ...domain.models import MASK, WEBHOOK
from ...domain.problems import Invalid, Problem, quoted
from ...domain.reading.aliases import canonical_name
from ...domain.requests import AlertRequest, JobRequest, LimitRequest
from .entries import TRUTH, Entry, R, is_emptied, read_request
from .order import in_order
from .source import Source
from .stored import with_masked
from .tree import Node, read_tree
from .variables import Variables, without_secrets

_SECTIONS = ("set", "jobs", "limits", "holds", "alerts", "commands")
# Linux takes no longer argument for a program.
_LONGEST_COMMAND = 128 * 1024 - 1


@dataclass(frozen=True)
class SchedulesFile:
    source: Source
    set_name: str | None
    jobs: list[Entry[JobRequest]]  # each after those that it follows
    limits: list[Entry[LimitRequest]]
    alerts: list[Entry[AlertRequest]]
    commands: dict[str, str]
    holds: dict[str, bool]  # by task: whether it is to be held
    from_worker: bool = False  # it stands for the schedules of a worker's tasks


def read_schedules(source: Source, environment: Mapping[str, str]) -> SchedulesFile:
    sections = _sections(source)
    commands = _commands(source, sections.get("commands"))
    set_name = None
    if node := sections.get("set"):
        variables = Variables(source, environment)
        set_name = _name(source, variables.fill(node), variables, "set")
    read = partial(_entries, source, sections, environment)
    jobs = in_order(source, read("jobs", JobRequest, partial(_check_job, set_name)))
    limits = read("limits", LimitRequest, define_limit)
    alerts = read("alerts", AlertRequest, define_alert)
    holds = _holds(source, sections.get("holds"), environment)
    source.check()
    jobs = [
        replace(job, request=structs.replace(in_set(job.request, set_name), name=job.name))
        for job in jobs
    ]
    return SchedulesFile(source, set_name, jobs, limits, alerts, commands, holds)


def read_commands(source: Source) -> dict[str, str]:
    """Leaves the other sections alone: a worker's machine need not have their secrets."""
    commands = _commands(source, _sections(source).get("commands"))
    source.check()
    if not commands:
        raise Invalid(f"{source.name} has no `commands`: add them as `task-name: command line`")
    return commands


def _sections(source: Source) -> dict[str, Node]:
    root = read_tree(source)
    if not isinstance(root.value, dict):
        source.mistake(
            root.line,
            "a schedules file starts with keys such as `set:` and `jobs:`;"
            " `tickwheel import-crontab` makes one from a crontab",
        )
        raise source.refusal()
    for key, node in root.value.items():
        if key not in _SECTIONS and not key.startswith("x-"):
            try:
                canonical_name(key, _SECTIONS, noun="key")
            except Invalid as problem:
                source.mistake(node.line, problem.detail)
        elif key == "set" and is_emptied(node):
            source.mistake(node.line, "`set` has no value: give it one, or remove the line")
    return {key: node for key, node in root.value.items() if not node.is_null}


def _entries(
    source: Source,
    sections: Mapping[str, Node],
    environment: Mapping[str, str],
    section: str,
    kind: type[R],
    check: Callable[[R], object],
) -> list[Entry[R]]:
    entries = []
    lines: dict[str, int] = {}
    for written in _named(source, sections[section], section) if section in sections else ():
        variables = Variables(source, environment)
        node = variables.fill(_spelt_out(written) if kind is JobRequest else written)
        assert isinstance(node.value, dict)
        name = None
        if "name" not in node.value or node.value["name"].is_null:
            source.mistake(node.line, f"this entry of `{section}` needs a `name`")
        elif name := _name(source, node.value["name"], variables, "name"):
            if name in lines:
                mistake = f"the name `{name}` is on line {lines[name]} too: choose another"
                source.mistake(node.value["name"].line, mistake)
            lines.setdefault(name, node.value["name"].line)
        node = replace(node, value={k: v for k, v in node.value.items() if k != "name"})
        request = read_request(source, node, variables, kind, check)
        if name and request is not None:
            entries.append(Entry(name, request, node, variables))
    return entries


def _spelt_out(job: Node) -> Node:
    """`after: [a, b]` and `after: a` are short for `after: {jobs: ...}`."""
    assert isinstance(job.value, dict)
    after = job.value.get("after")
    if after is None or after.is_null or isinstance(after.value, dict):
        return job
    return replace(job, value=job.value | {"after": Node(after.line, {"jobs": after})})


def _named(source: Source, section: Node, title: str) -> Iterator[Node]:
    """The entries, from a list of them or from a mapping by name."""
    mistake = f"`{title}` must be a list of entries that start with `- name:`"
    if isinstance(section.value, str):
        source.mistake(section.line, mistake)
    elif isinstance(section.value, list):
        for node in section.value:
            if isinstance(node.value, dict):
                yield node
            else:
                source.mistake(node.line, mistake)
    elif not all(isinstance(node.value, dict) for node in section.value.values()):
        source.mistake(section.line, mistake)
    else:
        for key, node in section.value.items():
            assert isinstance(node.value, dict)
            if "name" in node.value:
                source.mistake(node.value["name"].line, f"the name is {quoted(key)}: remove `name`")
            yield replace(node, value=node.value | {"name": Node(node.line, key)})


def _name(source: Source, node: Node, variables: Variables, field: str) -> str | None:
    if not isinstance(node.value, str):
        source.mistake(node.line, f"`{field}` must be a word, such as `billing`")
    elif not variables.unfilled & {"", field}:
        try:
            return check_name(node.value, field)
        except Problem as problem:
            source.mistake(node.line, without_secrets(problem.detail, variables.secrets))
    return None


def _check_job(set_name: str | None, request: JobRequest) -> Definition:
    # Whether a mask stands for a stored value is for the server's copy of the job to say.
    stored = with_masked(map(str.strip, request.headers or {}), MASK)
    return define(in_set(request, set_name), stored)


def _holds(source: Source, section: Node | None, environment: Mapping[str, str]) -> dict[str, bool]:
    holds: dict[str, bool] = {}
    if section is None:
        return holds
    if not isinstance(section.value, dict):
        source.mistake(section.line, "`holds` must have lines like `task-name: true`")
        return holds
    for key, node in section.value.items():
        variables = Variables(source, environment)
        value = variables.fill(node).value
        try:
            if (task := check_held_task(key, "holds")) in holds:
                raise Invalid(f"`holds` has `{task}` twice: keep one")
            if isinstance(value, str) and value.lower() in TRUTH:
                holds[task] = TRUTH[value.lower()]
            elif not variables.unfilled:
                raise Invalid(f"`{task}` in `holds` must be true to hold it, or false to lift that")
        except Invalid as problem:
            source.mistake(node.line, problem.detail)
    return holds


def _commands(source: Source, section: Node | None) -> dict[str, str]:
    commands: dict[str, str] = {}
    if section is None:
        return commands
    if not isinstance(section.value, dict):
        source.mistake(section.line, "`commands` must have lines like `task-name: command line`")
        return commands
    for key, node in section.value.items():
        try:
            task = check_task(key, "commands")
            if task == WEBHOOK or task in commands:
                raise Invalid(f"there is a task `{task}` already: give this command another name")
            commands[task] = _command(task, node)
        except Invalid as problem:
            source.mistake(node.line, problem.detail)
    return commands


def _command(task: str, node: Node) -> str:
    if not isinstance(node.value, str):
        raise Invalid(f"the command `{task}` must be one text: put it in quotes")
    if node.is_null or not node.value.strip():
        raise Invalid(f"the command `{task}` is empty")
    if "\0" in node.value or len(node.value.encode()) > _LONGEST_COMMAND:
        raise Invalid(f"the command `{task}` has a NUL or is over 128 KiB: move it to a script")
    return node.value

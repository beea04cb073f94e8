"""Turns a crontab into a schedules file, and says where the two differ."""

import re
from collections import Counter

from ...domain.problems import Invalid, quoted
from ...domain.schedule import Schedule, normalise
from ...domain.text.schedule_warnings import schedule_warnings
from ...domain.timing.zones import zone
from ..schedules.payloads import Value
from ..schedules.source import NOT_UTF8, Source
from ..schedules.writing import Part, write_schedules
from .commands import OPTIONS, check_command, check_no_time_field, doubts_about, split_options
from .reading import Job, Setting, Unknown, has_user_column, read_crontab, split_input, split_user
from .scripts import name_of, script_of

# Cron tries once, waits for as long as it takes, and does not make up for what it missed.
AS_UNDER_CRON: dict[str, Value] = {"maxRetries": 0, "timeout": "7d", "catchUp": "none"}

_LONGEST_PREFIX = 64
# The least value and the size of each field.
_FIELDS = ((0, 60), (0, 24), (1, 31), (1, 12), (0, 7))
_CRONS_OWN = ("CRON_TZ", "RANDOM_DELAY", "LOGNAME")
_UNREADABLE = (
    "this is neither `NAME=value` nor five time fields and a command, each on a line of its own"
)


class Conversion:
    def __init__(self, source: Source, set_name: str, timezone: str, system: bool | None) -> None:
        self.notes: list[str] = []
        self.carried = self.left_out = self.faulty = 0
        self._source = source
        self._set_name = set_name
        self._timezone = zone(timezone).key
        self._variables: dict[str, str] = {}
        self._warned: set[str] = set()
        self._names: Counter[str] = Counter()
        self._jobs: list[Part] = []
        self._commands: list[Part] = []

        lines = list(read_crontab(source))
        jobs = [line for line in lines if isinstance(line, Job)]
        self._system = has_user_column(source, jobs) if system is None else system
        for line in lines:
            if isinstance(line, Setting):
                self._set(line)
                continue
            if isinstance(line, Job) and line.when.lower() == "@reboot":
                self._leave_out(line, "`@reboot` is no time: start this from your service manager")
                continue
            try:
                if isinstance(line, Unknown):
                    raise Invalid(_UNREADABLE)
                self._add(line)
            except Invalid as problem:
                self.faulty += 1
                self._leave_out(line, problem.detail)

    def text(self) -> str:
        return write_schedules(self._set_name, jobs=self._jobs, commands=self._commands)

    def _note(self, line: int, text: str) -> None:
        self.notes.append(self._source.at(line, text))

    def _leave_out(self, line: Job | Unknown, reason: str) -> None:
        self.left_out += 1
        self._note(line.line, f"not carried over: {reason}")
        self._jobs.append(Part({}, [f"Not carried over: {reason}", line.text]))

    def _set(self, setting: Setting) -> None:
        line, name, value = setting
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name):
            self._note(line, f"not carried over: a shell cannot set {quoted(name)}")
            return
        self._variables[name] = value
        if name == "MAILTO" and value:
            self._note(line, "`MAILTO` sends no mail: output goes to history; add an alert")
        elif name == "TZ":
            self._note(line, "`TZ` goes to the commands only: --timezone places their times")
        elif name == "LOGNAME":
            self._note(line, "not carried over: cron does not let `LOGNAME` be set")
        elif re.search(r"\$[A-Za-z_{(]|\s#", value):
            self._note(line, f"as under cron, `$` and `#` are plain text in the value of `{name}`")

    def _add(self, job: Job) -> None:
        user, rest = split_user(job.rest) if self._system else (None, job.rest)
        check_no_time_field(job.rest)
        options, rest = split_options(rest)
        command, stdin = split_input(rest)
        check_command(command)
        variables = {k: v for k, v in self._variables.items() if k not in _CRONS_OWN}
        script = script_of(command, stdin or "", variables, user)
        if NOT_UTF8.search(script) or "\0" in script:
            raise Invalid("the command or a variable is not UTF-8 text: save the file as UTF-8")
        schedule = self._schedule(job)

        for note in (
            *(OPTIONS[letter] for letter in options),
            *doubts_about(command, variables.get("SHELL") or "/bin/sh"),
        ):
            self._note(job.line, note)
        if stdin is not None:
            self._note(job.line, "as under cron, `%` ends the command and starts its input")
        if "\\\\" in rest:
            self._note(job.line, "`\\\\` became `\\` as under Debian's cron; cronie keeps both")
        if user not in (None, "root"):
            self._note(job.line, f"runs as `{user}`: start the worker as root or as that user")
        # Tasks belong to the whole installation, so the set keeps two machines' commands apart.
        prefix = self._set_name.replace("@", "-")[:_LONGEST_PREFIX]
        name = f"{prefix}.{name_of(command, stdin or '', user)}"
        self._names[name] += 1
        if self._names[name] > 1:
            name += f"-{self._names[name]}"
        fields: dict[str, Value] = {"name": name, "type": name, "schedule": schedule}
        if "s" in options:
            fields["overlap"] = "skip"
        self._jobs.append(Part(fields | AS_UNDER_CRON, job.comments))
        self._commands.append(Part({name: script}))
        self.carried += 1

    def _schedule(self, job: Job) -> dict[str, Value]:
        timezone = zone(self._variables.get("CRON_TZ") or self._timezone).key
        cron = job.when
        if not cron.startswith("@"):
            fields = zip(cron.split(), _FIELDS, strict=True)
            cron = " ".join(_field(text, least, size) for text, (least, size) in fields)
        normalise(Schedule(cron=cron, timezone=timezone))
        for warning in schedule_warnings(Schedule(cron=cron, timezone=timezone)):
            if warning not in self._warned:  # that of a zone would come for every line
                self._warned.add(warning)
                self._note(job.line, warning)
        if cron != job.when:
            self._note(job.line, f"{quoted(job.when)} became {quoted(cron)}")
        for first, last in re.findall(r"([0-9]+|\w+(?=-sun))-([0-9]+|sun)", cron.lower()):
            if int(first) > int(last) if (first + last).isdigit() else first not in ("0", "sun"):
                self._note(job.line, f"`{first}-{last}` wraps around here, and not under cron")
        schedule: dict[str, Value] = {"cron": cron, "timezone": timezone}
        delay = self._variables.get("RANDOM_DELAY") or "0"
        if not re.fullmatch(r"[0-9]{1,4}", delay):
            raise Invalid(f"`RANDOM_DELAY` must be a number of minutes, not {quoted(delay)}")
        return schedule | {"jitter": f"{int(delay)}m"} if int(delay) else schedule


def _field(text: str, least: int, size: int) -> str:
    # Cronie picks one value of `a~b` at random.
    text = re.sub(r"(?<![^,])([0-9]*)~[0-9]*(?![^,])", lambda found: found[1] or str(least), text)
    # To cron, a step longer than its field means the first value alone.
    return re.sub(r"(?<=/)[0-9]{1,9}(?![^,])", lambda step: str(min(int(step[0]), size)), text)

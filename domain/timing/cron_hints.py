"""Why a cron expression is refused, where the first bad field would not tell."""

import re

_FIELD = r"[^ ]+ "
_CAUSES = {
    r"[^ -~]": "it has a character that is not ASCII, as documents make of `-`, `*` and quotes: "
    "type it again",
    r"""^["'`]|["'`]$""": "the quotes are part of the value: remove them",
    r"^(CRON|RATE|AT) ?\(": "nothing may follow AWS's `cron(...)`, `rate(...)` or `at(...)`, "
    "and it ends with `)`",
    r"^@reboot": "`@reboot` is no time: start that from your service manager",
    r"(^|[ ,])H($|[ ,/(])|[0-9 ]~|^~": "`H` and `~` pick a time to spread the load, as `jitter` "
    "does here: for `H/15 * * * *` write `*/15 * * * *` with `jitter: 15m`",
    rf"^({_FIELD}){{2}}\? ({_FIELD}){{2}}[*0-9][^ ]*$"
    rf"|^({_FIELD}){{4}}(\?|(SUN|MON|TUE|WED|THU|FRI|SAT)[^ ]*) (\*|[0-9]{{4}}[^ ]*)$"
    rf"|^({_FIELD}){{5}}[0-9]{{4}}[^ ]*$": "six fields start with seconds here, and these end in "
    "a year as AWS's do: if it is from there, write it inside `cron(...)`",
    r", | ,": "a space ends a field: write lists without any, as in `1,15`",
    rf"^({_FIELD}){{4,5}}L$": "`L` alone is no weekday: write `SAT` for Quartz's last day of the "
    "week, or `FRIL` for the month's last Friday",
    r"[0-9*]:[0-9]|^(HOURLY|DAILY|WEEKLY|MONTHLY|YEARLY)$": "this is not cron, which writes 02:30 "
    "each day as `30 2 * * *` and has aliases such as `@daily`",
    r"^(EVERY )?[0-9]+ ?[A-Z]+$": "this is an interval: give it as `every`",
    rf"^(@[a-z]+ (?<!@every )|({_FIELD}){{5,}}(/[A-Z]|[.~]/|#))": "a command or a comment follows "
    "the times: remove it, or use `tickwheel import-crontab`",
}


def cause_of_refusal(canonical: str) -> str | None:
    """Only for an expression that is refused: some of these signs occur in good ones too."""
    return next((cause for sign, cause in _CAUSES.items() if re.search(sign, canonical)), None)

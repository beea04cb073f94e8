"""A cron expression in plain English.

The words come from the values that the scheduler itself matches, not from the text. So `*/7` is not
called "every 7 minutes", and days of the month and weekdays are joined as they really are.
"""

from collections.abc import Callable, Sequence
from itertools import groupby, product

from ..timing.cron_fields import CronFields, parse_fields
from .phrases import listed, ordinal

_WEEKDAYS = ("Sunday", "Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday")
_MONTHS = (
    *("January", "February", "March", "April", "May", "June"),
    *("July", "August", "September", "October", "November", "December"),
)
_MOST_TIMES = 6


def cron_in_words(expression: str) -> str:
    fields = parse_fields(expression)
    times, days = _times(fields), _days(fields)
    if days:
        return f"{times}, {days}"
    return f"{times} every day" if times.startswith("at ") and "every" not in times else times


def weekdays_in_words(expression: str) -> str:
    return _weekdays(parse_fields(expression).weekdays, "and") or "every day"


def _times(fields: CronFields) -> str:
    seconds, minutes, hours = fields.seconds, fields.minutes, fields.hours
    with_seconds = seconds != (0,)

    def clock(hour: int, minute: int, second: int) -> str:
        return f"{hour:02}:{minute:02}" + (f":{second:02}" if with_seconds else "")

    if len(hours) * len(minutes) * len(seconds) <= _MOST_TIMES:
        return "at " + listed([clock(*time) for time in product(hours, minutes, seconds)])

    def hours_between(run: Sequence[int]) -> str:
        first, last = (
            clock(run[0], minutes[0], seconds[0]),
            clock(run[-1], minutes[-1], seconds[-1]),
        )
        return f"at {first}" if first == last else f"from {first} to {last}"

    if len(minutes) == len(seconds) == 1:
        first = clock(hours[0], minutes[0], seconds[0])
        if (step := _step(hours, 24)) and step > 1:
            return f"every {step} hours, starting at {first}"
        if len(_runs(hours)) > 2:
            return "at " + listed([clock(hour, minutes[0], seconds[0]) for hour in hours])
        if len(hours) < 24:
            return f"every hour {listed([hours_between(run) for run in _runs(hours)])}"
        return f"every hour at {first[2:]}" if minutes[0] or with_seconds else "every hour"

    if not with_seconds:
        text = _within(minutes, "minute", "hour")
    elif len(minutes) == 60:
        text = _within(seconds, "second", "minute")
    elif len(seconds) == 1 and (step := _step(minutes, 60)) and not minutes[0]:
        text = f"every {step} minutes at second {seconds[0]}"
    else:
        during = f"{_plural('minute', minutes)} {_numbers(minutes)} of every hour"
        text = (
            f"{_within(seconds, 'second', 'minute').removesuffix(' of every minute')} in {during}"
        )
    if len(hours) == 24:
        return text
    return f"{text} {listed([hours_between(run) for run in _runs(hours)])}"


def _within(values: Sequence[int], unit: str, larger: str) -> str:
    step = _step(values, 60)
    if step and not values[0]:
        return f"every {unit}" if step == 1 else f"every {step} {unit}s"
    if step and len(values) > 4:
        return f"every {step} {unit}s (at {values[0]}, {values[1]} and so on)"
    return f"at {_plural(unit, values)} {_numbers(values)} of every {larger}"


def _days(fields: CronFields) -> str:
    months = len(fields.months) < 12 and _ranges(fields.months, lambda n: _MONTHS[n - 1])
    of_month = f"of {months or 'the month'}"
    days = fields.days and f"on {listed([_day_term(term) for term in fields.days])} {of_month}"
    if fields.either_day and not (fields.days and fields.weekdays):
        days = weekdays = ""  # one side matches every day, and either is enough
    else:
        weekdays = _weekdays(fields.weekdays, "and" if fields.either_day or not days else "or")
    in_months = f" in {months}" if months else ""
    if days and weekdays:
        if fields.either_day:
            return f"{days}, and also {weekdays}{in_months}"
        return f"{days}, but only {weekdays}"
    if weekdays:
        return weekdays + in_months
    return days or (f"every day{in_months}" if months else "")


def _day_term(term: str) -> str:
    if term in ("L", "LW"):
        return "the last day" if term == "L" else "the last weekday"
    if term.startswith("L-"):
        day = f"the {ordinal(int(term[2:].removesuffix('W')))} day before the last day"
        return f"the weekday nearest {day}" if term.endswith("W") else day
    if term.endswith("W"):
        return f"the weekday nearest the {ordinal(int(term[:-1]))}"
    days = [int(day) for day in term.split(",")]
    step = days[1] - days[0] if len(days) > 4 else 1
    if step > 1 and days == list(range(days[0], days[-1] + 1, step)):
        return f"every {ordinal(step)} day from the {ordinal(days[0])} to the {ordinal(days[-1])}"
    return f"the {_ranges(days, ordinal)}"


def _weekdays(terms: Sequence[str], joiner: str) -> str:
    phrases = []
    for term in terms:
        if term.startswith("L"):
            phrases.append(f"on the last {_WEEKDAYS[int(term[1:])]} of the month")
        elif "#" in term:
            weekday, nth = map(int, term.split("#"))
            phrases.append(f"on the {ordinal(nth)} {_WEEKDAYS[weekday]} of the month")
        else:
            from_monday = sorted(int(day) or 7 for day in term.split(","))
            text = _ranges(from_monday, lambda n: _WEEKDAYS[n % 7], joiner)
            phrases.append(text if " to " in text else f"on {text}")
    return listed(phrases, joiner) if phrases else ""


def _step(values: Sequence[int], size: int) -> int | None:
    """The gap between values, if it is the same all the way round."""
    step, rest = divmod(size, len(values))
    even = len(values) > 1 and not rest and list(values) == list(range(values[0], size, step))
    return step if even else None


def _runs(values: Sequence[int]) -> list[list[int]]:
    groups = groupby(enumerate(values), lambda pair: pair[1] - pair[0])
    return [[value for _, value in group] for _, group in groups]


def _ranges(values: Sequence[int], name: Callable[[int], str], joiner: str = "and") -> str:
    items: list[str] = []
    for run in _runs(values):
        items += [f"{name(run[0])} to {name(run[-1])}"] if len(run) > 2 else map(name, run)
    return listed(items, joiner)


def _numbers(values: Sequence[int]) -> str:
    return _ranges(values, str)


def _plural(unit: str, values: Sequence[int]) -> str:
    return unit if len(values) == 1 else f"{unit}s"

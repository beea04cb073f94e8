"""`tickwheel limits` and `tickwheel alerts`."""

from typing import Any

import click

from ...domain.models import Alert, AlertKind, Limit, PerKey
from ...domain.text.diagnosis import caps_words
from .. import flags
from ..connection import connect
from ..listing import show_list
from ..output import json_option, say, show_json, show_table

_LIMIT_HEADINGS = ("Limit", "At once", "Rate", "Running", "Waiting", "Each key")
_ALERT_HEADINGS = ("Alert", "On", "Labels", "Late after", "Cooldown", "Target")


@click.group()
def limits() -> None:
    """Manage the caps that jobs share through --limit-name."""


@limits.command("list")
@json_option
def list_limits(as_json: bool) -> None:
    """List limits, and how many attempts run and fires wait under each."""
    show_list(connect().limits(), as_json, "limits", _LIMIT_HEADINGS, _limit_row)


@limits.command("set")
@click.argument("name")
@click.option("--concurrency", type=int, help="Attempts at once.")
@click.option("--rate", type=int, help="Starts in any --per.")
@click.option("--per", metavar="DURATION", help="[default: 1s]")
@click.option("--key-concurrency", type=int, help="Attempts at once, for each --limit-key.")
@click.option("--key-rate", type=int, help="Starts in any --key-per, for each --limit-key.")
@click.option("--key-per", metavar="DURATION", help="[default: 1s]")
@json_option
def set_limit(name: str, as_json: bool, **fields: Any) -> None:
    """Create a limit, or replace it whole."""
    each = {part: fields.pop(f"key_{part}") for part in PerKey.__struct_fields__}
    per_key = PerKey(**each) if any(value is not None for value in each.values()) else None
    limit = connect().put_limit(name, per_key=per_key, **fields)
    if as_json:
        show_json(limit)
    else:
        show_table(_LIMIT_HEADINGS, [_limit_row(limit)])


@limits.command("delete")
@click.argument("name")
@json_option
def delete_limit(name: str, as_json: bool) -> None:
    """Delete a limit. Jobs that name it run without one."""
    connect().delete_limit(name)
    _show_deleted("limit", name, as_json)


@click.group()
def alerts() -> None:
    """Manage the webhooks that tell you of trouble."""


@alerts.command("list")
@json_option
def list_alerts(as_json: bool) -> None:
    """List alerts."""
    show_list(connect().alerts(), as_json, "alerts", _ALERT_HEADINGS, _alert_row)


@alerts.command("set")
@click.argument("name")
@click.option("--target", required=True, metavar="URL", help="Where it is sent.")
@click.option("--on", multiple=True, type=flags.choice(AlertKind), help="May be repeated.")
@flags.label_option("Only for jobs with this label. May be repeated.")
@click.option("--late-after", metavar="DURATION", help="When a fire is late.  [default: 1m]")
@click.option("--cooldown", metavar="DURATION", help="The gap between messages.  [default: 5m]")
@json_option
def set_alert(name: str, on: tuple[AlertKind, ...], as_json: bool, **fields: Any) -> None:
    """Create an alert, or replace it whole."""
    alert = connect().put_alert(name, on=on or None, **fields)
    if as_json:
        show_json(alert)
    else:
        show_table(_ALERT_HEADINGS, [_alert_row(alert)])


@alerts.command("delete")
@click.argument("name")
@json_option
def delete_alert(name: str, as_json: bool) -> None:
    """Delete an alert."""
    connect().delete_alert(name)
    _show_deleted("alert", name, as_json)


def _limit_row(limit: Limit) -> list[object]:
    rate = limit.rate and f"{limit.rate:,} in {limit.per}"
    each = caps_words(limit.per_key)
    return [limit.name, limit.concurrency, rate, limit.running, limit.waiting, each]


def _alert_row(alert: Alert) -> list[object]:
    labels = ", ".join(map(":".join, alert.labels.items())) or None
    return [alert.name, ", ".join(alert.on), labels, alert.late_after, alert.cooldown, alert.target]


def _show_deleted(noun: str, name: str, as_json: bool) -> None:
    if as_json:
        show_json({"deleted": name})
    else:
        say(f"Deleted the {noun} {name}.")

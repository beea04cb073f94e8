"""`tickwheel holds`."""

from datetime import UTC, datetime

import click

from ...domain.holds import ALL_TASKS, check_held_task, holds_on
from ...domain.text.phrases import relative
from .. import flags
from ..connection import connect
from ..listing import show_list
from ..output import json_option, note, say, show_json

_task_or_all = flags.together(
    click.argument("task", required=False),
    click.option("--all", "everything", is_flag=True, help="The hold on every task, `*`."),
)


@click.group()
def holds() -> None:
    """Keep a task's fires from starting, as during an incident."""


@holds.command("list")
@json_option
def list_holds(as_json: bool) -> None:
    """List the tasks that are on hold."""
    now = datetime.now(UTC)
    found, headings = connect().holds(), ("Task", "Put on hold")
    show_list(found, as_json, "holds", headings, lambda h: (h.task, relative(h.created_at, now)))


@holds.command("set")
@_task_or_all
@json_option
def set_hold(task: str | None, everything: bool, as_json: bool) -> None:
    """Start no fire of TASK until the hold is deleted. Running attempts go on."""
    hold = connect().put_hold(_chosen(task, everything))
    if as_json:
        show_json(hold)
    else:
        say(f"{'Every task' if hold.task == ALL_TASKS else hold.task} is on hold.")
    for warning in hold.warnings:
        note(f"Warning: {warning}")


@holds.command("delete")
@_task_or_all
@json_option
def delete_hold(task: str | None, everything: bool, as_json: bool) -> None:
    """Lift a hold. The hold on every task and those on single tasks are lifted apart."""
    client, task = connect(), _chosen(task, everything)
    client.delete_hold(task)
    if as_json:
        show_json({"deleted": task})
    else:
        say(f"Lifted the hold on {task}.")
    left = client.holds() if task == ALL_TASKS else holds_on(task, client.holds())
    if left:
        note(f"Still on hold: {', '.join(hold.task for hold in left)}")


def _chosen(task: str | None, everything: bool) -> str:
    if (task is not None) == everything:
        raise click.UsageError("give either a task or --all")
    with flags.checking():
        return ALL_TASKS if task is None else check_held_task(task, "TASK")

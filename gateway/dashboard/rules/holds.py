"""Holds: what each keeps waiting, and putting one on or lifting it."""

from ....domain.holds import ALL_TASKS, check_held_task
from ....domain.models import TaskInfo
from ....domain.problems import Invalid, NotFound, Problem
from ...service.access import writer
from ..receipts import Notice
from ..visit import Paths, Redirect, View, Visit, address
from .editing import Form, by_field


async def show(visit: Visit, problem: Problem | None = None) -> View:
    """`task` fills in the form, and begins the list if it is on hold among too many to show."""
    service, call, task = visit.service, visit.call, visit.fields["task"]
    page = await service.rule_lists.holds(call, visit.fields["cursor"])
    is_beyond = task in call.caller.held and all(hold.task != task for hold in page.items)
    if is_beyond:
        page = await service.rule_lists.holds(call, task)
    survey = await service.statistics.survey(call)
    tasks = {each.name: each for each in survey.tasks}
    texts = {
        "task": "" if task == ALL_TASKS or (task in call.caller.held and not problem) else task
    }
    values = {
        "page": page,
        "is_beyond": is_beyond,
        "tasks": tasks,
        "is_cut": survey.cut,
        "form": Form(texts, mistakes=by_field(problem.errors if problem else (), texts)),
    }
    return View("rules/holds", values, 422 if problem else 200, _notices(visit, tasks))


def _notices(visit: Visit, tasks: dict[str, TaskInfo]) -> list[Notice]:
    done, held = visit.done, visit.call.caller.held
    if not (done and "task" in done.facts):
        return []
    task, notices = done.facts["task"], []
    named = "every task" if task == ALL_TASKS else f"`{task}`"
    if (task in held) != (done.action in ("hold", "keep")):
        return []
    if done.is_fresh(visit.now):
        told = {
            "hold": Notice("good", f"The hold on {named} is on. Running attempts go on."),
            "keep": Notice("quiet", f"There was a hold on {named} already."),
            "lift": Notice("good", f"The hold on {named} was lifted."),
            "miss": Notice("warn", f"The hold on {named} had been lifted already."),
        }
        notices.append(told[done.action])
        if task not in held and ALL_TASKS in held:
            notices.append(Notice("warn", "Its fires still wait, for the hold on every task."))
        elif task == ALL_TASKS and task not in held and held:
            notices.append(Notice("warn", "The holds on single tasks stay."))
    if task in held and not (task in tasks and tasks[task].workers):
        notices += [Notice("warn", warning) for warning in done.facts.get("warnings", ())]
    return notices


async def put(visit: Visit) -> View | Redirect:
    writer(visit.call)
    try:
        if not (task := visit.fields["task"]):
            raise Invalid("enter the name of the task to hold", field="task")
        hold, is_new = await visit.service.holds.put(visit.call, task)
    except Invalid as problem:
        return await show(visit, problem)
    facts = {"task": hold.task, "warnings": hold.warnings}
    return Redirect(address("holds", task=hold.task), "hold" if is_new else "keep", facts)


async def confirm_all(visit: Visit) -> View:
    writer(visit.call)
    tasks = (await visit.service.statistics.survey(visit.call)).tasks
    return View("rules/hold_all", {"tasks": tasks})


async def lift(visit: Visit) -> Redirect:
    writer(visit.call)
    task, action = check_held_task(visit.fields["task"]), "lift"
    try:
        await visit.service.holds.delete(visit.call, task)
    except NotFound:
        action = "miss"
    return Redirect(address("holds"), action, {"task": task})


PAGES: Paths = {"holds": show, "holds/all": confirm_all}
ACTIONS: Paths = {"holds": put, "holds/lift": lift}

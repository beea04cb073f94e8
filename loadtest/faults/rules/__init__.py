"""The checker: it holds the receivers' log and the client's record against the API's history."""

from loadtest.faults.evidence import Evidence
from loadtest.faults.rules import fires, followers, jobs, policies
from loadtest.faults.rules.case import Case

RULES = {
    "no acknowledged job is lost": jobs.nothing_lost,
    "nothing is early": jobs.nothing_early,
    "each fire has one outcome": fires.one_outcome,
    "receivers and history agree": fires.logs_agree,
    "fences only grow": fires.fences_grow,
    "nothing starts against a cancel, pause or edit": jobs.changes_hold,
    "no recurring job stops or forks": jobs.recurring_jobs_go_on,
    "each repeat is explained by a fault": fires.repeats_are_explained,
    "a busy worker excuses no repeat": fires.busy_workers_repeat_nothing,
    "each stuck task is ended": fires.stuck_tasks_are_ended,
    "each dead letter is earned": fires.dead_letters_are_earned,
    "overlap holds": policies.overlap_holds,
    "limits hold": policies.limits_hold,
    "each key's limit holds": policies.keys_hold,
    "nothing starts under a hold": policies.nothing_starts_on_hold,
    "what was on hold runs afterwards": policies.held_jobs_run,
    "no follower is early, doubled or left waiting": followers.none_is_early_doubled_or_left,
    "each follower goes by its `when`": followers.conditions_hold,
    "nothing crashes": fires.nothing_crashes,
}


def check(evidence: Evidence) -> dict[str, list[str]]:
    """Each rule's breaches."""
    case = Case(evidence)
    return {name: list(rule(case)) for name, rule in RULES.items()}

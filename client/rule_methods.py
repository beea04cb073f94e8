"""A client's methods for limits, holds and alerts."""

from collections.abc import Sequence

from ..domain.models import Alert, AlertKind, Hold, Limit, Page, PerKey
from .arguments import Duration, Labels, PerKeyFields, given, path_name, path_task
from .calls import Call, Whole
from .methods import Single


class RuleMethods:
    @Single
    def limits(self) -> Call[list[Limit]]:
        """All limits."""
        return Call("GET", "/v1/limits", Whole(Page[Limit]))

    @Single
    def put_limit(
        self,
        name: str,
        *,
        concurrency: int | None = None,
        rate: int | None = None,
        per: Duration | None = None,
        per_key: PerKeyFields | PerKey | None = None,
    ) -> Call[Limit]:
        """Allow `concurrency` attempts at once, and `rate` starts in any `per` (a second).

        `per_key` sets such caps for each `limit_key` apart.
        """
        body = given(concurrency=concurrency, rate=rate, per=per, per_key=per_key)
        return Call("PUT", f"/v1/limits/{path_name(name)}", Limit, body, repeatable=True)

    @Single
    def get_limit(self, name: str) -> Call[Limit]:
        """Read a limit."""
        return Call("GET", f"/v1/limits/{path_name(name)}", Limit)

    @Single
    def delete_limit(self, name: str) -> Call[None]:
        """Delete a limit."""
        return Call("DELETE", f"/v1/limits/{path_name(name)}", None)

    @Single
    def holds(self) -> Call[list[Hold]]:
        """All holds."""
        return Call("GET", "/v1/holds", Whole(Page[Hold]))

    @Single
    def put_hold(self, task: str) -> Call[Hold]:
        """Start no fire of this task, or with `*` of any, until the hold is deleted."""
        return Call("PUT", f"/v1/holds/{path_task(task)}", Hold, {}, repeatable=True)

    @Single
    def delete_hold(self, task: str) -> Call[None]:
        """Lift a hold. That on `*` and those on single tasks are lifted apart."""
        return Call("DELETE", f"/v1/holds/{path_task(task)}", None)

    @Single
    def alerts(self) -> Call[list[Alert]]:
        """All alerts."""
        return Call("GET", "/v1/alerts", Whole(Page[Alert]))

    @Single
    def put_alert(
        self,
        name: str,
        target: str,
        *,
        on: Sequence[AlertKind] | None = None,
        labels: Labels | None = None,
        late_after: Duration | None = None,
        cooldown: Duration | None = None,
    ) -> Call[Alert]:
        """Have the URL `target` told when what `on` names happens to a job with these labels."""
        body = given(target=target, on=on, labels=labels, late_after=late_after, cooldown=cooldown)
        return Call("PUT", f"/v1/alerts/{path_name(name)}", Alert, body, repeatable=True)

    @Single
    def get_alert(self, name: str) -> Call[Alert]:
        """Read an alert."""
        return Call("GET", f"/v1/alerts/{path_name(name)}", Alert)

    @Single
    def delete_alert(self, name: str) -> Call[None]:
        """Delete an alert."""
        return Call("DELETE", f"/v1/alerts/{path_name(name)}", None)

"""A client's methods for limits and alerts."""

from collections.abc import Sequence

from ..domain.models import Alert, AlertKind, Limit, Page
from .arguments import Duration, Labels, given, path_name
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
    ) -> Call[Limit]:
        """Allow `concurrency` attempts at once, and `rate` starts in any `per` (a second)."""
        body = given(concurrency=concurrency, rate=rate, per=per)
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

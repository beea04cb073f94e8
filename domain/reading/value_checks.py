"""The checks that a field's value must pass whatever else the request says."""

from collections.abc import Callable
from typing import Any

from msgspec import Struct

from ..alerts import check_wait
from ..jobs import checks
from ..jobs.validation import CHECKS
from ..limits import check_per, check_per_key
from ..models import MASK
from ..requests import AlertRequest, JobRequest, LimitRequest, PreviewRequest
from ..schedule import normalise

VALUE_CHECKS: dict[type[Struct], dict[str, Callable[[Any], object]]] = {
    JobRequest: {
        **CHECKS,
        "type": lambda task: checks.check_task(task, "type"),
        # A task's job may leave these empty.
        "target": lambda target: target and checks.check_target(target),
        "method": lambda method: method and checks.check_method(method),
        # Only the stored job can tell whether a mask stands for a value.
        "headers": lambda headers: checks.check_headers(
            headers, dict.fromkeys(map(str.strip, headers), MASK)
        ),
        "payload": lambda payload: checks.check_payload(bytes(payload)),
        "body": checks.check_body,
        "signing_secret": lambda secret: secret and checks.check_signing_secret(secret, MASK),
    },
    PreviewRequest: {"schedule": normalise},
    LimitRequest: {"per": check_per, "per_key": check_per_key},
    AlertRequest: {
        "target": checks.check_target,
        "labels": checks.check_labels,
        "late_after": lambda wait: check_wait(wait, "lateAfter"),
        "cooldown": lambda wait: check_wait(wait, "cooldown"),
    },
}

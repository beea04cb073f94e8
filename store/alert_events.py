"""Notes what happened to jobs for the alerts that watch them, in the transaction that did it."""

from collections.abc import Sequence
from typing import NamedTuple

from ..domain.models import AlertKind
from .database import Session, columns

SAMPLES = 5


class Incident(NamedTuple):
    job_id: str
    kind: AlertKind
    error: str | None = None
    fires: int = 1


def noting(incidents: str, alerts: str = "true") -> str:
    """An insert for the rows (job_id, kind, error, fires) of `incidents`: one row per alert."""
    return f"""
    INSERT INTO alert_events (tenant, alert, kind, count, samples)
    SELECT j.tenant, a.name, i.kind, sum(i.fires), to_json((array_agg(json_build_object(
        'jobId', i.job_id, 'name', j.name, 'type', j.task, 'error', right(i.error, 300)
    )))[1:{SAMPLES}])
    FROM {incidents} AS i (job_id, kind, error, fires),
    LATERAL (SELECT tenant, name, task, labels FROM jobs
             WHERE id = i.job_id AND NOT is_alert LIMIT 1) j,
    LATERAL (SELECT name FROM alerts
             WHERE tenant = j.tenant AND i.kind = ANY (kinds) AND {alerts}
               AND labels <@ coalesce(j.labels, '{{}}') OFFSET 0) a
    GROUP BY j.tenant, a.name, i.kind"""


async def note_incidents(session: Session, incidents: Sequence[Incident]) -> None:
    if incidents:
        await session.execute(
            noting("unnest($1::uuid[], $2::text[], $3::text[], $4::bigint[])"),
            *columns(incidents, 4),
        )

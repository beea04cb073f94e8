"""Checks that a stocked database really has each kind of row, or the upgrade would prove little."""

# Each value of these enums must be in use.
_ENUMS = [
    ("fires", "state"),
    ("fires", "origin"),
    ("fires", "notice"),
    ("jobs", "status"),
    ("jobs", "last_status"),
]

_ROWS = [
    "fires WHERE state = 'leased' AND started_at IS NULL",
    "fires WHERE state = 'leased' AND started_at IS NOT NULL AND notice IS NULL",
    "fires WHERE state = 'pending' AND attempts = 0 AND due_at > now()",
    "fires WHERE state = 'pending' AND attempts > 0",
    "fires JOIN jobs ON id = job_id WHERE state = 'held' AND status = 'PAUSED'",
    "fires JOIN jobs ON id = job_id WHERE state = 'held' AND status = 'SCHEDULED'",
    "fires JOIN jobs ON id = job_id WHERE status = 'CANCELLED'",
    "fires WHERE ignores_pause",
    "fires WHERE remaining IS NOT NULL",
    "fires WHERE start_by IS NOT NULL",
    "jobs WHERE is_alert",
    "job_runs WHERE result_truncated",
    "api_keys WHERE read_only",
    "api_keys WHERE revoked_at IS NOT NULL",
    "tenants WHERE previous_secret IS NOT NULL",
    "tenants WHERE max_active_jobs IS NOT NULL",
]


async def missing_rows(installation):
    sql = installation.sql
    tables = await sql(
        """SELECT relname FROM pg_class WHERE relnamespace = current_schema()::regnamespace
        AND relkind IN ('r', 'p') AND NOT relispartition"""
    )
    wanted = _ROWS + [name for (name,) in tables]
    for table, column in _ENUMS:
        ((values,),) = await sql(f"SELECT enum_range({column})::text[] FROM {table} LIMIT 1")
        wanted += [f"{table} WHERE {column} = '{value}'" for value in values]
    return [rows for rows in wanted if not await sql(f"SELECT FROM {rows} LIMIT 1")]

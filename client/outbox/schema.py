"""The outbox's table, for SQLAlchemy. `django_app/models.py` has the same layout."""

from collections.abc import Coroutine
from typing import TYPE_CHECKING, Any, overload
from zlib import crc32

from .table import NAME, check_dialect

if TYPE_CHECKING:
    from sqlalchemy import Connection, Engine, MetaData, Table
    from sqlalchemy.ext.asyncio import AsyncEngine


def outbox_table(metadata: "MetaData") -> "Table":
    """Adds the outbox's table to `metadata`, so that Alembic and `create_all` know it."""
    import sqlalchemy as sa

    if NAME in metadata.tables:
        return metadata.tables[NAME]
    return sa.Table(
        NAME,
        metadata,
        sa.Column("id", sa.BigInteger().with_variant(sa.Integer(), "sqlite"), primary_key=True),
        sa.Column("created_at", sa.DateTime(timezone=True), nullable=False),
        sa.Column("due_at", sa.DateTime(timezone=True)),
        sa.Column("refusals", sa.Integer, nullable=False),
        sa.Column("error", sa.Text),
        sa.Column("task", sa.Text, nullable=False),
        sa.Column("name", sa.String(255)),
        sa.Column("idempotency_key", sa.Text, nullable=False),
        sa.Column("traceparent", sa.Text),
        sa.Column("timed", sa.Boolean, nullable=False),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("request", sa.Text, nullable=False),
        sa.Index(f"{NAME}_due", "due_at", "id"),
        sa.Index(f"{NAME}_name", "name"),
        # The statements name no schema, so the default of `metadata` must not apply.
        schema=sa.BLANK_SCHEMA,
        # If ids were used again, a slow sender could delete a new row in place of its own.
        sqlite_autoincrement=True,
    )


@overload
def create_outbox(engine: "Engine") -> None: ...
@overload
def create_outbox(engine: "AsyncEngine") -> Coroutine[Any, Any, None]: ...
def create_outbox(engine: "Engine | AsyncEngine") -> Coroutine[Any, Any, None] | None:
    """Makes the outbox's table unless it exists. With an `AsyncEngine`, await this."""
    from sqlalchemy import Engine

    if not isinstance(getattr(engine, "sync_engine", engine), Engine):
        raise TypeError(
            f"expected a SQLAlchemy engine, not {type(engine).__name__}:"
            " with Django, `manage.py migrate` makes the outbox"
        )
    if not isinstance(engine, Engine):
        return _create_awaited(engine)
    with engine.connect() as connection:
        create_on(connection)
    return None


async def _create_awaited(engine: "AsyncEngine") -> None:
    async with engine.connect() as connection:
        await connection.run_sync(create_on)


def create_on(connection: "Connection") -> None:
    from sqlalchemy import MetaData, func, inspect, select
    from sqlalchemy.schema import CreateIndex, CreateTable

    check_dialect(connection.dialect.name)
    if connection.dialect.name == "postgresql":
        connection.execution_options(isolation_level="READ COMMITTED")
        # `IF NOT EXISTS` fails in a race, and for a role that may use the table but not make it.
        connection.execute(select(func.pg_advisory_xact_lock(crc32(NAME.encode()))))
        if inspect(connection).has_table(NAME):
            connection.rollback()
            return
    table = outbox_table(MetaData())
    connection.execute(CreateTable(table, if_not_exists=True))
    for index in table.indexes:
        connection.execute(CreateIndex(index, if_not_exists=True))
    connection.commit()

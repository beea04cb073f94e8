import secrets

import asyncpg
import pytest
from sqlalchemy import make_url


@pytest.fixture(params=["postgresql", "sqlite"])
async def url(request, postgres_url, tmp_path):
    """Of an application's empty database."""
    if request.param == "sqlite":
        yield make_url(f"sqlite:///{tmp_path}/app.db")
        return
    name = f"app_{secrets.token_hex(4)}"
    admin = await asyncpg.connect(postgres_url)
    await admin.execute(f"CREATE DATABASE {name}")
    yield make_url(postgres_url).set(drivername="postgresql+psycopg", database=name)
    await admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
    await admin.close()

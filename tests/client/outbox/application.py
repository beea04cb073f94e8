"""Runs the same transactions through one library: `application.py LIBRARY URL SCENE`.

Each job's payload says what should become of it.
"""

import asyncio
import os
import signal
import socket
import sys
import threading
from contextlib import AsyncExitStack, suppress
from unittest.mock import patch

import pytest
import sqlalchemy as sa
from sqlalchemy.ext.asyncio import AsyncSession, create_async_engine
from sqlalchemy.orm import Session

from tests.support.processes import eventually
from tickwheel import Client, TickwheelError, Worker, create_outbox
from tickwheel.client import diversion
from tickwheel.client.address import find_address
from tickwheel.client.outbox import relay, sender, table

LIBRARY, URL, SCENE = sys.argv[1], sa.make_url(sys.argv[2]), sys.argv[3]
SQLITE = URL.drivername == "sqlite"
# A step is a payload, a list of them, a function, or a tuple of steps in a savepoint.
UNDO = object()
table.HEAD_START, relay.POLL_SECONDS, sender.EXIT_SECONDS = 0.0, 0.1, 0.1


class Undone(Exception):
    pass


def task_with(client=None):
    return Worker(client=client).task("note")(lambda payload: None)


def plain_step(step, task, tx):
    if step is UNDO:
        raise Undone
    if callable(step):
        step()
    elif isinstance(step, list):
        assert task.enqueue_many(step, tx=tx) is None
    else:
        assert task.enqueue(step, tx=tx) is None


class Blocking:
    def __init__(self):
        self.outbox = sa.create_engine(URL, poolclass=sa.StaticPool if not URL.database else None)

    def make_table(self):
        create_outbox(self.outbox)

    def transact(self, task, *steps):
        with Session(self.outbox) as session:
            self._block(session.begin, session, task, steps)

    def _block(self, begin, session, task, steps):
        with suppress(Undone), begin():
            for step in steps:
                if isinstance(step, tuple):
                    self._block(session.begin_nested, session, task, step)
                else:
                    plain_step(step, task, session)

    def rows(self):
        with self.outbox.connect() as connection:
            return connection.scalar(sa.text("SELECT count(*) FROM tickwheel_outbox"))

    def disconnect(self):
        self.outbox.dispose()


class Awaited:
    def __init__(self):
        driver = "sqlite+aiosqlite" if SQLITE else "postgresql+asyncpg"
        self.outbox = create_async_engine(URL.set(drivername=driver))
        self.runner = asyncio.Runner()

    def make_table(self):
        self.runner.run(create_outbox(self.outbox))

    def transact(self, task, *steps):
        async def run():
            async with AsyncSession(self.outbox) as session:
                await self._block(session.begin, session, task, steps)

        self.runner.run(run())

    async def _block(self, begin, session, task, steps):
        with suppress(Undone):
            async with begin():
                for step in steps:
                    if isinstance(step, tuple):
                        await self._block(session.begin_nested, session, task, step)
                    elif isinstance(step, str):
                        assert await task.aenqueue(step, tx=session) is None
                    else:
                        plain_step(step, task, session)

    def rows(self):
        async def count():
            async with self.outbox.connect() as connection:
                return await connection.scalar(sa.text("SELECT count(*) FROM tickwheel_outbox"))

        return self.runner.run(count())

    def disconnect(self):
        self.runner.run(self.outbox.dispose())
        self.runner.close()
        self.runner = asyncio.Runner()


class Django:
    outbox = "default"

    def __init__(self):
        import django
        from django.conf import settings

        database = {
            "ENGINE": f"django.db.backends.{'sqlite3' if SQLITE else 'postgresql'}",
            "NAME": URL.database or ":memory:",
            "USER": URL.username,
            "PASSWORD": URL.password,
            "HOST": URL.host or URL.query.get("host"),
            "PORT": URL.port or URL.query.get("port"),
        }
        settings.configure(DATABASES={"default": database}, INSTALLED_APPS=["tickwheel.django"])
        django.setup()

    def make_table(self):
        from django.core.management import call_command

        call_command("makemigrations", "--check", "--dry-run")
        call_command("migrate")

    def transact(self, task, *steps):
        from django.db import transaction

        with suppress(Undone), transaction.atomic():
            for step in steps:
                if isinstance(step, tuple):
                    self.transact(task, *step)
                else:
                    plain_step(step, task, "default")

    def rows(self):
        from tickwheel.django.models import OutboxRow

        return len(OutboxRow.objects.all())

    def disconnect(self):
        from django.db import connections

        connections.close_all()


def commit_and_roll_back(app, task):
    """Gives 8 jobs."""
    app.transact(task, "yes 1", ["yes 2", "yes 3"], [])
    app.transact(task, "no", ["no"], UNDO)
    app.transact(task, ("no",), UNDO)
    app.transact(task, ("no", UNDO), "yes 4")
    app.transact(task, ["yes 5"], ("yes 6", ("no", ["no"], UNDO), (["yes 7"],)), (("no",), UNDO))
    app.transact(task, (("yes 8",),))


def die():
    os.kill(os.getpid(), signal.SIGKILL)


def in_a_child(app, work):
    app.disconnect()
    if not (pid := os.fork()):
        try:
            work()
        finally:
            die()
    os.waitpid(pid, 0)


def real(app):
    task = task_with()
    with pytest.raises(TickwheelError, match="migrate" if LIBRARY == "Django" else "create_outbox"):
        app.transact(task, ["no"])
    app.make_table()
    commit_and_roll_back(app, task)
    if LIBRARY == "Django":
        task.enqueue("yes 9", tx="default")
        asyncio.run(task.aenqueue("yes 10", tx="default"))
    else:
        app.transact(task, "yes 9", "yes 10")

    def send_without_the_parents_thread():
        app.transact(task, "yes 11")
        eventually(lambda: not app.rows())

    in_a_child(app, send_without_the_parents_thread)
    assert not app.rows()

    silent = socket.create_server(("127.0.0.1", 0))
    hanging = task_with(Client(f"http://127.0.0.1:{silent.getsockname()[1]}", "key"))
    in_a_child(app, lambda: app.transact(hanging, "no", ["no"], die))
    in_a_child(app, lambda: app.transact(hanging, "yes 12"))
    app.transact(task_with(Client("not a URL")), *(f"yes {n}" for n in range(13, 50)))
    assert app.rows() == 38

    async def run_relays():
        async with AsyncExitStack() as stack:
            for _ in range(3):
                worker = Worker(outbox=[app.outbox])
                worker.task("other")(lambda: None)
                await stack.enter_async_context(worker)
            await asyncio.to_thread(eventually, lambda: not app.rows())

    asyncio.run(run_relays())
    app.transact(hanging, "no")  # does not hold up the exit


def diverted(app):
    threads = []

    class PassedOn(Client):
        """Sends to the real server, while the outbox believes in a fake."""

        def _address(self):
            return find_address(None, None)

        def _send(self, request):
            threads.append(threading.current_thread())
            with patch.object(diversion, "answer", None):
                return super()._send(request)

    app.make_table()
    diversion.answer = PassedOn()._send
    commit_and_roll_back(app, task_with(PassedOn()))
    assert threads == [threading.current_thread()] * 7
    assert not app.rows()


application = globals()[LIBRARY]()
globals()[SCENE](application)
application.disconnect()

"""A project with a `Worker` of its own and without the app, as the manual of 0.1.0 has it."""

import asyncio
import subprocess
import sys
from textwrap import dedent

import pytest

from tests.support.installation import eventually
from tests.support.processes import TICKWHEEL, Command

FILES = {
    "config/worker.py": """
        import os

        import django
        from asgiref.sync import sync_to_async
        from django.db import close_old_connections
        from django.utils.module_loading import autodiscover_modules

        from tickwheel import Worker

        worker = Worker(concurrency=8)

        @worker.around_run
        def connections_of_plain_tasks(ctx):
            close_old_connections()
            try:
                yield
            finally:
                close_old_connections()

        @worker.around_run
        async def connections_of_async_tasks(ctx):
            await sync_to_async(close_old_connections)()
            try:
                yield
            finally:
                await sync_to_async(close_old_connections)()

        os.environ.setdefault("DJANGO_SETTINGS_MODULE", "config.settings")
        django.setup()
        autodiscover_modules("tasks")
    """,
    "shop/tasks.py": """
        from config.worker import worker
        from shop.models import Order

        @worker.task("send_receipt")
        def send_receipt(order_id: int) -> int:
            return Order.objects.filter(pk=order_id).update(receipt_sent=True)

        @worker.task
        async def count_receipts() -> int:
            return await Order.objects.filter(receipt_sent=True).acount()
    """,
    "shop/views.py": """
        from functools import partial

        from django.db import transaction
        from django.http import JsonResponse

        from shop.models import Order
        from tickwheel import Client

        client = Client()

        @transaction.atomic
        def place_order(request):
            order = Order.objects.create()
            transaction.on_commit(partial(client.create, "send_receipt", payload=order.pk))
            return JsonResponse({"order": order.pk})
    """,
    "config/__init__.py": "",
    "config/settings.py": """
        import os
        from psycopg.conninfo import conninfo_to_dict

        options = conninfo_to_dict(os.environ["SHOP_DATABASE"])
        options.pop("dbname")
        SECRET_KEY = "test"
        ALLOWED_HOSTS = ["testserver"]
        INSTALLED_APPS = ["shop"]
        ROOT_URLCONF = "config.urls"
        DATABASES = {"default": {
            "ENGINE": "django.db.backends.postgresql", "NAME": os.environ["TICKWHEEL_NAMESPACE"],
            "OPTIONS": options, "CONN_MAX_AGE": 600, "CONN_HEALTH_CHECKS": True,
        }}
    """,
    "config/urls.py": """
        from django.urls import path
        from shop.views import place_order

        urlpatterns = [path("orders", place_order)]
    """,
    "shop/__init__.py": "",
    "shop/models.py": """
        from django.db import models

        class Order(models.Model):
            receipt_sent = models.BooleanField(default=False)
    """,
    "shop/management/commands/order.py": """
        from django.core.management import BaseCommand, call_command
        from django.test import Client

        class Command(BaseCommand):
            def handle(self, **options):
                call_command("migrate", run_syncdb=True)
                assert Client().post("/orders").json() == {"order": 1}
    """,
    "shop/tests.py": """
        from django.test import TestCase
        from shop.models import Order
        from shop.tasks import send_receipt
        from tickwheel.testing import run_task

        class Receipts(TestCase):
            def test_it_sees_the_rows_of_the_test(self):
                self.assertEqual(run_task(send_receipt, Order.objects.create().pk), 1)
    """,
}


@pytest.fixture
def project(tmp_path):
    for name, text in FILES.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(dedent(text))
    return tmp_path


async def test_a_view_creates_a_job_whose_task_uses_the_orm(tw, project, admin):
    env = tw.environment(url=tw.url, api_key=tw.key) | {"SHOP_DATABASE": tw.postgres_url}

    async def manage(*arguments):
        command = [sys.executable, "-m", "django", *arguments, "--settings", "config.settings"]
        done = await asyncio.to_thread(
            subprocess.run, command, cwd=project, env=env, capture_output=True, text=True
        )
        assert done.returncode == 0, done.stderr
        return done.stderr

    async def outcome(job):
        run = await eventually(lambda: last_run(job), 90)
        return run["error"] or run["result"]

    async def last_run(job):
        return (await tw.job(job))["lastRun"]

    arguments = [TICKWHEEL, "worker", "config.worker:worker", "--concurrency", "1"]
    await manage("order")
    worker = Command(arguments, project / "log", cwd=project, env=env)
    try:
        (receipt,) = await tw.all("/v1/jobs")
        assert await outcome(receipt) == 1
        assert await outcome(await tw.create(type="count_receipts")) == 1

        dropped = await admin.fetch(
            "SELECT pg_terminate_backend(pid, 30000) FROM pg_stat_activity"
            " WHERE datname = $1 AND backend_type = 'client backend'",
            tw.namespace,
        )
        assert len(dropped) == 2
        assert await outcome(await tw.create(type="send_receipt", payload=1)) == 1
        assert await outcome(await tw.create(type="count_receipts")) == 1
    finally:
        assert await asyncio.to_thread(worker.stop) == 0, worker.output
    assert "Ran 1 test" in await manage("test", "shop", "--noinput")

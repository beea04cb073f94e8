"""Tests of the project's own, for `manage.py test`."""

# Django's runner shows no values for a bare `assert`.
# ruff: noqa: PT009, PT027

from django.db import connection
from django.test import TestCase, override_settings

from shop.models import Order
from shop.tasks import greet
from shop.tasks.database import ask, awaited, plain
from tickwheel import Client, TickwheelError
from tickwheel.django import client, worker
from tickwheel.testing import fake


class Tests(TestCase):
    def test_no_client_reaches_the_server(self):
        for call in (greet.enqueue, client.create, Client().create):
            with self.assertRaisesMessage(TickwheelError, "tickwheel.testing.fake"):
                call("refused")

    async def test_nor_does_an_async_one(self):
        with self.assertRaisesMessage(TickwheelError, "tickwheel.testing.fake"):
            await greet.aenqueue("refused")

    def test_unless_the_settings_allow_it(self):
        with override_settings(TICKWHEEL={"SERVER_IN_TESTS": True}):
            greet.enqueue("allowed")
        wrong_key = override_settings(TICKWHEEL={"SERVER_IN_TESTS": True, "API_KEY": "wrong"})
        with wrong_key, self.assertRaises(TickwheelError) as caught:
            greet.enqueue("refused")
        self.assertEqual(caught.exception.status, 401)

    def test_the_worker_follows_the_settings(self):
        for name in ("one", "two"):
            with override_settings(TICKWHEEL={"NAME": name}):
                worker.check()
                self.assertEqual(worker.name, name)

    def test_a_fake_and_its_hooks_work_within_the_tests_transaction(self):
        self.assertEqual(connection.vendor, "postgresql")  # SQLite in memory is never closed
        with fake(worker) as jobs:
            with self.captureOnCommitCallbacks(execute=True):
                Order.objects.create()
                plain.enqueue(tx="default")
                awaited.enqueue(tx="default")
            backends = [run.result["backend"] for run in jobs.run_due()]
        self.assertEqual(backends, [ask()["backend"]] * 2)
        self.assertEqual(Order.objects.count(), 1)

"""The Tasks API under the fake, for `manage.py test` with no server."""

# Django's runner shows no values for a bare `assert`.
# ruff: noqa: PT009

from datetime import timedelta

from django.test import TestCase

from shop import api
from tickwheel.django import worker
from tickwheel.testing import fake


class Faked(TestCase):
    def setUp(self):
        self.jobs = self.enterContext(fake(worker))

    def test_tasks_run_and_retry_by_the_pretend_clock(self):
        self.jobs.advance("1d")
        later = api.introduce.using(run_after=timedelta(hours=1)).enqueue("hello")
        retried = api.third_time.enqueue()

        self.jobs.advance("59m")
        later.refresh()
        retried.refresh()
        self.assertEqual((later.status, retried.status), ("READY", "SUCCESSFUL"))
        self.assertEqual([error.exception_class for error in retried.errors], [KeyError] * 2)
        self.assertEqual(len(self.jobs.errors), 2)

        self.jobs.advance("1m")
        later.refresh()
        self.assertEqual(later.return_value[:3], ["hello", 1, later.id])

    async def test_from_async_code(self):
        result = await api.echo.aenqueue(1)
        await self.jobs.arun_due()
        await result.arefresh()
        self.assertEqual(result.return_value, [[1], {}])

"""The contract of the Tasks API, for `manage.py test` beside a worker."""

# Django's runner shows no values for a bare `assert`.
# ruff: noqa: PT009, PT027

import time
from datetime import datetime, timedelta
from pathlib import Path
from uuid import uuid4

from asgiref.sync import sync_to_async
from django.conf import settings
from django.core import checks
from django.test import SimpleTestCase, override_settings
from django.utils import timezone

from shop import api
from shop.api import exceptions
from tickwheel import Fail, JobFailed
from tickwheel.django import client


def finished(result):
    client.wait(result.id, timeout=60)
    result.refresh()
    return result


def signals_of(result):
    return sorted(Path(f"signals-{result.id}").read_text().splitlines())


class Contract(SimpleTestCase):
    def test_a_result_from_start_to_end(self):
        result = api.echo.enqueue((1, 2**70), b"two", by={3: None})
        self.assertIsInstance(result, api.tasks.TaskResult)
        self.assertEqual((result.status, result.attempts, result.started_at), ("READY", 0, None))
        self.assertRaises(ValueError, lambda: result.return_value)

        finished(result)
        self.assertEqual(result.return_value, [[[1, 2**70], "two"], {"by": {"3": None}}])
        self.assertEqual([result.args, result.kwargs], result.return_value)
        self.assertEqual((result.status, result.attempts, result.errors), ("SUCCESSFUL", 1, []))
        self.assertTrue(result.enqueued_at < result.started_at <= result.finished_at)
        self.assertEqual(api.echo.get_result(result.id), result)
        self.assertRaises(exceptions.TaskResultMismatch, api.misbehave.get_result, result.id)
        job = client.get(result.id)
        self.assertEqual(result.worker_ids, [job.last_run.worker_id])
        self.assertEqual(
            (job.type, job.priority, job.labels), ("django.default", 7, {"task": "shop.api.echo"})
        )
        self.assertEqual(
            signals_of(result),
            ["task_enqueued READY", "task_finished SUCCESSFUL", "task_started RUNNING"],
        )

    async def test_async_with_a_context(self):
        result = await api.introduce.using(priority=-3).aenqueue("hi")
        await sync_to_async(finished)(result)
        again = await api.introduce.aget_result(result.id)
        self.assertEqual(again.return_value, ["hi", 1, result.id, "RUNNING", -3])

    def test_running(self):
        result = api.wait_for.enqueue("go")
        self.addCleanup(Path("go").touch)
        while result.status == "READY":
            time.sleep(0.02)
            result.refresh()
        self.assertEqual((result.status, result.attempts, result.finished_at), ("RUNNING", 1, None))

    def test_failures_are_not_retried_and_name_their_class(self):
        kinds = {
            "raise": api.OutOfStockError,
            "fail": Fail,
            "exit": SystemExit,
            "set": TypeError,
            "nan": ValueError,
        }
        for how, kind in kinds.items():
            result = finished(api.misbehave.enqueue(how))
            self.assertEqual((result.status, result.attempts), ("FAILED", 1))
            self.assertEqual([error.exception_class for error in result.errors], [kind])
            self.assertIn("task_finished FAILED", signals_of(result))
            if how == "raise":
                self.assertIn('raise OutOfStockError("no socks")', result.errors[0].traceback)

    def test_retries_from_the_options(self):
        result = finished(api.third_time.enqueue())
        self.assertEqual((result.return_value, result.attempts), (1, 3))
        self.assertEqual(
            [error.traceback[-11:] for error in result.errors], ["KeyError: 1", "KeyError: 2"]
        )
        self.assertLess(result.started_at, result.last_attempted_at)
        self.assertNotIn("task_finished FAILED", signals_of(result))

    def test_a_timeout_stops_an_async_task(self):
        result = finished(api.hang.enqueue())
        self.assertEqual([error.exception_class for error in result.errors], [TimeoutError])

    def test_a_cut_result_is_not_handed_over(self):
        result = finished(api.misbehave.enqueue("long"))
        self.assertEqual(result.status, "SUCCESSFUL")
        self.assertRaisesRegex(ValueError, "was cut", lambda: result.return_value)

    def test_a_receiver_cannot_fail_a_task(self):
        self.assertEqual(finished(api.echo.enqueue("spoil")).status, "SUCCESSFUL")

    def test_run_after_and_a_cancel(self):
        hour = timedelta(hours=1)
        later = timezone.now().replace(microsecond=0) + hour
        result = api.echo.using(run_after=later).enqueue()
        self.assertEqual(client.get(result.id).next_run_at, later)
        self.assertEqual(api.echo.get_result(result.id).task.run_after, later)
        self.assertGreaterEqual(
            client.get(api.echo.using(run_after=hour).enqueue().id).next_run_at, later
        )
        for past in (later - 9000 * hour, -hour):
            self.assertEqual(finished(api.echo.using(run_after=past).enqueue()).attempts, 1)

        client.cancel(result.id)
        self.assertEqual((finished(result).status, result.attempts), ("FAILED", 0))
        self.assertEqual([error.exception_class for error in result.errors], [JobFailed])
        self.assertIsNotNone(result.finished_at)

    @override_settings(USE_TZ=False, TIME_ZONE="Asia/Tokyo")
    def test_a_project_without_time_zones(self):
        morning = datetime.fromisoformat("2099-01-01T09:00")
        result = api.echo.using(run_after=morning).enqueue()
        self.assertEqual(client.get(result.id).next_run_at.isoformat(), "2099-01-01T00:00:00+00:00")
        self.assertEqual(api.echo.get_result(result.id).task.run_after, morning)
        self.assertIsNone(result.enqueued_at.tzinfo)

    def test_a_worker_serves_only_its_queues(self):
        result = api.echo.using(queue_name="mail").enqueue()
        finished(api.echo.enqueue())
        self.assertEqual(api.echo.get_result(result.id).task.queue_name, "mail")
        workers = {task.name: len(task.workers) for task in client.tasks()}
        self.assertEqual((workers["django.default"], workers["django.mail"]), (1, 0))

    def test_a_task_of_another_backend(self):
        result = finished(api.elsewhere.using(backend="default").enqueue())
        self.assertEqual(result.return_value, "here")

    def test_what_is_not_valid_raises_at_once(self):
        for changes in (
            {"priority": 101},
            {"queue_name": "no"},
            {"run_after": timedelta(1), "priority": 101},
        ):
            self.assertRaises(exceptions.TaskException, api.echo.using, **changes)
        self.assertRaises(TypeError, api.echo.enqueue, timezone.now())
        self.assertRaises(ValueError, api.echo.enqueue, float("nan"))

    def test_results_that_do_not_exist(self):
        named = client.create("django.default", name="named", payload={"task": "shop.api.echo"})
        foreign = client.create("greet", payload=named.payload)
        others = api.third_time.using(run_after=timedelta(1)).enqueue()
        for each in (str(uuid4()), "", "../x", "named", 7, foreign.job_id, others.id):
            self.assertRaises(exceptions.TaskResultDoesNotExist, api.echo.get_result, each)

    def test_a_payload_names_only_declared_tasks(self):
        paths = ("shop.api.no_task", "shop.never_imported.x", "shop.api.echo.func", "")
        payloads = [{"task": path} for path in paths]
        payloads += [{"task": "shop.api.echo", "backend": each} for each in ("immediate", "no")]
        for payload in [*payloads, "text"]:
            job = client.create("django.default", payload=payload, max_retries=0)
            self.assertEqual(client.wait(job, timeout=60).last_run.error_code, "invalid_payload")
            self.assertRaises(exceptions.TaskResultDoesNotExist, api.echo.get_result, job.job_id)
        self.assertFalse(Path("called").exists())

    def test_system_checks(self):
        for params, wanted in [
            ({"OPTIONS": {"max_retrys": 1}}, "did you mean `max_retries`?"),
            ({"OPTIONS": {"timeout": "soon"}}, "timeout"),
            ({"OPTIONS": {"labels": 3}}, "makes no valid job"),
            ({"QUEUES": ["a b"]}, "use only ASCII letters"),
            ({"QUEUES": []}, "allows any queue"),
        ]:
            with override_settings(TASKS={"default": settings.TASKS["default"] | params}):
                (message,) = checks.run_checks()
                self.assertIn(wanted, message.msg)

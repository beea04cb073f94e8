"""`tickwheel.django` in a real project."""

import pytest

from tests.support.installation import eventually

BACKENDS = "SELECT pid FROM pg_stat_activity WHERE datname = $1 AND backend_type = 'client backend'"


async def result_of(tw, task, **fields):
    run = (await tw.finished(await tw.create(type=task, maxRetries=0, **fields)))["lastRun"]
    assert run["status"] == "SUCCEEDED", run["error"]
    return run["result"]


@pytest.mark.parametrize("max_age", [0, 600])
async def test_a_worker_looks_after_its_connections(tw, project, admin, database, max_age):
    async def only(*backends):
        async def are_open():
            return {row["pid"] for row in await admin.fetch(BACKENDS, tw.namespace)} == {*backends}

        await eventually(are_open)

    database["CONN_MAX_AGE"] = max_age
    project.join(tw, CONCURRENCY=5)
    worker = await project.start_worker("--concurrency", "1", "--tasks", "plain", "--tasks=awaited")
    assert "Ready for plain, awaited " in worker.output
    assert "concurrency=1" in worker.output
    await only()

    first, second = await result_of(tw, "plain"), await result_of(tw, "plain")
    assert (first["backend"] == second["backend"]) == bool(max_age)
    assert second["queries"] == (await result_of(tw, "awaited"))["queries"] == 1
    await only(*[second["backend"]] * bool(max_age))

    await admin.execute(
        f"SELECT pg_terminate_backend(pid, 30000) FROM ({BACKENDS}) b", tw.namespace
    )
    assert (await result_of(tw, "plain"))["backend"] != second["backend"]
    await result_of(tw, "awaited")


async def test_tickwheel_worker_sets_django_up_with_its_logging(tw, project):
    project.join(tw, CONCURRENCY=3, KEEP_LOG=True, LOG_FORMAT="json")
    project.settings["LOGGING"] = {  # which disables the loggers that exist
        "version": 1,
        "formatters": {"own": {"format": "own: %(message)s"}},
        "handlers": {"own": {"class": "logging.StreamHandler", "formatter": "own"}},
        "loggers": {"shop": {"handlers": ["own"]}},
    }
    project.on_the_path()
    project.env["DJANGO_SETTINGS_MODULE"] = "shop_settings"
    worker = await project.start("-m", "tickwheel.cli", "worker", "tickwheel.django:worker")

    job = await tw.finished(await tw.create(type="plain"))
    assert "asking" in job["lastRun"]["log"]
    assert [line for line in worker.output.splitlines() if "asking" in line] == ["own: asking"]
    assert '"Ready for beside_a_model, greet, plain, awaited"' in worker.output
    assert '"concurrency": 3' in worker.output


async def test_the_flags_of_manage_py_and_a_root_handler_reach_every_process(tw, project):
    project.join(tw)
    del project.settings["TICKWHEEL"]["API_KEY"]
    (project.folder / "more").mkdir()
    (project.folder / "more/other.py").write_text(
        "from shop_settings import *\n"
        "LOGGING = {'version': 1, 'formatters': {'own': {'format': 'own: %(message)s'}},"
        " 'handlers': {'own': {'class': 'logging.StreamHandler', 'formatter': 'own'}},"
        " 'root': {'handlers': ['own'], 'level': 'INFO'}}"
    )
    worker = await project.start_worker("--settings=other", "--pythonpath=more", "--health-port=0")

    assert "own: Health and metrics" in worker.output
    assert "own: Ready for" in worker.output
    assert "own: This worker has no URL and API key, so it relays no job" in worker.output


async def test_a_projects_tests_reach_no_server_unless_allowed(tw, project, database):
    project.env |= tw.environment(url=tw.url, api_key=tw.key)

    assert "Ran 5 tests" in await project.manage("test", "shop.without_server", "--noinput")
    # Outside tests, neither the test tools nor an outbox of mails are a reason to refuse.
    await project.manage(
        "shell",
        "-c",
        "import django.test, django.core.mail, shop.tasks;"
        "django.core.mail.outbox = []; shop.tasks.greet.enqueue('live')",
    )
    assert [job["payload"] for job in await tw.all("/v1/jobs")] == ["live", "allowed"]


async def test_a_system_check_names_every_mistake(project):
    project.settings["TICKWHEEL"] = {
        "api_key": "secret",
        "CONCURENCY": 4,
        "KEEP_LOG": "no",
        "WORKER_LEASE": "1s",
        "OUTBOX": ["other"],
        "IMPORTS": "shop.api",
        "URL": None,
    }
    output = await project.manage("check", status=1)

    for wanted in [
        "did you mean `API_KEY`?",
        "did you mean `CONCURRENCY`?",
        '["KEEP_LOG"]: expected True or False',
        '["WORKER_LEASE"]: expected at least 2s',
        '["OUTBOX"]: DATABASES has no',
        '["IMPORTS"]: expected a list',
        "6 issues",
    ]:
        assert wanted in output
    assert "secret" not in output


async def test_mistakes_on_the_command_line_are_told_briefly(project):
    wrong_flag = await project.manage("tickwheel_worker", "--processes=0", status=2)
    unset = await project.run("-m", "tickwheel.cli", "worker", "tickwheel.django:worker", status=1)

    assert "CommandError: Invalid value for '--processes'" in wrong_flag
    assert unset.startswith("Error: Django has no settings: set DJANGO_SETTINGS_MODULE")


async def test_tasks_can_be_imported_without_settings(project):
    project.on_the_path()
    await project.run(
        "-c",
        "import sys, shop.tasks.database, django.conf;"
        "assert not django.conf.settings.configured;"
        "assert not {'urllib3', 'click', 'django.test'} & set(sys.modules)",
    )


async def test_a_database_that_can_have_no_outbox_stops_only_tx(tw, project):
    project.join(tw)
    await project.manage(
        "shell",
        "-c",
        "import pytest, django.db, shop.tasks, tickwheel.django.models as m;"
        "django.db.connection.vendor = 'mysql';"
        "shop.tasks.worker.check();"
        "pytest.raises(Exception, shop.tasks.greet.enqueue, 'x', tx='default').match('not mysql');"
        "indexed = [m.OutboxRow._meta.get_field(name) for index in m.OutboxRow._meta.indexes"
        " for name in index.fields];"
        "assert 'text' not in [field.db_type(django.db.connection) for field in indexed]",
    )

"""The app together with the outbox, schedules and processes."""

from tests.support.installation import eventually


def on_sqlite(project, name):
    return {"ENGINE": "django.db.backends.sqlite3", "NAME": str(project.folder / name)}


async def play(project, scene):
    return await project.manage("shell", "-c", f"import shop.scenes; shop.scenes.{scene}()")


async def test_a_worker_relays_the_requests_that_committed_on_each_database(tw, project, database):
    database["ATOMIC_REQUESTS"] = True
    project.settings["DATABASES"]["other"] = on_sqlite(project, "other") | {"ATOMIC_REQUESTS": True}
    await project.manage("migrate", "--run-syncdb")
    await project.manage("migrate", "--database=other")

    output = await play(project, "two_requests")  # with no server to send to
    assert output.count("No worker relays the database") == 1
    assert "the database `other`" in output

    project.join(tw, OUTBOX=["default", "other"])
    await project.start_worker()

    async def are_relayed():
        return sorted(job["payload"] for job in await tw.all("/v1/jobs")) == ["done", "done too"]

    await eventually(are_relayed)


async def test_no_transaction_on_sqlite_fails_because_the_outbox_has_writers(project):
    project.settings["DATABASES"] = {"default": on_sqlite(project, "default")}
    await project.manage("migrate", "--run-syncdb")

    await play(project, "read_and_then_write_beside_another_writer")


async def test_a_schedule_is_applied_and_runs_in_a_process_of_its_own(tw, project, database):
    project.join(tw, NAME="shop", IMPORTS=["shop.nightly"])
    await project.manage("migrate", "--run-syncdb")
    await project.start_worker("--no-apply", "--processes=2")
    assert "shop.nightly" in await project.manage("tickwheel_apply", "--dry-run")
    assert await tw.all("/v1/jobs") == []

    await project.manage("tickwheel_apply")
    assert [job["name"] for job in await tw.all("/v1/jobs")] == ["shop.nightly"]
    job = await tw.finished(await tw.create(type="nightly", maxRetries=0))
    assert job["lastRun"]["result"] == [0, True], job["lastRun"]["error"]
    await eventually(lambda: tw.all("/v1/jobs?type=greet"))

    project.join(tw, NAME="shop")
    await project.manage("tickwheel_apply", "--prune")
    assert (await tw.get("/v1/jobs/shop.nightly"))["status"] == "CANCELLED"

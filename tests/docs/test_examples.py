"""The programs in examples/, run as their docstrings say."""

import re
import sys

from tests.support.processes import TICKWHEEL


def output(reader, name):
    return reader.run(sys.executable, f"examples/{name}.py").output.splitlines()


def test_reminders_are_in_local_time_and_get_moved_and_cancelled(reader):
    lines = output(reader, "reminders")

    assert lines[:4] == [
        "booking-1: 09:00 in Asia/Tokyo is 00:00 UTC",
        "booking-2: 09:00 in America/Denver is 16:00 UTC",
        "booking-3: 09:00 in America/Denver is 15:00 UTC",
        "customer-2 left: 2 reminders cancelled",
    ]
    assert re.fullmatch(r"reminded customer-1 at \S+ JST", lines[5])
    assert len(lines) == 6
    jobs = reader.dev.call("/v1/jobs?namePrefix=booking-")["items"]
    assert [job["status"] for job in jobs] == ["SUCCEEDED", "CANCELLED", "CANCELLED"]


def test_billing_charges_once_at_the_end_of_each_month(reader):
    reader.env["WEBHOOK_SECRET"] = reader.dev.connection["webhookSecret"]

    assert output(reader, "billing")[1:] == [
        "2025-01-31T08:00:00Z 1900",
        "2025-02-28T08:00:00Z 1900",
        "2025-03-31T07:00:00Z 1900",
        "2025-04-30T07:00:00Z 1900",
    ]


def test_another_service_schedules_over_nats(reader):
    reader.start(TICKWHEEL, "worker", "examples.tasks:worker")
    connection = reader.dev.connection
    reader.env["TICKWHEEL_NATS_URL"] = connection["natsUrl"]
    reader.env["TICKWHEEL_API_KEY"] = connection["apiKey"]

    assert output(reader, "over_nats") == [
        "asked twice, one job: True",
        "SUCCEEDED Hello, world!",
        "refused: unknown field `maxRetry`: did you mean `maxRetries`?",
    ]


def test_a_pipeline_ends_in_a_notice_or_in_a_clean_up(reader):
    lines = [line for line in output(reader, "pipeline") if re.match("(mon|tues)day", line)]

    assert lines == [
        "monday.export.north SUCCEEDED: 120",
        "monday.export.south SUCCEEDED: 80",
        "monday.export.west SUCCEEDED: 45",
        "monday.merge SUCCEEDED: 245",
        "monday.notice SUCCEEDED: the report has 245 orders",
        "monday.clean-up CANCELLED: skipped",
        "tuesday.export.north SUCCEEDED: 120",
        "tuesday.export.south SUCCEEDED: 80",
        "tuesday.export.west FAILED: the database of the west is locked",
        "tuesday.merge FAILED: skipped",
        "tuesday.notice FAILED: skipped",
        "tuesday.clean-up SUCCEEDED: removed 2 files",
    ]

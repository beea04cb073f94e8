import json

import pytest
from click.testing import CliRunner

from tickwheel.cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, ["next", *arguments], catch_exceptions=False)


def test_it_says_the_schedule_and_lists_its_times_across_a_clock_change():
    output = run("30 2 * * *", "--timezone", "europe/berlin", "--after", "2027-03-27", "-n2").output
    lines = output.splitlines()
    assert lines[0] == "At 02:30 every day (Europe/Berlin)"
    assert lines[3].startswith("Sat 2027-03-27 02:30:00 CET   2027-03-27 01:30:00Z")
    assert lines[4].startswith("Sun 2027-03-28 03:00:00 CEST  2027-03-28 01:00:00Z")
    assert len(lines) == 5


def test_json_has_the_times():
    result = run("--every", "1mo", "--start-at", "2127-01-31 09:00Z", "--count", "2", "--json")
    assert json.loads(result.output)["next"] == ["2127-01-31T09:00:00Z", "2127-02-28T09:00:00Z"]


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ((), "give a cron expression"),
        (("0", "8", "README.md"), "in quotes"),
        (("*/90 * * * *",), "use `every`"),
        (("@daily", "--every", "1h"), "keep one"),
        (("@daily", "--timezone", "Berln"), "Berln"),
    ],
)
def test_a_mistake_is_named(arguments, words):
    result = run(*arguments)
    assert (result.exit_code, words in result.stderr) == (2, True), result.output


def test_it_warns_and_shows_times_in_the_zone_of_a_prefix():
    result = run("CRON_TZ=Asia/Tokyo 0 0 9 ? * 2-6")
    assert "09:00:00 JST" in result.stdout
    assert result.stderr.startswith("Warning: `cron` `0 0 9 ? * 2-6` fires Tuesday to Saturday")
    (warning,) = json.loads(run("@daily", "--timezone", "EST", "--json").stdout)["warnings"]
    assert "America/New_York" in warning

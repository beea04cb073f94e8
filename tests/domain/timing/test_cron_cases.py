import json
from pathlib import Path

import pytest

from tickwheel.domain.problems import Invalid
from tickwheel.domain.schedule import Schedule, normalise
from tickwheel.domain.timing.calendars import preview
from tickwheel.domain.timing.times import format_time, parse_time

CASES = json.loads(Path(__file__).with_name("cron-cases.json").read_text())


@pytest.mark.parametrize("case", [c for c in CASES if "next" in c], ids=lambda c: c["name"])
def test_fires_at_the_expected_times(case):
    schedule = normalise(Schedule(cron=case["cron"], timezone=case["timezone"]))
    times = preview(schedule, parse_time(case["after"], "after"), len(case["next"]))
    assert [format_time(time) for time in times] == case["next"]


@pytest.mark.parametrize("case", [c for c in CASES if "error" in c], ids=lambda c: c["name"])
def test_is_refused(case):
    with pytest.raises(Invalid, match="`cron`"):
        normalise(Schedule(cron=case["cron"]))

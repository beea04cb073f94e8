import os
import subprocess
import sys
from datetime import datetime
from importlib.resources import files

import pytest

from tickwheel.domain.problems import Invalid
from tickwheel.domain.timing.zones import to_instant, zone

at = datetime.fromisoformat


def test_a_name_is_found_in_any_case():
    assert zone(" america/new york ") is zone("America/New_York")
    assert zone("AMERICA/NEW_YORK").key == "America/New_York"


def test_the_systems_zone_data_is_not_used(tmp_path):
    (tmp_path / "Japan").write_bytes(files("tzdata").joinpath("zoneinfo/UTC").read_bytes())
    program = "from tickwheel.domain.timing.zones import *; print(offset_at(zone('Japan'), 0))"
    environment = {**os.environ, "PYTHONTZPATH": str(tmp_path)}
    assert int(subprocess.check_output([sys.executable, "-c", program], env=environment)) == 32400


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("Europe/Berln", "did you mean `Europe/Berlin`"),
        ("new york", "did you mean `America/New_York`"),
        ("GMT+2", "use an IANA name"),
        ("../zones", "unknown time zone"),
        ("UTC\0", "unknown time zone `UTC\\\\x00`"),
        pytest.param("x" * 10**6, "use an IANA name", id="long"),
    ],
)
def test_an_unknown_name_is_refused(name, message):
    with pytest.raises(Invalid, match=message):
        zone(name)


@pytest.mark.parametrize(
    ("name", "wall", "instant"),
    [
        ("America/New_York", "2027-03-14T01:59:59", "2027-03-14T06:59:59Z"),
        ("America/New_York", "2027-03-14T02:00", "2027-03-14T07:00Z"),
        ("America/New_York", "2027-03-14T02:59:59.5", "2027-03-14T07:00Z"),
        ("America/New_York", "2027-11-07T01:30", "2027-11-07T05:30Z"),
        ("Pacific/Apia", "2011-12-30T12:00", "2011-12-30T10:00Z"),
    ],
)
def test_a_skipped_time_is_the_end_of_the_gap_and_a_repeated_one_its_first_pass(
    name, wall, instant
):
    assert to_instant(at(wall), zone(name)) == at(instant)

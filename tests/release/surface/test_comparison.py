"""The comparison notices what it is there for: it is shown a release, and a damaged copy of it."""

import shutil
from contextlib import closing

import pytest

from tests.release.copies import Copy
from tests.release.releases import RELEASES
from tests.release.surface.comparison import broken_promises, surface_of

# A file of the first release, a text in it, what replaces that, and a part of the complaint.
DAMAGE = [
    ("__init__.py", '    "Run",\n', "", "gone: tickwheel.Run"),
    ("rule_methods.py", "def get_alert", "def read_alert", "gone: tickwheel.Client.get_alert"),
    ("job_methods.py", "limit: int = 5", "limit: int = 6", "preview(limit) defaults to 5"),
    ("history_methods.py", "window: Duration | None = None", "window", "stats() requires window"),
    ("arguments.py", "    jitter: Duration | None\n", "", "Client.create() takes jitter="),
    ("errors.py", "self.retry_after =", "self.wait =", "TickwheelError.retry_after"),
    (
        "testing.py",
        "    payload: object = None,\n    *,",
        "*, payload=None,",
        "payload at position",
    ),
    ("cli/flags.py", '"--limit", "-n",', '"--limit",', "gone: `tickwheel jobs list` -n"),
    ("cli/main.py", '    "export": "export",\n', "", "gone: `tickwheel export`"),
    ("cli/admin.py", '"--note",', '"--note", required=True,', "create` requires --note"),
    ("config/settings.py", "    nats_inbox:", "    nats_inbox = None\n    inbox:", "_NATS_INBOX"),
    ("gateway/metrics.py", '"tickwheel_losses"', '"tickwheel_lost"', "counter tickwheel_losses"),
    ("gateway/nats_requests.py", '"pause":', '"hold":', "gone: the subject .v1.jobs.pause"),
    ("gateway/routes.py", '"/v1/tasks"', '"/v1/types"', "gone: the route GET /v1/tasks"),
    ("domain/requests.py", "    force: bool", "    forced: bool", "backfill body.force takes"),
    ("domain/models.py", "    more: Annotated", "    rest: Annotated", ".more is answered"),
    ("domain/models.py", '"worker", "capacity"', '"worker", "x", "capacity"', "the value 'x'"),
    ("domain/schedule.py", "    run_at: Ann", "    x: int = 0\n    run_at: Ann", "the key x"),
    ("domain/wire.py", "    retry: bool", "    x: int = 0\n    retry: bool", "retry is field 4"),
    ("domain/wire.py", "    ledgers:", "    x: int\n    ledgers:", "wire.Welcome requires .x"),
    ("store/migrations/0001_initial.sql", "-- Identifiers", "-- Names", "the migration 0001"),
]


@pytest.mark.parametrize("release", RELEASES[:1], ids=["first"], indirect=True)
async def test_each_kind_of_damage_is_noticed(released, blank, tmp_path):
    folder = shutil.copytree(released.folder, tmp_path / "damaged")
    for name, text, replacement, _ in DAMAGE:
        file = folder / "tickwheel" / name
        assert text in file.read_text(), (name, text)
        file.write_text(file.read_text().replace(text, replacement))

    whole = await surface_of(released, blank)
    with closing(Copy(folder, tmp_path)) as copy:
        damaged = await surface_of(copy, blank)

    assert broken_promises(whole, whole, strict_client=True) == []
    complaints = "\n".join(broken_promises(whole, damaged, strict_client=True))
    assert [wanted for *_, wanted in DAMAGE if wanted not in complaints] == []
    assert "the value 'x'" not in "\n".join(broken_promises(whole, damaged, strict_client=False))

"""The benchmark's command at a tiny scale. Nothing here depends on how fast anything is."""

import asyncio
import json
import subprocess
import sys

import pytest
from click.testing import CliRunner

from loadtest.bench import firing
from loadtest.bench.__main__ import main
from loadtest.bench.installation import installed
from loadtest.bench.options import Options
from loadtest.bench.results import Sheet
from loadtest.bench.rows import ROWS
from loadtest.bench.site import open_site
from loadtest.children import CHECKOUT, RunFailed


def bench(*arguments):
    command = [sys.executable, "-m", "loadtest.bench", *map(str, arguments)]
    return subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)


@pytest.mark.timeout(600)
def test_rows_run_separately_share_stored_jobs_and_one_results_file(tmp_path):
    tiny = ["--scale=0.001", "--runs=1", "--workers=1", "--out", tmp_path, "--keep", tmp_path]
    first = bench("webhooks", "fair-no-worker", *tiny)
    assert first.returncode == 0, first.stdout + first.stderr
    second = bench("fair-overdue", "--markdown", *tiny)
    assert second.returncode == 0, second.stdout + second.stderr
    assert "Stored 500 overdue jobs" in first.stderr
    assert "Stored" not in second.stderr
    assert "| beside a backlog: worst lateness | under 2,000 |" in second.stdout

    results = json.loads((tmp_path / "results.json").read_text())
    fires = {
        name: (row["sheet"]["fires"], row["sheet"]["missing"]) for name, row in results.items()
    }
    assert fires == {"webhooks": (60, 0), "fair-no-worker": (540, 0), "fair-overdue": (520, 0)}
    assert not (tmp_path / "bench-postgres/data/postmaster.pid").exists()


@pytest.mark.timeout(600)
def test_rows_with_many_customers_account_for_their_fires(tmp_path):
    """One for each way of setting up: limits, a proxy, hosts, tenants, keyed stock, a sign-in."""
    wanted = {"limits-distant": 40, "hang-tenants": 41, "reads": 0, "backfill": 20, "backup": 60}
    wanted["pipeline"] = 510
    done = bench(*wanted, "--scale=0.0001", "--runs=1", "--workers=1", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    results = json.loads((tmp_path / "results.json").read_text())
    assert {name: row["sheet"]["fires"] for name, row in results.items()} == wanted
    for row in results.values():
        assert any(figure["target"] for figure in row["sheet"]["figures"].values())


@pytest.mark.timeout(600)
def test_waiters_are_timed_from_the_end_to_the_answer(tmp_path):
    done = bench("results", "--scale=0.001", "--runs=1", "--workers=1", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    figures = json.loads((tmp_path / "results.json").read_text())["results"]["sheet"]["figures"]
    assert figures["one after another: heard after, median"]["values"][0] > 0


@pytest.mark.timeout(600)
def test_a_scale_above_one_asks_for_no_larger_batch_than_the_api_takes(tmp_path):
    done = bench("pipeline", "--scale=2", "--runs=1", "--workers=1", "--out", tmp_path)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "a chain of 1,000 fails in" in done.stdout


def test_the_manual_has_every_row():
    manual = (CHECKOUT / "docs/performance.md").read_text()
    assert [name for name in ROWS if f"\n| `{name}` |" not in manual] == []


@pytest.mark.timeout(600)
def test_jobs_created_one_by_one_are_timed_from_create_to_start(tmp_path):
    tiny = ["--scale=0.001", "--runs=1", "--workers=1", "--out", tmp_path]
    done = bench("default", "--peers=none", *tiny)
    assert done.returncode == 0, done.stdout + done.stderr
    sheet = json.loads((tmp_path / "results.json").read_text())["default"]["sheet"]
    assert (sheet["fires"], sheet["missing"]) == (220, 0)
    assert sheet["figures"]["Tickwheel at 100/s: median from create to start"]["values"][0] > 0
    assert "Celery was not run." in sheet["notes"]


@pytest.mark.timeout(600)
async def test_fires_that_never_run_fail_the_row(tmp_path, monkeypatch):
    options, sheet = Options(out=tmp_path, runs=1, scale=1, workers=1, concurrency=1), Sheet()
    with open_site(tmp_path, options, print, print) as site:
        async with installed(site) as tw:
            await tw.start_nodes()
            monkeypatch.setattr(firing, "sleep_until", lambda *_: asyncio.sleep(0))
            with pytest.raises(RunFailed, match="20 of 20 fires are missing"):
                await firing.fire(tw, sheet, "no worker", firing.Plan(20), within=0.5)
    assert sheet.missing == 20


@pytest.mark.parametrize(
    ("argument", "complaint"),
    [
        ("sprint", "'sprint' is not one of"),
        ("--peers=cron", "there is no peer `cron`"),
        ("--set=pack=false", "not `pack`"),
        ("--postgres=fsync", "NAME=VALUE"),
        ("--report", "has no results"),
    ],
)
def test_mistakes_are_named_before_anything_starts(tmp_path, argument, complaint):
    done = CliRunner().invoke(main, [argument, "--out", str(tmp_path)])
    assert done.exit_code != 0
    assert complaint in done.stderr
    assert not list(tmp_path.iterdir())

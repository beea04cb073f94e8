import math

import pytest

from loadtest.bench.accounting import Account, Timetable, quantile
from loadtest.bench.profiling import top_functions
from loadtest.bench.records import DIRECTORY_VARIABLE, Recorder, Records
from loadtest.bench.report import markdown
from loadtest.bench.results import RowResult, Sheet, Target, read_results, save_result
from loadtest.children import RunFailed

# Due at 100, 101, 102 and 103.
FOUR = Timetable(first=10, count=4, start=100, seconds=4)


def result(sheet, **fields):
    return RowResult("Title", 1, "2030-01-01", "abc", "a machine", "", sheet=sheet, **fields)


def test_lateness_is_measured_from_each_fires_own_due_time():
    account = Account(FOUR, [[10, 100.5, 12, 102.25], [13, 105, 11, 101]])
    assert account.lateness == [0, 0.25, 0.5, 2]
    assert account.lateness_by_part(2) == [[0, 0.5], [0.25, 2]]
    assert (account.fired, account.missing, account.repeated, account.early) == (4, 0, 0, 0)


def test_the_rate_includes_a_slow_start_and_a_backlogs_rate_does_not():
    account = Account(Timetable(0, 4, start=100), [[0, 107, 1, 107.5, 2, 107.75, 3, 108]])
    assert account.rate == 0.5
    assert account.running_rate == 3
    assert account.seen_between(107.5, 107.9) == 2


def test_rates_over_time_count_fires_when_they_were_seen():
    account = Account(FOUR, [[10, 100, 11, 102.5, 12, 103, 13, 104.5]])
    assert account.rate_by_part(2) == [0.5, 1]


def test_a_repeat_does_not_hide_a_missing_fire_and_the_first_sighting_counts():
    account = Account(FOUR, [[10, 109, 11, 101], [10, 100.5, 12, 102]])
    assert (account.fired, account.missing, account.repeated) == (3, 1, 1)
    assert account.lateness == [0, 0, 0.5]
    assert account.last_seen == 102


def test_records_of_other_timetables_are_left_out():
    account = Account(FOUR, [[9, 1, 14, 1, -10, 1], [10, 100]])
    assert account.by_process == [0, 1]
    assert (account.missing, account.repeated) == (3, 0)


def test_nothing_seen_is_all_missing():
    account = Account(FOUR, [])
    assert (account.missing, account.rate, account.last_seen) == (4, 0, math.inf)


@pytest.mark.parametrize(("share", "value"), [(0, 1), (0.07, 7), (0.5, 50), (0.995, 100), (1, 100)])
def test_quantiles_go_by_nearest_rank(share, value):
    assert quantile(range(1, 101), share) == value


def test_a_missing_fire_fails_the_row_and_is_counted():
    sheet = Sheet()
    with pytest.raises(RunFailed, match="3 of 4 fires are missing"):
        sheet.tally_account(Account(FOUR, [[10, 100, 10, 101]]))
    assert (sheet.fires, sheet.missing, sheet.repeated) == (4, 3, 1)


def test_an_early_fire_fails_the_row():
    with pytest.raises(RunFailed, match="before their time"):
        Sheet().tally_account(Account(FOUR, [[10, 100, 11, 100.9, 12, 102, 13, 103]]))


@pytest.mark.parametrize(
    ("side", "met"), [("at least", [2, 3]), ("at most", [1, 2]), ("under", [1])]
)
def test_targets_at_their_bounds(side, met):
    assert [value for value in (1, 2, 3) if Target(side, 2).is_met(value)] == met


def test_the_verdict_goes_by_the_median_and_a_failed_row_meets_nothing():
    sheet = Sheet()
    for value in (100, 9000, 200):
        sheet.add("low", value, "ms", Target("under", 1000))
        sheet.add("high", value, "ms", Target("at least", 1000))
    text = markdown({"row": result(sheet)})
    assert "| low | under 1,000 | 200 ms | 100 to 9,000 | met |" in text
    assert "| high | at least 1,000 | 200 ms | 100 to 9,000 | missed |" in text
    assert "| met |" not in markdown({"row": result(sheet, failure="a fire is missing")})


def test_cpu_per_fire_is_in_microseconds_and_its_total_leaves_out_the_harness():
    sheet = Sheet()
    seconds = {"Postgres": 0.5, "NATS": 0.1, "nodes": 0.3, "workers": 0.2, "harness": 0.4}
    sheet.add_cpu("work", seconds, fires=1000)
    assert "| row | work | 500 | 100 | 300 | 200 | 400 | 1,100 |" in markdown(
        {"row": result(sheet)}
    )


def test_saving_a_row_replaces_it_and_keeps_the_others(tmp_path):
    file = tmp_path / "results.json"
    for name, fires in (("a", 1), ("b", 2), ("a", 3)):
        save_result(file, name, result(Sheet(fires=fires)))
    assert {name: row.sheet.fires for name, row in read_results(file).items()} == {"a": 3, "b": 2}


def test_damaged_results_are_not_overwritten(tmp_path):
    file = tmp_path / "results.json"
    file.write_text('{"a": ')
    with pytest.raises(RunFailed, match="cannot read the results"):
        save_result(file, "b", result(Sheet()))
    assert file.read_text() == '{"a": '


async def test_records_are_read_from_where_the_measurement_began(tmp_path, monkeypatch):
    monkeypatch.setenv(DIRECTORY_VARIABLE, str(tmp_path))
    recorder = Recorder()
    recorder.note(1)
    recorder.flush()
    records = Records(tmp_path)
    recorder.note(2)
    recorder.note(3)
    recorder.flush()
    assert records.count() == 2
    assert [list(values[::2]) for values in records.by_process()] == [[2, 3]]


def test_a_profile_tells_a_functions_own_time_from_its_callees():
    lines = top_functions("main;walk;walk 3\nmain 1\n").splitlines()
    assert [line.split() for line in lines[1:]] == [
        ["75.0%", "75.0%", "walk"],
        ["25.0%", "100.0%", "main"],
    ]


def test_fires_that_take_a_while_ran_at_once_if_they_were_seen_within_it():
    seen = [0, 100.0, 1, 100.5, 2, 100.9, 3, 101.0, 4, 105.0]
    assert Account(Timetable(0, 6, 100), [seen]).most_within(1) == 3
    assert Account(Timetable(0, 6, 100), []).most_within(1) == 0

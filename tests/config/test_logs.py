import json
import logging
import re

import pytest

from tickwheel.config.logs import configure_logging
from tickwheel.config.settings import Settings

HOSTILE = "a\n2027-03-01T09:00:00.000Z ERROR forged\r\x1b[2J\x9b\u2028\u202e\0\udcff"
log = logging.getLogger("tickwheel.example")


@pytest.fixture(autouse=True)
def _own_root_logger(monkeypatch):
    root = logging.getLogger()
    level = root.level
    monkeypatch.setattr(root, "handlers", [])
    yield
    root.setLevel(level)
    logging.captureWarnings(False)


def log_hostile_text():
    try:
        raise ValueError(HOSTILE)
    except ValueError:
        log.exception("failed: %s", HOSTILE, extra={"job": HOSTILE})


def test_text_has_the_time_level_message_and_extra_fields(capsys):
    configure_logging(Settings())
    log.debug("hidden")
    log.info("Ready for %s", "Zoë", extra={"count": 3, "name_of": "two words"})
    logging.getLogger("shop").warning("low stock")
    ours, theirs = capsys.readouterr().err.splitlines()
    assert re.fullmatch(r'[\d-]+T[\d:.]+Z INFO +Ready for Zoë count=3 name_of="two words"', ours)
    assert theirs.endswith("WARNING shop: low stock")


def test_text_cannot_forge_a_line_or_reach_the_terminal(capsys):
    configure_logging(Settings())
    log_hostile_text()
    first, *rest = capsys.readouterr().err.removesuffix("\n").split("\n")
    assert "Traceback" in "".join(rest)
    assert all(line.startswith("    | ") for line in rest)
    assert all(line.isprintable() for line in [first, *rest])


def test_json_is_one_printable_line_per_record(capsys):
    configure_logging(Settings(log_format="json"))
    log_hostile_text()
    line = capsys.readouterr().err.removesuffix("\n")
    record = json.loads(line)
    assert line.isprintable()
    assert (record["level"], record["job"]) == ("error", HOSTILE)
    assert record["message"] == f"failed: {HOSTILE}"
    assert record["exception"].startswith("Traceback")


def test_json_survives_fields_that_are_not_json_or_that_clash(capsys):
    configure_logging(Settings(log_format="json", log_level="debug"))
    log.debug("odd", extra={"ratio": float("nan"), "by_pair": {(1, 2): 3}, "level": "forged"})
    record = json.loads(capsys.readouterr().err)
    assert (record["level"], record["ratio"], record["by_pair"]) == ("debug", "nan", "{(1, 2): 3}")


@pytest.mark.parametrize("log_format", ["text", "json"])
def test_a_huge_exception_keeps_its_frames_and_both_ends(capsys, log_format):
    configure_logging(Settings(log_format=log_format))
    try:
        raise ValueError("start " + "x" * 1_000_000 + " end")
    except ValueError:
        log.exception("failed")
    shown = capsys.readouterr().err
    assert len(shown) < 20_000
    assert all(part in shown for part in ("in test_a_huge", "ValueError: start x", "x end"))

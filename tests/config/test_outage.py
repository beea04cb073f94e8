import logging

from tickwheel.config.outage import Outage


def test_each_cause_is_logged_once_in_each_outage(caplog):
    caplog.set_level(logging.INFO)
    outage = Outage(logging.getLogger("test"))
    outage.end("back")
    for _ in range(2):
        for cause in ("refused", "100% full", "refused", "100% full"):
            outage.report(cause)
        assert outage.ongoing
        outage.end("back")
        outage.end("back")
        assert not outage.ongoing
    assert caplog.messages == ["refused", "100% full", "back"] * 2

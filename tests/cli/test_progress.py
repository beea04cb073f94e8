import os
import sys
from contextlib import suppress

import pytest

from tickwheel.cli.progress import progress


@pytest.mark.parametrize(("total", "count"), [(5, "3/5"), (None, "3/?")])
def test_a_terminal_sees_the_bar(monkeypatch, total, count):
    monkeypatch.setenv("TERM", "xterm")
    screen, terminal = os.openpty()
    with os.fdopen(terminal, "w", encoding="utf-8") as stderr, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", stderr)
        with progress("Applying", total) as advance:
            advance(3)
    shown = b""
    with os.fdopen(screen, "rb", buffering=0) as file, suppress(OSError):  # how Linux ends it
        while more := file.read(4096):
            shown += more
    assert "Applying" in shown.decode()
    assert count in shown.decode()


def test_a_pipe_sees_nothing(capsys):
    with progress("Applying", 5) as advance:
        advance(3)
    assert capsys.readouterr() == ("", "")

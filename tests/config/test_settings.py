import ipaddress
import os
import re
from dataclasses import fields
from datetime import timedelta

import pytest

from tests.support.processes import CHECKOUT
from tickwheel.config.settings import Settings, load_settings
from tickwheel.domain.problems import Invalid

FILE = """# A node.
port = 9000
roles = ["gateway", "webhooks"]
pack_fires = false
drain_timeout = 1.5
history_retention = "30d"
archive_url = "/srv/größe"
"""
FROM_FILE = Settings(
    port=9000,
    roles=frozenset({"gateway", "webhooks"}),
    pack_fires=False,
    drain_timeout=timedelta(seconds=1.5),
    history_retention=timedelta(days=30),
    archive_url="/srv/größe",
)


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in list(os.environ):
        if name.startswith("TICKWHEEL_"):
            monkeypatch.delenv(name)


@pytest.fixture
def file(tmp_path, monkeypatch):
    path = tmp_path / "tickwheel.toml"
    monkeypatch.setenv("TICKWHEEL_CONFIG", str(path))
    return path


def test_flags_beat_variables_which_beat_the_file(file, monkeypatch):
    file.write_text('port = 1\nhost = "file"\nnamespace = "file"')
    monkeypatch.setenv("TICKWHEEL_PORT", "2")
    monkeypatch.setenv("TICKWHEEL_HOST", "variable")
    assert load_settings(port=0, host=None) == Settings(port=0, host="variable", namespace="file")


def test_an_empty_variable_counts_as_unset(file, monkeypatch):
    file.write_text("port = 1")
    monkeypatch.setenv("TICKWHEEL_PORT", " ")
    assert load_settings().port == 1


@pytest.mark.parametrize(
    "content",
    [
        FILE.encode(),
        FILE.encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-8-sig"),
        FILE.replace("\n", "\r\n").encode("utf-16"),
        FILE.replace("pack_fires", "Pack-Fires").replace('"gateway", "', '" GATEWAY, ').encode(),
    ],
    ids=["plain", "BOM", "CRLF", "UTF-16", "spelling"],
)
def test_a_file_reads_the_same_however_it_was_saved(file, content):
    file.write_bytes(content)
    assert load_settings() == FROM_FILE


@pytest.mark.parametrize(
    ("name", "text", "value"),
    [
        ("port", " 9000\r", 9000),
        ("namespace", "Billing_2", "billing_2"),
        ("roles", "Gateway, scheduler,", {"gateway", "scheduler"}),
        ("pack_fires", "Off", False),
        ("log_level", "DEBUG", "debug"),
        ("worker_lease", "90", timedelta(seconds=90)),
        ("history_retention", "P30D", timedelta(days=30)),
        (
            "allow_targets",
            "10.1.2.3/8, ::1",
            tuple(map(ipaddress.ip_network, ("10.0.0.0/8", "::1"))),
        ),
    ],
)
def test_a_variable_is_read_as_people_type_it(monkeypatch, name, text, value):
    monkeypatch.setenv(f"TICKWHEEL_{name.upper()}", text)
    assert getattr(load_settings(), name) == value


@pytest.mark.parametrize(
    ("name", "text", "advice"),
    [
        ("PORT", "70000", "from 0 to 65535"),
        ("PORT", "tcp://10.0.0.1:8080", "enableServiceLinks"),
        ("NAMESPACE", 'a"; DROP SCHEMA b', "a letter, then"),
        ("NAMESPACE", "pg_jobs", "pg_"),
        ("ROLES", "gateway,worker", "not `worker`"),
        ("ROLES", ",", "some of gateway"),
        ("PACK_FIRES", "maybe", "true"),
        ("HISTORY_RETENTION", "14", "at least 1d"),
        ("HISTORY_RETENTION", "forever", "forever"),
        ("ALLOW_TARGETS", "example.com", "example.com"),
        ("NATS_TLS_CA", "/no/such.pem", "no file /no/such.pem"),
    ],
)
def test_a_bad_variable_is_named_with_advice(monkeypatch, name, text, advice):
    monkeypatch.setenv(f"TICKWHEEL_{name}", text)
    with pytest.raises(Invalid, match=f"^TICKWHEEL_{name}: .*{advice}"):
        load_settings()


@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        (b"histroy_retention = 1", "did you mean `history_retention`"),
        (b"[tickwheel]\nport = 1", "no sections"),
        (b"port = 1\nPORT = 2", "`port` is set twice"),
        (b"host = 1", "host: expected text"),
        (b"port = true", "port: expected a whole number"),
        (b"port = 1\nhost = localhost", "not valid TOML.*line 2"),
        (b'host = "\xe9"', "UTF-8"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(file, content, complaint):
    file.write_bytes(content)
    with pytest.raises(Invalid, match=rf"tickwheel\.toml.*{complaint}"):
        load_settings()


def test_a_missing_file_is_an_error(file):
    with pytest.raises(Invalid, match="cannot read the settings file"):
        load_settings()


def test_passwords_stay_out_of_the_repr():
    settings = load_settings(database_url="postgres://u:hunter2@h", nats_url="nats://u:hunter2@h")
    assert "hunter2" not in repr(settings)


def test_the_manual_lists_every_setting_with_its_default():
    page = (CHECKOUT / "docs/settings.md").read_text()
    listed = dict(re.findall(r"^\| `([a-z_]+)` \| (?:`(.*?)`)?", page, re.M))
    assert listed.keys() == {setting.name for setting in fields(Settings)}
    assert load_settings(**{name: text for name, text in listed.items() if text}) == Settings()
    assert not [name for name, text in listed.items() if not text and getattr(Settings(), name)]

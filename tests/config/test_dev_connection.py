import pytest

from tickwheel.config.dev_connection import (
    DevConnection,
    default_data_directory,
    hold_data_directory,
    running_dev,
    write_connection,
)

ONE = DevConnection("http://127.0.0.1:1", "key", "secret", "postgresql://one", "nats://one")
OTHER = DevConnection("http://127.0.0.1:2", "key", "secret", "postgresql://two", "nats://two")


@pytest.fixture(autouse=True)
def empty_state_directory(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("TICKWHEEL_DATA_DIR", raising=False)


def test_a_dev_is_found_in_any_directory_from_when_it_is_ready_until_it_ends(tmp_path):
    with hold_data_directory(tmp_path):
        assert running_dev() is None
        write_connection(tmp_path, ONE)
        assert running_dev() == ONE
    assert running_dev() is None


def test_what_a_dead_dev_left_is_ignored():
    directory = default_data_directory()
    with hold_data_directory(directory):
        pass
    write_connection(directory, ONE)
    assert running_dev() is None
    with hold_data_directory(directory):
        assert running_dev() is None


def test_the_default_dev_is_preferred_unless_the_variable_names_a_directory(tmp_path, monkeypatch):
    with hold_data_directory(default_data_directory()), hold_data_directory(tmp_path):
        write_connection(default_data_directory(), ONE)
        write_connection(tmp_path, OTHER)
        assert running_dev() == ONE
        monkeypatch.setenv("TICKWHEEL_DATA_DIR", str(tmp_path))
        assert running_dev() == OTHER
        monkeypatch.setenv("TICKWHEEL_DATA_DIR", str(tmp_path / "unused"))
        assert running_dev() is None

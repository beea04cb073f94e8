import pytest

from tickwheel.cli.embedded import ServerProblem, binaries


def write_program(path, says):
    path.write_text(f"#!/bin/sh\necho '{says}'\n")
    path.chmod(0o755)


@pytest.fixture
def bare_machine(monkeypatch, tmp_path):
    monkeypatch.delenv("TICKWHEEL_POSTGRES_BIN", raising=False)
    monkeypatch.delenv("TICKWHEEL_NATS_SERVER", raising=False)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr(binaries, "_POSTGRES_FOLDERS", [f"{tmp_path}/versions/*"])
    monkeypatch.setattr(binaries, "_NATS_FOLDERS", [])
    return tmp_path


def install_postgres(machine, major):
    folder = machine / "versions" / str(major)
    folder.mkdir(parents=True)
    for name in ("postgres", "initdb"):
        write_program(folder / name, f"{name} (PostgreSQL) {major}.2")
    return folder


def test_missing_servers_come_with_the_command_that_installs_them(bare_machine):
    with pytest.raises(ServerProblem, match="apt-get install postgresql"):
        binaries.find_postgres()
    with pytest.raises(ServerProblem, match="apt-get install nats-server"):
        binaries.find_nats()


def test_old_servers_are_refused(bare_machine):
    install_postgres(bare_machine, 14)
    write_program(bare_machine / "nats-server", "nats-server: v2.9.9")
    with pytest.raises(ServerProblem, match="15 or later is needed; found only Postgres 14"):
        binaries.find_postgres()
    with pytest.raises(ServerProblem, match=r"2\.9\.10 or later is needed; found only 2\.9\.9"):
        binaries.find_nats()


def test_new_data_gets_the_newest_postgres_and_old_data_the_one_that_made_it(bare_machine):
    older, newer = install_postgres(bare_machine, 15), install_postgres(bare_machine, 17)
    assert binaries.find_postgres(bare_machine) == newer
    (bare_machine / "PG_VERSION").write_text("15\n")
    assert binaries.find_postgres(bare_machine) == older
    (bare_machine / "PG_VERSION").write_text("16\n")
    with pytest.raises(ServerProblem, match="was made by Postgres 16"):
        binaries.find_postgres(bare_machine)


def test_variables_point_at_other_programs(bare_machine, monkeypatch):
    chosen = install_postgres(bare_machine, 15)
    install_postgres(bare_machine, 17)
    write_program(bare_machine / "other-nats", "nats-server: v2.12.0")
    monkeypatch.setenv("TICKWHEEL_POSTGRES_BIN", str(chosen))
    monkeypatch.setenv("TICKWHEEL_NATS_SERVER", str(bare_machine / "other-nats"))
    assert binaries.find_postgres() == chosen
    assert binaries.find_nats() == bare_machine / "other-nats"

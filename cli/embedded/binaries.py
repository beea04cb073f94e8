"""Finding the servers' programs, and explaining why none of them will do."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

from ...domain.problems import Problem

OLDEST_POSTGRES = 15
OLDEST_NATS = (2, 9, 10)

_HOMEBREW = ("/opt/homebrew", "/usr/local", "/home/linuxbrew/.linuxbrew")
_POSTGRES_FOLDERS = (
    "/usr/lib/postgresql/*/bin",
    "/usr/pgsql-*/bin",
    *(f"{prefix}/opt/postgresql*/bin" for prefix in _HOMEBREW),
)
_NATS_FOLDERS = ("/usr/sbin", *(f"{prefix}/bin" for prefix in _HOMEBREW))

_GET_POSTGRES = (
    "Install it (`sudo apt-get install postgresql` or `brew install postgresql@17`), "
    "or set TICKWHEEL_POSTGRES_BIN to the directory that holds `postgres` and `initdb`."
)
_GET_NATS = (
    "Install it (`sudo apt-get install nats-server` or `brew install nats-server`), "
    "or set TICKWHEEL_NATS_SERVER to the program's path."
)


class ServerProblem(Problem):
    """An embedded server cannot be found or started."""

    code = "embedded_server"


def find_postgres(data: Path | None = None) -> Path:
    """The directory of Postgres's programs; of the major version that made `data`, if it exists."""
    made_by = None
    if data is not None and (data / "PG_VERSION").exists():
        made_by = (data / "PG_VERSION").read_text().strip()
    seen = []
    for folder in dict.fromkeys(_postgres_folders()):
        major = _version(folder / "postgres")[0]
        if major >= OLDEST_POSTGRES and made_by in (None, str(major)):
            return folder
        seen.append(f"Postgres {major} in {folder}")
    if not seen:
        raise ServerProblem(f"Postgres is not installed. {_GET_POSTGRES}")
    if made_by is not None:
        raise ServerProblem(
            f"the data in {data} was made by Postgres {made_by}, and no other major version can "
            f"read it; found only {', '.join(seen)}. Install Postgres {made_by} (and name its "
            "directory in TICKWHEEL_POSTGRES_BIN), or start afresh with another --data-dir."
        )
    raise ServerProblem(
        f"Postgres {OLDEST_POSTGRES} or later is needed; found only {', '.join(seen)}. "
        + _GET_POSTGRES
    )


def find_nats() -> Path:
    seen = []
    for program in dict.fromkeys(_nats_programs()):
        version = _version(program)
        if version >= OLDEST_NATS:
            return program
        seen.append(f"{_dotted(version)} at {program}")
    if not seen:
        raise ServerProblem(f"nats-server is not installed. {_GET_NATS}")
    raise ServerProblem(
        f"nats-server {_dotted(OLDEST_NATS)} or later is needed; found only {', '.join(seen)}. "
        + _GET_NATS
    )


def _postgres_folders() -> Iterator[Path]:
    if chosen := os.environ.get("TICKWHEEL_POSTGRES_BIN"):
        folder = Path(chosen).expanduser().resolve()
        if not _holds_postgres(folder):
            raise ServerProblem(
                f"TICKWHEEL_POSTGRES_BIN is {chosen}, which is not a directory that holds "
                "`postgres` and `initdb`. Correct it, or unset it to use the system's Postgres."
            )
        yield folder
        return
    folders = [Path(found).resolve().parent] if (found := shutil.which("postgres")) else []
    for pattern in _POSTGRES_FOLDERS:
        folders += sorted(Path("/").glob(pattern.lstrip("/")), reverse=True)
    yield from filter(_holds_postgres, folders)


def _holds_postgres(folder: Path) -> bool:
    return all(shutil.which(folder / name) for name in ("postgres", "initdb"))


def _nats_programs() -> Iterator[Path]:
    if chosen := os.environ.get("TICKWHEEL_NATS_SERVER"):
        found = shutil.which(Path(chosen).expanduser())
        if found is None:
            raise ServerProblem(
                f"TICKWHEEL_NATS_SERVER is {chosen}, which is not a program. "
                "Correct it, or unset it to use the system's nats-server."
            )
        yield Path(found).absolute()
        return
    for folder in (*os.get_exec_path(), *_NATS_FOLDERS):
        if found := shutil.which("nats-server", path=folder):
            yield Path(found).absolute()


def _version(program: Path) -> tuple[int, ...]:
    try:
        answer = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            errors="replace",
            timeout=30,
        )
    except (OSError, subprocess.TimeoutExpired) as error:
        raise ServerProblem(f"cannot run {program}: {error}") from error
    number = re.search(r"(?:\(PostgreSQL\) |nats-server: v)(\d+(?:\.\d+)*)", answer.stdout)
    if number is None:
        said = (answer.stderr or answer.stdout).strip()[:300]
        raise ServerProblem(f"`{program} --version` did not give a server's version: {said}")
    return tuple(map(int, number[1].split(".")))


def _dotted(version: tuple[int, ...]) -> str:
    return ".".join(map(str, version))

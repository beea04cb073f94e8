"""Tickwheel installed the way its users install it, far from the checkout."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import pytest

from tests.support.processes import CHECKOUT, SOURCE_FOLDERS, Dev

SYSTEM_PYTHON = "/usr/bin/python3"

pytestmark = pytest.mark.timeout(600)


def run(*command, **options):
    subprocess.run(command, check=True, **options)


@pytest.fixture
def place():
    """Unlike `tmp_path`, a directory that another account can enter."""
    with tempfile.TemporaryDirectory(prefix="tickwheel-") as name:
        Path(name).chmod(0o755)
        yield Path(name)


@pytest.fixture
def source(place):
    """Just the files that the Dockerfile builds from."""
    source = place / "source"
    source.mkdir()
    for line in (CHECKOUT / ".dockerignore").read_text().splitlines():
        if line.startswith("!"):
            copy = shutil.copytree if (CHECKOUT / line[1:]).is_dir() else shutil.copy
            copy(CHECKOUT / line[1:], source / line[1:])
    return source


@pytest.fixture
def wheel(source, place):
    run("uv", "build", "-q", "--wheel", "--python", sys.executable, "--out-dir", place, source)
    return next(place.glob("*.whl"))


def check_that_it_works(requirement, place, python=sys.executable, account=None):
    venv, home = place / "venv", place / "home"
    run("uv", "venv", "-q", "--python", python, venv, cwd=place)
    pins = ("--constraints", "constraints.txt")
    run("uv", "pip", "install", "-q", "--python", venv, *pins, requirement, cwd=place / "source")
    shutil.rmtree(place / "source")
    home.mkdir(mode=0o700)
    identity = {}
    if account:
        os.chown(home, account.pw_uid, account.pw_gid)
        identity = {"user": account.pw_uid, "group": account.pw_gid, "extra_groups": []}
    dev = Dev(home, program=venv / "bin/tickwheel", **identity)
    try:
        dev.ready().run_a_webhook()
    finally:
        status = dev.stop()
    assert status == 0, dev.output


def installed(path):
    return path.removeprefix("sdk/").replace("django_app/", "django/")


def test_the_wheel_holds_every_source_file_under_one_name(wheel, source):
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    assert packed == {
        "tickwheel/" + installed(str(file.relative_to(CHECKOUT)))
        for folder in SOURCE_FOLDERS
        for file in (CHECKOUT / folder).rglob("[!.]*")
        if file.is_file() and "__pycache__" not in file.parts
    }


def test_dev_works_from_a_wheel_for_an_ordinary_user(wheel, place):
    if os.geteuid() != 0:
        check_that_it_works(wheel, place)
        return
    # Root's own Python may be in its home, out of another account's reach.
    recent = "import sys; sys.exit(sys.version_info < (3, 11))"
    usable = shutil.which(SYSTEM_PYTHON) and not subprocess.call([SYSTEM_PYTHON, "-c", recent])
    python = SYSTEM_PYTHON if usable else sys.executable
    check_that_it_works(wheel, place, python, pwd.getpwnam("nobody"))


def test_dev_works_from_a_git_url(source, place):
    shutil.copy(CHECKOUT / ".gitignore", source)
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com")
    run(*git, "init", "-q")
    run(*git, "add", ".")
    run(*git, "commit", "-q", "--no-gpg-sign", "-m", "Snapshot")
    check_that_it_works(f"git+{source.as_uri()}", place)

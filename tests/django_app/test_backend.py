"""The backend holds to project/shop/contract.py, under both Tasks APIs."""

import asyncio
import os
import subprocess
import sys
from pathlib import Path

import django
import pytest

import tickwheel
from tests.support.processes import CHECKOUT

BACKEND = {"BACKEND": "tickwheel.django.backend.TickwheelBackend"}


def python_with_django_6(folder):
    if django.VERSION >= (6,):
        return sys.executable
    uv = ["uv", "--quiet", "--no-python-downloads"]
    env = os.environ | {"PYENV_VERSION": "3.12"}  # pyenv's shim fails unless its version is chosen
    make = [*uv, "venv", "--no-project", "--python", ">=3.12", folder]
    if subprocess.run(make, env=env).returncode:
        pytest.skip("Django 6 needs Python 3.12, and uv finds none: put one on PATH")
    python = folder / "bin/python"
    needs = ["-r", CHECKOUT / "pyproject.toml", "django>=6,<7"]
    subprocess.run([*uv, "pip", "install", "--python", python, *needs], check=True)
    (packages,) = folder.glob("lib/*/site-packages")
    (packages / "tickwheel").symlink_to(Path(tickwheel.__file__).parent)
    return python


@pytest.mark.parametrize("api", ["django_tasks", "django.tasks"])
async def test_the_contract_of_the_tasks_api(tw, project, api):
    if api == "django_tasks":
        project.settings["INSTALLED_APPS"] = ["shop", "tickwheel.django", api]
    else:
        project.python = await asyncio.to_thread(python_with_django_6, project.folder / "venv")
    project.join(tw, IMPORTS=["shop.api"], SERVER_IN_TESTS=True)
    project.settings["TASKS"] = {
        "default": BACKEND | {"QUEUES": ["default", "mail"], "OPTIONS": {"deadline": "1h"}},
        "patient": BACKEND | {"OPTIONS": {"max_retries": 2, "backoff": {"initial": "100ms"}}},
        "hasty": BACKEND | {"OPTIONS": {"prefix": "hasty", "timeout": "1s"}},
        "immediate": {"BACKEND": f"{api}.backends.immediate.ImmediateBackend"},
    }
    await project.start_worker("--tasks", "django.default,hasty.default")

    assert "Ran 16 tests" in await project.manage("test", "shop.contract")
    assert "Ran 2 tests" in await project.manage("test", "shop.faked")

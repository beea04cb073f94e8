"""Sets Django up in a worker's process, and imports the modules that have tasks."""

import json
import os
import pkgutil
import sys
from importlib import import_module

import django
from django.apps import apps
from django.conf import ENVIRONMENT_VARIABLE, settings
from django.utils.module_loading import module_has_submodule

from ..domain.problems import Invalid
from .conf import configured

# The `sys.path` of `manage.py`. PYTHONPATH would also reach the programs that tasks start.
PATH_VARIABLE = "TICKWHEEL_DJANGO_PATH"


def set_django_up() -> None:
    if not (settings.configured or os.environ.get(ENVIRONMENT_VARIABLE)):
        raise Invalid(
            f"Django has no settings: set {ENVIRONMENT_VARIABLE},"
            " or run `manage.py tickwheel_worker`"
        )
    given = json.loads(os.environ.get(PATH_VARIABLE, "[]"))
    sys.path[:] = dict.fromkeys([*given, *sys.path])
    django.setup()


def import_tasks() -> None:
    """Not in `ready()`: a web server need not load them, nor any task run before other apps."""
    for app in apps.get_app_configs():
        if app.module and module_has_submodule(app.module, "tasks"):
            _import_all(f"{app.name}.tasks")
    for name in configured().get("IMPORTS", ()):
        import_module(name)


def _import_all(name: str) -> None:
    for inner in pkgutil.iter_modules(getattr(import_module(name), "__path__", [])):
        is_test = inner.name in ("test", "tests", "conftest") or inner.name.startswith("test_")
        if not (is_test or inner.name.startswith("_")):
            _import_all(f"{name}.{inner.name}")

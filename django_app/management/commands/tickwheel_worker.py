"""`manage.py tickwheel_worker`."""

import json
import os
import sys
from typing import Any

from django.conf import ENVIRONMENT_VARIABLE, settings
from django.core.management.base import CommandError
from django.db import connections

from ....cli.commands.worker import worker
from ....config.settings import load_settings
from ....domain.problems import Invalid
from ...conf import configured
from ...discovery import PATH_VARIABLE
from ...logs import start_logging
from ..handover import Handover


class Command(Handover):
    help = "Runs the project's tasks. Ctrl-C or SIGTERM lets running attempts finish."
    command = worker
    left_out = ("--commands",)

    def handle(self, *args: object, **options: Any) -> None:
        """This process becomes the supervisor, whose children set Django up anew."""
        if not settings.SETTINGS_MODULE:
            raise CommandError(
                "the worker's processes cannot read what `settings.configure()` was given:"
                f" put it in a module and set {ENVIRONMENT_VARIABLE}, or call `worker.run()`"
            )
        os.environ[ENVIRONMENT_VARIABLE] = settings.SETTINGS_MODULE
        os.environ[PATH_VARIABLE] = json.dumps([str(entry) for entry in sys.path])
        level, form = map(configured().get, ("LOG_LEVEL", "LOG_FORMAT"))
        try:
            start_logging(load_settings(log_level=level, log_format=form))
        except Invalid as problem:
            raise CommandError(problem) from problem
        for connection in connections.all(initialized_only=True):
            connection.close()
            if hasattr(connection, "close_pool"):
                connection.close_pool()
        super().handle(*args, **options)

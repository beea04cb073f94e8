from django.apps import AppConfig
from django.db import connection


class Shop(AppConfig):
    name = "shop"

    def ready(self):
        from . import tasks  # noqa: F401

        connection.ensure_connection()  # which neither a supervisor nor a worker may keep

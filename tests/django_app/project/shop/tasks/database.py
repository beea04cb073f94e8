"""Nothing imports this module: it has to be found."""

import logging

from asgiref.sync import sync_to_async
from django.db import connection

from tickwheel.django import worker


def ask():
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT pg_backend_pid()" if connection.vendor == "postgresql" else "SELECT 1"
        )
        return {"backend": cursor.fetchone()[0], "queries": len(connection.queries)}


@worker.task
def plain():
    logging.getLogger("shop").warning("asking")
    return ask()


@worker.task
async def awaited():
    return await sync_to_async(ask)()


worker.on_startup(ask)
worker.on_startup(awaited)

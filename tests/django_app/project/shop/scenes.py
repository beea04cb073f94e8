"""What a web server does with `tx=`, for `manage.py shell`."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection, transaction
from django.http import HttpResponse
from django.test import Client, override_settings
from django.urls import path

from shop.models import Order
from shop.tasks import greet


def order(request, name):
    Order.objects.create()
    greet.enqueue(name, tx="default")
    greet.enqueue_many([f"{name} too"], tx="other")
    if name == "undone":
        raise RuntimeError("a view's bug")
    return HttpResponse()


urlpatterns = [path("<name>", order)]


@override_settings(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])
def two_requests():
    client = Client(raise_request_exception=False)
    assert [client.get(name).status_code for name in ("/done", "/undone")] == [200, 500]


def read_and_then_write_beside_another_writer():
    def transact():
        other = sqlite3.connect(connection.settings_dict["NAME"], check_same_thread=False)
        other.execute("BEGIN IMMEDIATE")
        threading.Timer(0.5, other.close).start()
        with transaction.atomic():
            Order.objects.count()
            Order.objects.create()

    greet.enqueue("first", tx="default")
    transact()
    ThreadPoolExecutor().submit(transact).result()

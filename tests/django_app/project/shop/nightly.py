"""For `IMPORTS`: a task with a schedule and a process of its own."""

from shop.models import Order
from shop.tasks import greet
from tickwheel.django import worker


@worker.task(cron="0 0 1 1 *", process=True)
def nightly():
    greet.enqueue("child", tx="default")
    return [Order.objects.count(), worker.in_child]

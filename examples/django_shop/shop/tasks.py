from datetime import timedelta

from django.core.mail import EmailMessage, send_mail
from django.db.models import Sum

from tickwheel import Context, Fail
from tickwheel.django import worker

from .models import Order


@worker.task(max_retries=5, timeout="30s", priority=10)
def send_receipt(order_id: int, ctx: Context) -> None:
    order = Order.objects.filter(pk=order_id).first()
    if order is None:
        raise Fail(f"order {order_id} was deleted")
    # A task can run twice. With the same id, most mailboxes show the message once.
    headers = {"Message-ID": f"<{ctx.job_id}@shop.example.com>"}
    text = f"Thank you. Your order comes to {order.cents / 100:.2f}."
    EmailMessage(f"Receipt for order {order_id}", text, to=[order.email], headers=headers).send()


@worker.task
def expire_unpaid(order_id: int) -> bool:
    return Order.objects.filter(pk=order_id, status="open").update(status="expired") == 1


@worker.task(cron="0 0 * * *", timezone="Europe/Berlin", process=True, max_memory="500MB")
def report_takings(ctx: Context) -> int:
    # By the fire's own time, so that a late or repeated run reports the same day.
    day = (ctx.scheduled_for - timedelta(hours=12)).date()
    cents: int = Order.objects.filter(paid_at__date=day).aggregate(all=Sum("cents"))["all"] or 0
    send_mail(f"Takings of {day}", f"{cents / 100:.2f}", None, ["owner@example.com"])
    return cents

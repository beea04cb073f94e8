from django import forms
from django.db import transaction
from django.http import HttpRequest, JsonResponse
from django.utils import timezone
from django.views.decorators.http import require_POST

from .models import Order
from .tasks import expire_unpaid, send_receipt


class OrderForm(forms.Form):
    email = forms.EmailField()
    cents = forms.IntegerField(min_value=1, max_value=1_000_000)


@require_POST
def place_order(request: HttpRequest) -> JsonResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return JsonResponse(form.errors, status=422)
    with transaction.atomic():  # the order and its two jobs, or none of them
        order = Order.objects.create(**form.cleaned_data)
        send_receipt.enqueue(order.pk, tx="default")
        expire_unpaid.enqueue(order.pk, delay="30m", tx="default")
    return JsonResponse({"order": order.pk}, status=201)


@require_POST
def pay(request: HttpRequest, order_id: int) -> JsonResponse:
    still_open = Order.objects.filter(pk=order_id, status="open")
    paid = still_open.update(status="paid", paid_at=timezone.now()) == 1
    return JsonResponse({"paid": paid}, status=200 if paid else 409)

from datetime import timedelta
from unittest.mock import patch

from django.core import mail
from django.db import transaction
from django.test import TestCase
from django.utils import timezone

from tickwheel.django import worker
from tickwheel.testing import fake

from .models import Order
from .tasks import send_receipt


class ShopTests(TestCase):
    def setUp(self):
        self.jobs = self.enterContext(fake(worker))

    def order(self, cents=1900):
        with self.captureOnCommitCallbacks(execute=True):
            answer = self.client.post("/orders", {"email": "ada@example.com", "cents": cents})
        return answer.json()["order"]

    def test_an_order_gets_a_receipt(self):
        order = self.order()
        self.jobs.run_due()
        self.assertEqual([m.subject for m in mail.outbox], [f"Receipt for order {order}"])

    def test_a_receipt_outlasts_a_mail_outage(self):
        self.order()
        with patch.object(mail.EmailMessage, "send", side_effect=OSError), self.assertLogs():
            self.jobs.run_due()
        self.assertEqual((len(self.jobs.errors), mail.outbox), (1, []))
        self.jobs.advance("1m")
        self.assertIn("ada@example.com", [m.to[0] for m in mail.outbox])

    def test_a_rollback_takes_the_job_along(self):
        with self.captureOnCommitCallbacks(execute=True), transaction.atomic():
            send_receipt.enqueue(1, tx="default")
            transaction.set_rollback(True)
        self.assertEqual(self.jobs.created, [])

    def test_only_an_unpaid_order_expires(self):
        paid, unpaid = self.order(), self.order()
        self.jobs.advance("29m")
        self.client.post(f"/orders/{paid}/pay")
        self.jobs.advance("2m")
        statuses = dict(Order.objects.values_list("pk", "status"))
        self.assertEqual(statuses, {paid: "paid", unpaid: "expired"})

    def test_each_night_reports_its_own_day(self):
        now = timezone.localtime(self.jobs.now)
        Order.objects.create(cents=1900, status="paid", paid_at=now)
        Order.objects.create(cents=500)
        runs = self.jobs.advance((now + timedelta(days=2)).replace(hour=12))
        self.assertEqual([run.result for run in runs], [1900, 0])
